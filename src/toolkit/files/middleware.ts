import type { Context, Middleware, ToolContext } from "../../core/index.ts";
import { type Awaitable, checkOptions, type Dynamic, rules } from "../../extension/index.ts";
import { perRun } from "../options.ts";
import { extendTurn } from "../turn.ts";
import { workspaceFor } from "../workspace/access.ts";
import type { Workspace } from "../workspace/types.ts";
import { readTools } from "./read-tools.ts";
import { writeTools } from "./write-tools.ts";

/** The options of `fileTools`. */
export interface FileToolsOptions<App = unknown> {
  /** Leaves out `write_file` and `edit_file`. */
  readonly readOnly?: boolean | ((ctx: Context<App>) => Awaitable<boolean>);
  /** Whether a write or an edit waits for approval. A function gets the path in its normal spelling. */
  readonly needsApproval?: boolean | ((write: { readonly path: string }, ctx: ToolContext<App>) => Awaitable<boolean>);
  /** The model cannot make a file longer than this. Default 1,000,000. */
  readonly maxFileChars?: number;
}

/**
 * Lets the model work on a workspace, with `list_files`, `read_file`, `search_files`, `write_file` and `edit_file`.
 *
 * @example
 * agent({ model, middleware: [fileTools(({ app }) => workspace({ store, id: `docs/${app.team}` }))] });
 */
export function fileTools<App = unknown>(
  workspace: Dynamic<Workspace, App>,
  options: Dynamic<FileToolsOptions<App>, App> = {},
): Middleware<App> {
  const workspaceOf = workspaceFor(workspace, "fileTools()");
  const aSwitch = rules.orFunction(rules.boolean);
  const known = { readOnly: aSwitch, needsApproval: aSwitch, maxFileChars: rules.integer(1) };
  const optionsFor = perRun(options, (value) => checkOptions("the options of fileTools()", value, known));
  const reading = readTools(workspaceOf);
  const writing = writeTools<App>({
    workspaceOf,
    maxFileChars: async (ctx) => (await optionsFor(ctx)).maxFileChars ?? 1_000_000,
    async needsApproval(path, ctx) {
      const { needsApproval = false } = await optionsFor(ctx);
      return typeof needsApproval === "function" ? needsApproval({ path }, ctx) : needsApproval;
    },
  });

  return {
    reach: "agent",
    async prepareTurn(turn, ctx) {
      const { readOnly } = await optionsFor(ctx);
      const isReadOnly = typeof readOnly === "function" ? await readOnly(ctx) : readOnly;
      return extendTurn(turn, "fileTools()", isReadOnly ? reading : { ...reading, ...writing });
    },
  };
}
