import { jobClient } from "isolane/client";
import { workflowHandler } from "isolane/server";
import { indexedDbStore } from "isolane/session";
import { job } from "isolane/workflow";
import { front, order, runner } from "./app.ts";

const store = indexedDbStore();
const desk = `${location.origin}/desk`;
const handle = workflowHandler({ ...runner(() => desk), ...front, store });

Object.assign(globalThis, {
  plainJob: (id: string) => job(order, { store, id, app: () => ({ id, desk }) }),
  /** Draws the job into the page. */
  watch(id: string) {
    const client = jobClient({
      url: `${location.origin}/api`,
      id,
      fetch: (url, init) => handle(new Request(url, init)),
    });
    client.subscribe(({ status, steps, output }) => {
      document.body.textContent = [status, ...steps.map((step) => `${step.name} ${step.status}`)].join(", ");
      Object.assign(globalThis, { output });
    });
    return client;
  },
});
