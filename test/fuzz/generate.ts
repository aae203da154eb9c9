import { AgentError } from "isolane";
import { type Random, seeded } from "../sim/random.ts";

/** `FUZZ=50` runs fifty times as many cases. */
const SCALE = Number(process.env.FUZZ ?? 1);

/** Tries `property` on each seed from 1 on. It passes its case to `show`, which a failure then prints. */
export async function forSeeds(count: number, property: (random: Random, show: <T>(value: T) => T) => unknown) {
  for (let seed = 1; seed <= count * SCALE; seed++) {
    let shown: unknown;
    try {
      await property(seeded(seed), (value) => (shown = value));
    } catch (error: any) {
      error.message = `Seed ${seed}: ${error.message}\nThe case: ${JSON.stringify(shown)}`;
      throw error;
    }
  }
}

/** What `work` gives, or else its `AgentError`. Any other exception is a failure. */
export async function orRefusal<T>(work: () => T | Promise<T>): Promise<T | AgentError> {
  try {
    return await work();
  } catch (error) {
    if (error instanceof AgentError) return error;
    throw error;
  }
}

const units = [..."ab 1\"\\/{}[],:!~#-'\n\r\t\0\x7fé\u2028\ufeff😀", "\ud83d", "\ude00"];
const words = ["", "__proto__", "constructor", "toString", "toJSON", "length", "text", "tool", "pending", "error"];

export function text(random: Random, longest = 8): string {
  if (random.chance(0.2)) return random.pick(words);
  return Array.from({ length: random.int(0, longest) }, () => random.pick(units)).join("");
}

export function json(random: Random, depth = 3): any {
  const kind = random.int(0, depth > 0 ? 6 : 3);
  if (kind === 0) return random.pick([null, true, false]);
  if (kind === 1) return random.pick([0, 1, -1, 7, 0.5, -2.5e-7, 1e21, 2 ** 32]);
  if (kind <= 3) return text(random);
  const items = Array.from({ length: random.int(0, 3) }, () => json(random, depth - 1));
  return kind === 4 ? items : Object.fromEntries(items.map((item) => [text(random), item]));
}

/** A copy of a JSON value with a few of its members replaced, dropped, doubled or moved. */
export function mutate(random: Random, value: unknown): any {
  const root = { value: JSON.parse(JSON.stringify(value)) };
  for (let changes = random.int(1, 3); changes > 0; changes--) {
    const places: [any, string][] = [];
    const visit = (parent: any) => {
      for (const key of Object.keys(parent)) {
        places.push([parent, key]);
        if (typeof parent[key] === "object" && parent[key]) visit(parent[key]);
      }
    };
    visit(root);
    const [parent, key] = random.pick(places);
    const [donor, donorKey] = random.pick(places);
    const borrowed = structuredClone(donor[donorKey]);
    const kind = parent === root ? 0 : random.int(0, 4);
    if (kind <= 1) parent[key] = json(random, 2);
    else if (kind === 2) parent[key] = borrowed;
    else if (!Array.isArray(parent)) delete parent[key];
    else parent.splice(Number(key), ...((kind === 3 ? [1] : [0, structuredClone(random.pick(parent))]) as [number]));
  }
  return root.value;
}

/** The text with a few spans replaced, dropped or doubled. */
export function garble(random: Random, given: string): string {
  let garbled = given;
  for (let changes = random.int(1, 3); changes > 0; changes--) {
    const from = random.int(0, garbled.length);
    const to = from + random.int(0, 12);
    garbled =
      garbled.slice(0, from) + random.pick(["", text(random), garbled.slice(from, to).repeat(2)]) + garbled.slice(to);
  }
  return garbled;
}
