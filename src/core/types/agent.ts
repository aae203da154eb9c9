import type { Awaitable, Context, Dynamic } from "./context.ts";
import type { Event, RunResult, RunStream } from "./events.ts";
import type {
  Answer,
  AssistantMessage,
  Input,
  Message,
  MessageInput,
  ToolCall,
  ToolMessage,
  Usage,
} from "./messages.ts";
import type { Model, ModelRequest, Reply, Settings } from "./model.ts";
import type { Schema, Tools } from "./tools.ts";

/** What the next model call is made with. Each `prepareTurn` hook gets a copy of its own, which it may change. */
export interface Turn<App = unknown> {
  model: Model<App>;
  instructions: string | undefined;
  /** The only tools that are offered, named in errors or run. */
  tools: Tools<App>;
  settings: Settings;
  /** The conversation before the turn's reply. */
  readonly messages: readonly Message[];
}

/** Hooks into a run. The first in a list is the outermost, and the first to prepare a turn. */
export interface Middleware<App = unknown> {
  /** Around the whole run. It gets the history with the input. */
  readonly run?: (
    messages: readonly Message[],
    next: (messages: readonly MessageInput[]) => Promise<RunResult>,
    ctx: Context<App>,
  ) => Awaitable<RunResult>;
  /** Around one step's model call, with its retries. Changes to the request are sent, not stored. */
  readonly model?: (
    request: ModelRequest,
    next: (request: ModelRequest) => Promise<AssistantMessage>,
    ctx: Context<App>,
  ) => Awaitable<Reply>;
  /** Around one call: its validation, its approval and the tool itself. */
  readonly tool?: (
    call: ToolCall,
    next: (call: ToolCall) => Promise<ToolMessage>,
    ctx: Context<App>,
  ) => Awaitable<Partial<Omit<ToolMessage, "content">> & Pick<MessageInput, "content">>;
  /** Before each model call, and before answered calls run. */
  prepareTurn?(turn: Turn<App>, ctx: Context<App>): Awaitable<Turn<App>>;
  /**
   * Names the tools that the turn keeps. It is asked after every `prepareTurn`, and a tool stays only if each such hook
   * names it, so a limit holds wherever its middleware is listed.
   */
  activeTools?(turn: Readonly<Turn<App>>, ctx: Context<App>): Awaitable<readonly string[]>;
  /** Sees each event as it happens. It is not awaited. */
  readonly onEvent?: (event: Event, ctx: Context<App>) => void;
  /** Once for each request that reported usage, failed tries, summaries and sub-agents included. The run waits for it. */
  readonly onUsage?: (
    spent: { readonly model: string; readonly usage: Usage },
    ctx: Context<App>,
  ) => Awaitable<unknown>;
  /**
   * Where it applies. `run`, the default: through the whole run, handoffs included. `agent`: only while its own agent
   * has the conversation. `subagents`: through the whole run, and in every child run too.
   */
  readonly reach?: "agent" | "run" | "subagents";
  /** A child's own middleware of this kind takes the place of one that would reach it from its parent. */
  readonly kind?: string;
  /** Promises that `run` neither changes nor refuses the input, so that a session may store the input at once. */
  readonly keepsInput?: boolean;
}

/** For one run, sub-agents included. */
export interface Budget {
  readonly tokens?: number;
  readonly cost?: number;
  readonly ms?: number;
}

export interface PoolOptions<App = unknown> {
  /** Tool calls in flight at once. Default 4; less than 1 means 1. */
  readonly concurrency?: number;
  /** For a tool with no `timeoutMs` of its own. Default: none. */
  readonly toolTimeoutMs?: number;
  /** How long running tools may take to return after a stop. Default 500. */
  readonly abortGraceMs?: number;
  /** A result's text is cut here, with a note that says so. Default 200,000. */
  readonly maxResultChars?: number;
  /** Asked on top of each tool's own `needsApproval`. */
  readonly needsApproval?: (call: ToolCall, ctx: Context<App>) => Awaitable<boolean>;
  readonly middleware?: readonly Middleware<App>[];
}

/** The options of `agent`. `with` and each run may lay others over them. */
export interface AgentOptions<App = unknown, Output = unknown> extends PoolOptions<App> {
  readonly model: Dynamic<Model<App>, App>;
  readonly instructions?: Dynamic<string | undefined, App>;
  readonly tools?: Tools<App>;
  readonly settings?: Settings;
  /** Added to each model request, whichever provider gets it. */
  readonly headers?: Readonly<Record<string, string>>;
  /** A schema for `result.output`. */
  readonly output?: Schema<Output>;
  /** Model calls in one run. Default 20. */
  readonly maxSteps?: number;
  /** At `maxSteps`, asks once more, with tools off, so that the run ends on an answer. */
  readonly answerAtLimit?: boolean;
  /** Further tries of a failed model request. Default 2. */
  readonly retries?: number;
  /** How long a provider may stay silent. Default 300,000. */
  readonly idleTimeoutMs?: number;
  readonly budget?: Dynamic<Budget | undefined, App>;
}

/** `app` is demanded as soon as its type is known. */
export type CallOptions<App> = {
  readonly signal?: AbortSignal | undefined;
  /** Gets the events one at a time. If it throws, the run fails. */
  readonly onEvent?: ((event: Event) => unknown) | undefined;
} & (undefined extends App ? { readonly app?: App } : { readonly app: App });

/** The options of one run: its `history`, `app`, `signal` and `onEvent`, and any of the agent's own. */
export type RunOptions<App = unknown, Output = unknown> = Partial<AgentOptions<App, Output>> &
  CallOptions<App> & { readonly history?: readonly MessageInput[] | undefined };

/** The last argument of a call, which may be left out unless it must carry `app`. */
export type OptionsArgument<App, Options> = undefined extends App ? [options?: Options] : [options: Options];

/** An agent's tools with `Added` laid over them. */
type WithTools<Own, Added> = unknown extends Added ? Own : Omit<Own, keyof Added> & Added;

/** `OwnTools` lets a page type its calls, as in `chat<typeof assistant>()`. It never decides what is assignable. */
export interface Agent<App = unknown, Output = unknown, OwnTools = unknown> {
  readonly run: <O = Output>(
    input: Input,
    ...rest: OptionsArgument<App, RunOptions<App, O>>
  ) => Promise<RunResult<NoInfer<O>>>;
  /** Starts the run at once. With `{ answers }` it is the streaming form of `resume`. */
  readonly stream: <O = Output>(
    input: Input | { readonly answers: readonly Answer[] },
    ...rest: OptionsArgument<App, RunOptions<App, O>>
  ) => RunStream<NoInfer<O>>;
  /** Answers calls that a paused run left waiting, and carries on. */
  readonly resume: <O = Output>(
    answers: readonly Answer[],
    options: RunOptions<App, O> & { readonly history: readonly MessageInput[] },
  ) => Promise<RunResult<NoInfer<O>>>;
  /** A new agent with these options laid over this one's. */
  readonly with: <A extends App = App, O = Output, T = unknown>(
    options: Partial<AgentOptions<A, O>> & { readonly tools?: T },
  ) => Agent<A, O, WithTools<OwnTools, T>>;
}
