import { agent } from "isolane";
import { memoryStore } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { fileTools, memory, planMode, todos, todosOf, toolSearch, workspace } from "isolane/toolkit";

/** At module scope, so that a Worker's requests share the workspace and its cache. */
const docs = workspace({ store: memoryStore(), id: "docs" });
const middleware = [
  fileTools(docs),
  memory(docs),
  todos(),
  planMode(),
  toolSearch({ always: ["remember", "set_todos"] }),
];

/** Uses every part, and gives what came of it as JSON. */
export async function scenario(user: string) {
  await docs.write(user, "\uFEFFcafe\u0301\r\ntea\r\n");
  const calls = [
    { name: "propose_plan", input: { plan: "Edit." } },
    { name: "find_tools", input: { query: "edit a passage" } },
    { name: "edit_file", input: { path: user, find: "café\ntea", replace: "café\nmilk" } },
    { name: "remember", input: { text: `${user} was here` } },
    { name: "set_todos", input: { todos: [{ text: "Edit", status: "completed" }] } },
  ];
  const bot = agent({ model: scriptedModel([...calls.map((call) => ({ calls: [call] })), "Done."]), middleware });
  const { pending, messages: history } = await bot.run("Go.");
  const { messages } = await bot.resume([{ callId: pending[0].call.id, approved: true }], { history });
  const remembered = (await docs.read("memory.md")).text.includes(`${user} was here`);
  return JSON.stringify({ file: (await docs.read(user)).text, remembered, todos: todosOf(messages) });
}

export default { fetch: async (request) => new Response(await scenario(new URL(request.url).pathname.slice(1))) };
