import { AgentError, type Json } from "../core/index.ts";
import { assertValid, type Rule, rules, toJson } from "../extension/index.ts";
import { isRecord, shorten, stableJson } from "./text.ts";
import type { Case, CaseReport } from "./types.ts";

export type CaseHeading = Pick<CaseReport, "name" | "hash" | "input" | "expected">;

const MAX_NAME_CHARS = 60;

const aList: Rule = [
  "an array of cases, such as [{ input, expected }]",
  (value) => typeof value === "object" && Symbol.iterator in Object(value),
];
const aCase: Rule = ["an object, such as { input, expected }", isRecord];
const anInput: Rule = [
  "a string, parts or messages",
  (value) => typeof value === "string" || (typeof value === "object" && value !== null),
];
const anAnswer: Rule = [
  "true, false, { approved } or { result }",
  (value) => typeof value === "boolean" || (isRecord(value) && ("approved" in value || "result" in value)),
];

/** Checks every case before the first is paid for. */
export function readCases<C extends Case>(given: Iterable<C>): C[] {
  assertValid("The cases of evaluate()", given, aList);
  const cases = [...given];
  if (cases.length === 0) throw new AgentError("config", "evaluate() needs at least one case.");
  const names = new Set<string>();
  for (const [index, each] of cases.entries()) {
    checkCase(each, `cases[${index}]`);
    if (!each.name) continue;
    if (names.has(each.name)) {
      throw new AgentError("config", `Two cases are named "${each.name}". To run one case again, use "repeats".`);
    }
    names.add(each.name);
  }
  return cases;
}

function checkCase(given: Case, where: string): void {
  assertValid(where, given, aCase);
  assertValid(`${where}.input`, given.input, anInput);
  assertValid(`${where}.name`, given.name ?? "", rules.string);
  assertValid(`${where}.history`, given.history ?? [], rules.array);
  assertValid(`${where}.followUps`, given.followUps ?? [], rules.array);
  assertValid(`${where}.answers`, given.answers ?? {}, ["an object, with an answer under each tool's name", isRecord]);
  for (const [at, input] of (given.followUps ?? []).entries()) assertValid(`${where}.followUps[${at}]`, input, anInput);
  for (const [tool, answer] of Object.entries(given.answers ?? {})) {
    if (answer !== undefined) assertValid(`${where}.answers.${tool}`, answer, anAnswer);
  }
}

/** What a report says about each case itself. The names are unique. */
export async function describeCases(cases: readonly Case[]): Promise<CaseHeading[]> {
  const taken = new Set(cases.map(({ name }) => name));
  const headings: CaseHeading[] = [];
  for (const each of cases) {
    const { input, expected, history, followUps, answers } = each;
    const content = { input, expected, history: history ?? [], followUps: followUps ?? [], answers: answers ?? {} };
    const plain = (await toPlain(content)) as { input: Json; expected?: Json };
    headings.push({
      name: each.name || uniqueName(shorten(firstText(plain.input) ?? "", MAX_NAME_CHARS) || "case", taken),
      hash: await hashOf(new TextEncoder().encode(stableJson(plain))),
      input: plain.input,
      ...(plain.expected !== undefined && { expected: plain.expected }),
    });
  }
  return headings;
}

function uniqueName(wanted: string, taken: Set<string | undefined>): string {
  let name = wanted;
  for (let count = 2; taken.has(name); count++) name = `${wanted} (${count})`;
  taken.add(name);
  return name;
}

function firstText(input: Json | undefined): string | undefined {
  if (typeof input === "string") return input;
  if (Array.isArray(input)) return input.map(firstText).find(Boolean);
  return isRecord(input) ? firstText(input.text ?? input.content) : undefined;
}

/** JSON that is the same whenever the case is: a file becomes its hash, and a message loses its random id. */
async function toPlain(value: unknown, ancestors: readonly unknown[] = []): Promise<Json> {
  if (value instanceof RegExp) return String(value);
  const isBytes = value instanceof Blob || value instanceof ArrayBuffer || ArrayBuffer.isView(value);
  if (isBytes || (typeof value === "string" && /^data:[^,\s]*;base64,/.test(value))) {
    return `[file ${await hashOf(await new Blob([value as BlobPart]).arrayBuffer())}]`;
  }
  if (ancestors.includes(value)) return "[circular]";
  const inner = (child: unknown): Promise<Json> => toPlain(child, [...ancestors, value]);
  if (Array.isArray(value)) return Promise.all(value.map(inner));
  if (!isRecord(value) || "toJSON" in value || Symbol.iterator in value) return toJson(value);
  const isMessage = "role" in value && "content" in value;
  const fields = Object.entries(value).filter(([key, field]) => field !== undefined && !(isMessage && key === "id"));
  return Object.fromEntries(await Promise.all(fields.map(async ([key, field]) => [key, await inner(field)])));
}

async function hashOf(bytes: BufferSource): Promise<string> {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes), 0, 8);
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
