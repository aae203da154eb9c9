import { jobClient } from "isolane/client";
import { expect, onTestFinished, test } from "vitest";
import { gate, rejection, scripted } from "../../core/kit.ts";
import { serveJobs, signOff, stepLines, until } from "./kit.ts";

function watch(options) {
  const client = jobClient({ pollMs: 20, ...options });
  const drawn: any[] = [];
  onTestFinished(client.subscribe((snapshot) => drawn.push(snapshot)));
  return { client, drawn, shows: (fields) => until(() => expect(client.snapshot).toMatchObject(fields)) };
}

test("a page shows a job from before its start to its deletion", async () => {
  const { client, shows } = watch({ ...serveJobs(signOff).options, pollMs: 60_000 });
  expect(client.snapshot.status).toBe("loading");
  await shows({ status: "none" });
  await client.start(undefined);
  await shows({ status: "paused", waits: [{ name: "sign-off" }] });
  expect(await rejection(client.send("sign-off", "yes"))).toMatchObject({ code: "bad-request", httpStatus: 400 });
  await client.send("sign-off", true);
  await shows({ status: "completed", output: "publish", waits: [] });
  expect(stepLines(client.snapshot)).toEqual(["draft completed", "sign-off completed", "publish completed"]);
  await client.delete();
  await shows({ status: "none", steps: [] });
});

test("it sees what others do, draws nothing while nothing changes, and asks nothing once the job has ended", async () => {
  const { options, job } = serveJobs(signOff);
  let requests = 0;
  const { drawn, shows } = watch({ ...options, fetch: (url, init) => ++requests && options.fetch(url, init) });
  await job.start(undefined);
  await shows({ status: "paused" });
  const [draws, asked] = [drawn.length, requests];
  await until(() => expect(requests).toBeGreaterThan(asked + 3));
  expect(drawn.length).toBe(draws);
  await job.cancel();
  await shows({ status: "cancelled", steps: [{ status: "completed" }, { status: "closed" }] });
  const atEnd = requests;
  await new Promise((resolve) => setTimeout(resolve, 200));
  expect(requests).toBe(atEnd);
});

test("an agent's text and a step's progress are whole, though every stream breaks after one event", async () => {
  const end = gate();
  const { options, job } = serveJobs(async (flow) => {
    await flow.agent("write", scripted(["Dear reader, hello"]).bot, "Write");
    await flow.step("upload", ({ emit }) => (emit({ done: 0.5 }) as undefined) ?? end.promise);
  });
  async function breaking(url, init) {
    const response = await options.fetch(url, init);
    if (!url.endsWith("/events") || !response.ok) return response;
    const reader = response.body!.getReader();
    const [first] = new TextDecoder().decode((await reader.read()).value).split("\n\n");
    await reader.cancel();
    return new Response(`${first}\n\n`, response);
  }
  await job.start(undefined);
  const { shows } = watch({ ...options, fetch: breaking });
  await shows({ steps: [{ text: "Dear reader, hello" }, { status: "running", progress: { done: 0.5 } }] });
  end.open();
  await shows({ status: "completed" });
});

test("it says when the server is away or refuses, keeps what it has, and recovers", async () => {
  let isAllowed = true;
  let isAway = false;
  const { options, job } = serveJobs(signOff, { authorize: () => isAllowed });
  await job.start(undefined);
  const fetch = (url, init) => (isAway ? Promise.reject(new TypeError("Failed")) : options.fetch(url, init));
  const { client, shows } = watch({ ...options, fetch });
  await shows({ status: "paused" });
  isAway = true;
  await shows({ status: "paused", connectionError: { code: "network" } });
  [isAway, isAllowed] = [false, false];
  await shows({ connectionError: { httpStatus: 403 } });
  isAllowed = true;
  await until(() => expect(client.snapshot.connectionError).toBeUndefined());
});

test("it looks again when a sleep is over, however seldom it polls", async () => {
  const { client, shows } = watch({ ...serveJobs((flow) => flow.sleep("nap", 400)).options, pollMs: 600_000 });
  await client.start(undefined);
  await shows({ status: "completed" });
});
