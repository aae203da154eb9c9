import { agent, type Context, textOf } from "isolane";
import { mcp, mcpSignIn } from "isolane/mcp";
import { scriptedModel } from "isolane/testing";

declare const ORIGIN: string;

const server = `${ORIGIN}/mcp`;
const signIn = mcpSignIn({ storage: new Map(), redirectUrl: `${ORIGIN}/callback`, allow: [ORIGIN] });

// At module scope, as in an app.
const assistant = agent({
  model: scriptedModel(({ messages }) => (messages.length > 1 ? "done" : { calls: [{ name: "whoami" }] })),
  middleware: [mcp({ url: server, auth: ({ app }: Context<string>) => signIn.auth(app) })],
});

/** One request to the app: who the server took the user for, an address, or an error's code. */
export async function act(action: string, user: string, callback = ""): Promise<string> {
  try {
    if (action === "start") return await signIn.start(user);
    if (action === "finish") return (await signIn.finish(user, callback)).server;
    return textOf((await assistant.run("Who am I?", { app: user })).messages[2]);
  } catch (error: any) {
    return error.code ?? error.stack;
  }
}

Object.assign(globalThis, { act });

export default {
  fetch: async (request: Request) => new Response(await act(...((await request.json()) as [string, string]))),
};
