import type { Tool as Definition } from "@modelcontextprotocol/client";
import { jsonSchema } from "../core/tools/json-schema.ts";
import type { ToolContext } from "../core/types/context.ts";
import type { Tool } from "../core/types/tools.ts";
import { isFunction, isString } from "../core/util/check.ts";
import { isObject } from "../core/util/json.ts";
import type { Connection } from "./connection.ts";
import { reasonOf, wasRefused } from "./failure.ts";
import { NEVER } from "./link.ts";
import type { Listed } from "./listing.ts";
import type { McpToolInfo, Remote } from "./options.ts";
import { readResult } from "./result.ts";
import { readSchema } from "./schema.ts";

type Input = Record<string, unknown>;

/** It is never `idempotent`: a server's hint is too little to run a call twice on. */
export function toTool(listed: Listed, remote: Remote, connection: Connection): Tool<Input> {
  const { info, inputSchema = {}, outputSchema } = listed;
  const plain = isObject(inputSchema) ? { type: "object", ...inputSchema } : inputSchema;
  const input = Object(plain).type === "object" ? readSchema(plain) : "it does not describe an object";
  if (isString(input)) return unusable(`the MCP server's input schema for this tool is broken: ${input}`);

  async function execute(given: Input, { signal, emit }: ToolContext): Promise<unknown> {
    const toolDefinition = { name: info.name, inputSchema: plain } as Definition;
    let mayHaveRun = false;
    const result = await connection
      .use(signal, async (client) => {
        try {
          return await client.callTool(
            { name: info.name, arguments: given },
            {
              signal,
              toolDefinition,
              timeout: NEVER,
              onprogress: ({ progress, total, message }) => emit({ progress, total, message }),
            },
          );
        } catch (error) {
          mayHaveRun = !wasRefused(error);
          throw error;
        }
      })
      .catch((error) => {
        const reason = reasonOf(error, connection.redact);
        throw new Error(
          mayHaveRun
            ? `the MCP server gave no result: ${reason}. The call may have taken effect; check before repeating it`
            : `the MCP server did not take the call, so it did not run: ${reason}`,
        );
      });
    return readResult(result, outputSchema, connection.redact);
  }

  return { description: info.description, input, execute, needsApproval: approvalFor(info, remote) };
}

/** It goes with the tool, and so holds under whatever name the model sees. */
function approvalFor(info: McpToolInfo, { needsApproval: rule }: Remote): Tool<Input>["needsApproval"] {
  if (isFunction(rule)) return (input, ctx) => rule({ ...info, input }, ctx);
  return typeof rule === "object" ? rule.includes(info.name) : rule;
}

/** Keeps its name, so that the model can say why the tool is of no use, and the server's other tools still work. */
function unusable(reason: string): Tool<Input> {
  return {
    description: `Unavailable: ${reason}.`,
    input: jsonSchema({ type: "object", properties: {} }),
    execute() {
      throw new Error(`${reason}. The tool did not run`);
    },
  };
}
