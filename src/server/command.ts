import type { FilePart, Json, TextPart } from "../core/types/messages.ts";
import type { SessionAnswer } from "../session/session.ts";

export type UserInput = Readonly<{ id?: string; role: "user"; content: readonly (TextPart | FilePart)[] }>;

export type Ask = Readonly<
  { input: UserInput; answers?: undefined } | { answers: readonly SessionAnswer[]; input?: undefined }
>;

export type Send = Readonly<{ type: "send"; key?: string; caller?: Json }> & Ask;

/** A request that has been checked and authorized. It is JSON, so that it can travel to a Durable Object. */
export type Command =
  | Send
  | Readonly<
      | { type: "messages" | "stop" | "delete" }
      | { type: "events"; after?: string }
      | { type: "steer"; input: UserInput; caller?: Json }
      | { type: "rewind"; messageId: string }
    >;

/** Carries out a command on the conversation with that id, wherever it lives. */
export type Backend = (id: string, command: Command) => Promise<Response>;
