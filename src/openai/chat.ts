import type { Model } from "../core/types/model.ts";
import { httpModel } from "../provider/index.ts";
import { chatReader } from "./chat-reply.ts";
import { chatFields, chatHistory } from "./chat-request.ts";
import { connect, type OpenAIOptions } from "./connect.ts";

/** A model on OpenAI's Chat Completions API, or on any server that is compatible with it. */
export function openaiChat<App = unknown>(name: string, given: OpenAIOptions<App> = {}): Model<App> {
  const { options, quirks, origin, ...endpoint } = connect(name, given, "/chat/completions");
  return httpModel(name, options, {
    origin,
    files: { inline: /./, remote: /./, inReplies: true },
    ...endpoint,
    body: (request, providerTools) => chatFields(name, quirks, request, providerTools),
    history: { key: "messages", write: chatHistory(quirks, origin) },
    reader(draft) {
      const read = chatReader(draft);
      return { event: (event) => read(event), whole: (body) => void read(body, true) };
    },
  });
}
