import {
  type Agent,
  AgentError,
  agent,
  type Message,
  type ModelRequest,
  type Part,
  type Piece,
  type Reply,
  type ToolContext,
  type ToolMessage,
  textOf,
  tool,
  toolResult,
} from "../../core/index.ts";
import { checkOptions, scopeOf, stringFields } from "../../extension/index.ts";
import { type Remote, type RemoteOptions, remoteAt, remoteRules } from "./connection.ts";
import { failureResult, fromWire, toWire } from "./content.ts";
import { exchange, type Outcome, type TaskIds } from "./exchange.ts";
import { callsIn, pauseFor, sendAnswers } from "./questions.ts";
import type { WirePart } from "./task-view.ts";

const TOOL_NAME = "remote_agent";

/** The `data` of an exchange's result, from which the next one goes on. */
interface Position extends TaskIds {
  /** The card's URL, less its query. A conversation that is handed off may hold several remote agents' results. */
  readonly agent: string;
  /** What the task asks, if it waits for input. */
  readonly asked?: readonly WirePart[];
}

/**
 * A remote A2A agent as one of ours, to run, keep in a session, serve to a page or hand off to. One conversation stays
 * in one remote context.
 *
 * @example
 * const billing = remoteAgent("https://billing.example.com");
 * const { text } = await billing.run("Where is my refund?");
 */
export function remoteAgent<App = unknown>(url: string | URL, options: RemoteOptions<App> = {}): Agent<App, undefined> {
  checkOptions("the options of remoteAgent()", options, remoteRules);
  const remote = remoteAt(url, options);
  // Messages leave through a tool, and never through the model: a model is asked again after a failure or a crash,
  // while a tool runs at most once.
  const send = tool({
    description: "Sends the user's new messages to the remote agent.",
    input: stringFields({}),
    execute: (_: unknown, ctx: ToolContext<App>) => sendNews(remote, ctx),
    resumable: true,
    timeoutMs: options.timeoutMs,
  });
  const model = { id: `a2a:${remote.cardUrl.host}`, generate: relay, price: { input: 0, output: 0 } };
  return agent<App>({ model, tools: { [TOOL_NAME]: send } });
}

function isExchange(message: Message): message is ToolMessage {
  return message.role === "tool" && message.name === TOOL_NAME;
}

function positionOf(message: Message | undefined): Position | undefined {
  return message && isExchange(message) ? (message.data as Position | undefined) : undefined;
}

/** Stands in for a model: it calls the tool, and then gives the tool's result as its own reply. */
async function relay({ messages }: ModelRequest, emit: (piece: Piece) => void): Promise<Reply> {
  const sinceReply = messages.slice(messages.findLastIndex(({ role }) => role === "assistant") + 1);
  const result = sinceReply.find(isExchange);
  const hasNewInput = sinceReply.some(({ role }) => role === "user");
  if (result && result.status !== "ok" && !hasNewInput) throw new AgentError("a2a", textOf(result));

  const content: Part[] = result?.status === "ok" ? [...result.content] : [];
  for (const part of content) if (part.type === "text") emit({ type: "text", text: part.text });
  if (!result || hasNewInput || positionOf(result)?.asked) {
    content.push({ type: "tool-call", id: crypto.randomUUID(), name: TOOL_NAME, input: {} });
  }
  return { content, usage: { input: 0, output: 0 } };
}

async function sendNews<App>(remote: Remote<App>, ctx: ToolContext<App>): Promise<unknown> {
  const agent = remote.cardUrl.origin + remote.cardUrl.pathname;
  const finish = (outcome: Outcome): unknown => resultOf(agent, outcome);
  const { resumed } = scopeOf(ctx);
  if (resumed) return sendAnswers(remote, resumed, ctx, finish);

  // Whatever an earlier call began to send is not sent again, however that call ended.
  const begun = ctx.messages.findLastIndex(
    (message) =>
      isExchange(message) && message.status !== "interrupted" && (positionOf(message)?.agent ?? agent) === agent,
  );
  const news = ctx.messages.slice(begun + 1).filter(({ role }) => role === "user");
  const last = ctx.messages.findLast((message) => positionOf(message)?.agent === agent);
  const { contextId, taskId, asked } = positionOf(last) ?? {};
  if (news.length === 0) {
    if (asked && last === ctx.messages[begun]) return pauseFor({ parts: asked, contextId, taskId });
    throw new Error("there is no new message for the remote agent");
  }
  // Words that follow a question answer it, unless it was declined. They never approve a call: they begin a new task.
  const isAnswer = asked && !callsIn(asked) && !wasSettled(ctx.messages, last);
  const parts = toWire(news.flatMap(({ content }) => content));
  return finish(await exchange(remote, { contextId, ...(isAnswer && { taskId }), parts }, ctx));
}

/** Whether a later call has acted on the question in `asking`. One that new input closed is `denied`. */
function wasSettled(messages: readonly Message[], asking: Message | undefined): boolean {
  const later = messages.slice(messages.indexOf(asking as Message) + 1).filter(isExchange);
  return later.some(({ status }) => status !== "denied" && status !== "interrupted");
}

/** A question is stored as a result before the run pauses for it, so that its context outlives a denial. */
function resultOf(agent: string, outcome: Outcome): unknown {
  if (outcome.type === "failed") return failureResult(outcome);
  const { type, parts, contextId, taskId } = outcome;
  if (type === "answered") return toolResult({ content: fromWire(parts), data: { agent, contextId } });
  const shown = callsIn(parts) ? parts.filter(({ data }) => data === undefined) : parts;
  return toolResult({ content: fromWire(shown), data: { agent, contextId, taskId, asked: parts } });
}
