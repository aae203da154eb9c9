import type { Model } from "../core/types/model.ts";
import { aBoolean } from "../core/util/check.ts";
import { type AdapterOptions, adapterOptions, httpModel, originOf } from "../provider/index.ts";
import { anthropicFields } from "./fields.ts";
import { anthropicHistory } from "./history.ts";
import { continuing } from "./pause.ts";
import { anthropicReader } from "./reply.ts";

export interface AnthropicOptions<App = unknown> extends AdapterOptions<App> {
  /** Lets a page call Anthropic directly. Whoever can open the page can read the key. */
  readonly browser?: boolean;
}

/** A model on Anthropic's Messages API, or on any server that is compatible with it. */
export function anthropic<App = unknown>(name: string, given: AnthropicOptions<App> = {}): Model<App> {
  const options = adapterOptions(name, given, { browser: aBoolean }) as AnthropicOptions;
  const { baseURL = "https://api.anthropic.com/v1", browser } = options;
  const origin = originOf("anthropic", baseURL);
  return continuing(
    httpModel(name, options, {
      origin,
      files: { inline: /./, remote: /./, inReplies: true },
      baseURL,
      path: "/messages",
      needsKey: baseURL.includes("//api.anthropic.com"),
      headers: (key) => ({
        "x-api-key": key,
        // The later version refuses sampling settings on every model, and compatible servers know only this one.
        "anthropic-version": "2023-06-01",
        "anthropic-dangerous-direct-browser-access": browser && "true",
      }),
      body: anthropicFields(name, origin),
      history: { key: "messages", write: anthropicHistory(origin) },
      reader(draft) {
        const read = anthropicReader(draft);
        return { event: (event) => read(event), whole: (body) => void read(body, true) };
      },
    }),
  );
}
