import { agent } from "isolane";
import { handler } from "isolane/server";
import { memoryStore } from "isolane/session";
import { fakeProvider } from "isolane/testing";
import { expect, test } from "vitest";
import { flawIn } from "../sim/checks.ts";
import { forSeeds, garble, mutate } from "./generate.ts";
import { models, protocols, tools } from "./samples.ts";

/** A server whose one conversation waits for the approval of "call_1". */
async function paused(protocol: keyof typeof models) {
  const provider = fakeProvider((_, index) => (index === 0 ? { calls: [{ id: "call_1", name: "pay" }] } : "Fine."));
  const errors: unknown[] = [];
  const store = memoryStore();
  const assistant = agent({ model: models[protocol](provider.fetch), tools });
  const handle = handler({
    agent: assistant,
    store,
    authorize: () => ({ caller: "ann" }),
    onError: (error) => errors.push(error),
  });
  const get = (route: string, headers = {}) => handle(new Request(`https://chat.test/a/${route}`, { headers }));
  const post = (route: string, body: string) =>
    handle(
      new Request(`https://chat.test/a/${route}`, {
        method: "POST",
        body,
        headers: { "content-type": "application/json" },
      }),
    );
  const events = await (await post("runs", '{"input":"Pay"}')).text();
  return { get, post, store, errors, events };
}

const parts = [
  { type: "text", text: "Hi" },
  { type: "file", mediaType: "image/png", name: "a.png", url: "data:image/png;base64,AAAA" },
];

const requests = [
  ["runs", { input: parts }],
  ["runs", { answers: [{ callId: "call_1", approved: true, always: false, reason: "Fine" }] }],
  ["steer", { input: parts }],
  ["rewind", { messageId: "m" }],
] as const;

test("a damaged request gets a 4xx and writes nothing, or is carried out without an error", async () => {
  const statuses = new Set<number>();
  await forSeeds(80, async (random, show) => {
    const { get, post, store, errors } = await paused(random.pick(protocols));
    const [route, sample] = random.pick(requests);
    const body = show(
      random.chance(0.3) ? garble(random, JSON.stringify(sample)) : JSON.stringify(mutate(random, sample)),
    );
    const before = await store.read("a");
    const response = await post(route, body);
    const reply = await response.text();
    statuses.add(response.status);
    expect(errors).toEqual([]);
    if (response.ok) return expect(flawIn((await (await get("messages")).json()).messages)).toBeUndefined();
    expect(JSON.parse(reply)).toEqual({ error: { code: expect.any(String), message: expect.any(String) } });
    expect(await store.read("a")).toEqual(before);
  });
  expect([...statuses].sort()).toEqual([200, 400]);
});

test("any Last-Event-ID gives a stream that ends, and holds a tail of the run's events", async () => {
  const { get, errors, events } = await paused("chat");
  const read = (stream: string, field: string) => stream.match(new RegExp(`(?<=^${field}: ).*`, "gm")) ?? [];
  const all = read(events, "data");
  const lengths = new Set<number>();
  await forSeeds(150, async (random, show) => {
    const fields = random.pick<string>(read(events, "id")).split(":");
    fields[random.int(1, 3)] = random.pick([
      "",
      "0",
      "2",
      "-1",
      "1.5",
      "99",
      "9".repeat(400),
      "end",
      "NaN",
      "__proto__",
    ]);
    const id = show(random.chance(0.3) ? garble(random, fields.join(":")).replace(/[^ -~]/g, "") : fields.join(":"));
    const response = await get("events", { "last-event-id": id });
    const tail = read(await response.text(), "data").map((data) => JSON.parse(data));
    lengths.add(tail.length);
    expect([response.status, ...errors]).toEqual([200]);
    // Past the run's last piece, what is left comes from the log, which holds only messages and the end.
    const expected = all
      .map((data) => JSON.parse(data))
      .filter(({ type }) => tail.some((event) => event.type === type));
    expect(tail).toEqual(expected.slice(expected.length - tail.length));
  });
  expect(lengths.size).toBeGreaterThan(2);
});
