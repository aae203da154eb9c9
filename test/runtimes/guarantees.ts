import { AgentError, agent, jsonSchema, textOf, tool } from "isolane";
import { openaiChat } from "isolane/openai";
import { fakeProvider } from "isolane/testing";

/** The same bundle runs in every runtime, so the cases use no test framework. */
function same(actual, expected) {
  const [got, wanted] = [actual, expected].map((value) => JSON.stringify(value));
  if (got !== wanted) throw new Error(`Expected ${wanted}, got ${got}.`);
}

const never = () => new Promise(() => {});
const input = jsonSchema({ type: "object", properties: { n: { type: "number" } }, additionalProperties: false });
const act = (execute, more = {}) => tool({ description: "Acts", input, execute, ...more });
const calling = (...names) => ({ calls: names.map((name) => ({ name })) });
const statuses = ({ messages }) => messages.flatMap(({ status }) => status ?? []);

function wired(script, options = {}) {
  const fake = fakeProvider(script);
  return { fake, bot: agent({ model: openaiChat("gpt-4.1", { apiKey: "key", fetch: fake.fetch }), ...options }) };
}

/** Made at module scope, where workerd forbids controllers, timers and random numbers. */
const shared = agent({
  model: openaiChat("gpt-4.1", {
    apiKey: ({ app }) => app.name,
    fetch: fakeProvider(
      ({ messages, headers }) =>
        messages.at(-1).role === "tool"
          ? [...messages.map(({ text }) => text), headers.authorization].join("|")
          : calling("who"),
      { delayMs: 1 },
    ).fetch,
  }),
  instructions: ({ app }) => app.name,
  tools: { who: act((_, { app }) => app.name, { timeoutMs: 20_000 }) },
});

export async function serve(name) {
  same((await shared.run(name, { app: { name } })).text, `${name}|${name}||${name}|Bearer ${name}`);
}

/** `origin` is a server whose chat replies stall after "so far", and whose /closed answers once such a reply is dropped. */
export const cases = {
  async "runs that share an agent are isolated"() {
    await Promise.all(Array.from({ length: 50 }, (_, at) => serve(`user${at}`)));
  },

  async "however a run ends, the next request is valid"() {
    const tools = {
      fine: act(() => "\ud83d"),
      hangs: act(never, { timeoutMs: 1 }),
      gated: act(never, { needsApproval: true }),
    };
    const ends = [];
    for (const script of [
      [calling("fine", "hangs", "unknown"), "ok"],
      [calling("gated", "fine")],
      [calling("fine"), { text: "cut", cutAfter: 2 }],
    ]) {
      const result = await wired(script, { tools, retries: 0 })
        .bot.run("go")
        .catch((error) => error.result);
      ends.push([result.status, ...statuses(result)].join(" "));
      same(
        result.messages.slice(2, 2 + script[0].calls.length).map(({ name }) => ({ name })),
        script[0].calls,
      );
      same(
        (await wired(["fine"]).bot.run("go on", { history: JSON.parse(JSON.stringify(result.messages)) })).text,
        "fine",
      );
    }
    same(ends, ["completed ok timeout error", "paused pending ok", "failed ok"]);
  },

  async "a stop ends a run whose tool hangs, and starts nothing"() {
    const signals = [];
    const hangs = act((_, { signal }) => signals.push(signal) && never());
    const { bot, fake } = wired([calling("hangs", "hangs")], { tools: { hangs }, concurrency: 1, abortGraceMs: 5 });
    const stop = new AbortController();
    const result = await bot.run("go", {
      signal: stop.signal,
      onEvent: ({ type }) => type === "tool-start" && stop.abort(),
    });
    same(
      [result.status, statuses(result), signals.map(({ aborted }) => aborted), fake.requests.length],
      ["aborted", ["abandoned", "interrupted"], [true], 1],
    );
  },

  async "a stop closes a real connection, and keeps the text"(origin) {
    const stream = agent({ model: openaiChat("local", { baseURL: `${origin}/v1` }) }).stream("go");
    for await (const event of stream) if (event.type === "text") break;
    const { status, text } = await stream.result;
    same([status, text, await (await fetch(`${origin}/closed`)).text()], ["aborted", "so far", "closed"]);
  },

  async "no tool runs twice, or on half an input"() {
    const ran = [];
    const whole = { calls: [{ name: "send", input: { n: 1 } }] };
    const limited = { error: { status: 429, headers: { "retry-after": "0" } } };
    const bad = { calls: ['{"n":2', '{"n":"three"}'].map((text) => ({ name: "send", arguments: text })) };
    const { bot } = wired([{ ...whole, cutAfter: 99 }, whole, limited, bad, "ok"], {
      tools: { send: act(({ n }) => ran.push(n)) },
    });
    const result = await bot.run("go");
    same([result.status, ran, statuses(result)], ["completed", [1], ["ok", "error", "error"]]);
  },

  async "a failure never looks like success"() {
    const ends = [];
    for (const turn of [
      { finish: "length" },
      { finish: "refusal" },
      { cutAfter: 99 },
      { errorAfter: 2 },
      { error: { status: 401 } },
      calling("a"),
    ]) {
      const run = wired([{ text: "The total is", ...turn }], { retries: 0, maxSteps: 1 }).bot.run("go");
      ends.push(
        await run.then(
          ({ status, limit }) => limit ?? status,
          (error) => error instanceof AgentError && error.code,
        ),
      );
    }
    same(ends, ["length", "refused", "network", "provider", "auth", "steps"]);
  },

  async "Blobs and bytes are read"() {
    const { messages } = await wired(["ok"]).bot.run([
      "see",
      new Blob(["hi"], { type: "text/plain" }),
      Uint8Array.of(255, 216, 255),
    ]);
    same(
      [textOf(messages[0]), ...messages[0].content.flatMap(({ url }) => url ?? [])],
      ["see", "data:text/plain;base64,aGk=", "data:image/jpeg;base64,/9j/"],
    );
  },
};

/** Resolves to "passed", or to what went wrong. */
export const outcomeOf = (work) =>
  work.then(
    () => "passed",
    (error) => `${error}\n${error?.stack}`,
  );

export const runCase = (name, origin) => outcomeOf(cases[name](origin));
