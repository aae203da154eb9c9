import { AgentError, agent, jsonSchema, tool } from "isolane";
import { openaiChat, openaiResponses } from "isolane/openai";

const clock = tool({
  description: "The time and the time zone where the user is",
  input: jsonSchema({ type: "object", properties: {} }),
  execute: () => new Date().toString(),
});

/** @param {string} id */
const byId = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));
const [ask, answer, status] = [byId("ask"), byId("answer"), byId("status")];

/** @type {readonly import("isolane").Message[]} */
let history = [];

byId("form").addEventListener("submit", async (submit) => {
  submit.preventDefault();
  ask.disabled = true;
  status.textContent = "running";
  try {
    // The key is the user's own, and goes only to the provider. Never put yours in a page.
    const [name, baseURL, apiKey] = [byId("model").value, byId("baseURL").value.trim(), byId("apiKey").value];
    // OpenAI's current models take tools on its Responses API. Other servers speak Chat Completions.
    const model = baseURL ? openaiChat(name, { baseURL, apiKey }) : openaiResponses(name, { apiKey });
    const run = agent({ model, tools: { clock } }).stream(byId("question").value, { history });
    byId("stop").onclick = () => run.abort();
    for await (const event of run) {
      if (event.type === "step" || event.type === "retry") answer.replaceChildren();
      if (event.type === "text") answer.append(event.text);
    }
    const result = await run.result;
    history = result.messages;
    status.textContent = result.status;
  } catch (error) {
    if (error instanceof AgentError) history = error.result?.messages ?? history;
    status.textContent = String(error);
  }
  ask.disabled = false;
});
