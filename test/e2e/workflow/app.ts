import { agent, jsonSchema, tool } from "isolane";
import { scriptedModel } from "isolane/testing";
import { workflow } from "isolane/workflow";

/** Each piece of work reports to a desk in the test's process, which counts it and holds it until it is released. */
const visit = async (app, name: string) => (await fetch(`${app.desk}/${app.id}.${name}?caller=${app.caller}`)).text();

const clerk = agent({
  model: scriptedModel(({ messages }) => (messages.length === 1 ? { calls: [{ name: "file" }] } : "Filed")),
  tools: {
    file: tool({
      description: "Files",
      input: jsonSchema({ type: "object" }),
      execute: (_, { app }) => visit(app, "file"),
    }),
  },
});

export const order = workflow({
  name: "order",
  async run({ sleepMs, timeoutMs }: any, flow: any) {
    const step = (name: string, options?) => flow.step(name, ({ app }) => visit(app, name), options);
    const filed = await flow.agent("clerk", clerk, "File it");
    const [paid, stock] = await Promise.all([
      step("pay").catch(({ code }) => code),
      step("stock", { idempotent: true }),
    ]);
    await flow.sleep("cool-off", sleepMs);
    const signed = await flow.wait("sign-off", { timeoutMs }).catch(({ code }) => code);
    await step("ship");
    return { filed: filed.text, paid, stock, signed };
  },
});

export const runner = (deskOf: (env: any) => string) => ({
  workflow: order,
  app: ({ caller, env, id }) => ({ caller, id, desk: deskOf(env) }),
});

export const front = { basePath: "/api", authorize: (request: Request) => ({ caller: request.headers.get("x-user") }) };
