import fc from "fast-check";
import { agent } from "isolane";
import { fakeProvider } from "isolane/testing";
import { expect, test } from "vitest";
import { adapters, file, protocols } from "./support.ts";

const some = (fields) => fc.record(fields, { requiredKeys: [] });
const few = (item, minLength = 0) => fc.array(item, { minLength, maxLength: 3 });
const key = fc.constantFrom("a", "b", "type", "items", "ids[]", "$filter", "größe", "constructor");

/** Schemas as servers really publish them: any draft, any mix of keywords, and some that are plain wrong. */
const { keywords } = fc.letrec((tie) => ({
  schema: fc.oneof(
    { maxDepth: 2 },
    fc.constantFrom({}, true, false, { type: "string" }),
    tie("keywords"),
    tie("keywords"),
  ),
  keywords: few(
    fc.oneof(
      fc.record({ type: fc.constantFrom("object", "array", "string", "int", ["array", "null"], ["null", "null"]) }),
      fc.record({ type: fc.constant("object"), properties: fc.dictionary(key, tie("schema"), { maxKeys: 3 }) }),
      fc.record({ type: fc.constant("array"), items: fc.oneof(tie("schema"), few(tie("schema"))) }),
      fc.dictionary(fc.constantFrom("anyOf", "oneOf", "allOf", "prefixItems"), few(tie("schema")), { maxKeys: 2 }),
      fc.dictionary(fc.constantFrom("not", "additionalProperties"), tie("schema"), { maxKeys: 1 }),
      fc.record({ $ref: fc.constantFrom("#", "#/$defs/A", "#/properties/a", "#/anyOf/0", "https://a.test/s") }),
      some({ required: fc.oneof(few(key), fc.boolean()), enum: few(fc.constantFrom("x", 1, null)) }),
      some({ minimum: fc.constantFrom(0, "1", null), exclusiveMinimum: fc.constantFrom(true, false, 1) }),
      some({ description: fc.constantFrom("Text", null, 3), pattern: fc.constantFrom("^a", "\\p{L}", "(") }),
    ),
    1,
  ).map((groups) => Object.assign({}, ...groups)),
}));

const toolOf = ([root, A]) => {
  const schema = { ...root, type: "object", $defs: { A } };
  return { input: { "~standard": { validate: (value) => ({ value }), jsonSchema: { input: () => schema } } } };
};
const tools = few(fc.tuple(keywords, keywords), 1).map((all) =>
  Object.fromEntries(all.map((each, at) => [`tool${at}`, toolOf(each)])),
);

const text = fc.constantFrom("", " \n", "Hello", "half \ud83d").map((text) => ({ type: "text", text }));
const attachment = fc.oneof(
  fc
    .tuple(
      fc.constantFrom("image/png", "image/jpg", "application/pdf", "text/csv", "audio/wav", "video/mp4", "font/woff"),
      fc.constantFrom("", "AAAA", "iVBORw0KGgo=", "/9j/4AAQ", "JVBERi0x", "YSxi", "UEsDBAAA"),
    )
    .map(([type, data]) => file(type, data)),
  fc
    .constantFrom("image/png", "application/pdf", "text/html")
    .map((mediaType) => ({ type: "file", mediaType, url: "https://a.test/f" })),
);
const plain = few(fc.oneof(text, attachment));
const id = fc.constantFrom("a", "b", "functions.read:0", "x".repeat(99));
const call = fc.record({
  type: fc.constant("tool-call"),
  id,
  name: fc.constantFrom("tool0", "made up!", "9"),
  input: fc.constantFrom({}, { a: 1 }, "{broken", [1]),
});
const foreign = fc.constantFrom(
  { type: "reasoning", text: "Hm", native: { origin: "elsewhere", data: { signature: "s" } } },
  { type: "provider", native: { origin: "elsewhere", data: { type: "web_search_call" } } },
  { type: "source", url: "https://a.test/" },
);
const message = fc.oneof(
  fc.record({ role: fc.constantFrom("user", "system"), content: plain }),
  fc.record({ role: fc.constant("assistant"), content: few(fc.oneof(text, attachment, call, call, foreign)) }),
  fc.record({ role: fc.constant("tool"), callId: id, status: fc.constantFrom("ok", "error"), content: plain }),
);

test.each(protocols)("%s sends any schemas and any history in a form that the provider takes", async (protocol) => {
  const accepted = fc.asyncProperty(tools, fc.array(message, { maxLength: 8 }), async (tools, history) => {
    const fake = fakeProvider(["Fine"]);
    const run = agent({ model: adapters[protocol](fake), tools, retries: 0 }).run("Go on", { history });
    const outcome = await run.catch((error) => error);
    expect(fake.refusals).toEqual([]);
    expect(outcome).toMatchObject({ text: "Fine" });
    expect(fake.requests[0].tools).toEqual(Object.keys(tools));
  });
  await fc.assert(accepted, { seed: 12, numRuns: 150 });
});
