// A support agent before and after a change, evaluated with web standards alone.
import { agent, jsonSchema, textOf, tool } from "isolane";
import { calledTools, costAtMost, evaluate, judge, outputIncludes } from "isolane/evals";
import { scriptedModel } from "isolane/testing";

const price = { input: 1, output: 4 };
const usage = { input: 420, output: 35 };

const findOrder = tool({
  description: "Finds an order",
  input: jsonSchema({ type: "object", properties: { id: { type: "string" } } }),
  execute: ({ id }) => ({ id, status: "in transit", depot: "Oslo" }),
});

/** It guesses for the orders in `guesses`, and its provider is down for `fails`. */
function support(guesses: number[], fails?: number) {
  const model = scriptedModel(
    ({ messages }) => {
      const order = Number(textOf(messages[0]).match(/\d+/));
      if (order === fails) return new Error("Overloaded");
      if (guesses.includes(order)) return { usage, text: "It should be with you tomorrow." };
      if (messages.length > 1) return { usage, text: "It is in transit, and has reached our depot in Oslo." };
      return { usage, calls: [{ name: "find_order", input: { id: `A-${order}` } }] };
    },
    { price },
  );
  return agent({ model, tools: { find_order: findOrder } });
}

export async function sampleReports() {
  const grader = scriptedModel(
    ({ messages }) => {
      const pass = !textOf(messages[0]).includes("tomorrow");
      const reason = pass ? "The tool's result confirms it." : "It promises a date that no tool's result confirms.";
      return { usage, text: JSON.stringify({ reason, pass }) };
    },
    { price },
  );
  const cases = Array.from({ length: 16 }, (_, n) => ({ input: `Where is order A-${n + 1}?`, expected: "Oslo" }));
  const scorers = {
    correct: outputIncludes(),
    looksItUp: calledTools(["find_order"]),
    honest: judge({ model: grader, criteria: "It promises nothing that a tool's result does not confirm." }),
    cheap: costAtMost(0.002),
  };
  return {
    before: await evaluate(support([1, 2, 3, 4, 5, 6, 7, 8, 9, 10]), cases, { scorers, repeats: 2 }),
    after: await evaluate(support([12], 3), cases, { scorers, repeats: 2 }),
  };
}
