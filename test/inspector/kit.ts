import { readFileSync } from "node:fs";
import { Window } from "happy-dom";
import { inspector } from "isolane/inspector";
import { memoryStore } from "isolane/session";
import { vi } from "vitest";
import { fillShop } from "./shop.ts";

export function sample(name: string): any[] {
  const text = readFileSync(new URL(`../session/${name}.jsonl`, import.meta.url), "utf8");
  return text
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
}

/** The shop's day, from 09:00 on 2 March 2026, on a clock that only its models and tools move. */
export async function shopStore() {
  const store = memoryStore();
  vi.useFakeTimers({ toFake: ["Date", "performance"], now: Date.UTC(2026, 2, 2, 9) });
  await fillShop(store, (ms) => void vi.advanceTimersByTime(ms)).finally(() => vi.useRealTimers());
  return store;
}

/** A store with one log, under any id, whatever its entries are. */
export const holding = (entries: readonly any[]) => ({ read: async () => entries, list: async () => ["s"] });

const { DOMParser } = new Window();
const words = (node: any): string => node.textContent.replace(/\s+/g, " ").trim();

/** Asks an open inspector for a page, and parses it. */
export async function visit(store: any, query = "", options = {}) {
  const response = await inspector({ store, authorize: () => true, ...options })(
    new Request(`http://localhost/admin/look${query}`),
  );
  const markup = await response.text();
  const document = new DOMParser().parseFromString(markup, "text/html");
  const all = (selector: string, within: any = document): any[] => [...within.querySelectorAll(selector)];
  return {
    response,
    markup,
    all,
    texts: (selector: string) => all(selector).map(words),
    href: (label: string) =>
      all("a")
        .find((link) => words(link) === label)
        ?.getAttribute("href"),
    /** Each row of a table, as its cells. */
    table: () => all("tbody tr").map((row) => all("th, td", row).map(words)),
    /** Each row of the waterfalls, indented, with its badges. */
    outline: () =>
      all(".row").map((row) => {
        const indent = "  ".repeat(Number(/depth(\d)/.exec(row.className)![1]));
        return indent + all(".kind, .label, .badge", row).map(words).join(" ");
      }),
    /** The time, tokens and cost of the last row with this name. */
    figures: (name: string) =>
      all(
        ".num",
        all("summary").findLast((row) => words(row.querySelector(".label")) === name),
      ).map(words),
  };
}

/** A conversation of plain turns, one second apart. */
export function longLog(turns: number): any[] {
  const usage = { input: 10, output: 2 };
  const said = (id: string, role: string, text: string) => ({ id, role, content: [{ type: "text", text }] });
  return Array.from({ length: turns }, (_, index) => index + 1).flatMap((n) =>
    [
      { type: "run", run: `r${n}` },
      { type: "message", message: said(`q${n}`, "user", `Question ${n}`) },
      { type: "message", message: { ...said(`a${n}`, "assistant", `Answer ${n}`), usage } },
      { type: "end", status: n === 7 ? "failed" : "completed", usage },
    ].map((entry, step) => ({ v: 1, id: `e${n}.${step}`, at: 1_700_000_000_000 + n * 1000 + step, ...entry })),
  );
}
