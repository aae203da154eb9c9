import type { Tool as Definition } from "@modelcontextprotocol/client";
import { AgentError, jsonSchema, type Tool, type ToolContext } from "../core/index.ts";
import type { Connection } from "./connection.ts";
import { reasonOf, wasRefused } from "./failure.ts";
import type { ListedTool } from "./listing.ts";
import type { McpToolInfo, ServerConfig } from "./options.ts";
import { readResult } from "./result.ts";
import { isRecord, readSchema } from "./schema.ts";
import { NO_TIMEOUT } from "./timeout.ts";

type Input = Record<string, unknown>;
export type McpTool = Tool<Input>;

/** The tool is never `idempotent`: a server's own hint is not trusted enough to run a call twice. */
export function toTool(listed: ListedTool, config: ServerConfig, connection: Connection): McpTool {
  const { info, inputSchema = {}, outputSchema } = listed;
  const plain = isRecord(inputSchema) ? { type: "object", ...inputSchema } : inputSchema;
  const input = Object(plain).type === "object" ? readSchema(plain) : "it does not describe an object";
  if (typeof input === "string")
    return unavailableTool(`the MCP server's input schema for this tool is broken: ${input}`);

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
              timeout: NO_TIMEOUT,
              onprogress: ({ progress, total, message }) => emit({ progress, total, message }),
            },
          );
        } catch (error) {
          mayHaveRun = !wasRefused(error);
          throw error;
        }
      })
      .catch((error) => {
        if (error instanceof AgentError && error.public) connection.needsUser = error;
        const reason = reasonOf(error, connection.redact);
        throw new Error(
          mayHaveRun
            ? `the MCP server gave no result: ${reason}. The call may have taken effect; check before repeating it`
            : `the MCP server did not take the call, so it did not run: ${reason}`,
        );
      });
    return readResult(result, outputSchema, connection.redact);
  }

  return { description: info.description, input, execute, needsApproval: approvalFor(info, config) };
}

/** The rule is put on the tool itself, so that it holds under whatever name the model sees. */
function approvalFor(info: McpToolInfo, { needsApproval: rule }: ServerConfig): McpTool["needsApproval"] {
  if (typeof rule === "function") return (input, ctx) => rule({ ...info, input }, ctx);
  return typeof rule === "object" ? rule.includes(info.name) : rule;
}

/** Keeps its name, so that the model can say why the tool is of no use, and the server's other tools still work. */
function unavailableTool(reason: string): McpTool {
  return {
    description: `Unavailable: ${reason}.`,
    input: jsonSchema({ type: "object", properties: {} }),
    execute() {
      throw new Error(`${reason}. The tool did not run`);
    },
  };
}
