import type { Model } from "../core/types/model.ts";
import { createModel } from "../provider/model.ts";
import { connect, type OpenAIOptions } from "./connect.ts";
import { responsesReader } from "./responses-reply.ts";
import { responsesFields, responsesHistory } from "./responses-request.ts";

/** A model on OpenAI's Responses API. It is used without state: the server is asked to store nothing. */
export function openaiResponses<App = unknown>(name: string, given: OpenAIOptions<App> = {}): Model<App> {
  const { options, quirks, origin, ...endpoint } = connect(name, given, "/responses");
  return createModel(name, options, origin, {
    ...endpoint,
    historyKey: "input",
    fields: (request, providerTools) => responsesFields(name, quirks, request, providerTools),
    history: responsesHistory(quirks, origin),
    reader: responsesReader,
  });
}
