import type { Options } from "../run/options.ts";
import type { Middleware } from "../types/agent.ts";

/** A seam on a middleware: it goes down to sub-agents, except those that have one of the kind that it names. */
export const inherited: unique symbol = Symbol.for("isolane.inherited");
export interface Inherited extends Middleware {
  readonly [inherited]?: string;
}

export function inherit(child: Options, parent: Options): Options {
  const kindOf = (middleware: Inherited): string | undefined => middleware[inherited];
  const own = child.middleware.map(kindOf);
  const passed = parent.middleware.filter((each) => kindOf(each) && !own.includes(kindOf(each)));
  return { ...child, middleware: [...passed, ...child.middleware] };
}
