import type { Failure, Progress } from "./types/events.ts";

/** The kind of an `AgentError`. Extensions and your own code may use other codes too. */
export type ErrorCode =
  | "config"
  | "auth"
  | "rate-limit"
  | "quota"
  | "context-overflow"
  | "bad-request"
  | "provider"
  | "network"
  | "timeout"
  | "output"
  | "hook"
  | "conflict"
  | "store"
  | "recovery"
  | "mcp"
  | "sign-in"
  | "sign-in-failed"
  | "url-policy"
  | "a2a"
  | "abandoned"
  | (string & {});

export interface ErrorDetails {
  readonly retryable?: boolean;
  readonly httpStatus?: number;
  readonly retryAfterMs?: number;
  readonly refused?: boolean;
  /** Lets a server show the message to a page as it is. Write it for the user, and put no secret in it. */
  readonly public?: boolean;
  readonly cause?: unknown;
}

const brand = Symbol.for("isolane.AgentError");

/**
 * The error that isolane throws. `code` says what kind it is, and `result` holds what a failed run had done.
 *
 * @example
 * try {
 *   await assistant.run(question);
 * } catch (error) {
 *   if (!(error instanceof AgentError) || error.code !== "rate-limit") throw error;
 *   console.log(`Try again in ${error.retryAfterMs ?? 1000} ms.`);
 * }
 */
export class AgentError extends Error {
  override readonly name = "AgentError";
  declare readonly code: ErrorCode;
  /** Whether the same request may succeed later. By default, true for `rate-limit`, `network` and `timeout`. */
  declare readonly retryable: boolean;
  declare readonly httpStatus: number | undefined;
  /** How long the provider asked to be left alone. */
  declare readonly retryAfterMs: number | undefined;
  /** A safety filter turned the request down. It is neither retried nor passed to a fallback. */
  declare readonly refused?: boolean;
  /** The message is written for the user, and a server shows it to a page. */
  declare readonly public?: boolean;
  /** All that the run did before it failed. Not enumerable, so that logging an error logs no conversation. */
  declare readonly result?: Progress & { readonly status: "failed" };

  constructor(code: ErrorCode, message: string, details: ErrorDetails = {}) {
    super(message, details.cause === undefined ? undefined : { cause: details.cause });
    this.code = code;
    this.retryable = details.retryable ?? ["rate-limit", "network", "timeout"].includes(code);
    this.httpStatus = details.httpStatus;
    this.retryAfterMs = details.retryAfterMs;
    if (details.refused) this.refused = true;
    if (details.public === true) this.public = true;
    Object.defineProperty(this, brand, { value: true });
  }

  /** An app may hold two copies of the package, and so two of this class. */
  static override [Symbol.hasInstance](value: unknown): value is AgentError {
    // biome-ignore lint/complexity/noThisInStatic: a subclass must match only its own instances
    return this === AgentError ? brand in Object(value) : super[Symbol.hasInstance](value);
  }
}

export function configError(message: string): AgentError {
  return new AgentError("config", message);
}

/** The words of anything that can be thrown. */
export function messageOf(thrown: unknown): string {
  try {
    const words = (thrown as Error | undefined)?.message || thrown;
    return typeof words === "object" && !(words instanceof Error) ? JSON.stringify(words) : String(words);
  } catch {
    return "an unreadable error";
  }
}

/** Leaves an `AgentError` as it is, and makes anything else the cause of one that says "`subject` failed: …". */
export function toAgentError(thrown: unknown, code: ErrorCode, subject: string): AgentError {
  if (thrown instanceof AgentError) return thrown;
  return new AgentError(code, `${subject} failed: ${messageOf(thrown)}`, { cause: thrown });
}

/** An error as events and the log hold it. */
export function failureOf({ code, message, public: isPublic }: AgentError): Failure {
  return { code, message, ...(isPublic && { public: true }) };
}
