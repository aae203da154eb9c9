import type { Price } from "isolane";
import type { Env, Setting } from "./env.ts";
import { refusal } from "./errors.ts";

const DEFAULT_DAILY_TOKENS = 200_000;

const textIn = (env: Env, name: Setting): string => String(env[name] ?? "").trim();

/** A price that could be read in two ways, such as "1,25,10", is refused and not guessed at. */
export function priceIn(env: Env, name: Setting): Price | undefined {
  const text = textIn(env, name);
  if (!text) return undefined;
  const [, input, output] = /^\$?(\d*\.?\d+) *, *\$?(\d*\.?\d+)$/.exec(text) ?? [];
  if (input && output) return { input: Number(input), output: Number(output) };
  throw refusal(500, "config", `${name} must be two numbers, input and output, with a point for decimals: 1.25,10`);
}

export function dailyTokensIn(env: Env): number {
  const text = textIn(env, "DAILY_TOKENS");
  if (!text) return DEFAULT_DAILY_TOKENS;
  if (/^\d+([,_ ]\d{3})*$/.test(text)) return Number(text.replace(/\D/g, ""));
  throw refusal(500, "config", "DAILY_TOKENS must be a whole number, such as 200000.");
}
