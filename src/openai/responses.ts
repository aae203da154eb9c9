import type { Model } from "../core/types/model.ts";
import { httpModel } from "../provider/index.ts";
import { connect, type OpenAIOptions } from "./connect.ts";
import { responsesReader } from "./responses-reply.ts";
import { responsesFields, responsesHistory } from "./responses-request.ts";

/** A model on OpenAI's Responses API. It is used without state: the server is asked to store nothing. */
export function openaiResponses<App = unknown>(name: string, given: OpenAIOptions<App> = {}): Model<App> {
  const { options, quirks, origin, ...endpoint } = connect(name, given, "/responses");
  return httpModel(name, options, {
    origin,
    files: { inline: /./, remote: /./, inReplies: true },
    ...endpoint,
    body: (request, providerTools) => responsesFields(name, quirks, request, providerTools),
    history: { key: "input", write: responsesHistory(quirks, origin) },
    reader(draft, request) {
      const read = responsesReader(draft, request);
      return { event: (event) => read(event), whole: (body) => void read(body, true) };
    },
  });
}
