import type { Model } from "../core/index.ts";
import { type AdapterOptions, adapterOptions, continuing, httpModel, originOf } from "../provider/index.ts";
import { withContinuation } from "./continuation.ts";
import { endpointOf } from "./endpoint.ts";
import { geminiFields } from "./fields.ts";
import { geminiHistory } from "./history.ts";
import { factsOf, files, schemas } from "./models.ts";
import { geminiReader } from "./reply.ts";

/** The options of `gemini`. */
export type GeminiOptions<App = unknown> = AdapterOptions<App>;

/**
 * A model on the Gemini API, or on Vertex AI.
 *
 * @example
 * const assistant = agent({ model: gemini("gemini-3-flash-preview", { apiKey }) });
 */
export function gemini<App = unknown>(name: string, given: GeminiOptions<App> = {}): Model<App> {
  const options = adapterOptions(name, given) as AdapterOptions;
  const endpoint = endpointOf(name, "streamGenerateContent?alt=sse", options.baseURL);
  const origin = originOf("gemini", endpoint.baseURL);
  const facts = factsOf(name);
  const model = httpModel(name, options, {
    origin,
    ...endpoint,
    body: geminiFields(facts, endpoint.baseURL.includes("aiplatform")),
    history: { key: "contents", write: geminiHistory(origin, facts) },
    reader: geminiReader,
    files,
    schemas,
  });
  return continuing(model, withContinuation);
}
