import { checkTuning } from "./chat-models.ts";
import { unseal } from "./hash.ts";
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
import { each, firstRepeat, refuse, withExtras } from "./rules.ts";

const bodyFields = `model! input! background context_management conversation include instructions max_output_tokens
  max_tool_calls metadata moderation parallel_tool_calls previous_response_id prompt prompt_cache_key
  prompt_cache_options prompt_cache_retention reasoning safety_identifier service_tier store stream stream_options
  temperature text tool_choice tools top_logprobs top_p truncation user`;

/** Items of other types are the provider's own work, and pass as they are. */
const itemRules = new Map([
  ["message", { prefix: "msg", fields: "role! content! phase" }],
  ["function_call", { prefix: "fc", fields: "call_id! name! arguments! caller namespace" }],
  ["function_call_output", { prefix: "fc", fields: "call_id! output! caller" }],
  ["reasoning", { prefix: "rs", fields: "summary! content encrypted_content" }],
]);

const partFields = new Map([
  ["input_text", "text!"],
  ["input_image", "image_url file_id detail"],
  ["input_file", "filename file_data file_url file_id detail"],
  ["output_text", "text! annotations logprobs"],
  ["refusal", "refusal!"],
]);

export const itemsOf = ({ input }: Wire): Wire[] =>
  typeof input === "string" ? [{ role: "user", content: input }] : input;
export const functionsOf = ({ tools }: Wire): Wire[] => (tools ?? []).filter((tool: Wire) => tool.type === "function");
const typeOf = (item: Wire): string => item.type ?? "message";

export function checkResponses(request: Incoming): void {
  const { body } = request;
  fields(body, withExtras(bodyFields, request), "");
  const items = itemsOf(body);
  if (!items.length) refuse("Missing required parameter: 'input'.");
  for (const [index, item] of each(items, "input")) checkItem(item, `input[${index}]`);
  const repeated = firstRepeat(items.flatMap((item) => item.id ?? []));
  if (repeated)
    refuse(`Duplicate item found with id ${repeated}. Remove duplicate items from your input and try again.`);
  checkPairs(items);
  checkPrograms(items);
  checkReasoning(items, body.store);

  for (const [index, tool] of each(body.tools, "tools")) {
    if (tool.type !== "function") continue;
    fields(
      tool,
      "type name! description parameters strict allowed_callers defer_loading output_schema",
      `tools[${index}]`,
    );
    checkFunction({ ...tool, strict: tool.strict ?? true }, `tools[${index}]`);
  }
  const names = functionsOf(body).map((tool) => tool.name);
  checkToolChoice(body, ["none", "auto", "required"], body.tool_choice?.name, names);
  checkFormat(body.text?.format, body.text?.format, items, "text.format");
  checkTuning(request, body.reasoning?.effort);
}

function checkItem(item: Wire, path: string): void {
  const type = typeOf(item);
  const rule = itemRules.get(type);
  if (!rule) {
    if (/^[a-z]+(_[a-z]+)+$|^(compaction|program)$/.test(type) && !/^tool_(use|result)$/.test(type)) return;
    refuse(`Invalid value for '${path}.type': '${type}'.`);
  }
  fields(item, `type id status ${rule.fields}`, path);
  if (item.id != null && !item.id.startsWith(rule.prefix)) {
    refuse(`Invalid '${path}.id': '${item.id}'. Expected an ID that begins with '${rule.prefix}'.`);
  }
  if (type.startsWith("function_call")) checkId(item.call_id, 64, `${path}.call_id`);
  if (type === "function_call") {
    checkName(item.name, `${path}.name`);
    checkArguments(item.arguments, `${path}.arguments`);
  }
  if (type === "function_call_output") checkParts(item.output, "input", `${path}.output`);
  if (type !== "message") return;
  if (!["system", "developer", "user", "assistant"].includes(item.role))
    refuse(`Invalid value for '${path}.role': '${item.role}'.`);
  checkParts(item.content, item.role === "assistant" ? "output" : "input", `${path}.content`);
}

function checkParts(content: Wire, side: "input" | "output", path: string): void {
  if (typeof content === "string") return;
  const allowed = side === "input" ? ["input_text", "input_image", "input_file"] : ["output_text", "refusal"];
  for (const [index, part] of each(content, path)) {
    const at = `${path}[${index}]`;
    if (!allowed.includes(part.type))
      refuse(`Invalid value for '${at}.type': '${part.type}'. Supported values are: ${allowed.join(", ")}.`);
    fields(part, `type prompt_cache_breakpoint ${partFields.get(part.type)}`, at);
    if (part.type === "input_image" && !part.file_id) checkImage(part.image_url);
    if (part.type === "input_file") checkFile(part, at, true);
  }
}

function checkPairs(items: Wire[]): void {
  const repeated = firstRepeat(items.filter((item) => item.type === "function_call").map((call) => call.call_id));
  if (repeated) refuse(`Duplicate function call found with call_id ${repeated}.`);
  const waiting = new Set<string>();
  for (const { type, role, call_id } of items) {
    if (waiting.size && role === "user") break;
    if (type === "function_call") waiting.add(call_id);
    if (type === "function_call_output" && !waiting.delete(call_id)) {
      refuse(`No tool call found for function call output with call_id ${call_id}.`);
    }
  }
  for (const id of waiting) refuse(`No tool output found for function call ${id}.`);
}

/** What a program called, and what it gave, must follow the program and name it. */
function checkPrograms(items: Wire[]): void {
  const programs = new Set<string>();
  const callers = new Map<string, string | undefined>();
  for (const { type, call_id, caller } of items) {
    if (type === "program") programs.add(call_id);
    const program = type === "program_output" ? call_id : caller?.caller_id;
    if (program && !programs.has(program)) refuse(`No program found with call_id ${program}.`);
    if (type === "function_call") callers.set(call_id, program);
    if (type === "function_call_output" && callers.get(call_id) !== program)
      refuse(`The output of ${call_id} must have the same 'caller' as its call.`);
  }
}

/** The id of an item that came after reasoning holds the id of that reasoning, so the link is checked without state. */
const reasoningBehind = (id: string | undefined): string | undefined => id?.match(/^(?:msg|fc)_(\w{24})r\d+$/)?.[1];

function checkReasoning(items: Wire[], store: Wire): void {
  const seen = new Set<string>();
  for (const [index, item] of items.entries()) {
    const stem = reasoningBehind(item.id);
    if (stem && !seen.has(`rs_${stem}`)) {
      refuse(
        `Item '${item.id}' of type '${typeOf(item)}' was provided without its required 'reasoning' item: 'rs_${stem}'.`,
      );
    }
    if (item.type !== "reasoning") continue;
    seen.add(item.id);
    if (item.encrypted_content != null) {
      const owner = unseal("responses", item.encrypted_content);
      if (!owner || (item.id && item.id !== `rs_${owner}`)) {
        refuse(`The encrypted content for item ${item.id} could not be verified.`, {
          code: "invalid_encrypted_content",
        });
      }
    } else if (store === false) {
      refuse(`Item with id '${item.id}' not found. Items are not persisted when \`store\` is set to false.`, {
        status: 404,
      });
    }
    const next = items.slice(index).find((later) => later.type !== "reasoning");
    if (!next || next.type === "function_call_output" || (next.role && next.role !== "assistant")) {
      refuse(`Item '${item.id}' of type 'reasoning' was provided without its required following item.`);
    }
  }
}
