import type { Event, Failure } from "../core/types/events.ts";
import type { Json, Message, Part } from "../core/types/messages.ts";

const sentences: Readonly<Record<string, string>> = {
  auth: "The server could not sign in to the model's provider.",
  "rate-limit": "The model is busy. Try again in a moment.",
  quota: "The server has used up its quota with the model's provider.",
  "context-overflow": "This conversation is too long for the model.",
  "bad-request": "The model's provider did not accept the request.",
  provider: "The model's provider had a problem. Try again.",
  network: "The connection to the model failed. Try again.",
  timeout: "The model took too long to answer. Try again.",
  output: "The model's answer did not have the expected form.",
  conflict: "Another run took over this conversation.",
  store: "The conversation could not be saved. Try again.",
  recovery: "The run was cut off too many times, and has been given up.",
};

/** An error's own words may hold anything, so a page gets a fixed sentence unless the error was made public. */
export function pageFailure({ code, message, public: isPublic }: Failure, byCode = sentences): Failure {
  if (isPublic === true) return { code, message };
  const known = Object.hasOwn(byCode, code) ? byCode[code] : undefined;
  return { code, message: known ?? "Something went wrong on the server." };
}

function pageParts(parts: readonly Part[]): Part[] {
  return parts.filter((part) => !(part as { private?: boolean }).private).map(({ native: _, ...part }) => part);
}

function pageMessage(message: Message): Message | undefined {
  if (message.role === "system") return undefined;
  const { state: _state, native: _native, ...shown } = message as Message & { state?: unknown; native?: unknown };
  return { ...shown, content: pageParts(message.content) };
}

export function pageMessages(messages: readonly Message[]): Message[] {
  return messages.flatMap((message) => pageMessage(message) ?? []);
}

/** What a page may see of an event, if anything. A child run's events get the same treatment, at every depth. */
export function pageEvent(event: Event): Event | undefined {
  if (event.type === "message") {
    const message = pageMessage(event.message);
    return message && { ...event, message };
  }
  if ((event.type === "retry" || event.type === "end") && event.error)
    return { ...event, error: pageFailure(event.error) };
  if (event.type === "tool-progress" && event.child) {
    const data = pageEvent(event.data as Event);
    return data && { ...event, data: data as Json };
  }
  return event;
}
