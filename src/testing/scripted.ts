import { configError } from "../core/error.ts";
import type { Awaitable } from "../core/types/context.ts";
import type { Finish, Json, Part, Usage } from "../core/types/messages.ts";
import type { Model, ModelRequest, Piece, Price, Reply } from "../core/types/model.ts";
import { sleep, unlessAborted } from "../core/util/abort.ts";
import { newId } from "../core/util/id.ts";

export interface ScriptedReply {
  /** A string streams word by word, and an array piece by piece. */
  readonly text?: string | readonly string[];
  readonly reasoning?: string;
  readonly calls?: readonly Readonly<{ id?: string; name: string; input?: Json }>[];
  readonly finish?: Finish;
  /** Default: no tokens. */
  readonly usage?: Usage;
  /** Thrown after the text has streamed. An `AgentError` that is `retryable` is retried. */
  readonly error?: unknown;
  /** Falls silent after the text, until the request is aborted. */
  readonly stall?: boolean;
}

/** A string is a reply with that text, and an error is thrown. */
export type ScriptedTurn = string | Error | ScriptedReply;

/** A list gives its turns in order, to whichever run asks. For concurrent runs, use a function of the request. */
export type Script = readonly ScriptedTurn[] | ((request: ModelRequest, index: number) => Awaitable<ScriptedTurn>);

export interface ScriptedOptions {
  readonly id?: string;
  readonly price?: Price;
  readonly contextWindow?: number;
  /** A pause before each piece. */
  readonly delayMs?: number;
  /** False keeps `requests` empty, for a model that lives long. */
  readonly keepRequests?: boolean;
}

/** A model that follows a script, and keeps the requests that it got. */
export interface ScriptedModel extends Model {
  readonly requests: readonly ModelRequest[];
}

/**
 * A model that follows a script, for tests and demos.
 *
 * @example
 * const model = scriptedModel([{ calls: [{ name: "weather", input: { city: "Oslo" } }] }, "It snows."]);
 */
export function scriptedModel(script: Script, options: ScriptedOptions = {}): ScriptedModel {
  const { id = "scripted", price, contextWindow, delayMs, keepRequests = true } = options;
  const requests: ModelRequest[] = [];
  let count = 0;

  async function generate(request: ModelRequest, emit: (piece: Piece) => void): Promise<Reply> {
    if (keepRequests) requests.push(request);
    const index = count++;
    const turn = typeof script === "function" ? await script(request, index) : script[index];
    if (turn === undefined) throw configError(`The script has no turn for request ${index + 1}. Add one.`);
    if (turn instanceof Error) throw turn;
    const reply: ScriptedReply = typeof turn === "string" ? { text: turn } : turn;
    const { text = "", reasoning = "", finish, usage = { input: 0, output: 0 } } = reply;
    const calls = (reply.calls ?? []).map(({ id = newId(), name, input = {} }) => ({ id, name, input }));
    const texts = typeof text === "string" ? words(text) : text;

    const pieces: Piece[] = [
      { type: "usage", usage },
      ...words(reasoning).map((text): Piece => ({ type: "reasoning", text })),
      ...texts.map((text): Piece => ({ type: "text", text })),
      ...calls.map(
        ({ id, name, input }): Piece => ({
          type: "tool-input",
          callId: id,
          name,
          text: typeof input === "string" ? input : JSON.stringify(input),
        }),
      ),
    ];
    for (const piece of pieces) {
      if (delayMs) await sleep(delayMs, request.signal);
      request.signal.throwIfAborted();
      emit(piece);
    }
    if (reply.stall) await unlessAborted(request.signal, () => new Promise(() => {}));
    if (reply.error !== undefined) throw reply.error;

    const content: Part[] = calls.map((call) => ({ type: "tool-call", ...call }));
    if (texts.length > 0) content.unshift({ type: "text", text: texts.join("") });
    if (reasoning) content.unshift({ type: "reasoning", text: reasoning });
    return { content, finish, usage };
  }

  return Object.freeze({ id, price, contextWindow, generate, requests });
}

function words(text: string): string[] {
  return text.match(/\S+\s*|\s+/g) ?? [];
}
