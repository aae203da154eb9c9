import type { Agent } from "./agent.ts";
import type { Awaitable, Context, ToolContext } from "./context.ts";
import type { Message } from "./messages.ts";

/** What isolane reads of Standard Schema and Standard JSON Schema. */
export interface Schema<Output = unknown> {
  readonly "~standard": {
    readonly validate: (value: unknown) => Awaitable<Validation<Output>>;
    readonly jsonSchema?: { readonly input: (options: { target: "draft-2020-12" }) => Record<string, unknown> };
    readonly vendor?: string;
  };
}

export type Validation<Output> =
  { readonly value: Output; readonly issues?: undefined } | { readonly issues: readonly Issue[] };

export interface Issue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

interface ToolBehaviour<Input, App> {
  readonly description: string;
  /** Without it, the call pauses the run and the caller supplies the result. */
  readonly execute?: (input: Input, ctx: ToolContext<App>) => unknown;
  readonly needsApproval?: boolean | ((input: Input, ctx: ToolContext<App>) => Awaitable<boolean>);
  readonly timeoutMs?: number;
  /** A session may run it again after a crash, with the same `idempotencyKey`. */
  readonly idempotent?: boolean;
  /** Runs alone: after the calls before it, and before those after it. */
  readonly exclusive?: boolean;
  /** Once it succeeds, and the turn's other calls have settled, the run completes. */
  readonly endsRun?: boolean;
  /** In a session, the call gets a result at once, and its outcome follows as a notice. */
  readonly background?: boolean | ((input: Input) => boolean);
  /** Denies a call that nobody has approved by then. */
  readonly approvalTimeoutMs?: number;
  /** It may return `pause()`. `execute` is then called again for the same call, once an answer has come. */
  readonly resumable?: boolean;
  /**
   * Picks the agent for the turn after `messages`, as a handoff does, or gives `undefined` for the run's own. It is
   * asked of the first of the agent's tools that has it.
   */
  readonly selectAgent?: (messages: readonly Message[], ctx: Context<App>) => Awaitable<SelectedAgent | undefined>;
}

export interface SelectedAgent {
  readonly agent: Agent<never>;
  /** Tells it from the run's other agents, in any process: approvals are kept under it. Empty for the first agent. */
  readonly name: string;
}

/** `_Types` is what `tool()` inferred for a page. No member uses it, so it never decides what is assignable. */
export interface Tool<Input = unknown, App = unknown, _Types = unknown> extends ToolBehaviour<Input, App> {
  readonly input: Schema<Input>;
}

/** What `tool()` infers beyond the input that `execute` gets. */
export interface ToolTypes<Written = unknown, Progress = unknown, Returned = unknown> {
  /** The input as the model writes it, before the schema's defaults and transforms. */
  readonly written: Written;
  readonly progress: Progress;
  /** What `execute` returns. */
  readonly returned: Returned;
}

/** A `Tool`, spelled so that `tool()` can infer its `ToolTypes`. */
export interface ToolDefinition<Input, App, Written, Progress, Returned>
  extends Omit<ToolBehaviour<Input, App>, "execute"> {
  readonly input: Schema<Input> & {
    readonly "~standard": { readonly types?: { readonly input: Written } | undefined };
  };
  /** Without it, the call pauses the run and the caller supplies the result. */
  readonly execute?: (input: Input, ctx: ToolContext<App, Progress>) => Returned;
}

/** A tool with any input. */
export interface SomeTool<App = unknown> extends ToolBehaviour<never, App> {
  readonly input: Schema;
}

/** The key is the tool's name. In an override, `undefined` takes a tool away. */
export type Tools<App = unknown> = Readonly<Record<string, SomeTool<App> | undefined>>;
