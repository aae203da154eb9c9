import { checkChatTools, checkTuning, isReasoningModel } from "./chat-models.ts";
import { checkTemplate } from "./chat-templates.ts";
import { hash } from "./hash.ts";
import {
  checkArguments,
  checkFile,
  checkFormat,
  checkFunction,
  checkId,
  checkImage,
  checkName,
  checkToolChoice,
  fields,
} from "./openai.ts";
import type { Incoming, Wire } from "./protocol.ts";
import { each, fieldRule, firstRepeat, matches, refuse, withExtras } from "./rules.ts";

const commonFields = `model! messages! frequency_penalty max_tokens metadata n parallel_tool_calls prediction
  presence_penalty prompt_cache_key reasoning_effort response_format stop stream temperature tool_choice tools top_p`;
const openaiFields = `${commonFields} audio function_call functions logit_bias logprobs max_completion_tokens modalities
  moderation prompt_cache_options prompt_cache_retention safety_identifier seed service_tier store stream_options
  top_logprobs user verbosity web_search_options`;

type Server = {
  readonly body: string;
  /** The fields of an assistant message, beyond those that all servers take. */
  readonly assistant: string;
  readonly fields: typeof fields;
};

const usual: Server = {
  body: openaiFields,
  assistant: "reasoning_content reasoning refusal audio annotations",
  fields,
};

const unsupported = fieldRule(
  (path) => refuse(`property '${path}' is unsupported`),
  (path) => refuse(`property '${path}' is missing`),
);

function unprocessable(type: string, msg: string, path: string): never {
  const body = { detail: [{ type, loc: ["body", ...path.split(".")], msg }] };
  return refuse(`${path}: ${msg}`, { status: 422, body });
}

const servers: Readonly<Record<string, Server>> = {
  "api.mistral.ai": {
    body: `${commonFields} random_seed safe_prompt prompt_mode`,
    assistant: "prefix",
    fields: fieldRule(
      (path) => unprocessable("extra_forbidden", "Extra inputs are not permitted", path),
      (path) => unprocessable("missing", "Field required", path),
    ),
  },
  "api.groq.com": {
    body: `${openaiFields} reasoning_format include_reasoning search_settings`,
    assistant: "reasoning",
    fields: unsupported,
  },
  "api.cerebras.ai": { body: openaiFields, assistant: "reasoning", fields: unsupported },
  "api.deepseek.com": { ...usual, body: `${openaiFields} thinking` },
  "api.x.ai": { ...usual, body: `${openaiFields} search_parameters` },
  "generativelanguage.googleapis.com": { ...usual, body: `${openaiFields} extra_body` },
  "openrouter.ai": {
    body: `${openaiFields} reasoning usage provider models plugins transforms top_k cache_control session_id`,
    assistant: `${usual.assistant} reasoning_details`,
    fields,
  },
};

export const openRouterSignature = (text: string): string => hash(`openrouter${text}`, 48);

export function checkChat(request: Incoming): void {
  const { body, url } = request;
  const server = servers[url.hostname] ?? usual;
  server.fields(body, withExtras(server.body, request), "");
  for (const [index, message] of filled(body.messages, "messages")) checkMessage(message, `messages[${index}]`, server);
  checkPairs(body.messages);
  checkTools(body, url.hostname === "api.mistral.ai" ? ["any"] : []);
  checkFormat(body.response_format, body.response_format?.json_schema, body.messages, "response_format");
  checkTuning(request, body.reasoning_effort);
  checkChatTools(request);
  if (body.max_tokens != null && isReasoningModel(body.model)) {
    refuse(
      "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
      {
        code: "unsupported_parameter",
      },
    );
  }
  if (body.stream_options && !body.stream)
    refuse("The 'stream_options' parameter is only allowed when 'stream' is enabled.");
  if (url.hostname === "api.mistral.ai") checkMistral(body.messages);
  else checkTemplate(body);
  if (url.hostname === "api.cloudflare.com") checkWorkersAi(body.messages);
  if (url.hostname === "api.deepseek.com") checkDeepSeek(body);
  if (url.hostname === "openrouter.ai") checkOpenRouter(body.messages);
}

function filled(list: Wire, path: string): [number, Wire][] {
  if (list?.length === 0)
    refuse(`Invalid '${path}': empty array. Expected an array with minimum length 1.`, { code: "empty_array" });
  return each(list, path);
}

function checkMessage(message: Wire, path: string, server: Server): void {
  const role = message?.role;
  if (role === "assistant") server.fields(message, `role content name tool_calls ${server.assistant}`, path);
  else if (role === "tool") server.fields(message, "role content! name tool_call_id!", path);
  else if (["system", "developer", "user"].includes(role)) server.fields(message, "role content! name", path);
  else refuse(`Invalid value for '${path}.role': '${role}'.`);

  if (typeof message.content !== "string") {
    for (const [index, part] of filled(message.content, `${path}.content`))
      checkPart(part, role, `${path}.content[${index}]`);
  }
  for (const [index, call] of filled(message.tool_calls, `${path}.tool_calls`)) {
    const at = `${path}.tool_calls[${index}]`;
    fields(call, "id! type! function! index extra_content", at);
    fields(call.function, "name! arguments!", `${at}.function`);
    checkId(call.id, 40, `${at}.id`);
    checkName(call.function.name, `${at}.function.name`);
    checkArguments(call.function.arguments, `${at}.function.arguments`);
  }
  if (role === "assistant" && !message.content && !message.tool_calls && !message.refusal) {
    refuse(`Invalid '${path}': an assistant message must have either 'content' or 'tool_calls'.`);
  }
}

function checkPart(part: Wire, role: string, path: string): void {
  const others =
    role === "user" ? ["image_url", "file", "input_audio"] : role === "assistant" ? ["refusal", "thinking"] : [];
  if (!["text", ...others].includes(part?.type)) {
    refuse(`Invalid '${path}.type': '${part?.type}' is not allowed in a message with role '${role}'.`);
  }
  fields(part, `type ${part.type}! cache_control prompt_cache_breakpoint`, path);
  if (part.type === "image_url") checkImage(part.image_url.url);
  if (part.type === "input_audio" && !["wav", "mp3"].includes(part.input_audio.format))
    refuse(`Invalid value for '${path}.input_audio.format'. Supported values are: 'wav' and 'mp3'.`);
  if (part.type !== "file") return;
  fields(part.file, "filename file_data file_id", `${path}.file`);
  checkFile(part.file, `${path}.file`);
}

function checkPairs(messages: Wire[]): void {
  const repeated = firstRepeat(messages.flatMap((message) => message.tool_calls ?? []).map((call) => call.id));
  if (repeated) refuse(`Invalid 'messages': duplicate tool call id '${repeated}'.`);
  let waiting = new Set<string>();
  for (const message of messages) {
    if (message.role !== "tool") {
      if (waiting.size) break;
      waiting = new Set(message.tool_calls?.map((call: Wire) => call.id));
    } else if (!waiting.delete(message.tool_call_id)) {
      refuse(
        `Invalid parameter: messages with role 'tool' must be a response to a preceeding message with 'tool_calls'. No call waits for '${message.tool_call_id}'.`,
      );
    }
  }
  if (!waiting.size) return;
  refuse(
    `An assistant message with 'tool_calls' must be followed by tool messages responding to each 'tool_call_id'. The following tool_call_ids did not have response messages: ${[...waiting].join(", ")}`,
  );
}

function checkTools(body: Wire, extraModes: readonly string[]): void {
  const names = filled(body.tools, "tools").flatMap(([index, tool]) => {
    if (!tool?.type) refuse(`Missing required parameter: 'tools[${index}].type'.`);
    if (tool.type !== "function") return [];
    fields(tool, "type function! cache_control", `tools[${index}]`);
    fields(tool.function, "name! description parameters strict", `tools[${index}].function`);
    checkFunction(tool.function, `tools[${index}].function`);
    return [tool.function.name];
  });
  checkToolChoice(body, ["none", "auto", "required", ...extraModes], body.tool_choice?.function?.name, names);
  if (body.parallel_tool_calls != null && !body.tools)
    refuse("'parallel_tool_calls' is only allowed when 'tools' are specified.");
}

function checkMistral(messages: Wire[]): void {
  for (const [index, message] of messages.entries()) {
    for (const { id } of message.tool_calls ?? []) {
      if (!matches(/^[a-zA-Z0-9]{9}$/, id))
        refuse(`Tool call id was ${id} but must be a-z, A-Z, 0-9, with a length of 9.`);
    }
    if (messages[index - 1]?.role === "tool" && ["user", "system"].includes(message.role)) {
      refuse(`Unexpected role '${message.role}' after role 'tool'`);
    }
  }
  const { role, prefix } = messages.at(-1);
  if (role !== "user" && role !== "tool" && !prefix) {
    refuse(`Expected last role User or Tool (or Assistant with prefix True) for serving but got ${role}`);
  }
}

function checkWorkersAi(messages: Wire[]): void {
  const at = messages.findIndex(({ content }) => content == null);
  if (at < 0) return;
  const message = `AiError: Bad input: Type mismatch of '/messages/${at}/content', 'string' not in 'null'`;
  refuse(message, { body: { errors: [{ code: 5006, message }], success: false } });
}

function checkDeepSeek({ model, thinking, messages, response_format, tool_choice }: Wire): void {
  if (response_format?.type === "json_schema") refuse("This response_format type is unavailable now");
  const thinks = thinking ? thinking.type === "enabled" : model !== "deepseek-chat";
  if (thinks && (tool_choice === "required" || tool_choice?.function))
    refuse("Thinking mode does not support this tool_choice");
  if (thinks && messages.some((message: Wire) => message.tool_calls && typeof message.reasoning_content !== "string")) {
    refuse("The `reasoning_content` in the thinking mode must be passed back to the API.");
  }
}

function checkOpenRouter(messages: Wire[]): void {
  for (const detail of messages.flatMap((message) => message.reasoning_details ?? [])) {
    if (detail.signature !== openRouterSignature(detail.text)) refuse("Invalid `signature` in `thinking` block");
  }
}
