import { assertValid, checkOptions, isFunction } from "../core/util/check.ts";
import { aLogCount, aLogStore } from "./options.ts";
import { frame } from "./pages/parts.ts";
import { DEFAULT_MAX_LOGS, route } from "./routes.ts";
import { STYLE } from "./style.ts";
import type { Logs } from "./trace/read.ts";

/** An element, in words that also compile in a project without the DOM's types. */
interface Container {
  replaceChildren(...nodes: never[]): void;
}

/**
 * Draws the inspector in an element of this page, in place of its content, for a store such as IndexedDB that no server
 * can read. It resolves once the first view is drawn.
 *
 * @example
 * await showInspector(document.querySelector("#inspector")!, { store: indexedDbStore() });
 */
export async function showInspector(
  element: Container,
  options: { readonly store: Logs; readonly maxLogs?: number },
): Promise<void> {
  assertValid("The first argument of showInspector()", element, [
    "an element",
    (value) => isFunction((value as Container | undefined)?.replaceChildren),
  ]);
  checkOptions("the options of showInspector()", options, { store: aLogStore, maxLogs: aLogCount }, ["store"]);
  const { store, maxLogs = DEFAULT_MAX_LOGS } = options;
  const root = isolatedRoot(element as Element);
  let latest: URLSearchParams;

  async function open(query: URLSearchParams): Promise<void> {
    latest = query;
    const reply = await route(store, query, maxLogs);
    if ("json" in reply) save(reply.filename, JSON.stringify(reply.json, undefined, 2));
    else if (query === latest) root.innerHTML = frame(reply).markup;
  }

  onNavigate(root, async (query) => {
    await open(query);
    if (query.has("case")) return;
    root.querySelector("main")?.focus({ preventScroll: true });
    root.querySelector("header")?.scrollIntoView({ block: "nearest" });
  });
  await open(new URLSearchParams());
}

/** A shadow root keeps the page's styles and the inspector's apart. An adopted sheet needs nothing of the page's CSP. */
function isolatedRoot(element: Element): ShadowRoot {
  const host = document.createElement("div");
  const root = host.attachShadow({ mode: "open" });
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(STYLE);
  root.adoptedStyleSheets = [sheet];
  element.replaceChildren(host);
  return root;
}

/** Links and forms lead to another view, and never away from the page. */
function onNavigate(root: ShadowRoot, go: (query: URLSearchParams) => Promise<void>): void {
  root.addEventListener("click", (event) => {
    const href = (event.target as Element).closest("a")?.getAttribute("href");
    if (!href) return;
    event.preventDefault();
    void go(new URLSearchParams(href));
  });
  root.addEventListener("submit", (event) => {
    event.preventDefault();
    const fields = [...new FormData(event.target as HTMLFormElement)];
    void go(new URLSearchParams(fields as [string, string][]));
  });
}

function save(filename: string, json: string): void {
  const href = URL.createObjectURL(new Blob([json], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href, download: filename }).click();
  // The browser reads it after the click has returned.
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
