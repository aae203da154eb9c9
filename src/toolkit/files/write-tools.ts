import { type Context, type ToolContext, type Tools, tool } from "../../core/index.ts";
import { type Awaitable, stringFields } from "../../extension/index.ts";
import { inStyleOf } from "../text.ts";
import { updateFile } from "../workspace/access.ts";
import { normalPath } from "../workspace/path.ts";
import type { Workspace } from "../workspace/types.ts";
import { applyEdit, checkFind } from "./edit.ts";
import { locate, noSuchFile } from "./locate.ts";

interface WritePolicy<App> {
  workspaceOf(ctx: Context<App>): Awaitable<Workspace>;
  maxFileChars(ctx: Context<App>): Promise<number>;
  needsApproval(path: string, ctx: ToolContext<App>): Promise<boolean>;
}

/**
 * Both are `exclusive`, so a reply's reads and writes happen in its order. Neither is `idempotent`: repeated after a
 * crash, a write would undo what others have done since, and an edit might match its own replacement.
 */
export function writeTools<App>({ workspaceOf, maxFileChars, needsApproval }: WritePolicy<App>): Tools<App> {
  /** A file that the host made longer than the limit may still be changed, as long as it does not grow. */
  async function withinLimit(text: string, old: string | undefined, ctx: Context<App>): Promise<string> {
    const limit = await maxFileChars(ctx);
    if (text.length <= Math.max(limit, old?.length ?? 0)) return text;
    const sizes = `the file would have ${text.length} characters, and the limit is ${limit}`;
    throw new Error(`${sizes}. Nothing was changed. Shorten the text, or split it over several files`);
  }

  const write_file = tool<{ path: string; text: string }, App>({
    description: "Creates a file, or replaces all of its text. To change part of a file, use edit_file.",
    input: stringFields({ path: 'The file\'s path, such as "notes/plan.md".', text: "The whole text." }),
    exclusive: true,
    needsApproval: ({ path }, ctx) => needsApproval(normalPath(path), ctx),
    async execute(input, ctx) {
      const files = await workspaceOf(ctx);
      const { path, file } = await locate(files, input.path);
      const text = await withinLimit(inStyleOf(file?.text, input.text), file?.text, ctx);
      ctx.signal.throwIfAborted();
      if ((await files.write(path, text, {})) === false) throw new Error(`the workspace refused to write "${path}"`);
      return `${file ? "Replaced" : "Created"} ${path}.`;
    },
  });

  const edit_file = tool<{ path: string; find: string; replace: string }, App>({
    description: "Replaces one passage of a file, and keeps the rest, with any changes that others have made to it.",
    input: stringFields({
      path: "The file's path.",
      find: "The exact text to replace, with enough around it to occur only once.",
      replace: "The text to put in its place.",
    }),
    exclusive: true,
    needsApproval({ path, find }, ctx) {
      checkFind(find);
      return needsApproval(normalPath(path), ctx);
    },
    async execute(input, ctx) {
      const files = await workspaceOf(ctx);
      const { path } = await locate(files, input.path);
      await updateFile(files, path, ctx.signal, async (old) => {
        if (old === undefined) throw await noSuchFile(files, path);
        return withinLimit(applyEdit(old, input.find, input.replace), old, ctx);
      });
      return `Edited ${path}.`;
    },
  });

  return { write_file, edit_file };
}
