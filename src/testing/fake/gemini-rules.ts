import { unseal } from "./hash.ts";
import type { Incoming, Wire } from "./protocol.ts";
import { each, fieldRule, firstRepeat, isBase64, isObject, matches, refuse, subschemas, withExtras } from "./rules.ts";
import { geminiSchemaFault } from "./schema-rules.ts";

export const fields = fieldRule(
  (path) =>
    refuse(`Invalid JSON payload received. Unknown name "${path.split(".").at(-1)}" at '${path}': Cannot find field.`),
  (path) => refuse(`* ${path}: must be specified`),
);

const bodyFields =
  "contents! model systemInstruction tools toolConfig generationConfig safetySettings cachedContent labels serviceTier continuationToken";
const dataFields =
  "text inlineData fileData functionCall functionResponse executableCode codeExecutionResult toolCall toolResponse";
const configFields = `candidateCount frequencyPenalty imageConfig logprobs maxOutputTokens mediaResolution presencePenalty
  responseFormat responseJsonSchema responseLogprobs responseMimeType responseModalities responseSchema seed speechConfig
  stopSequences temperature thinkingConfig topK topP`;
const openApiFields = `anyOf default description enum example format items maxItems maxLength maxProperties maximum
  minItems minLength minProperties minimum nullable pattern properties propertyOrdering required title type`;
const mediaTypes = /^(image\/(png|jpeg|webp|heic|heif)|application\/(pdf|json)|(audio|video|text)\/.+)$/;
const placeholders = ["skip_thought_signature_validator", "context_engineering_is_the_way_to_go"];

export const modelOf = (url: URL): string => url.pathname.match(/\/models\/(.+):/)?.[1] ?? "";
export const needsSignatures = (url: URL): boolean => /^gemini-([3-9]|.*-latest)/.test(modelOf(url));
export const declarationsOf = (body: Wire): Wire[] =>
  (body.tools ?? []).flatMap((tool: Wire) => tool.functionDeclarations ?? []);
export const partsWith = (key: string, content: Wire): Wire[] =>
  (content?.parts ?? []).flatMap((part: Wire) => part[key] ?? []);

export function checkGemini(request: Incoming): void {
  const { body, url } = request;
  fields(body, withExtras(bodyFields, request), "");
  if (!body.contents.length) refuse("* GenerateContentRequest.contents: contents is not specified");
  if (body.systemInstruction) checkContent(body.systemInstruction, "system_instruction");
  for (const [index, content] of each(body.contents, "contents")) {
    checkContent(content, `contents[${index}]`);
    if (!["user", "model"].includes(content.role ?? "user")) refuse("Please use a valid role: user, model.");
  }
  checkPairs(body.contents);
  if (needsSignatures(url)) checkCurrentTurn(body.contents);
  checkTools(body);
  checkConfig(body, url);
  if (modelOf(url).startsWith("gemma-3")) checkGemma(body, `models/${modelOf(url)}`);
}

function checkGemma({ systemInstruction, generationConfig: config }: Wire, model: string): void {
  if (systemInstruction) refuse(`Developer instruction is not enabled for ${model}`);
  if (config?.responseMimeType === "application/json") refuse(`JSON mode is not enabled for ${model}`);
  if (config?.thinkingConfig) refuse(`Thinking is not enabled for ${model}`);
}

function checkContent(content: Wire, path: string): void {
  fields(content, "role parts", path);
  if (!content.parts?.length) refuse(`* GenerateContentRequest.${path}.parts: contents.parts must not be empty.`);
  for (const [index, part] of each(content.parts, `${path}.parts`)) checkPart(part, `${path}.parts[${index}]`);
}

function checkPart(part: Wire, path: string): void {
  fields(part, `${dataFields} thought thoughtSignature mediaResolution videoMetadata partMetadata`, path);
  const {
    text,
    inlineData,
    fileData,
    functionCall: call,
    functionResponse: result,
    thoughtSignature: signature,
  } = part;
  if (dataFields.split(" ").filter((key) => part[key] != null).length !== 1) {
    refuse(`* GenerateContentRequest.${path}.data: required oneof field 'data' must have one initialized field`);
  }
  if (text === "" && !signature)
    refuse(`Unable to submit request because it has an empty text parameter at '${path}'.`);
  if (
    signature != null &&
    !placeholders.includes(signature) &&
    !unseal(call ? "gemini call" : "gemini text", signature)
  ) {
    refuse("Corrupted thought signature.");
  }
  if (fileData) fields(fileData, "fileUri! mimeType displayName", `${path}.file_data`);
  if (inlineData) {
    fields(inlineData, "mimeType! data! displayName", `${path}.inline_data`);
    if (!mediaTypes.test(inlineData.mimeType)) refuse(`Unsupported MIME type: ${inlineData.mimeType}`);
    if (!isBase64(inlineData.data))
      refuse(`Invalid value at '${path}.inline_data.data' (TYPE_BYTES), Base64 decoding failed`);
  }
  if (call) {
    fields(call, "name! args id", `${path}.function_call`);
    checkStruct(call.args ?? {}, `${path}.function_call.args`);
  }
  if (result) {
    fields(result, "name! response! id parts willContinue scheduling", `${path}.function_response`);
    checkStruct(result.response, `${path}.function_response.response`);
    for (const [index, inner] of each(result.parts, path))
      checkPart(inner, `${path}.function_response.parts[${index}]`);
  }
  if ((call ?? result)?.name === "") refuse(`* GenerateContentRequest.${path}.name: Name cannot be empty.`);
}

function checkStruct(value: Wire, path: string): void {
  if (!isObject(value)) refuse(`Invalid value at '${path}' (type.googleapis.com/google.protobuf.Struct)`);
}

function checkPairs(contents: Wire[]): void {
  const repeated = firstRepeat(
    contents.flatMap((content) => partsWith("functionCall", content)).flatMap((call) => call.id ?? []),
  );
  if (repeated) refuse(`Function call ids must be unique: ${repeated}`);
  for (const [index, content] of contents.entries()) {
    const [before, after] = [contents[index - 1], contents[index + 1]];
    if (
      partsWith("functionResponse", content).length &&
      (content.role === "model" || !partsWith("functionCall", before).length)
    ) {
      refuse("Please ensure that function response turn comes immediately after a function call turn.");
    }
    const calls = partsWith("functionCall", content);
    if (!calls.length) continue;
    if (content.role !== "model" || !before || before.role === "model") {
      refuse(
        "Please ensure that function call turn comes immediately after a user turn or after a function response turn.",
      );
    }
    const results = partsWith("functionResponse", after);
    if (results.length !== calls.length) {
      refuse(
        "Please ensure that the number of function response parts is equal to the number of function call parts of the function call turn.",
      );
    }
    if (calls.some((call, at) => call.name !== results[at].name || call.id !== results[at].id)) {
      refuse("Please ensure that function response parts match the function call parts in name, id and order.");
    }
  }
}

/** The current turn began with the last user content that holds more than results. */
function checkCurrentTurn(contents: Wire[]): void {
  const start = contents.findLastIndex(
    ({ role, parts }) => role !== "model" && parts.every((part: Wire) => !part.functionResponse),
  );
  for (const [index, { parts }] of contents.entries()) {
    const first = parts.find((part: Wire) => part.functionCall);
    if (index < start || !first || first.thoughtSignature) continue;
    refuse(
      `Function call is missing a thought_signature in functionCall parts. This is required for tools to work correctly. Additional data, function call \`default_api:${first.functionCall.name}\` , position ${index + 1}.`,
    );
  }
}

function checkTools(body: Wire): void {
  const names = declarationsOf(body).map((declaration, index) => {
    const path = `tools[0].function_declarations[${index}]`;
    fields(declaration, "name! description behavior parameters parametersJsonSchema response responseJsonSchema", path);
    const { name, parameters, parametersJsonSchema } = declaration;
    if (!matches(/^[a-zA-Z_][\w.:-]{0,63}$/, name))
      refuse(`* GenerateContentRequest.${path}.name: Invalid function name.`);
    if (parameters && parametersJsonSchema)
      refuse(`* ${path}: parameters_json_schema must not be set when parameters is set.`);
    checkOpenApiSchema(parameters, `${path}.parameters`);
    const schema = parameters ?? parametersJsonSchema;
    if (schema && !matches(/^object$/i, schema.type)) refuse(`* ${path}: parameters schema should be of type OBJECT.`);
    const fault = geminiSchemaFault(parametersJsonSchema);
    if (fault) refuse(fault);
    return name;
  });
  if (firstRepeat(names)) refuse(`Duplicate function declaration found: ${firstRepeat(names)}`);
  const choice = body.toolConfig?.functionCallingConfig;
  if (!choice) return;
  fields(choice, "mode allowedFunctionNames", "tool_config.function_calling_config");
  if (!names.length) refuse("Function calling config is set without function_declarations.");
  if (!matches(/^(AUTO|ANY|NONE|VALIDATED)$/i, choice.mode ?? "AUTO"))
    refuse("Invalid value at 'tool_config.function_calling_config.mode'");
  if (choice.allowedFunctionNames?.some((name: string) => !names.includes(name))) {
    refuse("`allowed_function_names` should be a subset of the provided `function_declarations` names.");
  }
}

function checkOpenApiSchema(root: Wire, path: string): void {
  for (const [schema, inner] of subschemas(root)) {
    const at = [path, ...inner].join(".");
    fields(schema, openApiFields, at);
    if (Array.isArray(schema.type))
      refuse(`Invalid JSON payload received at '${at}.type': Proto field is not repeating, cannot start list.`);
    if (schema.enum?.some((value: Wire) => typeof value !== "string"))
      refuse(`Invalid value at '${at}.enum' (TYPE_STRING)`);
  }
}

function checkConfig(body: Wire, url: URL): void {
  const config = body.generationConfig ?? {};
  fields(config, configFields, "generation_config");
  checkOpenApiSchema(config.responseSchema, "generation_config.response_schema");
  const json = config.responseMimeType === "application/json";
  if (config.responseJsonSchema && !json) refuse("A response schema needs the response mime type 'application/json'.");
  if (json && declarationsOf(body).length && /^gemini-[12]/.test(modelOf(url))) {
    refuse("Function calling with a response mime type: 'application/json' is unsupported");
  }
  const thinking = config.thinkingConfig ?? {};
  fields(thinking, "includeThoughts thinkingBudget thinkingLevel", "generation_config.thinking_config");
  if (thinking.thinkingLevel == null) return;
  if (thinking.thinkingBudget != null) refuse("You can only set only one of thinking budget and thinking level.");
  if (/^gemini-[12]/.test(modelOf(url))) refuse("Thinking level is not supported for this model.");
}
