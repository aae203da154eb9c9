import { expect, test } from "vitest";
import { parsePartial } from "../../src/core/run/partial-json.ts";
import { toJson } from "../../src/core/util/json.ts";
import type { Random } from "../sim/random.ts";
import { forSeeds, garble, json, text } from "./generate.ts";

/** Whether `part` says nothing that `whole` does not. A number may still lack digits. */
function begins(part: any, whole: any): boolean {
  if (typeof part === "string") return typeof whole === "string" && whole.startsWith(part);
  if (typeof part === "number") return typeof whole === "number";
  if (typeof part !== "object" || part === null) return part === whole;
  return Object.keys(part).every((key) => Object.hasOwn(whole, key) && begins(part[key], whole[key]));
}

test("every start of a JSON object reads as a part of it, and the whole as itself", () =>
  forSeeds(300, (random, show) => {
    const value = { a: json(random), b: json(random) };
    const whole = show(JSON.stringify(value, null, random.pick([0, 1])));
    for (let end = 1; end < whole.length; end++) {
      const part = parsePartial(whole.slice(0, end));
      if (typeof part !== "object" || !begins(part, value))
        expect.fail(`${end} characters gave ${JSON.stringify(part)}`);
    }
    expect(JSON.stringify(parsePartial(whole))).toBe(JSON.stringify(value));
  }));

test("partial JSON never throws on garbled text", () =>
  forSeeds(2000, (random, show) => {
    const garbled = show(garble(random, JSON.stringify(json(random))));
    expect(() => parsePartial(garbled)).not.toThrow();
  }));

function anyValue(random: Random, ancestors: object[] = []): unknown {
  if (ancestors.length > 3 || random.chance(0.4)) {
    const odd = [
      undefined,
      Number.NaN,
      -0,
      -Infinity,
      2n ** 70n,
      Symbol("s"),
      () => 1,
      new Date(0),
      new Date(Number.NaN),
    ];
    return random.pick([...odd, new Error(text(random)), new Uint8Array(2), new Array(2), json(random), ...ancestors]);
  }
  const container: any = random.pick([[], {}, Object.create(null), new Map(), new Set()]);
  for (let size = random.int(0, 3); size > 0; size--) {
    const item = anyValue(random, [...ancestors, container]);
    if (container instanceof Map) container.set(text(random), item);
    else if (container instanceof Set) container.add(item);
    else if (Array.isArray(container)) container.push(item);
    else Object.defineProperty(container, `${text(random)}.`, { value: item, enumerable: true, configurable: true });
  }
  return container;
}

test("toJson makes any value into one that a trip through JSON leaves the same", () =>
  forSeeds(2000, (random, show) => {
    const copy = show(toJson(anyValue(random)));
    const written = JSON.stringify(copy);
    expect(JSON.parse(written)).toEqual(copy);
    expect(written).not.toMatch(/\\ud[89a-f]/);
  }));

test("toJson leaves well-formed JSON as it is, whatever its keys", () =>
  forSeeds(1000, (random, show) => {
    const written = show(JSON.stringify(json(random)).replace(/\\ud[89a-f]../g, ""));
    expect(JSON.stringify(toJson(JSON.parse(written)))).toBe(JSON.stringify(JSON.parse(written)));
  }));
