import { AgentError, type Model, type ModelRequest, type Reply } from "../core/index.ts";
import { assertValid, checkOptions, type Dynamic, type Rule, rules } from "../extension/index.ts";
import { type AdapterOptions, type Attempt, adapterOptions, createModel, type Draft } from "../provider/index.ts";
import { originOf, toCallOptions } from "./call-options.ts";
import { fromSdkError, secretsOf } from "./errors.ts";
import { type Omissions, warnedOf, withoutUnfetchable } from "./omissions.ts";
import { readStream } from "./reply.ts";
import type { AiSdkLanguageModel, ProviderOptions } from "./specification.ts";

/** The options of `aiSdkModel`. */
export interface AiSdkModelOptions<App = unknown> extends Pick<AdapterOptions, "price" | "contextWindow"> {
  /** The package's own options, under its name, as in `{ bedrock: { reasoningConfig } }`. */
  readonly providerOptions?: Dynamic<ProviderOptions, App>;
  /** Tools that the provider runs itself, each as `{ type: "provider", id, name, args }`. */
  readonly providerTools?: readonly object[];
}

const aLanguageModel: Rule = [
  'a language model from an AI SDK provider, such as openai("gpt-5")',
  (value) => typeof (value as AiSdkLanguageModel | undefined)?.doStream === "function",
];

/**
 * A `Model` for a language model of any AI SDK provider package, of specification V3 or V4. It does not need `ai`.
 *
 * @example
 * const bedrock = createAmazonBedrock({ region: "us-east-1", apiKey });
 * const model = aiSdkModel(bedrock("us.anthropic.claude-sonnet-4-5-20250929-v1:0"));
 */
export function aiSdkModel<App = unknown>(
  languageModel: AiSdkLanguageModel,
  given: AiSdkModelOptions<App> = {},
): Model<App> & { readonly provider: string } {
  const options = checked(languageModel, given as AiSdkModelOptions);
  const { price, contextWindow, providerTools } = options;
  // Each call of `generate` has a signal of its own, which all its tries share.
  const warned = new WeakMap<AbortSignal, Omissions>();
  const model = createModel(languageModel.modelId, {
    origin: originOf(languageModel),
    price,
    contextWindow,
    providerTools,
    // A package refuses what it cannot take before it sends anything, and the next try then goes without that file.
    files: { inline: /./, remote: /./, inReplies: true },
    async generate(request, draft, attempt) {
      warned.set(request.signal, await ask(languageModel, options, request, draft, attempt));
    },
  });
  return Object.freeze({
    ...model,
    provider: languageModel.provider,
    async generate(request, emit) {
      const { messages, omitted } = withoutUnfetchable(request.messages, (await languageModel.supportedUrls) ?? {});
      const reply = await model.generate({ ...request, messages }, emit);
      const noReasoning = languageModel.specificationVersion === "v3" && request.settings.reasoning;
      const own = { omitted, unsupported: noReasoning ? ["reasoning"] : [] };
      return withOmissions(reply, [own, warned.get(request.signal), reply]);
    },
  } satisfies Model<App> & { provider: string });
}

function checked(model: AiSdkLanguageModel, given: AiSdkModelOptions): AiSdkModelOptions {
  assertValid("The argument of aiSdkModel()", model, aLanguageModel);
  const version: string = model.specificationVersion;
  if (version !== "v3" && version !== "v4") {
    throw new AgentError(
      "config",
      `aiSdkModel() takes specification v3 or v4, and "${model.provider}" has ${version}. ` +
        "Install the version of its package that goes with AI SDK 6 or 7.",
    );
  }
  const own = { providerOptions: rules.orFunction(rules.object) };
  const common = { providerTools: rules.anything, price: rules.anything, contextWindow: rules.anything };
  checkOptions("the options of aiSdkModel()", given, { ...own, ...common });
  return adapterOptions(model.modelId, given, own);
}

/** Makes one request, and gives what the package says that it left out. */
async function ask(
  model: AiSdkLanguageModel,
  options: AiSdkModelOptions,
  request: ModelRequest,
  draft: Draft,
  attempt: Attempt,
): Promise<Omissions> {
  const providerOptions = await resolveProviderOptions(options, request);
  const call = attempt.withoutUnsupported(toCallOptions(model, request, { ...options, providerOptions }));
  try {
    const { stream } = await model.doStream(call as never);
    return warnedOf(await readStream(stream, draft, request.signal), request.messages, request.settings);
  } catch (thrown) {
    request.signal.throwIfAborted();
    const error = fromSdkError(thrown);
    attempt.secrets.push(...(await secretsOf(model, request.headers, error.message)));
    // The real body is the package's. This one is about as large, which tells whether a file overflowed the context.
    attempt.body = JSON.stringify(call);
    throw error;
  }
}

async function resolveProviderOptions(
  { providerOptions }: AiSdkModelOptions,
  { context }: ModelRequest,
): Promise<ProviderOptions | undefined> {
  try {
    return typeof providerOptions === "function" ? await providerOptions(context) : providerOptions;
  } catch (cause) {
    throw new AgentError("hook", `The providerOptions function of aiSdkModel() failed: ${cause}`, { cause });
  }
}

function withOmissions(reply: Reply, all: readonly (Partial<Omissions> | undefined)[]): Reply {
  const omitted = all.flatMap((each) => each?.omitted ?? []);
  const unsupported = [...new Set(all.flatMap((each) => each?.unsupported ?? []))];
  return { ...reply, ...(omitted.length > 0 && { omitted }), ...(unsupported.length > 0 && { unsupported }) };
}
