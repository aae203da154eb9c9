// Cloudflare's AIChatAgent, with the same turns.
import { AIChatAgent } from "@cloudflare/ai-chat";
import { routeAgentRequest } from "agents";
import { createUIMessageStream, createUIMessageStreamResponse } from "ai";
import { countRows, countsResponse } from "./count-rows.mjs";
import { pieces } from "./words.mjs";

export class Conversation extends AIChatAgent {
  constructor(ctx, env) {
    countRows(ctx);
    super(ctx, env);
  }

  async onRequest(request) {
    await this.persistMessages(await request.json());
    return new Response("seeded");
  }

  onChatMessage() {
    function execute({ writer }) {
      writer.write({ type: "start" });
      writer.write({ type: "text-start", id: "0" });
      for (const delta of pieces) writer.write({ type: "text-delta", id: "0", delta });
      writer.write({ type: "text-end", id: "0" });
      writer.write({ type: "finish" });
    }
    return createUIMessageStreamResponse({ stream: createUIMessageStream({ execute }) });
  }
}

export default {
  fetch: (request, env) => (request.url.endsWith("/counts") ? countsResponse() : routeAgentRequest(request, env)),
};
