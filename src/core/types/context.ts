import type { Message } from "./messages.ts";
import type { CallScope, RunScope } from "./scope.ts";

/** Made anew and frozen for each run. */
export interface Context<App = unknown> {
  readonly runId: string;
  /** Fires when the run is stopped. */
  readonly signal: AbortSignal;
  /** The caller's own value, passed by reference. */
  readonly app: App;
  /** Set when the run belongs to a session. */
  readonly session: { readonly id: string } | undefined;
  /** What an extension can do with the run. Read it with `scopeOf`, from "isolane/extension". */
  readonly scope?: RunScope;
}

/** Annotate `ctx` with a `Progress` to type what the tool emits, here and in a page. */
export interface ToolContext<App = unknown, Progress = unknown> extends Context<App> {
  /** Fires when the run is stopped or this call times out. */
  readonly signal: AbortSignal;
  readonly callId: string;
  /** The conversation up to and including the reply that made this call. */
  readonly messages: readonly Message[];
  /** Reports progress as a `tool-progress` event. */
  readonly emit: (data: Progress) => void;
  /** Unique to this call, and the same whenever it is run again. */
  readonly idempotencyKey: string;
  readonly scope?: CallScope;
}

/** A value, or a promise of one. */
export type Awaitable<T> = T | PromiseLike<T>;

// `Promise` is named, or the compiler infers `App` from the members of a promised model, and comes to `unknown`.
/** A value, or a function of the context that gives it. */
export type Dynamic<T, App = unknown> = T | ((ctx: Context<App>) => Awaitable<T> | Promise<T>);
