// A guard on the input, on each call and on each reply: deno run guardrails.ts
import { AgentError, agent, type Middleware, textOf, tool } from "isolane";
import { scriptedModel } from "isolane/testing";
import * as z from "zod";

/** Fails the run before any request. A session's steered input skips this hook, so check that before `steer`. */
const noCardNumbers: Middleware = {
  run(messages, next) {
    if (/\b(\d[ -]?){13,19}\b/.test(textOf(messages.at(-1))))
      throw new AgentError("guardrail", "Leave card numbers out.");
    return next(messages);
  },
};

/** The tool does not run, and the model is told why. */
const colleaguesOnly: Middleware = {
  tool(call, next) {
    if (call.name !== "email" || z.object({ to: z.email().endsWith("@example.com") }).safeParse(call.input).success)
      return next(call);
    return { status: "denied", content: "Mail may go only to example.com." };
  },
};

/** Changes what is stored and returned. The `text` events have gone out by then, so show the result instead. */
const maskPhones: Middleware = {
  async model(request, next) {
    const reply = await next(request);
    const content = reply.content.map((part) =>
      part.type === "text" ? { ...part, text: part.text.replace(/\+\d[\d ]{6,}\d/g, "[phone]") } : part,
    );
    return { ...reply, content };
  },
};

const email = tool({
  description: "Sends an email",
  input: z.object({ to: z.email(), text: z.string() }),
  execute: ({ to }) => `Sent to ${to}.`,
});

// Stands in for a real model, such as openaiResponses("gpt-5.6", { apiKey }).
const model = scriptedModel([
  { calls: ["sales@example.com", "press@example.org"].map((to) => ({ name: "email", input: { to, text: "Q3" } })) },
  "Sales has it. For the press, call +47 00 00 00 00.",
]);

const assistant = agent({ model, tools: { email }, middleware: [noCardNumbers, colleaguesOnly, maskPhones] });

for (const input of ["Pay with 4111 1111 1111 1111.", "Send the figures to sales and the press."]) {
  try {
    const { messages, text } = await assistant.run(input);
    for (const message of messages) if (message.role === "tool") console.log(`${message.status}: ${textOf(message)}`);
    console.log(text);
  } catch (error) {
    if (!(error instanceof AgentError && error.code === "guardrail")) throw error;
    console.log(`blocked: ${error.message}`);
  }
}
