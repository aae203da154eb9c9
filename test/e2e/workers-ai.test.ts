import { once } from "node:events";
import { serve } from "@hono/node-server";
import { build } from "esbuild";
import { Miniflare } from "miniflare";
import { expect, onTestFinished, test } from "vitest";
import { compatibilityDate, root } from "../support/setup.ts";

const worker = `
  import { agent, jsonSchema, tool } from "./src/core/index.ts";
  import { workersAi } from "./src/cloudflare/index.ts";

  const weather = tool({ input: jsonSchema({ type: "object", properties: {} }), execute: () => "Rain" });
  const model = workersAi("@cf/meta/llama", { binding: ({ app }) => app.AI, gateway: { id: "main" } });
  const assistant = agent({ model, tools: { weather } });
  export default {
    async fetch(_request, env) {
      const { text, usage } = await assistant.run("Weather?", { app: env });
      return Response.json({ text, usage });
    },
  };
`;

const stream = (...events: object[]) =>
  new Response([...events.map((event) => JSON.stringify(event)), "[DONE]"].map((data) => `data: ${data}\n\n`).join(""));

test("a tool loop runs through workerd's AI binding, past a server that is out of capacity", async () => {
  const usage = { prompt_tokens: 10, completion_tokens: 2 };
  const replies = [
    Response.json({ internalCode: 3040, description: "Capacity temporarily exceeded" }, { status: 429 }),
    stream({ tool_calls: [{ name: "weather", arguments: {} }], usage }),
    stream({ response: "Wet" }, { response: "", usage }),
  ];
  const bodies = [];
  const answer = async (request: Request) => bodies.push(await request.json()) && replies.shift();
  const server = serve({ fetch: answer, hostname: "127.0.0.1", port: 0, overrideGlobalObjects: false });
  onTestFinished(() => void server.close());
  await once(server, "listening");

  const { outputFiles } = await build({
    stdin: { contents: worker, resolveDir: root },
    bundle: true,
    format: "esm",
    write: false,
  });
  const remoteProxyConnectionString: any = new URL(`http://127.0.0.1:${(server.address() as any).port}`);
  const miniflare = new Miniflare({
    modules: true,
    script: outputFiles[0].text,
    compatibilityDate,
    cf: false,
    ai: { binding: "AI", remoteProxyConnectionString },
  });
  onTestFinished(() => miniflare.dispose());

  const response = await miniflare.dispatchFetch("http://worker.test");
  expect(await response.json()).toEqual({ text: "Wet", usage: { input: 20, output: 4 } });
  expect(bodies[2].options).toEqual({ gateway: { id: "main" } });
  expect(bodies[2].inputs.messages.at(-1)).toMatchObject({ role: "tool", name: "weather", content: "Rain" });
});
