import { type FetchLike, OAuthError } from "@modelcontextprotocol/client";
import { AgentError } from "../../core/index.ts";
import { unlessAborted } from "../../extension/index.ts";
import { limitSize } from "../http.ts";
import { publicFetch } from "../url-policy.ts";
import { knownCode, signInFailed } from "./errors.ts";
import type { SignInConfig } from "./options.ts";

const TIMEOUT_MS = 10_000;
const MAX_BYTES = 262_144;

/** How a step with a server went wrong, in terms that hold none of its words. */
export interface Refusal {
  /** Of the step's last response, if it had one. */
  readonly status: number | undefined;
  readonly code: string | undefined;
  readonly timedOut: boolean;
}

export type Outcome<T> = { readonly value: T; readonly refusal?: undefined } | { readonly refusal: Refusal };

/**
 * Runs one of the SDK's helpers under the URL policy and the limits of time and size. No run's signal stops it: a
 * refresh that was cut off would have used up a token, and lost the next.
 */
export async function tryStep<T>(config: SignInConfig, step: (fetchFn: FetchLike) => Promise<T>): Promise<Outcome<T>> {
  const send = publicFetch({ allow: config.allow, fetch: config.fetch });
  const controller = new AbortController();
  const { signal } = controller;
  const timer = setTimeout(() => controller.abort(), TIMEOUT_MS);
  let status: number | undefined;
  const fetchFn: FetchLike = async (url, init) => {
    status = undefined;
    const response = await send(url, { ...init, signal });
    status = response.status;
    return limitSize(response, MAX_BYTES, "the limit");
  };
  try {
    return { value: await unlessAborted(signal, () => step(fetchFn)) };
  } catch (error) {
    if (error instanceof AgentError) throw error;
    const code = error instanceof OAuthError ? knownCode(error.code) : undefined;
    return { refusal: { status, code, timedOut: signal.aborted } };
  } finally {
    clearTimeout(timer);
  }
}

/** `tryStep`, which throws if it fails. `subject` names who was asked. */
export async function runStep<T>(
  config: SignInConfig,
  subject: string,
  step: (fetchFn: FetchLike) => Promise<T>,
): Promise<T> {
  const outcome = await tryStep(config, step);
  if (outcome.refusal) throw stepFailed(subject, outcome.refusal);
  return outcome.value;
}

export function stepFailed(subject: string, refusal: Refusal): AgentError {
  return signInFailed(`${subject} ${describeRefusal(refusal)}`, mayPass(refusal));
}

export function mayPass({ status, code, timedOut }: Refusal): boolean {
  return timedOut || status === undefined || status >= 500 || status === 429 || code === "temporarily_unavailable";
}

export function describeRefusal({ status, code, timedOut }: Refusal): string {
  if (timedOut) return `did not answer within ${TIMEOUT_MS} ms`;
  if (status === undefined) return "could not be reached";
  if (code) return `refused the request (${code})`;
  if (status >= 400) return `answered HTTP ${status}`;
  // A browser reports a redirect that it does not follow as the status 0.
  if (status >= 300 || status === 0) return "redirects elsewhere, which is not followed";
  return `gave an answer that is not valid, or is over ${MAX_BYTES} bytes`;
}
