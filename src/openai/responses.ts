import type { Model } from "../core/index.ts";
import { adapterOptions, httpModel } from "../provider/index.ts";
import { connect, type OpenAIOptions, serverRules } from "./connect.ts";
import { responsesFiles } from "./files.ts";
import { responsesHistory } from "./responses-history.ts";
import { ResponsesReader } from "./responses-reply.ts";
import { responsesBody } from "./responses-request.ts";
import { learningFromRefusals, targetsFor } from "./target.ts";

/**
 * A model on OpenAI's Responses API. It is used without state: the server is asked to store nothing.
 *
 * @example
 * const model = openaiResponses("gpt-5.6", { apiKey });
 */
export function openaiResponses<App = unknown>(name: string, given: OpenAIOptions<App> = {}): Model<App> {
  const options = adapterOptions(name, given, serverRules);
  const { endpoint, quirks, origin } = connect(name, options, "/responses");
  const targetOf = targetsFor(name, quirks, origin);
  const { baseURL } = endpoint;
  const model = httpModel(
    name,
    { ...options, baseURL },
    {
      ...endpoint,
      origin,
      files: responsesFiles(quirks),
      body: (request, providerTools) => responsesBody(targetOf(request), request, providerTools),
      history: { key: "input", write: (request) => responsesHistory(targetOf(request), request) },
      reader: (draft, request) => new ResponsesReader(draft, request),
    },
  );
  return learningFromRefusals(model, targetOf);
}
