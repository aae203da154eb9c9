// Bundles what a user would import from the built package, and compares its min+gzip size with a limit.
import { gzipSync } from "node:zlib";
import { build } from "esbuild";

const withAdapter = (name, entry) => `
  import { agent, tool } from "isolane";
  import { ${name} } from "isolane/${entry}";
  import * as z from "zod";
  const weather = tool({ description: "Weather", input: z.object({ city: z.string() }), execute: ({ city }) => city });
  const assistant = agent({ model: ${name}("model", { apiKey: "key" }), tools: { weather } });
  for await (const event of assistant.stream("Hello")) console.log(event);`;

// Guards against careless growth.
const AGENT_LIMIT = 44_000;

const bundles = [
  { name: "agent + openaiChat", code: withAdapter("openaiChat", "openai"), limit: AGENT_LIMIT },
  { name: "agent + openaiResponses", code: withAdapter("openaiResponses", "openai"), limit: AGENT_LIMIT },
  { name: "agent + anthropic", code: withAdapter("anthropic", "anthropic"), limit: AGENT_LIMIT },
  { name: "agent + gemini", code: withAdapter("gemini", "gemini"), limit: AGENT_LIMIT },
  {
    name: "chat + useChat",
    code: 'export { chat } from "isolane/client"; export { useChat } from "isolane/react";',
    limit: 14_500,
    without: "maxSteps",
  },
];

for (const { name, code, limit, without } of bundles) {
  const { outputFiles } = await build({
    stdin: { contents: code, resolveDir: new URL("..", import.meta.url).pathname },
    // Without the repository's path aliases, "isolane" resolves through package.json to dist/.
    tsconfigRaw: {},
    external: ["zod", "react"],
    bundle: true,
    minify: true,
    format: "esm",
    write: false,
  });
  const size = gzipSync(outputFiles[0].contents, { level: 9 }).length;
  const strayed = without !== undefined && outputFiles[0].text.includes(without);
  const verdict = strayed ? "HOLDS AGENT CODE" : size > limit ? "OVER" : "ok";
  console.log(`${name.padEnd(26)}${String(size).padStart(6)} bytes of ${limit}  ${verdict}`);
  if (verdict !== "ok") process.exitCode = 1;
}
