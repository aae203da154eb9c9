import { use } from "react";
import type { Account } from "../../agent/providers.ts";
import type { Options } from "../chat.ts";
import { storageOf } from "../ui/stored.ts";

/** A conversation lives on the server or in this browser for good, and its id says which. So does a model's. */
export const IN_BROWSER = "browser.";
export const BROWSER_DEMO = `${IN_BROWSER}demo`;
export const OWN_KEY = `${IN_BROWSER}own`;

export function isInBrowser(id: string): boolean {
  return id.startsWith(IN_BROWSER);
}

const common = {
  storage: storageOf("localStorage"),
  limit: 40,
  pollMs: 2000,
  tools: { local_time: () => new Date().toLocaleString(undefined, { dateStyle: "full", timeStyle: "short" }) },
};

let browserAgent: Promise<typeof import("./browser-agent.ts")> | undefined;

/** The options for `useChat`. For a conversation in this browser, it suspends until the agent has loaded. */
export function useChatOptions(id: string, model: string, getAccount: () => Promise<Account>): Options {
  if (!isInBrowser(id)) return { ...common, url: "/api/chat", id, headers: { "x-model": model }, socket: true };
  browserAgent ??= import("./browser-agent.ts");
  return { ...common, ...use(browserAgent).chatOptions(id, model === OWN_KEY ? getAccount : undefined) };
}
