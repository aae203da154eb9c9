import { agent, jsonSchema, textOf, tool } from "../../dist/index.js";
import { scriptedModel } from "../../dist/testing.js";

const refund = tool({
  description: "Refunds an order",
  input: jsonSchema({ type: "object" }),
  background: true,
  needsApproval: true,
  approvalTimeoutMs: 3 * 24 * 60 * 60 * 1000,
  execute: () => "Refunded.",
});

const script = ({ messages }) =>
  textOf(messages.at(-1)).startsWith("Refund") ? { calls: [{ name: "refund" }] } : "Staff will look at it.";

export const support = agent({ model: scriptedModel(script, { keepRequests: false }), tools: { refund } });
