import type { Model } from "../core/index.ts";
import { rules } from "../extension/index.ts";
import { type AdapterOptions, adapterOptions, continuing, httpModel, originOf } from "../provider/index.ts";
import { openContainer } from "./container.ts";
import { anthropicFields } from "./fields.ts";
import { anthropicHistory } from "./history.ts";
import { files, schemas } from "./models.ts";
import { anthropicReader } from "./reply.ts";

/** The options of `anthropic`. */
export interface AnthropicOptions<App = unknown> extends AdapterOptions<App> {
  /** Lets a page call Anthropic directly. Whoever can open the page can read the key. */
  readonly browser?: boolean;
}

/**
 * A model on Anthropic's Messages API, or on any server that is compatible with it.
 *
 * @example
 * const assistant = agent({ model: anthropic("claude-sonnet-5", { apiKey }) });
 */
export function anthropic<App = unknown>(name: string, given: AnthropicOptions<App> = {}): Model<App> {
  const options = adapterOptions(name, given, { browser: rules.boolean }) as AnthropicOptions;
  const { baseURL = "https://api.anthropic.com/v1", browser } = options;
  const origin = originOf("anthropic", baseURL);
  const model = httpModel(name, options, {
    origin,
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
    reader: (draft, { messages }) => anthropicReader(draft, openContainer(messages, origin)),
    files,
    schemas,
  });
  // A turn that was paused goes on when it is sent back.
  return continuing(model, (request, soFar) => ({ ...request, messages: [...request.messages, soFar] }));
}
