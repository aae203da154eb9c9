import { type ToolContext, tool } from "isolane";
import { mcpServer } from "isolane/mcp-server";
import * as z from "zod";
import { play } from "./scenario.ts";

let stopped = 0;
const input = z.object({});

const serve = mcpServer({
  name: "ours",
  authorize: (request) => ({ caller: request.headers.get("authorization") }),
  app: ({ caller }) => caller,
  origins: [ORIGIN],
  tools: {
    add: tool({
      description: "Adds",
      input: z.object({ a: z.number(), b: z.number() }),
      execute({ a, b }, { emit }) {
        emit({ progress: 1, total: 2, message: "adding" });
        return { sum: a + b };
      },
    }),
    whoami: tool({ description: "", input, execute: (_, { app }: ToolContext<string | null>) => app?.slice(7) }),
    stopped: tool({ description: "", input, execute: () => ({ stopped }) }),
    hang: tool({
      description: "",
      input,
      execute(_, { signal, emit }) {
        emit("begun");
        return new Promise((resolve) => signal.addEventListener("abort", () => resolve(++stopped)));
      },
    }),
  },
});

declare const ORIGIN: string;

export default {
  async fetch(request: Request) {
    if (request.url.endsWith("/mcp")) return serve(request);
    return Response.json(await play(await request.json()).catch((error) => error.stack));
  },
};
