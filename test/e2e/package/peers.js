// Uses every optional peer once, and prints what came of it.
import { trace } from "@opentelemetry/api";
import { agent, jsonSchema, textOf, tool } from "isolane";
import { mcp } from "isolane/mcp";
import { mcpServer } from "isolane/mcp-server";
import { telemetry } from "isolane/otel";
import { priced } from "isolane/prices";
import { useChat } from "isolane/react";
import { memoryStore, session } from "isolane/session";
import { skills } from "isolane/skills";
import { scriptedModel } from "isolane/testing";
import { createElement } from "react";
import renderer from "react-test-renderer";

const input = jsonSchema({ type: "object", properties: { n: { type: "number" } } });
const double = tool({ description: "Doubles", input, execute: ({ n }) => n * 2 });
const serve = mcpServer({ name: "sums", tools: { double }, authorize: () => ({ caller: "ann" }) });

const spans = new Set();
const tracer = {
  startSpan(name, ...rest) {
    spans.add(name.split(" ")[0]);
    return trace.getTracer("test").startSpan(name, ...rest);
  },
};

const calls = [
  { name: "double", input: { n: 21 } },
  { name: "load_skill", input: { name: "pdf" } },
];
const turns = [
  { calls, usage: { input: 0, output: 0 } },
  { text: "Done", usage: { input: 200_001, output: 0 } },
];
const { messages, usage } = await agent({
  model: priced(scriptedModel(turns, { id: "claude-sonnet-4-5" })),
  middleware: [
    mcp({ url: "https://sums.test/mcp", fetch: (url, init) => serve(new Request(url, init)) }),
    skills(["---\nname: pdf\ndescription: Use when: a PDF comes\nargument-hint: [a] [b]\n---\nSteps."]),
    telemetry({ tracer }),
  ],
}).run("Go");

globalThis.IS_REACT_ACT_ENVIRONMENT = true;
const conversation = session(agent({ model: scriptedModel(["Hi"]) }), { store: memoryStore(), id: "one" });
let chat;
function Chat() {
  chat = useChat({ session: conversation });
  return null;
}
let page;
await renderer.act(async () => {
  page = renderer.create(createElement(Chat));
});
await renderer.act(() => chat.send("Hello"));
const shown = chat.messages.map(textOf);
await renderer.act(async () => page.unmount());

const results = messages.filter(({ role }) => role === "tool").map(textOf);
console.log(JSON.stringify({ results, cost: Number(usage.cost.toFixed(2)), spans: [...spans].sort(), shown }));
