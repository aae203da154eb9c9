// What Chat Completions, Responses and OpenAI's embeddings have in common.
import type { Service, Wire } from "./protocol.ts";
import { fieldRule, hasType, isBase64, isObject, matches, parseObject, refuse, subschemas } from "./rules.ts";
import { openaiSchemaFault } from "./schema-rules.ts";

export const fields = fieldRule(
  (path) => refuse(`Unknown parameter: '${path}'.`, { code: "unknown_parameter" }),
  (path) => refuse(`Missing required parameter: '${path}'.`, { code: "missing_required_parameter" }),
);

export const openai: Service = {
  name: "chat",

  authorize({ headers, url }, key) {
    const given = headers["api-key"] ?? headers.authorization?.match(/^Bearer (.*)/)?.[1];
    if (given === key) return;
    if (url.hostname === "api.mistral.ai")
      refuse("Invalid API Key", { status: 401, body: { detail: "Invalid API Key" } });
    if (!given) refuse("You didn't provide an API key.", { status: 401 });
    const shown = given.length > 16 ? `${given.slice(0, 8)}****${given.slice(-4)}` : "****";
    const message = `Incorrect API key provided: ${shown}.`;
    if (url.hostname === "api.x.ai")
      refuse(message, { body: { code: "Client specified an invalid argument", error: message } });
    refuse(message, { status: 401, code: "invalid_api_key" });
  },

  errorBody({ status, message, code }, { url }) {
    const usualType = status >= 500 ? "server_error" : status === 429 ? "requests" : "invalid_request_error";
    const type = code === "insufficient_quota" ? code : usualType;
    const error = { message, type, param: null, code: code ?? (status === 429 ? "rate_limit_exceeded" : null) };
    return url.hostname === "api.mistral.ai" ? { object: "error", ...error } : { error };
  },
};

export const overloaded = {
  message: "The server is overloaded. Please try again later.",
  type: "server_error",
  param: null,
  code: "server_error",
};

export function checkName(name: Wire, path: string): void {
  if (matches(/^[\w-]{1,64}$/, name)) return;
  refuse(`Invalid '${path}': string does not match pattern. Expected a string that matches '^[a-zA-Z0-9_-]{1,64}$'.`);
}

export function checkId(id: Wire, maximum: number, path: string): void {
  if (typeof id !== "string" || !id)
    refuse(`Invalid '${path}': empty string. Expected a string with minimum length 1.`);
  if (id.length <= maximum) return;
  refuse(`Invalid '${path}': string too long. Expected a string with maximum length ${maximum}.`, {
    code: "string_above_max_length",
  });
}

export function checkArguments(text: Wire, path: string): void {
  if (!parseObject(text)) refuse(`Invalid '${path}': expected a string that holds a JSON object.`);
}

export function checkFunction(tool: Wire, path: string): void {
  checkName(tool.name, `${path}.name`);
  if (tool.parameters == null) return;
  checkSchema(tool.parameters, tool.strict, `function '${tool.name}'`);
  // Hand-written requests in tests give a bare `{ type: "object" }` for a tool with no input, and that passes.
  const fault = Object.keys(tool.parameters).length > 1 && openaiSchemaFault(tool.parameters);
  if (fault) refuse(`Invalid schema for function '${tool.name}': ${fault}`, { code: "invalid_function_parameters" });
}

export function checkToolChoice(body: Wire, modes: readonly string[], forced: Wire, names: readonly string[]): void {
  const choice = body.tool_choice;
  if (choice == null) return;
  if (!body.tools?.length)
    refuse("Invalid value for 'tool_choice': 'tool_choice' is only allowed when 'tools' are specified.");
  if (typeof choice === "string" && !modes.includes(choice)) {
    refuse(`Invalid value for 'tool_choice': '${choice}'. Supported values are: ${modes.join(", ")}.`);
  }
  if (choice.type === "function" && !names.includes(forced)) {
    refuse(`Invalid value for 'tool_choice': no function named '${forced}' was specified in the 'tools' parameter.`);
  }
}

/** `format` is a `response_format` or a `text.format`, and `spec` the object in it that holds the schema. */
export function checkFormat(format: Wire, spec: Wire, prompt: Wire, path: string): void {
  if (format?.type === "json_object" && !/json/i.test(JSON.stringify(prompt))) {
    refuse(`The messages must contain the word 'json' in some form, to use '${path}' of type 'json_object'.`);
  }
  if (format?.type !== "json_schema") return;
  checkName(spec?.name, `${path}.name`);
  checkSchema(spec.schema, spec.strict, `response_format '${spec.name}'`);
}

const notInStrictSchemas = "oneOf allOf not if dependentRequired dependentSchemas propertyNames uniqueItems".split(" ");

function checkSchema(root: Wire, strict: Wire, owner: string): void {
  const invalid = (fault: string): never => refuse(`Invalid schema for ${owner}: ${fault}.`);
  if (!isObject(root) || root.type !== "object") invalid(`schema must be a JSON Schema of 'type: "object"'`);
  if (root.oneOf || root.anyOf || root.allOf) invalid("schema must not have 'oneOf'/'anyOf'/'allOf' at the top level");
  if (!strict) return;
  for (const [schema, path] of subschemas(root)) {
    const here = (fault: string): never =>
      invalid(`In context=(${path.map((key) => `'${key}'`).join(", ")}), ${fault}`);
    for (const key of notInStrictSchemas) if (key in schema) here(`'${key}' is not permitted`);
    if (!["type", "anyOf", "$ref", "enum", "const"].some((key) => key in schema)) here("schema must have a 'type' key");
    if (hasType(schema, "array") && !schema.items) here("array schema missing items");
    if (!hasType(schema, "object")) continue;
    if (schema.additionalProperties !== false)
      here("'additionalProperties' is required to be supplied and to be false");
    const optional = Object.keys(schema.properties ?? {}).find((key) => !schema.required?.includes(key));
    if (optional !== undefined) here(`'required' must include every key in properties. Missing '${optional}'`);
  }
}

const isDataUrl = (url: Wire, start: RegExp): boolean => matches(start, url) && isBase64(url.replace(start, ""));

export function checkImage(url: Wire): void {
  if (matches(/^https?:\/\//, url) || isDataUrl(url, /^data:image\/(png|jpeg|gif|webp);base64,/)) return;
  refuse(
    "You uploaded an unsupported image. Please make sure your image has one of the following formats: ['png', 'jpeg', 'gif', 'webp'].",
    { code: "invalid_image_format" },
  );
}

/** Chat Completions takes only PDFs, and Responses takes Office files too. */
export function checkFile(file: Wire, path: string, takesOffice = false): void {
  if (file.file_id || matches(/^https?:\/\//, file.file_url)) return;
  const office = /^data:application\/(msword|rtf|vnd\.(openxmlformats|ms-|oasis)[\w.-]+);base64,/;
  if (
    !isDataUrl(file.file_data, /^data:application\/pdf;base64,/) &&
    !(takesOffice && isDataUrl(file.file_data, office))
  ) {
    refuse(
      `Invalid file data: '${path}.file_data'. Expected a base64-encoded data URL with an application/pdf MIME type.`,
    );
  }
  if (!file.filename) refuse(`Missing required parameter: '${path}.filename'.`);
}
