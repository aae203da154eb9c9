import { readFileSync } from "node:fs";
import { join } from "node:path";
import { transformSync } from "esbuild";
import * as core from "isolane";
import * as provider from "isolane/provider";
import { type FakeTurn, modelSuite } from "isolane/testing";
import { describe, expect, test } from "vitest";
import { root } from "../support/setup.ts";
import { apiKey, ask, serve } from "./support.ts";

/** The exports of the guide's first example, which may import only these two entries. */
function loadExample() {
  const guide = readFileSync(join(root, "docs/writing-an-adapter.md"), "utf8");
  const { code } = transformSync(/```ts\n(.*?)```/s.exec(guide)![1]!, { loader: "ts", format: "cjs" });
  const module = { exports: {} as any };
  new Function("require", "module", code)((name) => ({ isolane: core, "isolane/provider": provider })[name], module);
  return module.exports;
}

const { parley } = loadExample();

function linesOf(turn: Exclude<FakeTurn, string>): object[] {
  const { reasoning, text = [], calls = [], usage, finish, cutAfter, errorAfter, stallAfter } = turn;
  const lines = [
    ...(reasoning ? [{ kind: "think", text: reasoning }] : []),
    ...[text].flat().map((piece) => ({ kind: "say", text: piece })),
    ...calls.map((call, at) => {
      const args = call.arguments ?? JSON.stringify(call.input ?? {});
      return { kind: "invoke", ref: call.id ?? `r${at}`, ability: call.name, args };
    }),
    { kind: "meter", read: usage?.input ?? 1, written: usage?.output ?? 1 },
    { kind: "end", why: { length: "full", refusal: "declined" }[finish as string] ?? "done" },
  ].slice(0, cutAfter ?? errorAfter ?? stallAfter);
  return errorAfter === undefined ? lines : [...lines, { kind: "fault", status: 503, why: "Overloaded" }];
}

function mockParley(turns: readonly FakeTurn[]) {
  const left = [...turns];
  return async () => {
    const given = left.shift()!;
    const turn = typeof given === "string" ? { text: given } : given;
    if (turn.networkError) throw new TypeError("fetch failed");
    if (turn.error) return Response.json({ message: turn.error.message ?? "No" }, { status: turn.error.status });
    const text = linesOf(turn).reduce((all, line) => `${all}${JSON.stringify(line)}\n`, "");
    const bytes = new TextEncoder().encode(text);
    const body = new ReadableStream({
      start(out) {
        for (let at = 0; at < bytes.length; at += 7) out.enqueue(bytes.subarray(at, at + 7));
        if (turn.stallAfter === undefined) out.close();
      },
    });
    return new Response(body);
  };
}

describe("the guide's adapter", () => {
  for (const { name, run } of modelSuite(({ apiKey, turns }) => parley("p-1", { apiKey, fetch: mockParley(turns) })))
    test(name, run);

  test("posts its own body, and gets the shared options and recoveries", async () => {
    const sent: any[] = [];
    const reply = mockParley([{ error: { status: 400, message: "temperature is not supported" } }, "Yes"]);
    const fetch = (url: string, { headers, body }: any) => {
      sent.push({ url, key: headers["x-parley-key"], ...JSON.parse(body) });
      return reply();
    };
    const model = parley("p-1", { apiKey, fetch, baseURL: "https://proxy.test/p", body: { mood: "calm" } });
    const got = await ask(model, { settings: { temperature: 0 } });
    const rest = { engine: "p-1", preamble: "", transcript: "USER: Hi", abilities: {}, mood: "calm" };
    expect(sent[1]).toEqual({ url: "https://proxy.test/p/talk", key: apiKey, ...rest });
    expect([sent[0].temperature, got.text, got.reply.unsupported]).toEqual([0, "Yes", ["temperature"]]);
  });
});

describe("a stream of plain text", () => {
  const model = (stream, body: string) =>
    provider.httpModel(
      "m",
      { fetch: serve(body, {}, 3) },
      {
        baseURL: "https://plain.test",
        path: "/",
        body: () => ({}),
        stream,
        reader(draft) {
          const answer = draft.add({ type: "text" });
          return {
            event: (text: string, name) => draft.write(answer, `${name ?? "line"}=${text};`),
            end: () => Object.assign(draft, { finish: "stop" }),
          };
        },
      },
    );

  test("gives each event's name and text", async () => {
    const got = await ask(model({ data: "text" }, "event: word\ndata: {hi\n\nevent: stop\ndata: 1\n\n"));
    expect([got.text, got.reply.finish]).toEqual(["word={hi;stop=1;", "stop"]);
  });

  test("gives each line, with CRLF, a BOM or no last line end", async () => {
    const got = await ask(model({ framing: "lines", data: "text" }, "\uFEFF0:é\r\n\r\n9:b"));
    expect(got.text).toBe("line=0:é;line=9:b;");
  });
});
