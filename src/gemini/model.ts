import type { Model } from "../core/types/model.ts";
import { type AdapterOptions, adapterOptions, createModel, originOf } from "../provider/model.ts";
import { endpointOf } from "./endpoint.ts";
import { geminiFields } from "./fields.ts";
import { geminiHistory } from "./history.ts";
import { geminiReader } from "./reply.ts";

export type GeminiOptions<App = unknown> = AdapterOptions<App>;

/** A model on the Gemini API, or on Vertex AI. */
export function gemini<App = unknown>(name: string, given: GeminiOptions<App> = {}): Model<App> {
  const options = adapterOptions(name, given) as AdapterOptions;
  const endpoint = endpointOf(name, "streamGenerateContent?alt=sse", options.baseURL);
  const origin = originOf("gemini", endpoint.baseURL);
  // An alias such as "gemini-flash-latest" stands for a recent model.
  const version = Number(/gemini-(\d+(\.\d+)?)/.exec(name)?.[1] ?? Infinity);
  return createModel(name, options, origin, {
    ...endpoint,
    historyKey: "contents",
    fields: geminiFields(name, version, endpoint.baseURL.includes("aiplatform")),
    history: geminiHistory(origin, version >= 3),
    reader: geminiReader,
  });
}
