import type { Message, MessageInput } from "../types/messages.ts";
import type { ModelRequest, Piece, Reply } from "../types/model.ts";
import type { Run } from "./run.ts";

/** What a run and its children need where messages hold references to files in place of their bytes. */
export interface RunFiles {
  /** Calls the request's model with the files' bytes, and adds those that were left out to the reply's `omitted`. */
  generate(run: Run, request: ModelRequest, emit: (piece: Piece) => void): Promise<Reply>;
  /** The bytes that a reference stands for. */
  read(url: string): Promise<Uint8Array | undefined>;
  /** A reply or a result, with references. It never rejects: after a stop or a failure, the bytes stay in the message. */
  save?<M extends Message>(run: Run, message: M): Promise<M>;
  /** A conversation, with references in the messages that are new to the run. The same list if there are none. */
  saveNew?(run: Run, messages: readonly MessageInput[]): Promise<readonly MessageInput[]>;
}
