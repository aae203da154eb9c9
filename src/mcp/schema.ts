import { jsonSchema, type Schema } from "../core/index.ts";

const MAX_DEPTH = 100;
const TYPES = ["object", "array", "string", "number", "integer", "boolean", "null"];
const MAPS = ["properties", "patternProperties", "$defs", "definitions"];
const NESTED = ["items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not", "if", "then", "else"];

export const isRecord = (value: unknown): value is Readonly<Record<string, unknown>> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

const isDeeperThan = (value: unknown, levels: number): boolean =>
  typeof value === "object" &&
  value !== null &&
  (levels === 0 || Object.values(value).some((child) => isDeeperThan(child, levels - 1)));

/** A server's schema made usable, or what is wrong with it. */
export function readSchema(plain: unknown): Schema<Record<string, unknown>> | string {
  if (!isRecord(plain)) return "it is not an object";
  if (isDeeperThan(plain, MAX_DEPTH)) return "it is nested too deeply";
  const fault = faultIn(plain, plain);
  if (fault) return fault;
  try {
    const { validate } = jsonSchema(plain)["~standard"];
    const lenient = (value: unknown): ReturnType<typeof validate> => {
      try {
        return validate(value);
      } catch {
        // A pattern in another language's dialect, say. The server still checks it.
        return { value: value as Record<string, unknown> };
      }
    };
    return { "~standard": { validate: lenient, jsonSchema: { input: () => plain } } };
  } catch (error) {
    return (error as Error).message;
  }
}

function pointsAtSchema(root: object, ref: string): boolean {
  try {
    const [start, ...steps] = decodeURIComponent(ref).split("/");
    const keys = steps.map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
    const target = keys.reduce<unknown>(
      (node, key) => (Object.hasOwn(Object(node), key) ? Object(node)[key] : null),
      root,
    );
    return start === "#" && (isRecord(target) || typeof target === "boolean");
  } catch {
    return false;
  }
}

/** Finds the faults that leave a schema with no sure meaning. What only a provider minds is for its adapter to fit. */
function faultIn(node: unknown, root: object): string | undefined {
  if (typeof node === "boolean") return undefined;
  if (!isRecord(node)) return "it has a part that is no schema";
  const { type = [], required = [], enum: choices = [], $ref } = node;
  if (![type].flat().every((each) => TYPES.includes(each as string))) return 'it has an unknown "type"';
  if (!Array.isArray(required) || !required.every((name) => typeof name === "string"))
    return '"required" is not an array of names';
  if (!Array.isArray(choices)) return '"enum" is not an array';
  if ($ref !== undefined && !pointsAtSchema(root, String($ref)))
    return 'a "$ref" points outside the schema, or at nothing';
  const notMap = MAPS.find((key) => key in node && !isRecord(node[key]));
  if (notMap) return `"${notMap}" is not an object`;
  const children = [
    ...MAPS.flatMap((key) => Object.values(node[key] ?? {})),
    ...NESTED.flatMap((key) => node[key] ?? []),
  ];
  return children.map((child) => faultIn(child, root)).find(Boolean);
}
