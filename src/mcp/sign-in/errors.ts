import { AgentError } from "../../core/index.ts";

/** What a run fails with when only a sign-in can help. */
export function signInNeeded(server: URL): AgentError {
  return new AgentError("sign-in", `Sign in to ${server.host} to go on.`, { public: true });
}

/** `reason` must hold none of a server's own words, which may echo a code or a token. */
export function signInFailed(reason: string, retryable = false): AgentError {
  return new AgentError("sign-in-failed", `The sign-in failed: ${reason}.`, { public: true, retryable });
}

const KNOWN_CODE =
  /^(access_denied|invalid_(request|client|grant|scope|target|redirect_uri|client_metadata)|unauthorized_client|unsupported_(grant|response)_type|(login|consent|interaction)_required|temporarily_unavailable|bad_refresh_token)$/;

/** An OAuth error code, if it is one of the well-known ones, which are safe to show. */
export function knownCode(code: unknown): string | undefined {
  return typeof code === "string" && KNOWN_CODE.test(code) ? code : undefined;
}
