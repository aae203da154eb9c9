import { hash } from "./hash.ts";
import type { Incoming, Wire } from "./protocol.ts";
import {
  each,
  fieldRule,
  firstRepeat,
  hasType,
  isBase64,
  isObject,
  matches,
  refuse,
  subschemas,
  withExtras,
} from "./rules.ts";
import { metaschemaFault } from "./schema-rules.ts";

const fields = fieldRule(
  (path) => refuse(`${path}: Extra inputs are not permitted`),
  (path) => refuse(`${path}: Field required`),
);

const bodyFields = `model! messages! max_tokens! cache_control container context_management diagnostics inference_geo
  mcp_servers metadata output_config service_tier speed stop_sequences stream system temperature thinking tool_choice
  tools top_k top_p user_profile_id workspace_id`;

const blockFields = new Map([
  ["text", "text! citations cache_control"],
  ["image", "source! transformations cache_control"],
  ["document", "source! title context citations cache_control"],
  ["tool_use", "id! name! input! caller toolset_name cache_control"],
  ["tool_result", "tool_use_id! content is_error status toolset_name cache_control"],
  ["thinking", "thinking! signature!"],
  ["redacted_thinking", "data!"],
]);

/** Blocks of the provider's own tools, which pass as they are. */
const providerBlock =
  /_tool_(use|result)$|^(search_result|container_upload|compaction|tool_reference|fallback|mcp_tool_listing)$/;
const allowedBlocks = new Map([
  ["user", ["text", "image", "document", "tool_result"]],
  ["assistant", ["text", "tool_use", "thinking", "redacted_thinking"]],
  ["system", ["text"]],
  ["result", ["text", "image", "document"]],
]);

const takesPrefill = /^claude-(3|[a-z]+-4(-[015])?(-\d{8})?$)/;
const refusesSampling = /^claude-[a-z]+-(4-[7-9]|[5-9])/;
const bindingBeta = "thinking-binding-controls-2026-08-01";
const maximumImageBytes = 10 * 1024 * 1024;
const alwaysThinks = /^claude-(fable|mythos|(opus|sonnet)-(5-[1-9](?!\d)|[6-9]))/;
const refusesForcedTools = /^claude-(?!haiku)[a-z]+-(5-[1-9](?!\d)|[6-9])/;

/** How each image format begins in base64. */
const imageStarts = { "image/png": "iVBOR", "image/jpeg": "/9j/", "image/gif": "R0lGOD", "image/webp": "UklGR" };

export const blocksOf = (content: Wire): Wire[] =>
  typeof content === "string" ? [{ type: "text", text: content }] : (content ?? []);

export const ofType = (type: string, content: Wire): Wire[] => blocksOf(content).filter((block) => block.type === type);

const isThinking = (block: Wire): boolean => block.type === "thinking" || block.type === "redacted_thinking";

/** One half vouches for the text, and the other for all that came before message number `before`. */
export const signatureOf = (text: string, body: Wire, before: number): string =>
  hash(`anthropic${text}`) + prefixOf(body, before);

/** Key order, cache marks, earlier thinking and the short form of text are no change to the prefix. */
function prefixOf({ system, tools = [], messages }: Wire, before: number): string {
  const blocks = messages
    .slice(0, before)
    .flatMap(({ role, content }: Wire) =>
      blocksOf(content).flatMap((block) => (isThinking(block) ? [] : [[role, block]])),
    );
  const canonical = (key: string, value: Wire): Wire => {
    if (key === "cache_control") return undefined;
    if (key === "content" && typeof value === "string") return blocksOf(value);
    return isObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
  };
  return hash(JSON.stringify([blocksOf(system), tools, blocks], canonical));
}

export function checkAnthropic(request: Incoming): void {
  const { body, headers } = request;
  const version = headers["anthropic-version"];
  if (!version) refuse("anthropic-version: header is required");
  fields(body, withExtras(bodyFields, request), "");
  checkBlocks(body.system, "system", "system");
  if (!body.messages.length) refuse("messages: at least one message is required");
  for (const [index, message] of each(body.messages, "messages")) {
    const path = `messages.${index}`;
    fields(message, "role! content!", path);
    if (message.role !== "user" && message.role !== "assistant") {
      refuse(`${path}: Unexpected role "${message.role}". The Messages API accepts a top-level \`system\` parameter.`);
    }
    if (!message.content.length) refuse(`${path}: all messages must have non-empty content`);
    checkBlocks(message.content, message.role, `${path}.content`);
    checkSignatures(request, index);
  }
  checkPairs(body.messages);
  checkEnding(body);
  checkContainer(body);
  checkTools(body);
  checkThinking(request);
  checkCacheMarks(body);
  if (body.output_config?.format) checkStrictSchema(body.output_config.format.schema, "output_config.format.schema");
  for (const name of ["temperature", "top_p", "top_k"]) {
    if (body[name] != null && (version >= "2026-10-21" || refusesSampling.test(body.model))) {
      refuse(`\`${name}\` is deprecated for this model.`);
    }
  }
}

function checkBlocks(content: Wire, place: string, path: string): void {
  for (const [index, block] of each(blocksOf(content), path)) {
    const at = `${path}.${index}`;
    if (providerBlock.test(block.type)) continue;
    if (!allowedBlocks.get(place)?.includes(block.type))
      refuse(`${at}: Input tag '${block.type}' is not permitted in ${place} content`);
    fields(block, `type ${blockFields.get(block.type)}`, at);
    if (block.type === "text" && !block.text.trim()) {
      refuse(`${at}: text content blocks must ${block.text ? "contain non-whitespace text" : "be non-empty"}`);
    }
    if (block.type === "tool_use") {
      if (!matches(/^[\w-]+$/, block.id)) refuse(`${at}.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'`);
      if (!matches(/^.{1,200}$/s, block.name)) refuse(`${at}.tool_use.name: String should have 1 to 200 characters`);
      if (!isObject(block.input)) refuse(`${at}.tool_use.input: Input should be a valid dictionary`);
    }
    if (block.type === "tool_result") {
      if (block.is_error && !block.content?.length)
        refuse(`${at}.tool_result: content cannot be empty if \`is_error\` is true`);
      if (typeof block.content !== "string") checkBlocks(block.content, "result", `${at}.content`);
    }
    if (block.source) checkSource(block, `${at}.${block.type}.source`);
  }
}

function checkSource({ type, source }: Wire, path: string): void {
  if (source.type === "url" && !matches(/^https?:\/\//, source.url))
    refuse(`${path}.url: Only HTTP(S) URLs are supported.`);
  if (source.type !== "base64") return;
  const types = type === "image" ? ["image/jpeg", "image/png", "image/gif", "image/webp"] : ["application/pdf"];
  if (!types.includes(source.media_type)) refuse(`${path}.base64.media_type: Input should be '${types.join("', '")}'`);
  if (!isBase64(source.data)) refuse(`${path}.base64: invalid base64 data`);
  const [actual = source.media_type] =
    Object.entries(imageStarts).find(([, start]) => source.data.startsWith(start)) ?? [];
  if (actual !== source.media_type)
    refuse(`${path}.base64.data: Image does not match the provided media type ${source.media_type}`);
  // The limit is on the encoded text.
  if (type === "image" && source.data.length > maximumImageBytes) {
    refuse(`${path}.base64: image exceeds 10 MB maximum: ${source.data.length} bytes > ${maximumImageBytes} bytes`);
  }
}

function checkSignatures({ body, options }: Incoming, index: number): void {
  const blocks = blocksOf(body.messages[index].content);
  const bound = options.bindThinking && body.thinking?.block_binding?.prefix_mismatch_behavior !== "drop_block";
  for (const [position, block] of blocks.entries()) {
    if (!isThinking(block)) continue;
    const path = `messages.${index}.content.${position}`;
    if (block.type === "redacted_thinking") refuse(`${path}: Invalid \`data\` in \`redacted_thinking\` block`);
    const invalid = `${path}: Invalid \`signature\` in \`thinking\` block`;
    if (block.signature.length !== 48 || !block.signature.startsWith(hash(`anthropic${block.thinking}`)))
      refuse(invalid);
    if (!isThinking(blocks[0])) {
      refuse(
        `${path}: If an assistant message contains any thinking blocks, the first block must be \`thinking\` or \`redacted_thinking\`.`,
      );
    }
    if (bound && block.signature !== signatureOf(block.thinking, body, index)) {
      refuse(
        `${invalid}. The block is bound to a different conversation. Remove the block, or set \`thinking.block_binding.prefix_mismatch_behavior\` to "drop_block".`,
      );
    }
  }
}

function checkPairs(messages: Wire[]): void {
  const callsIn = (message: Wire): string[] => ofType("tool_use", message?.content).map((call) => call.id);
  const repeated = firstRepeat(messages.flatMap(callsIn));
  if (repeated) refuse(`messages: \`tool_use\` ids must be unique: ${repeated}`);
  for (let index = 0; index <= messages.length; index++) {
    const waiting = new Set(callsIn(messages[index - 1]));
    const blocks = blocksOf(messages[index]?.content);
    for (const [position, { type, tool_use_id: id }] of blocks.entries()) {
      if (type !== "tool_result" && waiting.size) break;
      if (type !== "tool_result" || waiting.delete(id)) continue;
      refuse(
        `messages.${index}.content.${position}: unexpected \`tool_use_id\` found in \`tool_result\` blocks: ${id}. Each \`tool_result\` block must have a corresponding \`tool_use\` block in the previous message.`,
      );
    }
    if (!waiting.size) continue;
    refuse(
      `messages.${index - 1}: \`tool_use\` ids were found without \`tool_result\` blocks immediately after: ${[...waiting].join(", ")}. Each \`tool_use\` block must have a corresponding \`tool_result\` block in the next message.`,
    );
  }
}

function checkEnding({ model, messages }: Wire): void {
  const last = messages.at(-1);
  const { type } = blocksOf(last.content).at(-1);
  if (type === "thinking") refuse("The final block in an assistant message cannot be `thinking`.");
  const paused = providerBlock.test(type);
  if (last.role === "assistant" && !paused && !takesPrefill.test(model)) {
    refuse("This model does not support assistant message prefill. The conversation must end with a user message.");
  }
}

/** Code that called one of the client's tools waits in its container for the result. */
function checkContainer({ container, messages }: Wire): void {
  const calls = ofType("tool_use", messages.at(-2)?.content);
  if (!container && calls.some(({ caller }) => caller?.type?.startsWith("code_execution")))
    refuse("container_id is required when there are pending tool uses generated by code execution with tools.");
}

export const isCustomTool = (tool: Wire): boolean => (tool.type ?? "custom") === "custom";

function checkTools({ model, tools, tool_choice: choice }: Wire): void {
  const names = each(tools, "tools").map(([index, tool]) => {
    if (isCustomTool(tool)) checkTool(tool, `tools.${index}.custom`);
    return tool.name;
  });
  if (firstRepeat(names)) refuse("tools: Tool names must be unique.");
  if (!choice) return;
  fields(choice, `type! disable_parallel_tool_use${choice.type === "tool" ? " name!" : ""}`, "tool_choice");
  if (!["auto", "any", "none", "tool"].includes(choice.type))
    refuse(`tool_choice: Input tag '${choice.type}' does not match any of the expected tags`);
  if (["any", "tool"].includes(choice.type) && refusesForcedTools.test(model))
    refuse(`tool_choice: type "${choice.type}" is not supported for this model.`);
  if (!names.length) refuse("tool_choice may only be specified while providing tools.");
  if (choice.name && !names.includes(choice.name)) refuse(`Tool '${choice.name}' not found in provided tools.`);
}

function checkTool(tool: Wire, path: string): void {
  const optional =
    "type description strict cache_control allowed_callers defer_loading eager_input_streaming input_examples";
  fields(tool, `name! input_schema! ${optional}`, path);
  if (!matches(/^[\w-]{1,128}$/, tool.name))
    refuse(`${path}.name: String should match pattern '^[a-zA-Z0-9_-]{1,128}$'`);
  const schema = tool.input_schema;
  if (schema.type !== "object") refuse(`${path}.input_schema.type: Input should be 'object'`);
  if (schema.oneOf || schema.anyOf || schema.allOf) {
    refuse(`${path}.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level`);
  }
  if (metaschemaFault(schema))
    refuse(`${path}.input_schema: JSON schema is invalid. It must match JSON Schema draft 2020-12.`);
  if (Object.keys(schema.properties ?? {}).some((key) => !/^[\w.-]{1,64}$/.test(key)))
    refuse(`${path}.input_schema.properties: Property keys should match pattern '^[a-zA-Z0-9_.-]{1,64}$'`);
  if (tool.strict) checkStrictSchema(schema, `${path}.input_schema`);
}

const notInStrictSchemas = "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf maxItems oneOf".split(" ");

function checkStrictSchema(root: Wire, path: string): void {
  if (!isObject(root)) refuse(`${path}: Field required`);
  for (const [schema] of subschemas(root)) {
    if (hasType(schema, "object") && schema.additionalProperties !== false) {
      refuse(`${path}: For 'object' type, 'additionalProperties' must be explicitly set to false`);
    }
    for (const key of notInStrictSchemas) if (key in schema) refuse(`${path}: property '${key}' is not supported`);
    if (schema.minItems > 1) refuse(`${path}: For 'array' type, 'minItems' values other than 0 or 1 are not supported`);
  }
}

function checkThinking({ body, headers }: Incoming): void {
  const { thinking, tool_choice, temperature } = body;
  if (!thinking) return;
  const binding = headers["anthropic-beta"]?.includes(bindingBeta) ? " block_binding" : "";
  fields(thinking, `type! display${binding}${thinking.type === "enabled" ? " budget_tokens!" : ""}`, "thinking");
  if (["disabled", "enabled"].includes(thinking.type) && alwaysThinks.test(body.model))
    refuse(`"thinking.type.${thinking.type}" is not supported for this model.`);
  if (thinking.type !== "disabled" && (temperature ?? 1) !== 1)
    refuse("`temperature` may only be set to 1 when thinking is enabled.");
  if (thinking.type !== "enabled") return;
  if (thinking.budget_tokens < 1024)
    refuse("thinking.enabled.budget_tokens: Input should be greater than or equal to 1024");
  if (thinking.budget_tokens >= body.max_tokens) refuse("`max_tokens` must be greater than `thinking.budget_tokens`.");
  if (["any", "tool"].includes(tool_choice?.type))
    refuse("Thinking may not be enabled when tool_choice forces tool use.");
}

function checkCacheMarks(body: Wire): void {
  const blocks = body.messages.flatMap((message: Wire) => blocksOf(message.content));
  const nested = ofType("tool_result", blocks).flatMap((result) => blocksOf(result.content));
  const places = [body, ...(body.tools ?? []), ...blocksOf(body.system), ...blocks, ...nested];
  const marks = places.filter((place) => place.cache_control).length;
  if (marks > 4) refuse(`A maximum of 4 blocks with cache_control may be provided. Found ${marks}.`);
}
