import type { FilePart, Json, TextPart } from "../core/types/messages.ts";
import type { SessionAnswer } from "../session/session.ts";
import type { WindowOptions } from "../session/window.ts";

export type UserInput = Readonly<{ id?: string; role: "user"; content: readonly (TextPart | FilePart)[] }>;

/** What a run is to begin with. */
export type RunBody = Readonly<
  | { input: UserInput; replaces?: string; answers?: undefined; carryOn?: undefined }
  | { answers: readonly SessionAnswer[]; input?: undefined; replaces?: undefined; carryOn?: undefined }
  | { carryOn: true; input?: undefined; replaces?: undefined; answers?: undefined }
>;

export type Send = RunBody &
  Readonly<{
    type: "send";
    caller?: Json;
    key?: string;
    /** A digest of the body, which tells a repeat from another send with the same key. */
    fingerprint?: string;
    /** The id of the log that the sender means. */
    log?: string;
    /** The sender may answer calls, and so may carry on another caller's run. */
    mayAnswer?: boolean;
  }>;

/** Without `window`, the reply has all the messages, and none of the fields that a page must ask for. */
export type ReadMessages = Readonly<{ type: "messages"; window?: WindowOptions; features?: readonly string[] }>;

/** What waits and whether a run is going on, with no messages but those with these ids, or those of the last run. */
export type ReadStatus = Readonly<{ type: "status"; ids?: readonly string[]; lastRun?: boolean }>;

/** A request that has been checked and authorized. It is JSON, so that it can travel to a Durable Object. */
export type Command =
  | Send
  | ReadMessages
  | ReadStatus
  | Readonly<
      | { type: "stop" | "delete" }
      | { type: "events"; after?: string }
      | { type: "cancel"; callId: string; mayAnswer?: boolean }
      | { type: "file"; reference: string }
      | { type: "steer"; input: UserInput; caller?: Json; log?: string }
      | { type: "rewind"; messageId: string; log?: string }
    >;

/** Carries out a command on the conversation with that id, wherever it lives. A refusal is a reply, not a throw. */
export type Backend = (id: string, command: Command) => Promise<Response>;
