import type { AssistantMessage, Usage } from "isolane";

/** To a tenth of a cent, or to two digits if it is less than a cent. */
export function dollars(cost: number): string {
  const digits = cost < 0.01 ? { maximumSignificantDigits: 2 } : { minimumFractionDigits: 2, maximumFractionDigits: 3 };
  return `$${cost.toLocaleString("en", digits)}`;
}

/** A cost is given only if that of every reply is known. */
function sumOf(replies: readonly AssistantMessage[]): Usage | undefined {
  const usages = replies.flatMap(({ usage }) => usage ?? []);
  if (usages.length === 0) return undefined;
  const sum = (key: keyof Usage): number => usages.reduce((total, usage) => total + (usage[key] ?? 0), 0);
  const priced = usages.length === replies.length && usages.every(({ cost }) => cost !== undefined);
  return { input: sum("input"), output: sum("output"), cost: priced ? sum("cost") : undefined };
}

/** The model, tokens and cost of one turn. `ofRun`, where it is known, also counts the tries that left no reply. */
export function usageLine(replies: readonly AssistantMessage[], ofRun?: Usage): string {
  const ofReplies = sumOf(replies);
  const hasFailedTries = !!ofRun && ofRun.input > (ofReplies?.input ?? 0);
  const usage = hasFailedTries ? ofRun : ofReplies;
  return [
    replies.at(-1)?.model,
    usage && `${usage.input.toLocaleString("en")} tokens in, ${usage.output.toLocaleString("en")} out`,
    usage?.cost !== undefined && dollars(usage.cost),
    hasFailedTries && "with failed tries",
  ]
    .filter(Boolean)
    .join(" · ");
}
