import type { Context } from "../core/index.ts";
import type { Dynamic } from "../extension/index.ts";
import { type Definition, definitionError } from "./definition.ts";

export type Variables = Readonly<Record<string, unknown>>;

/** Roughly, the characters and list items that one rendering may make. */
const MEMORY_LIMIT = 10_000_000;
const RENDER_LIMIT_MS = 5000;

/** Instructions that fill in the definition's body, as a Liquid template. */
export function templateOf<App>(
  { subject, body, linesBeforeBody }: Definition,
  variables: Dynamic<Variables, App>,
): (ctx: Context<App>) => Promise<string | undefined> {
  // With blank lines for the front matter, an error's line number is the file's.
  const source = "\n".repeat(linesBeforeBody) + body;
  return async (ctx) => {
    const values = typeof variables === "function" ? await variables(ctx) : variables;
    // Loaded only here, so that those who give no variables need not install it.
    const { Liquid } = await import("liquidjs").catch(() => {
      throw definitionError(subject, 'was given "variables", which needs the package "liquidjs". Install it.');
    });
    const liquid = new Liquid({
      strictVariables: true,
      strictFilters: true,
      outputEscape: printable,
      // With no templates of its own, `include` and `render` would read the server's files.
      templates: {},
      memoryLimit: MEMORY_LIMIT,
      renderLimit: RENDER_LIMIT_MS,
    });
    try {
      // A copy, since `increment` and `decrement` write to it.
      return (await liquid.parseAndRender(source, { ...values })).trim() || undefined;
    } catch (error) {
      throw definitionError(subject, `could not be filled in: ${(error as Error).message}`);
    }
  };
}

/** Escapes nothing. Liquid would print null as nothing at all, and an object as "[object Object]". */
function printable(value: unknown): string {
  if (value === null || value === undefined) throw new Error("a variable has no value");
  if (String(value).includes("[object Object]") && typeof value !== "string") {
    throw new Error('an object cannot be printed. Name one of its fields, or add "| json"');
  }
  return value as string;
}
