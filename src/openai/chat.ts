import type { Model } from "../core/index.ts";
import { adapterOptions, httpModel } from "../provider/index.ts";
import { chatHistory } from "./chat-history.ts";
import { ChatReader } from "./chat-reply.ts";
import { chatBody } from "./chat-request.ts";
import { connect, type OpenAIOptions, serverRules } from "./connect.ts";
import { chatFiles } from "./files.ts";
import { learningFromRefusals, targetsFor } from "./target.ts";

/**
 * A model on any server that speaks Chat Completions. For OpenAI's own models, prefer `openaiResponses`.
 *
 * @example
 * const model = openaiChat("qwen3", { baseURL: "http://localhost:11434/v1" });
 */
export function openaiChat<App = unknown>(name: string, given: OpenAIOptions<App> = {}): Model<App> {
  const options = adapterOptions(name, given, serverRules);
  const { endpoint, quirks, origin } = connect(name, options, "/chat/completions");
  const targetOf = targetsFor(name, quirks, origin);
  const model = httpModel(name, options, {
    ...endpoint,
    origin,
    files: chatFiles(quirks, name),
    body: (request, providerTools) => chatBody(targetOf(request), request, providerTools),
    history: { key: "messages", write: (request) => chatHistory(targetOf(request), request) },
    reader: (draft) => new ChatReader(draft),
  });
  return learningFromRefusals(model, targetOf);
}
