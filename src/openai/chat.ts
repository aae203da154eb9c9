import type { Model } from "../core/types/model.ts";
import { createModel } from "../provider/model.ts";
import { chatReader } from "./chat-reply.ts";
import { chatFields, chatHistory } from "./chat-request.ts";
import { connect, type OpenAIOptions } from "./connect.ts";

/** A model on OpenAI's Chat Completions API, or on any server that is compatible with it. */
export function openaiChat<App = unknown>(name: string, given: OpenAIOptions<App> = {}): Model<App> {
  const { options, quirks, origin, ...endpoint } = connect(name, given, "/chat/completions");
  return createModel(name, options, origin, {
    ...endpoint,
    historyKey: "messages",
    fields: (request, providerTools) => chatFields(name, quirks, request, providerTools),
    history: chatHistory(quirks, origin),
    reader: chatReader,
  });
}
