import type { FakeError, FakeMessage, FakeOptions, FakeProtocol, FakeUsage } from "./types.ts";

// biome-ignore lint/suspicious/noExplicitAny: a request is JSON of any shape until the rules have been through it.
export type Wire = any;

export type Incoming = {
  readonly url: URL;
  readonly headers: Readonly<Record<string, string>>;
  readonly body: Wire;
  readonly options: FakeOptions;
};

/** A turn with its defaults filled in. */
export type Reply = {
  /** Differs from reply to reply, and is the same when a test is run again. Ids are made from it. */
  readonly seed: string;
  readonly pieces: readonly string[];
  readonly text: string;
  readonly reasoning: string | undefined;
  readonly calls: readonly { readonly id: string | undefined; readonly name: string; readonly arguments: string }[];
  readonly finish: "stop" | "tool-calls" | "length" | "refusal";
  readonly usage: Required<FakeUsage>;
};

export type Failure = FakeError & { readonly message: string };

export type Rendered = {
  readonly json: Wire;
  readonly events: readonly string[];
  /** The closing signal and all that follows it. */
  readonly closing: readonly string[];
  readonly overloaded: string;
};

export type Service = {
  readonly name: FakeProtocol;
  /** Refuses a request that does not carry `key`. */
  authorize(request: Incoming, key: string): void;
  errorBody(failure: Failure, request: Incoming): Wire;
};

export type Protocol = Service & {
  /** Throws a `Refusal` where the real API would refuse. */
  check(request: Incoming): void;
  read(body: Wire): { messages: FakeMessage[]; tools: string[] };
  streams(request: Incoming): boolean;
  render(reply: Reply, request: Incoming): Rendered;
};

export type Embedder = Service & { embed(request: Incoming): Wire };

export const dataEvent = (data: Wire): string => `data: ${JSON.stringify(data)}\n\n`;
export const namedEvent = (data: Wire): string => `event: ${data.type}\n${dataEvent(data)}`;

/** Two pieces, so that a reader that forgets to join them fails. */
export function halves(text: string): string[] {
  const characters = [...text];
  const middle = Math.ceil(characters.length / 2);
  return [characters.slice(0, middle).join(""), characters.slice(middle).join("")].filter(Boolean);
}

/** The text of a string, or of a list of parts. */
export function textIn(content: Wire): string {
  return Array.isArray(content) ? content.map((part) => part.text ?? "").join("") : (content ?? "");
}
