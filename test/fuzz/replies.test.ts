import { AgentError, agent } from "isolane";
import { type FakeTurn, fakeProvider } from "isolane/testing";
import { describe, expect, test } from "vitest";
import type { Random } from "../sim/random.ts";
import { forSeeds, garble, mutate, orRefusal } from "./generate.ts";
import { expectSendable, models, protocols, tools } from "./samples.ts";

const turn = {
  reasoning: "Hm",
  text: ["Let me ", "look."],
  calls: [{ name: "look", input: { a: [1] } }, { name: "look" }],
};

describe.each(protocols)("%s", (protocol) => {
  const run = (fetch: unknown) =>
    orRefusal(() => agent({ model: models[protocol](fetch), tools, retries: 0, maxSteps: 1 }).run("Hi"));

  async function sent(scripted: FakeTurn) {
    let body = "";
    await run(async (url: string, init: RequestInit) => {
      const response = await fakeProvider([scripted]).fetch(url, init);
      body = await response.clone().text();
      return response;
    });
    return body;
  }

  /** Gives the run's status, or its error's code. */
  async function expectSurvives(random: Random, body: string, init?: ResponseInit) {
    const outcome = await run(async () => new Response(body, init));
    const { messages, usage } = outcome instanceof AgentError ? outcome.result! : outcome;
    expect([usage.input, usage.output].every(Number.isFinite), `the usage is ${JSON.stringify(usage)}`).toBe(true);
    await expectSendable(messages, random.chance(0.6) ? protocol : random.pick(protocols));
    if (!(outcome instanceof AgentError)) return outcome.status;
    expect(outcome.code, outcome.message).not.toMatch(/^(config|hook)$/);
    return outcome.code;
  }

  test("a stream with damaged events ends in a valid history or an AgentError", async () => {
    const body = await sent(turn);
    const events = Array.from(body.matchAll(/^data: ({.*)$/gm), ([, data]) => JSON.parse(data!));
    const outcomes = new Set<string>();
    await forSeeds(120, async (random, show) => {
      const damaged = [mutate(random, events)].flat().map((event) => `data: ${JSON.stringify(event)}\n\n`);
      const stream = random.chance(0.2) ? garble(random, body) : `${damaged.join("")}data: [DONE]\n\n`;
      outcomes.add(await expectSurvives(random, show(stream)));
    });
    expect([...outcomes]).toEqual(expect.arrayContaining(["limit", "provider"]));
  });

  test("a damaged JSON reply ends in a valid history or an AgentError", async () => {
    const reply = JSON.parse(await sent({ ...turn, json: true }));
    await forSeeds(60, (random, show) => expectSurvives(random, show(JSON.stringify(mutate(random, reply)))));
  });

  test("an error status is a failure, whatever its body and its headers", async () => {
    const body = await sent({ error: { status: 429, code: "rate_limit_exceeded" } });
    await forSeeds(60, async (random, show) => {
      const damaged = show(
        random.chance(0.3) ? garble(random, body) : JSON.stringify(mutate(random, JSON.parse(body))),
      );
      const status = random.pick([400, 401, 404, 413, 429, 500, 529]);
      const headers = { "retry-after": random.pick(["1", "-1", "1e999", "soon", "Fri, 25 Dec 2026 09:00:00 GMT"]) };
      const error: any = await run(async () => new Response(damaged, { status, headers }));
      expect(error).toBeInstanceOf(AgentError);
      expect(error.httpStatus).toBe(status);
      expect(error.retryAfterMs ?? 0).toBeGreaterThanOrEqual(0);
      expect(error.message.isWellFormed()).toBe(true);
    });
  });
});
