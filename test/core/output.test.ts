import { jsonSchema, textOf } from "isolane";
import { expect, test } from "vitest";
import * as z from "zod";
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
    { city: "Oslo", days: 2 },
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
