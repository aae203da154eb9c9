import { expect, test } from "vitest";
import { spansOf } from "../../playground/page/thread/spans.ts";

const done = (durationMs: number, name = "weather"): any => ({ name, state: "ok", result: { durationMs } });
const starts = (calls: any[]) => spansOf(calls, 1000).map(({ start }) => start);

test("a call starts when the first slot is free", () => {
  expect(starts([done(500), done(900), done(200), done(400), done(100)])).toEqual([0, 0, 0, 200, 500]);
});

test("a queued call has waited as long as the running ones have run", () => {
  const running = () => ({ name: "weather", state: "running", startedAt: 700 });
  expect(starts([running(), running(), running(), { name: "weather", state: "queued" }])).toEqual([0, 0, 0, 300]);
});

test("a call that needed approval comes after the others", () => {
  expect(starts([done(100, "book_hotel"), done(800)])).toEqual([800, 0]);
});
