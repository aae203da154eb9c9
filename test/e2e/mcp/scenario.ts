import { agent, type Context, textOf } from "isolane";
import { mcp } from "isolane/mcp";
import { scriptedModel } from "isolane/testing";

export type Job = { url: string; user: string; hang?: boolean };

const model = scriptedModel(
  ({ messages, context }) => {
    if (messages.length > 1) return "done";
    const sums = [{ name: "add", input: { a: 2, b: 3 } }, { name: "add", input: { a: "2" } }, { name: "whoami" }];
    return { calls: (context.app as Job).hang ? [{ name: "hang" }] : sums };
  },
  { keepRequests: false },
);

// At module scope, as in an app.
const assistant = agent({
  model,
  middleware: [mcp({ url: ({ app }: Context<Job>) => app.url, token: ({ app }) => app.user })],
});

/** With `hang`, the run is stopped as soon as the server says that the call has begun. */
export async function play(app: Job) {
  const stream = assistant.stream("go", { app });
  if (app.hang) void fetch(`${app.url}/started`).then((reply) => reply.text().then(() => stream.abort()));
  const progress = [];
  for await (const event of stream) if (event.type === "tool-progress") progress.push(event.data);
  const { status, messages } = await stream.result;
  const results = messages.flatMap((each) =>
    each.role !== "tool" ? [] : each.status === "ok" ? textOf(each) : each.status,
  );
  return { status, results, progress };
}

Object.assign(globalThis, { play });
