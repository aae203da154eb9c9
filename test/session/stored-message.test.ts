import { expect, test } from "vitest";
import { toMessage } from "../../src/core/messages/read.ts";
import { storedMessage } from "../../src/session/log/stored-message.ts";

const text = { type: "text", text: "Hello" };
const plain = [
  { id: "m", role: "user", content: [text, text] },
  { model: "a", finish: "stop", usage: { input: 1, output: 2 }, id: "m", role: "assistant", content: [text] },
  { durationMs: 3, id: "m", role: "tool", callId: "c", name: "pay", status: "ok", content: [text] },
];
const keys = [...new Set(plain.flatMap(Object.keys)), "tool_calls", "data", "unknown", "__proto__"];
const values = [
  undefined,
  null,
  true,
  5,
  Number.NaN,
  "",
  "system",
  "pending",
  "half \ud83d",
  [],
  [1],
  { a: ["\ud83d"] },
];
const parts = [
  "bare",
  null,
  { type: "text" },
  { type: "text", text: "half \ud83d" },
  { ...text, native: { id: "a" } },
  { ...text, type: "reasoning" },
  { type: "tool-call", id: "c", name: "pay", input: {} },
];

const objectsIn = (value: any): object[] =>
  Object(value) === value ? [value, ...Object.values(value).flatMap(objectsIn)] : [];

function outcome(read: () => any, given: any) {
  try {
    const message = read();
    // A message with no id is given a random one.
    return Object.entries(given.id ? message : { ...message, id: message.id.length });
  } catch (error) {
    return String(error);
  }
}

test.each(plain)("a stored $role message is read as the core reads it, whatever is changed in it", (message) => {
  const changed = [
    ...keys.flatMap((key) => values.map((value) => ({ ...message, [key]: value }))),
    ...parts.map((part) => ({ ...message, content: [text, part] })),
  ];
  for (const given of [message, ...changed]) {
    const expected = outcome(() => toMessage(given, "message"), given);
    expect(outcome(() => storedMessage(given), given)).toStrictEqual(expected);
  }
});

test.each(plain)("a stored $role message is a frozen copy, and the store's own is left as it was", (given) => {
  const message = storedMessage(given);
  expect(objectsIn(message).every(Object.isFrozen)).toBe(true);
  expect(objectsIn(given).some(Object.isFrozen)).toBe(false);
  expect(toMessage(message, "message")).toBe(message);
});
