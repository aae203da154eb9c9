import type { Json } from "../core/types/messages.ts";

/** The end of the year 9999, after which dates have another form. */
const LAST_TIME = 253_402_300_799_999;

export function isTime(value: unknown): value is number {
  return typeof value === "number" && value >= 0 && value <= LAST_TIME;
}

export function dayOf(at: number | undefined): string | undefined {
  return isTime(at) ? new Date(at).toISOString().slice(0, 10) : undefined;
}

/** The server does not know its reader's zone, so every time is in UTC. */
export function timeOf(at: number | undefined): string {
  return isTime(at) ? `${new Date(at).toISOString().slice(0, 19).replace("T", " ")} UTC` : "an unknown time";
}

export function duration(ms: number): string {
  if (ms < 1000) return `${Math.max(Math.round(ms), 0)} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  if (ms < 3_600_000) return `${(ms / 60_000).toFixed(1)} min`;
  return ms < 172_800_000 ? `${(ms / 3_600_000).toFixed(1)} h` : `${(ms / 86_400_000).toFixed(1)} days`;
}

export function number(value: number): string {
  return value.toLocaleString("en-US");
}

export function count(value: number, noun: string): string {
  return `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
}

export function dollars(cost: number): string {
  if (cost > 0 && cost < 0.00005) return "<$0.0001";
  return `$${cost.toFixed(cost < 1 ? 4 : 2)}`;
}

/** Text stays as it is, and anything else becomes JSON. */
export function asText(value: unknown, indent?: number): string {
  return typeof value === "string" ? value : (JSON.stringify(value, undefined, indent) ?? "");
}

export function clip(text: string, maxChars: number): string {
  return text.length > maxChars ? `${text.slice(0, maxChars).toWellFormed()}…` : text;
}

/** " by ann", or nothing where no server has said who it was. */
export function callerOf(caller: Json | undefined): string {
  return caller === undefined || caller === null ? "" : ` by ${clip(asText(caller), 120)}`;
}
