import { scopeOf, stringFields } from "../../../extension/index.ts";
import { type BackgroundCall, type Context, type Message, type Tool, textOf, tool } from "../../index.ts";
import { clip } from "./describe.ts";
import { SPAWN_TOOL, type SpawnInput } from "./options.ts";

const MAX_ENDED_LISTED = 20;
const MAX_READ_CHARS = 20_000;
const EXCERPT_CHARS = 200;

/** The tools with which the model manages its workers in the background. */
export type ManagingTools = {
  readonly list_workers: Tool<object>;
  readonly read_worker: Tool<{ worker: string }>;
  readonly steer_worker: Tool<{ worker: string; message: string }>;
  readonly stop_worker: Tool<{ worker: string }>;
};

export function managingTools(spawn: Tool<SpawnInput>): ManagingTools {
  const worker = "The worker's name, or its id from list_workers.";
  return {
    list_workers: tool({
      description: "Lists your workers in the background. Each reports by itself when it ends, so do not poll.",
      input: stringFields({}),
      idempotent: true,
      execute: async (_, ctx) => latestOf(await workersOf(spawn, ctx)).map(summaryOf),
    }),
    read_worker: tool({
      description: "Shows what a worker in the background has said and done so far.",
      input: stringFields({ worker }),
      idempotent: true,
      async execute(input, ctx) {
        const found = findWorker(await workersOf(spawn, ctx), input.worker);
        const messages = await scopeOf(ctx).background?.messages(found.callId);
        return { ...summaryOf(found), transcript: transcriptOf(messages ?? []) };
      },
    }),
    steer_worker: tool({
      description: "Sends a message to a worker in the background, which reads it before its next step.",
      input: stringFields({ worker, message: "A correction, or more to go on. It cannot change the worker's tools." }),
      async execute(input, ctx) {
        if (!input.message.trim()) throw new Error("the message is empty");
        const { callId } = findWorker(await workersOf(spawn, ctx), input.worker);
        if (await scopeOf(ctx).background?.steer(callId, input.message)) return "Sent.";
        throw new Error("this worker has ended, so the message was not sent");
      },
    }),
    stop_worker: tool({
      description: "Stops a worker in the background. What it has done is not undone.",
      input: stringFields({ worker }),
      async execute(input, ctx) {
        const { callId } = findWorker(await workersOf(spawn, ctx), input.worker);
        const stopped = await scopeOf(ctx).background?.cancel(callId);
        return stopped ? "It is being stopped. A notice will say how far it got." : "It had already ended.";
      },
    }),
  };
}

/** Other background calls, such as a refund that waits for staff, are not the model's to read or stop. */
async function workersOf(spawn: Tool<SpawnInput>, ctx: Context): Promise<BackgroundCall[]> {
  const { background, agentOptions } = scopeOf(ctx);
  const calls = (await background?.list()) ?? [];
  // The host may have listed the tool under another name.
  return calls.filter(({ name }) => name === SPAWN_TOOL || agentOptions.tools[name]?.execute === spawn.execute);
}

/** All that have not ended, and the last few that have. */
function latestOf(workers: readonly BackgroundCall[]): BackgroundCall[] {
  const ended = new Set(workers.filter(({ state }) => state === "ended").slice(-MAX_ENDED_LISTED));
  return workers.filter((worker) => worker.state !== "ended" || ended.has(worker));
}

/** By id, or else by name. A name that has been used again means the one that has not ended. */
function findWorker(workers: readonly BackgroundCall[], wanted: string): BackgroundCall {
  const named = workers.filter((worker) => grantOf(worker).name === wanted);
  const open = named.filter(({ state }) => state !== "ended");
  const byId = workers.findLast(({ callId }) => callId === wanted);
  if (!byId && open.length > 1) throw new Error(`several workers have that name. Give an id: ${labelsOf(open)}`);
  const found = byId ?? open[0] ?? named.at(-1);
  if (found) return found;
  throw new Error(`there is no such worker in the background. There are: ${labelsOf(latestOf(workers)) || "none"}`);
}

function labelsOf(workers: readonly BackgroundCall[]): string {
  return workers
    .map(summaryOf)
    .map(({ id, name }) => (name ? `${id} (${name})` : id))
    .join(", ");
}

function grantOf({ input }: BackgroundCall): Partial<SpawnInput> {
  return Object(input);
}

function summaryOf(worker: BackgroundCall) {
  const { callId: id, state, status, cancelled } = worker;
  const { name, task = "", agent, instructions, model, tools } = grantOf(worker);
  return { id, name, state, status, cancelled, task: clip(task, EXCERPT_CHARS), agent, instructions, model, tools };
}

/** Without the tools' results, which are what the parent's context is being spared. The end is kept. */
function transcriptOf(messages: readonly Message[]): string {
  const text = messages.flatMap(linesOf).join("\n");
  if (text.length <= MAX_READ_CHARS) return text;
  return `[${text.length - MAX_READ_CHARS} earlier characters left out]\n${text.slice(-MAX_READ_CHARS).toWellFormed()}`;
}

function linesOf(message: Message): string[] {
  if (message.role === "tool") return [`(${message.name}: ${message.status})`];
  const said = textOf(message);
  const calls = message.content.flatMap((part) =>
    part.type === "tool-call" ? `(calls ${part.name} with ${clip(JSON.stringify(part.input), EXCERPT_CHARS)})` : [],
  );
  return said ? [`${message.role === "user" ? "You" : "Worker"}: ${said}`, ...calls] : calls;
}
