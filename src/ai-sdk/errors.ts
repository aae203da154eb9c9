import { AgentError } from "../core/index.ts";
import { providerError } from "../provider/index.ts";
import type { AiSdkLanguageModel } from "./specification.ts";

/** The fields of the AI SDK's errors, which are known by `name`, so that no package is needed to tell them apart. */
interface SdkError {
  readonly name?: string;
  readonly message?: string;
  readonly statusCode?: number;
  readonly responseBody?: string;
  readonly responseHeaders?: Record<string, string>;
}

const SETUP_ERROR = /^AI_(LoadAPIKey|LoadSetting|InvalidArgument|NoSuchModel)/;
const REFUSED_LOCALLY = /^AI_(UnsupportedFunctionality|InvalidPrompt)/;
const UNREADABLE_EVENT = /^AI_(JSONParse|TypeValidation|InvalidResponseData)/;

/**
 * What a provider threw, or sent as an `error` part, as one of our errors. It gets no `cause`, since the AI SDK's
 * errors hold the whole request.
 */
export function fromSdkError(thrown: unknown): AgentError {
  if (thrown instanceof AgentError) return thrown;
  const { name = "", message = "", statusCode: status = 0, responseBody, responseHeaders }: SdkError = Object(thrown);
  if (status >= 400) {
    const body = responseBody ? parsedOrText(responseBody) : { message };
    return providerError(body, { status, headers: new Headers(responseHeaders) });
  }
  if (!(thrown instanceof Error)) return providerError(thrown ?? "");
  if (SETUP_ERROR.test(name) || /^AWS (SigV4|credential)/.test(message)) return new AgentError("config", message);
  if (REFUSED_LOCALLY.test(name)) return new AgentError("bad-request", `The provider refused the request: ${message}`);
  if (UNREADABLE_EVENT.test(name)) return new AgentError("provider", message, { retryable: true });
  return new AgentError("network", `The request failed: ${message}`);
}

function parsedOrText(body: string): unknown {
  try {
    return JSON.parse(body);
  } catch {
    return body;
  }
}

/** How the keys of the common providers begin. */
const KEY_SHAPE = /\b(sk-|gsk_|xai-|AIza|ABSK|AKIA|ASIA|bedrock-api-key-|ya29\.|eyJ)[\w.+/=-]{12,}/g;

/**
 * What to keep out of an error's message. The specification does not give a model's key. The AI SDK's own packages
 * keep their headers in `config`, and for the others a key is known only by its shape.
 */
export async function secretsOf(model: AiSdkLanguageModel, runHeaders: object, message: string): Promise<string[]> {
  const given = (model as { config?: { headers?: unknown } }).config?.headers;
  let own: unknown;
  try {
    own = await (typeof given === "function" ? given() : given);
  } catch {
    // The key is missing, which is the error that is being reported.
  }
  const keys = [...Object.entries(own ?? {}), ...Object.entries(runHeaders)]
    .filter(([name, value]) => value && /auth|key|token|secret|cookie/i.test(name))
    .map(([, value]) => String(value).replace(/^(Bearer|Basic) +/i, ""));
  return [...keys, ...(message.match(KEY_SHAPE) ?? [])];
}
