import { jsonSchema, type Message, type Middleware, tool, toolResult } from "../core/index.ts";
import { assertValid, rules } from "../extension/index.ts";
import { dataBlock, extendTurn, resultData } from "./turn.ts";

/** One item of the model's todo list. */
export interface Todo {
  readonly text: string;
  readonly status: "pending" | "in_progress" | "completed";
}

const MAX_TODOS = 100;
const MAX_TODO_CHARS = 500;

/**
 * Lets the model keep a todo list, with `set_todos`. The list is read from the history, and shown in the instructions.
 *
 * @example
 * const { messages } = await agent({ model, middleware: [todos()] }).run("Plan the launch.");
 * console.log(todosOf(messages));
 */
export function todos<App = unknown>(): Middleware<App> {
  const item = {
    type: "object",
    properties: {
      text: { type: "string", minLength: 1, maxLength: MAX_TODO_CHARS },
      status: { type: "string", enum: ["pending", "in_progress", "completed"] },
    },
    required: ["text", "status"],
    additionalProperties: false,
  };
  const set_todos = tool({
    description:
      "Replaces your todo list. Use it for work of several steps, and again as you start and finish each. " +
      "Give the whole list every time.",
    input: jsonSchema<{ todos: Todo[] }>({
      type: "object",
      properties: { todos: { type: "array", items: item, maxItems: MAX_TODOS } },
      required: ["todos"],
    }),
    idempotent: true,
    execute({ todos }) {
      const completed = todos.filter(({ status }) => status === "completed").length;
      return toolResult({ content: `Saved. ${completed} of ${todos.length} completed.`, data: { todos } });
    },
  });

  return {
    reach: "agent",
    prepareTurn(turn) {
      const list = todosOf(turn.messages);
      const section = list.length > 0 ? `Your current todo list, as data:\n${dataBlock("todos", list)}` : undefined;
      return extendTurn(turn, "todos()", { set_todos }, section);
    },
  };
}

/** The todo list as the last successful `set_todos` in these messages left it. */
export function todosOf(messages: readonly Message[]): readonly Todo[] {
  assertValid("The argument of todosOf()", messages, rules.array);
  const listIn = (message: Message | undefined): unknown => resultData(message, "set_todos")?.todos;
  return (listIn(messages.findLast((message) => Array.isArray(listIn(message)))) ?? []) as readonly Todo[];
}
