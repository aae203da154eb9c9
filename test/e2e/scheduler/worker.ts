import { conversation, durableAgent } from "isolane/cloudflare";
import { callMethod, runnerWith } from "./app.ts";

export const Conversation = durableAgent(runnerWith((env) => env.DESK));

export default {
  fetch: (request: Request, env: any) => callMethod(request, (id) => conversation(env.CONVERSATION, id)),
};
