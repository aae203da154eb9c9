import { dollars, number } from "../format.ts";
import { type Html, html, link } from "../html.ts";
import type { Spend } from "../totals.ts";

/** What a route gives: a page, or a file to save. */
export type Reply = Page | { readonly json: unknown; readonly filename: string };

export interface Page {
  readonly title: string;
  readonly body: Html;
  readonly status?: number;
  /** The entry of the menu that it belongs to. */
  readonly section?: "logs" | "totals";
}

export function problemPage(status: number, title: string, explanation: string): Page {
  return { status, title, body: html`<h1>${title}</h1><p class="lead">${explanation}</p>` };
}

export function frame({ body, section }: Page): Html {
  const item = (name: Page["section"], href: string, label: string): Html =>
    html`<a href="${href}" ${name === section && html`aria-current="page"`}>${label}</a>`;
  return html`<div class="inspector">
<header class="top"><span class="brand">isolane <b>inspector</b></span>
<nav aria-label="Main">${item("logs", "?", "Logs")}${item("totals", link({ view: "totals" }), "Totals")}</nav></header>
<main tabindex="-1">${body}</main></div>`;
}

const TONES: Readonly<Record<string, readonly string[]>> = {
  good: ["completed", "ok"],
  bad: ["failed", "error", "timeout", "abandoned", "damaged"],
  wait: ["waiting", "paused", "queued", "limit", "length", "refused", "refusal", "denied", "cut-off"],
  busy: ["running"],
};

export function badge(status: string | undefined): Html | undefined {
  if (status === undefined) return undefined;
  const tone = Object.keys(TONES).find((name) => TONES[name]?.includes(status));
  return html`<span class="badge ${tone}">${status}</span>`;
}

export function tokens({ input, output }: Spend): string {
  return input + output > 0 ? `${number(input)} in · ${number(output)} out` : "";
}

export function cost({ cost: known, partial }: Spend): string {
  return known === undefined ? "" : `${partial ? "≥ " : ""}${dollars(known)}`;
}

export function stats(items: readonly (readonly [label: string, value: string])[]): Html {
  const cells = items.map(([label, value]) => html`<div><dt>${label}</dt><dd>${value || "–"}</dd></div>`);
  return html`<dl class="stats">${cells}</dl>`;
}

export type Filter = "failed" | "waiting" | undefined;

export function filterOf(query: URLSearchParams): Filter {
  const show = query.get("show");
  return show === "failed" || show === "waiting" ? show : undefined;
}

export function filterTabs(current: Filter, rest: Parameters<typeof link>[0]): Html {
  const tabs = (
    [
      [undefined, "All"],
      ["failed", "With failures"],
      ["waiting", "Waiting"],
    ] as const
  ).map(
    ([show, label]) =>
      html`<a href="${link({ ...rest, show })}" ${show === current && html`aria-current="true"`}>${label}</a>`,
  );
  return html`<nav class="tabs" aria-label="Filter">${tabs}</nav>`;
}

/** A form with one field. `kept` are the parts of the address that stay as they are. */
export function oneFieldForm(field: Html, button: string, kept: Readonly<Record<string, string | undefined>>): Html {
  const hidden = Object.entries(kept).map(
    ([name, value]) => value !== undefined && html`<input type="hidden" name="${name}" value="${value}">`,
  );
  return html`<form>${hidden}${field}<button>${button}</button></form>`;
}

export function prefixForm(prefix: string | undefined, kept: Parameters<typeof oneFieldForm>[2]): Html {
  const field = html`<input type="search" name="prefix" value="${prefix}" aria-label="Id starts with" placeholder="Id starts with…">`;
  return oneFieldForm(field, "Find", kept);
}
