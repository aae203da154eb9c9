import type { PartialArg } from "@google/genai";

export type Args = Record<string, unknown>;

/** Vertex AI can be asked to stream a call's input, as values by their JSON path. This adds one to the input so far. */
export function addPartialArg(args: Args, { jsonPath = "", stringValue, numberValue, boolValue }: PartialArg): void {
  const steps = [...jsonPath.matchAll(/\[(\d+)\]|\[['"](.*?)['"]\]|\.([^.[]+)/g)];
  let node = args;
  steps.forEach(([, index, quoted, plain], at) => {
    const key = (index ?? quoted ?? plain) as string;
    const next = steps[at + 1];
    const old = Object.hasOwn(node, key) ? node[key] : undefined;
    const leaf = stringValue == null ? (numberValue ?? boolValue ?? null) : (old ?? "") + stringValue;
    const value = next ? (old ?? (next[1] ? [] : {})) : leaf;
    // Unlike an assignment, this keeps a "__proto__" key as data.
    Object.defineProperty(node, key, { value, enumerable: true, configurable: true });
    node = value as Args;
  });
}
