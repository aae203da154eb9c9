import type { AssistantMessage, Usage } from "isolane";

/** The model, tokens and cost of one turn. A cost is shown only if that of every reply is known. */
export function usageLine(replies: readonly AssistantMessage[]): string {
  const usages = replies.flatMap(({ usage }) => usage ?? []);
  const sum = (key: keyof Usage): number => usages.reduce((total, usage) => total + (usage[key] ?? 0), 0);
  const counted = usages.length > 0;
  const priced = usages.length === replies.length && usages.every(({ cost }) => cost !== undefined);
  return [
    replies.at(-1)?.model,
    counted && `${sum("input").toLocaleString("en")} tokens in, ${sum("output").toLocaleString("en")} out`,
    counted && priced && `$${sum("cost").toLocaleString("en", { maximumSignificantDigits: 2 })}`,
  ]
    .filter(Boolean)
    .join(" · ");
}
