import type { AgentError } from "../core/error.ts";
import type { ModelRequest, ToolSpec } from "../core/types/model.ts";
import { memo } from "../core/util/memo.ts";
import { fitToolSchema, type SchemaDialect } from "./tool-schema.ts";

// One tool that a provider refuses never costs the user the others.

/** A tool whose schema is refused is still listed, so that the model can say why. One whose name is refused is not. */
export type RefusedTools = Map<string, "schema" | "name">;

/** What one call of `generate` has tried so far. */
export interface ToolSearch {
  tries: number;
  /** After a refusal that does not say whose schema it means: the tool that is left out on trial, and the next ones. */
  suspect?: string;
  remaining?: string[];
}

const MAX_TRIES = 16;
const MAX_SUSPECTS = 8;

const fitter = /* @__PURE__ */ memo((dialect: SchemaDialect) =>
  memo((schema: ToolSpec["inputSchema"]) => fitToolSchema(schema, dialect) ?? null),
);

const unavailable = (name: string): ToolSpec => ({
  name,
  description: "Unavailable: this model's provider cannot take the tool's input schema. Do not call it.",
  inputSchema: { type: "object", properties: {} },
});

/** The tools as the provider takes them, and the names of those that the model cannot use. */
export function fitTools(
  given: readonly ToolSpec[],
  dialect: SchemaDialect,
  faultOf: (name: string) => "schema" | "name" | undefined,
): { tools: ToolSpec[]; unusable: string[] } {
  const fitted = fitter(dialect);
  const tools: ToolSpec[] = [];
  const unusable: string[] = [];
  for (const { name, description, inputSchema: schema } of given) {
    const fault = faultOf(name);
    const inputSchema = !fault && fitted(schema);
    if (!inputSchema) unusable.push(name);
    if (fault !== "name") tools.push(inputSchema ? { name, description, inputSchema } : unavailable(name));
  }
  return { tools, unusable };
}

/** The tools that a refusal names, by their places in the request or by name. */
function namedIn(words: string, tools: readonly ToolSpec[]): string[] {
  const places = words.matchAll(
    /function_?declarations\[(\d+)|tools[.[](\d+)\]?\.(?:custom|function|parameters|input_schema|name|description)\b/gi,
  );
  const names = /schema|parameters|reserved/i.test(words)
    ? words.matchAll(/(?:function|tool)(?: name)?:? ['"`]([\w-]+)|['"`]([\w-]+)['"`] functionDeclaration/gi)
    : [];
  const found = [
    ...Array.from(places, ([, first, second]) => tools[Number(first ?? second)]?.name),
    ...Array.from(names, ([, first, second]) => first ?? second),
  ];
  return tools.map(({ name }) => name).filter((name) => found.includes(name));
}

/** Tools that have a property which the refusal mentions come first, and then those with the largest schemas. */
function suspectsOf(words: string, tools: readonly ToolSpec[]): string[] {
  const property = /properties[.[]([\w-]+)/.exec(words)?.[1];
  const ranked = tools.map(({ name, inputSchema }) => {
    const json = JSON.stringify(inputSchema);
    return { name, rank: json.length + (json.includes(`"${property}":`) ? 1e9 : 0) };
  });
  return ranked.sort((a, b) => b.rank - a.rank).map(({ name }) => name);
}

/** Whether a refusal is about a call that the model wrote, or about the answer's schema. */
function isAboutSomethingElse(words: string): boolean {
  // What follows the mention of a tool may quote its schema, with any word in it.
  const opening = words.replace(/(Invalid schema for function|\[\d+\]|tools\.\d).*/, "");
  return /tool.call|tool_use|tool_choice|generat(ed|ion)|response_?(format|(json_?)?schema)|output|\.format/i.test(
    opening,
  );
}

/** Notes the tools that a refusal blames. False if it blames none, or only the one that the model has to call. */
export function blameTools(
  { code, message }: AgentError,
  { tools, settings: { toolChoice } }: ModelRequest,
  refused: RefusedTools,
  search: ToolSearch,
): boolean {
  if (code !== "bad-request" || isAboutSomethingElse(message)) return false;
  const isOptional = (name: string): boolean => typeof toolChoice !== "object" || toolChoice.name !== name;
  const named = namedIn(message, tools);
  if (named.length > 0) {
    if (!named.every(isOptional) || ++search.tries > MAX_TRIES) return false;
    for (const name of named) refused.set(name, refused.has(name) ? "name" : "schema");
    return true;
  }
  if (!/schema|grammar/i.test(message)) return false;
  search.remaining ??= suspectsOf(message, tools).filter(isOptional).slice(0, MAX_SUSPECTS);
  search.suspect = search.remaining.shift();
  return search.suspect !== undefined;
}
