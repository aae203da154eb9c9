import type { Model } from "../core/types/model.ts";
import { type AdapterOptions, adapterOptions, httpModel, originOf } from "../provider/index.ts";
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
  return httpModel(name, options, {
    origin,
    files: { inline: /./, remote: /./, inReplies: true },
    ...endpoint,
    body: geminiFields(name, version, endpoint.baseURL.includes("aiplatform")),
    history: { key: "contents", write: geminiHistory(origin, version >= 3) },
    reader(draft) {
      const read = geminiReader(draft);
      return { event: (event) => read(event), whole: (body) => void read(body) };
    },
  });
}
