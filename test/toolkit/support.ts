import { agent, textOf } from "isolane";
import { memoryStore } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { workspace } from "isolane/toolkit";

export const newWorkspace = () => workspace({ store: memoryStore(), id: "docs" });
export const call = (name, input = {}) => ({ calls: [{ name, input }] });
export const offered = (request) => request.tools.map(({ name }) => name).sort();
export const approve = ({ pending }, more = {}) =>
  pending.map(({ call }) => ({ callId: call.id, approved: true, ...more }));

/** Runs one call through a middleware, and gives its result. */
export async function use(middleware, name, input = {}, options = {}) {
  const model = scriptedModel([call(name, input), "Done."]);
  const { messages } = await agent({ model, middleware: [middleware] }).run("Go.", options);
  const result = messages.find(({ role }) => role === "tool");
  return { status: result.status, text: textOf(result), data: result.data, requests: model.requests };
}
