import { agent, jsonSchema, textOf, tool } from "isolane";
import { openaiChat } from "isolane/openai";
import { fakeProvider, scriptedModel } from "isolane/testing";
import { afterEach, beforeEach, expect, vi } from "vitest";

export const never = () => new Promise<never>(() => {});
export const viaJson = (value) => JSON.parse(JSON.stringify(value));

export function gate() {
  let open;
  let fail;
  const promise = new Promise((resolve, reject) => {
    open = resolve;
    fail = reject;
  });
  return { promise, open, fail };
}

/** A tool that takes any object. */
export const act = (execute?, more = {}) =>
  tool({ description: "Acts", input: jsonSchema({ type: "object" }), execute, ...more });

/** A turn that calls these tools, under the ids c0, c1, … */
export const calling = (...names) => ({ calls: names.map((name, at) => ({ id: `c${at}`, name })) });

export function scripted(script, options = {}, modelOptions = {}) {
  const model = scriptedModel(script, modelOptions);
  return { model, bot: agent({ model, ...options }) };
}

export function wired(script, options = {}) {
  const fake = fakeProvider(script);
  return { fake, bot: agent({ model: openaiChat("gpt-4.1", { apiKey: "key", fetch: fake.fetch }), ...options }) };
}

export const resultsOf = ({ messages }) => messages.filter(({ role }) => role === "tool");
export const statusesOf = (result) => resultsOf(result).map(({ status }) => status);
export const resultTexts = (result) => resultsOf(result).map(textOf);

export const rejection = (promise) =>
  promise.then(
    (value) => expect.unreachable(`It resolved, with the status ${value?.status}.`),
    (error) => error,
  );

export async function collect(stream) {
  const events = [];
  for await (const event of stream) events.push(event);
  return events;
}

/** Every run repairs its history, so the pairing is checked here, before the strict provider gets the messages. */
export async function expectSendable({ messages }) {
  const expected = messages
    .filter(({ role }) => role !== "tool")
    .flatMap(({ role, content }) => [role, ...content.filter(({ type }) => type === "tool-call").map(({ id }) => id)]);
  expect(messages.map(({ role, callId }) => callId ?? role)).toEqual(expected);
  expect(viaJson(messages)).toStrictEqual(messages);
  for (const history of [messages, viaJson(messages)]) {
    const { bot, fake } = wired(["fine"]);
    expect((await bot.run("go on", { history })).text).toBe("fine");
    expect(fake.refusals).toEqual([]);
  }
}

/** Puts each test of the file on a fake clock, and fails one that leaves a timer. */
export function onFakeClock() {
  beforeEach(() => void vi.useFakeTimers());
  afterEach(() => {
    const left = vi.getTimerCount();
    vi.useRealTimers();
    expect(left, "timers left behind").toBe(0);
  });
}

export const pass = (ms = 0) => vi.advanceTimersByTimeAsync(ms);

/** Moves the fake clock from timer to timer until the promise settles. */
export async function finish(promise) {
  let settled = false;
  const mark = () => {
    settled = true;
  };
  promise.then(mark, mark);
  for (await pass(); !settled; await pass()) await vi.advanceTimersToNextTimerAsync();
  return promise;
}
