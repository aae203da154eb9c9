import { agent, type Context, type Model } from "isolane";
import { CONCURRENCY, NEEDS_APPROVAL } from "./pool.ts";
import { tools } from "./tools.ts";

export interface App {
  readonly model: Model;
}

/** One agent serves every conversation, in the Worker and in the browser. Each run brings its model in `app`. */
export const assistant = agent({
  model: ({ app }: Context<App>) => app.model,
  instructions:
    "You are a helpful assistant in a demo app. Answer in Markdown. " +
    "Your travel tools give made-up data: say so when you use it.",
  tools,
  concurrency: CONCURRENCY,
  needsApproval: ({ name }) => NEEDS_APPROVAL.includes(name),
});
