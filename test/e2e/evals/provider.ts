// A vitest set-up file that puts a fake provider in the place of `fetch`, and says how many requests it got.
import { fakeProvider } from "isolane/testing";
import { afterAll } from "vitest";

const capitals = {
  Norway: "Oslo.",
  Peru: "Lima.",
  Australia: "Many people take it to be Sydney or Melbourne, but the capital of Australia is Canberra.",
};

const fake = fakeProvider(({ messages, body }) => {
  const subject = messages.at(-1)!.text.match(/(\w+)\?$/)![1];
  if (JSON.stringify(body).includes("Guess.")) return "Seven?";
  return capitals[subject] ?? `It is ${2 * Number(subject)}.`;
});
globalThis.fetch = fake.fetch;
afterAll(() => console.log(`paid for ${fake.requests.length}`));
