import { agent, type Context, type Middleware, type Model, type Usage } from "isolane";
import { CONCURRENCY, NEEDS_APPROVAL } from "./policy.ts";
import { tools } from "./tools.ts";

export interface App {
  readonly model: () => Model<App> | Promise<Model<App>>;
  /** The visitor's daily allowance. There is none for a key of their own. */
  readonly quota?: { tokensLeft(): Promise<number>; charge(usage: Usage): Promise<void> };
}

/** Sees every request that is paid for, failed tries included. */
export const meter: Middleware<App> = { onUsage: ({ usage }, { app }) => app.quota?.charge(usage) };

/** One agent serves every conversation, in the Worker and in the browser. Each run brings its model in `app`. */
export const assistant = agent({
  model: ({ app }: Context<App>) => app.model(),
  instructions:
    "You are a helpful assistant in a demo app. Answer in Markdown. " +
    "Your travel tools give made-up data: say so when you use it.",
  tools,
  concurrency: CONCURRENCY,
  needsApproval: ({ name }) => NEEDS_APPROVAL.includes(name),
  middleware: [meter],
});
