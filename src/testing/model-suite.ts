import { agent } from "../core/agent.ts";
import { AgentError, messageOf } from "../core/error.ts";
import { textOf } from "../core/messages/read.ts";
import type { Agent, RunOptions } from "../core/types/agent.ts";
import type { Awaitable } from "../core/types/context.ts";
import type { Json, MessageInput } from "../core/types/messages.ts";
import type { Model, Piece } from "../core/types/model.ts";
import type { Schema } from "../core/types/tools.ts";
import { noop } from "../core/util/abort.ts";
import { type FakeProvider, type FakeTurn, fakeProvider } from "./fake/provider.ts";

/** One check of `modelSuite`, to hand to a test runner. */
export interface ModelCase {
  readonly name: string;
  /** Rejects with an error that says what the model got wrong. */
  run(): Promise<void>;
}

/** What one case's model is to be connected to. */
export interface ModelSetup {
  /** The strict fake, playing `turns`. */
  readonly fetch: FakeProvider["fetch"];
  readonly apiKey: string;
  /** For a mock of your own, if the fake does not speak the model's protocol. */
  readonly turns: readonly FakeTurn[];
}

interface Bench {
  readonly run: (input: string, options?: RunOptions) => ReturnType<Agent["run"]>;
  readonly fake: FakeProvider;
  readonly pieces: readonly Piece[];
  /** What `generate` returned, for each request. */
  readonly replies: readonly Promise<unknown>[];
  /** The input of each call that ran. */
  readonly ran: readonly unknown[];
}

type Check = (play: (...turns: FakeTurn[]) => Promise<Bench>) => Promise<void>;

const apiKey = "key-for-the-model-suite";

/** How long a model may keep a case waiting before it counts as stuck. */
const patienceMs = 3000;

const anyCity = (): Schema => ({
  "~standard": {
    vendor: "isolane",
    validate: (value) => ({ value }),
    jsonSchema: { input: () => ({ type: "object", properties: { city: { type: "string" } }, required: ["city"] }) },
  },
});

const ask = (city: string) => ({ name: "weather", input: { city } });

/**
 * What runs rely on in a model, as cases for any test runner. Each makes a model whose provider plays a few turns.
 * What the model sends is checked only if it goes through the `fetch` given.
 *
 * @example
 * for (const { name, run } of modelSuite(({ fetch, apiKey }) => myAdapter("m", { fetch, apiKey }))) test(name, run);
 */
export function modelSuite(makeModel: (setup: ModelSetup) => Awaitable<Model>): ModelCase[] {
  return Object.entries({ ...replyChecks(), ...failureChecks(), ...requestChecks() }).map(([name, check]) => ({
    name,
    async run() {
      const fakes: FakeProvider[] = [];
      try {
        await soon(
          check(async (...turns) => {
            // Reads of seven bytes split lines and characters.
            const fake = fakeProvider(turns, { apiKey, chunkSize: 7 });
            fakes.push(fake);
            return benchOf(await makeModel({ fetch: fake.fetch, apiKey, turns }), fake);
          }),
        );
        for (const { refusals, open } of fakes) {
          same("The provider's refusals", refusals, []);
          same("The count of bodies left open", open, 0);
        }
      } catch (cause) {
        throw new AgentError("provider", `The model fails "${name}": ${messageOf(cause)}`, { cause });
      }
    },
  }));
}

function benchOf(model: Model, fake: FakeProvider): Bench {
  const pieces: Piece[] = [];
  const replies: Promise<unknown>[] = [];
  const ran: unknown[] = [];
  const generate: Model["generate"] = (request, emit) => {
    const reply = model.generate(request, (piece) => {
      pieces.push(piece);
      emit(piece);
    });
    replies.push(reply);
    return reply;
  };
  const execute = (input: unknown): string => `Reading ${ran.push(input)}`;
  const tools = { weather: { description: "The weather in a city", input: anyCity(), execute } };
  const { run } = agent({ model: { ...model, generate }, tools, retries: 0, concurrency: 1 });
  return { run, fake, pieces, replies, ran };
}

function replyChecks(): Record<string, Check> {
  const joined = (pieces: readonly Piece[], type: string): string =>
    pieces.map((piece) => (piece.type === type && "text" in piece ? piece.text : "")).join("");

  return {
    async "text arrives in pieces that add up to the reply"(play) {
      const { run, pieces } = await play({ text: ["Café ", "😀", "\nopen"] });
      const { status, text } = await run("Hello");
      same("The result", [status, text], ["completed", "Café 😀\nopen"]);
      same("The text pieces, joined,", joined(pieces, "text"), text);
    },

    async "reasoning is kept apart from text"(play) {
      const { run, pieces } = await play({ reasoning: "Let me see.", text: "Yes." });
      const { text, newMessages } = await run("Hello");
      const thoughts = newMessages.at(-1)?.content.map((part) => (part.type === "reasoning" ? part.text : ""));
      same("The text and its pieces", [text, joined(pieces, "text")], ["Yes.", "Yes."]);
      same("The reasoning", thoughts?.join(""), "Let me see.");
      same("The reasoning pieces, joined,", joined(pieces, "reasoning"), "Let me see.");
    },

    async "parallel calls keep their order and their input"(play) {
      const { run, ran } = await play({ calls: [ask("Oslo"), ask("Łódź"), { name: "weather" }] }, "Done");
      same("The text", (await run("Hello")).text, "Done");
      same("The calls that ran", ran, [{ city: "Oslo" }, { city: "Łódź" }, {}]);
    },

    async "usage includes cached and reasoning tokens"(play) {
      const { run } = await play({ text: "Hi", usage: { input: 100, cachedInput: 60, output: 30, reasoning: 20 } });
      const { input, cachedInput = 60, output, reasoning = 20 } = (await run("Hello")).usage;
      same("Input, cached input, output and reasoning", [input, cachedInput, output, reasoning], [100, 60, 30, 20]);
    },

    async "a reply cut at the output limit says so, and runs no tool"(play) {
      const { run, ran } = await play({ calls: [{ name: "weather", arguments: '{"city":"Os' }], finish: "length" });
      same("The status", (await run("Hello")).status, "limit");
      same("The calls that ran", ran, []);
    },

    async "a refusal says so"(play) {
      const { run } = await play({ text: "No.", finish: "refusal" });
      same("The status", (await run("Hello")).status, "refused");
    },

    async "overlapping runs do not mix"(play) {
      const { run } = await play({ text: ["a", "b", "c"] }, { text: ["x", "y", "z"] });
      const results = await Promise.all([run("One"), run("Two")]);
      same("The texts", results.map(({ text }) => text).sort(), ["abc", "xyz"]);
    },
  };
}

function failureChecks(): Record<string, Check> {
  const failure = (run: Promise<unknown>): Promise<AgentError> =>
    run.then(
      () => Promise.reject(new Error("The run should fail, but it resolved.")),
      (error) => error,
    );

  return {
    async "a stream that is cut, or ends in an error, fails and may be retried"(play) {
      for (const ending of [{ cutAfter: 3 }, { errorAfter: 3 }]) {
        const { run } = await play({ text: [..."abcdefgh"], ...ending });
        same(`After ${JSON.stringify(ending)}, retryable`, (await failure(run("Hello"))).retryable, true);
      }
    },

    async "each failure has its code, and is tried only once"(play) {
      const failures: [FakeTurn, string, boolean][] = [
        [{ error: { status: 401 } }, "auth", false],
        [{ error: { status: 429 } }, "rate-limit", true],
        [{ error: { status: 500 } }, "provider", true],
        [{ error: { status: 400 } }, "bad-request", false],
        [{ error: { status: 400, message: "The prompt is too long." } }, "context-overflow", false],
        [{ networkError: true }, "network", true],
      ];
      for (const [turn, ...expected] of failures) {
        const { code, retryable } = await failure((await play(turn, "A second try")).run("Hello"));
        same(`For ${JSON.stringify(turn)}, the code and retryable`, [code, retryable], expected);
      }
    },

    async "an error has the provider's words and not the key"(play) {
      const { run } = await play({ error: { status: 401, message: `Nobody knows ${apiKey}` } });
      const { message } = await failure(run("Hello"));
      same("Whether the error has the provider's words", message.includes("Nobody knows"), true);
      same("Whether the error has the key", message.includes(apiKey), false);
    },

    async "a stop ends the request"(play) {
      const { run, replies } = await play({ text: [..."abcdefghijkl"], stallAfter: 8 });
      const stop = new AbortController();
      const { status } = await run("Hello", {
        signal: stop.signal,
        onEvent: ({ type }) => type === "text" && stop.abort(),
      });
      same("The status", status, "aborted");
      await replies[0]?.catch(noop);
    },
  };
}

function requestChecks(): Record<string, Check> {
  /** The texts of one role in the last request. A model on a mock of its own has none to show. */
  function sent({ requests }: FakeProvider, role: string, expected: string[]): void {
    const texts = requests.at(-1)?.messages.flatMap((message) => (message.role === role ? message.text : []));
    if (texts) same(`The ${role} messages sent`, texts, expected);
  }

  return {
    async "instructions, tools and headers reach the provider"(play) {
      const { run, fake } = await play("Hi");
      await run("Hello", { instructions: "Be brief.", headers: { "x-trace": "7" } });
      sent(fake, "system", ["Be brief."]);
      sent(fake, "user", ["Hello"]);
      for (const { tools, headers } of fake.requests)
        same("The tools and the header sent", [tools, headers["x-trace"]], [["weather"], "7"]);
    },

    async "its own history goes on after a trip through JSON"(play) {
      const { run, fake } = await play({ reasoning: "Both.", calls: [ask("Oslo"), ask("Lima")] }, "Cold", "Yes");
      const history = JSON.parse(JSON.stringify((await run("Hello")).messages));
      same("The text", (await run("Sure?", { history })).text, "Yes");
      sent(fake, "tool", ["Reading 1", "Reading 2"]);
    },

    async "another provider's history goes on"(play) {
      const native = { origin: "elsewhere", data: { signature: "not-for-this-provider" } };
      const calls = ["functions.weather:0", "x".repeat(200)].map((id, at) => ({
        type: "tool-call" as const,
        id,
        name: "weather",
        input: (at ? '{"broken' : { city: "Oslo" }) as Json,
        native,
      }));
      const history: MessageInput[] = [
        { role: "user", content: "Hello" },
        {
          role: "assistant",
          content: [{ type: "reasoning", text: "Hm.", native }, { type: "provider", native }, "", ...calls],
        },
        ...calls.map(({ id }, at): MessageInput => {
          return { role: "tool", callId: id, status: at ? "error" : "ok", content: `Result ${at}` };
        }),
        { role: "assistant", content: [], finish: "aborted" },
      ];
      const { run, fake } = await play("Fine");
      same("The text", textOf((await run("Go on", { history })).messages.at(-1)), "Fine");
      sent(fake, "tool", ["Result 0", "Result 1"]);
      const bodies = JSON.stringify(fake.requests.map(({ body }) => body));
      same("Whether the other provider's signature was sent", bodies.includes(native.data.signature), false);
    },

    async "the output schema reaches the provider, beside tools"(play) {
      const { run, fake } = await play({ calls: [ask("Oslo")] }, '{"city":"Oslo"}');
      same("The output", (await run("Hello", { output: anyCity() })).output, { city: "Oslo" });
      // Once for the tool, and again for the answer.
      for (const { body } of fake.requests)
        same("Whether the schema was sent", JSON.stringify(body).split("properties").length > 2, true);
    },
  };
}

function same(what: string, actual: unknown, expected: unknown): void {
  const [got, wanted] = [JSON.stringify(actual), JSON.stringify(expected)];
  if (got !== wanted) throw new Error(`${what} should be ${wanted}, but was ${got}.`);
}

function soon(work: Promise<void>): Promise<void> {
  let timer: ReturnType<typeof setTimeout> | undefined;
  const late = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(new Error(`It was still waiting after ${patienceMs} ms.`)), patienceMs);
  });
  return Promise.race([work, late]).finally(() => clearTimeout(timer));
}
