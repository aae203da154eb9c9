import { asText } from "./format.ts";

/** Markup that `html` made. Being a class, it cannot be forged by JSON from a log. */
export class Html {
  readonly markup: string;

  constructor(markup: string) {
    this.markup = markup;
  }
}

/** Escapes every value but other `Html`. An array is joined, and `undefined`, `null` and `false` give nothing. */
export function html(strings: TemplateStringsArray, ...values: unknown[]): Html {
  return new Html(strings.reduce((markup, text, index) => markup + markupOf(values[index - 1]) + text));
}

function markupOf(value: unknown): string {
  if (value instanceof Html) return value.markup;
  if (Array.isArray(value)) return value.map(markupOf).join("");
  if (value === undefined || value === null || value === false) return "";
  return asText(value).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** Every address is a query alone, so the inspector works at whatever path it is mounted. */
export function link(query: Readonly<Record<string, string | number | undefined>>): string {
  const given = Object.entries(query).flatMap(([key, value]) => (value === undefined ? [] : [[key, String(value)]]));
  return `?${new URLSearchParams(given)}`;
}
