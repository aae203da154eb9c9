import fc from "fast-check";
import { jsonSchema, textOf } from "isolane";
import { expect, test } from "vitest";
import * as z from "zod";
import { parsePartial } from "../../src/core/run/partial-json.ts";
import { act, calling, collect, expectSendable, rejection, scripted } from "./kit.ts";

const output = z.object({ city: z.string(), days: z.number().default(1), note: z.string().optional() });
const partials = async (stream) =>
  (await collect(stream)).filter(({ type }) => type === "output").map(({ value }) => value);

test.each(['{"city":"Oslo"}', '```json\n{"city":"Oslo"}\n```', '{"city":"Oslo","days":null,"note":null}'])(
  "%j is read through the schema",
  async (text) => {
    const { bot, model } = scripted([text], { output });
    expect((await bot.run("go")).output).toEqual({ city: "Oslo", days: 1 });
    expect(model.requests[0].output.required).toEqual(["city"]);
  },
);

test("a wrong answer is sent back with its faults", async () => {
  const { bot, model } = scripted(['{"city":1}', '{"city":"Oslo"}'], { output });
  expect((await bot.run("go")).output.city).toBe("Oslo");
  expect(textOf(model.requests[1].messages.at(-1))).toMatch(/does not match.*city: /);
});

test("after two corrections the run fails", async () => {
  const { bot, model } = scripted(() => "no JSON", { output });
  const error = await rejection(bot.run("go"));
  expect([error.code, model.requests.length]).toEqual(["output", 3]);
  await expectSendable(error.result);
});

test.each([
  ["length", "limit"],
  ["refusal", "refused"],
])("a reply that ends with %s gives no output", async (finish, status) => {
  const result = await scripted([{ text: '{"city":"Oslo"}', finish }], { output }).bot.run("go");
  expect([result.status, result.output]).toEqual([status, undefined]);
});

test.each([
  [z.array(z.number()), [1, 2]],
  [z.enum(["yes", "no"]), "no"],
  [z.boolean(), false],
  [z.null(), null],
  [z.union([z.object({ value: z.number() }), z.object({ other: z.number() })]), { value: 1 }],
])("a root that is no object travels under a key: case %#", async (schema, value) => {
  const { bot, model } = scripted([JSON.stringify({ value })], { output: schema });
  const stream = bot.stream("go");
  expect((await partials(stream)).at(-1)).toEqual(value);
  expect((await stream.result).output).toEqual(value);
  expect(model.requests[0].output).toMatchObject({ type: "object", required: ["value"] });
});

test("a wrapped schema's references to itself still resolve", async () => {
  const { bot, model } = scripted(['{"value":[[]]}'], { output: jsonSchema({ type: "array", items: { $ref: "#" } }) });
  await bot.run("go");
  const { validate } = jsonSchema(model.requests[0].output)["~standard"];
  expect([validate({ value: [[[]]] }).issues, validate({ value: [1] }).issues?.length]).toEqual([undefined, 1]);
});

test("a tool that ends the run supplies the output", async () => {
  const tools = { submit: act(() => ({ city: "Lima" }), { endsRun: true }) };
  expect((await scripted([calling("submit")], { output, tools }).bot.run("go")).output).toEqual({
    city: "Lima",
    days: 1,
  });
});

test("partial values grow with the text", async () => {
  const text = ['{"ci', 'ty":"Os', 'lo","days":', '2,"note":"a\\', '"b"}'];
  expect(await partials(scripted([{ text }], { output }).bot.stream("go"))).toEqual([
    {},
    { city: "Os" },
    { city: "Oslo" },
    { city: "Oslo", days: 2, note: "a" },
    { city: "Oslo", days: 2, note: 'a"b' },
  ]);
});

test("all partial values together are a small multiple of the answer", async () => {
  const whole = JSON.stringify({ value: Array.from({ length: 20_000 }, (_, at) => at) });
  const values = await partials(
    scripted([{ text: whole.match(/.{1,4}/g) }], { output: z.array(z.number()) }).bot.stream("go"),
  );
  expect(values.length).toBeGreaterThan(20);
  expect(values.at(-1)).toHaveLength(20_000);
  expect(JSON.stringify(values).length).toBeLessThan(7 * whole.length);
});

const FENCE = "```";
const OSLO = '{"city":"Oslo"}';

test.each([
  `<think>\nA port town.\n</think>\n\n${OSLO}`,
  `\uFEFF${FENCE}JSON\r\n${OSLO}\r\n${FENCE}\r\n`,
  // As in HKUDS/DeepTutor#675, interviewstreet/hiring-agent#345, garrytan/gbrain#3378 and embabel/embabel-agent#1904.
  `<think>Maybe {"city":"Lima"}</think>${OSLO}`,
  `<THINK>one</THINK>\n<think>two {</think>\n${FENCE}json\n${OSLO}\n${FENCE}`,
  `I filled in {city} as asked [1]:\n${FENCE}json\n${OSLO}\n${FENCE}`,
  `Here it is: ${OSLO}\nI hope that helps.`,
  `[THINK]"Lima"? No.[/THINK]${OSLO}`,
  `The user wants { a town.\n</think>\n\n${OSLO}`,
])("%j has one plain reading, which partial values show too", async (text) => {
  const { bot, model } = scripted([{ text: [...text] }], { output });
  const stream = bot.stream("go");
  const values = await partials(stream);
  expect([(await stream.result).output, model.requests.length]).toEqual([{ city: "Oslo", days: 1 }, 1]);
  expect(values.at(-1)).toEqual({ city: "Oslo" });
  expect(values.filter(({ city = "" }) => !"Oslo".startsWith(city))).toEqual([]);
});

test.each([
  [z.enum(["yes", "no"]), '<think>"yes"?</think>\n"no"', "no"],
  [z.number(), `It is:\n${FENCE}json\n42\n${FENCE}`, 42],
  [z.array(z.string()), 'As [1] says:\n["a"]', ["a"]],
  [z.array(z.number()), 'Sure: {"value":"[1,2]"}', [1, 2]],
  [output, `For the schema {"type":"object"}, ${OSLO}. Again: ${OSLO}`, { city: "Oslo", days: 1 }],
  [output, '{"city":"Oslo","days":"3"}', { city: "Oslo", days: 3 }],
  [output, JSON.stringify(OSLO), { city: "Oslo", days: 1 }],
  [
    output,
    `So: {"city":"<think>a</think> ${FENCE}{}${FENCE}"}`,
    { city: `<think>a</think> ${FENCE}{}${FENCE}`, days: 1 },
  ],
  [z.object({ id: z.string() }), '{"id":1844674407370955161}', { id: "1844674407370955161" }],
])("the answer is found, whatever its kind: case %#", async (schema, text, value) => {
  expect((await scripted([text], { output: schema }).bot.run("go")).output).toEqual(value);
});

test.each([
  [`Either ${OSLO} or {"city":"Lima"}`, /more than one/],
  [`For example ${OSLO}. Mine: {"city":5}`, /more than one/],
  [`<think>Maybe ${OSLO}`, /not valid JSON/],
  [`Well. <think>Maybe ${OSLO}`, /not valid JSON/],
  [`<think>${OSLO}</think>I cannot say.`, /not valid JSON/],
  [`{"trips":[${OSLO},{"city":"Li`, /not valid JSON/],
  [`{best: ${OSLO}}`, /not valid JSON/],
  [`${OSLO}, or rather {"city":'Lima'}`, /not valid JSON/],
  ['{"city":"Oslo","days":1844674407370955161}', /integer this long cannot be passed as a number/],
])("%j is not guessed at, and is sent back", async (text, fault) => {
  const { bot, model } = scripted([text, '{"city":"Bergen"}'], { output });
  expect((await bot.run("go")).output.city).toBe("Bergen");
  expect(textOf(model.requests[1].messages.at(-1))).toMatch(fault);
});

test("a short answer after long thinking still comes in parts", async () => {
  const answer = JSON.stringify({ city: "Oslo ".repeat(40) });
  const text = `<think>${"Hm. ".repeat(500)}</think>${answer}`.match(/.{1,4}/g);
  expect((await partials(scripted([{ text }], { output }).bot.stream("go"))).length).toBeGreaterThan(3);
});

/** Whether `later` shows all that `earlier` did. A number may still change as its digits come. */
function keeps(earlier, later) {
  if (earlier === undefined) return true;
  if (typeof earlier === "string") return typeof later === "string" && later.startsWith(earlier);
  if (typeof earlier === "number") return typeof later === "number";
  if (typeof earlier !== "object" || earlier === null) return earlier === later;
  return (
    later instanceof Object &&
    Object.keys(earlier).every((key) => Object.hasOwn(later, key) && keeps(earlier[key], later[key]))
  );
}

test("a partial value never loses what it showed, at any character, even where the text goes wrong", () => {
  const escapeAll = (json) =>
    json.replace(/[^ -~\n]/g, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`);
  const texts = fc
    .tuple(fc.jsonValue({ stringUnit: "binary", maxDepth: 3 }), fc.string(), fc.double({ noNaN: true }), fc.nat(1))
    .map(([value, word, number, indent]) => escapeAll(JSON.stringify([{ word, number }, value], null, indent)));
  const property = fc.property(texts, fc.nat(), fc.constantFrom("", "\n", "oops", "]", ",,"), (whole, at, junk) => {
    const text = whole.slice(0, at % whole.length) + junk + (junk ? "" : whole.slice(at % whole.length));
    let shown;
    for (let end = 1; end <= text.length; end++) {
      const value = parsePartial(text.slice(0, end));
      if (!keeps(shown, value)) expect.fail(`${text.slice(0, end)} lost a part of ${JSON.stringify(shown)}`);
      shown = value;
    }
    if (!junk) expect(shown).toEqual(JSON.parse(whole));
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test("pieces that end inside an escape or a number keep what was shown", async () => {
  const text = ['{"city":"Os\\', "u006co \\u00", 'e5 and more","days":1.', '5,"note":"a note that is long"}'];
  expect(await partials(scripted([{ text }], { output }).bot.stream("go"))).toEqual([
    { city: "Os" },
    { city: "Oslo " },
    { city: "Oslo å and more", days: 1 },
    { city: "Oslo å and more", days: 1.5, note: "a note that is long" },
  ]);
});
