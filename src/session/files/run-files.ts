import type { AgentError } from "../../core/error.ts";
import { toMessages } from "../../core/messages/read.ts";
import { isNew } from "../../core/run/end.ts";
import type { RunFiles } from "../../core/run/files.ts";
import type { RunRequest } from "../../core/run/journal.ts";
import { failRun, type Run } from "../../core/run/run.ts";
import { scopeOf } from "../../core/run/scope.ts";
import type { Context } from "../../core/types/context.ts";
import type { FilePart, Message, MessageInput } from "../../core/types/messages.ts";
import type { Model, ModelRequest, Piece, Reply } from "../../core/types/model.ts";
import { noop, unlessAborted } from "../../core/util/abort.ts";
import { assertValid } from "../../core/util/check.ts";
import { isList } from "../../core/util/json.ts";
import { decodeInline, isInlinePart } from "./references.ts";
import { loadFiles, needsLoading, noLastRequest } from "./request.ts";
import { aFilePart, type FileScope, hasInlineFile, readStored, saveMessage, saveRequest } from "./storage.ts";

/**
 * The bytes of a file part, for a tool or a hook, whether the part holds them or refers to the session's `files`.
 * `undefined` for a remote URL, and for a file that is missing.
 *
 * @example
 * const part = ctx.messages.flatMap(({ content }) => content).findLast((part) => part.type === "file");
 * const bytes = part && (await readFile(ctx, part));
 */
export async function readFile(ctx: Context, part: FilePart): Promise<Uint8Array | undefined> {
  assertValid("The second argument of readFile()", part, aFilePart);
  return isInlinePart(part) ? decodeInline(part)?.bytes : scopeOf(ctx).readStoredFile(part.url);
}

/** The files of one session, as its runs and their children use them. */
export function runFiles(scope: FileScope): RunFiles {
  return {
    generate(run, request, emit) {
      const hasFiles = request.messages.some(({ content }) => content.some((part) => needsLoading(scope, part)));
      return hasFiles ? generateWithFiles(scope, run, request, emit) : (request.model as Model).generate(request, emit);
    },
    read: async (url) => (await readStored(scope, url))?.bytes,
    ...(scope.files && {
      save: (run, message) => saveOrKeep(scope, run, message),
      saveNew: (run, messages) => saveNew(scope, run, messages),
    }),
  };
}

async function generateWithFiles(
  scope: FileScope,
  run: Run,
  request: ModelRequest,
  emit: (piece: Piece) => void,
): Promise<Reply> {
  // A request that a fallback hands on has its files already, and must not displace what the run keeps of them.
  const isHandedOn = [...run.requests.values()].some(({ innerInFlight }) => innerInFlight > 0);
  const last = isHandedOn ? noLastRequest() : scopeOf(run.ctx).state(noLastRequest, noLastRequest);
  const { messages, omitted } = await loadFiles(scope, request.messages, last, request.signal);
  request.signal.throwIfAborted();
  const reply = await (request.model as Model).generate(Object.freeze({ ...request, messages }), emit);
  if (omitted.length === 0) return reply;
  return { ...reply, omitted: [...omitted, ...(isList(reply.omitted) ? reply.omitted : [])] };
}

/** After a stop the bytes stay in the message, so that the stop need not wait to store it. */
async function saveUnlessStopped<M extends Message>(scope: FileScope, run: Run, message: M): Promise<M> {
  if (run.signal.aborted || !hasInlineFile(message)) return message;
  const saving = saveMessage(scope, message);
  // A deletion waits for the run's end, and must not be followed by a file that was still on its way.
  const settled = saving.then(noop, noop);
  scopeOf(run.ctx).defer(() => settled);
  try {
    return await unlessAborted(run.signal, () => saving);
  } catch (error) {
    if (run.signal.aborted) return message;
    throw error;
  }
}

/** A reply has been paid for and a tool has run, so if their files cannot be stored, they go into the log whole. */
async function saveOrKeep<M extends Message>(scope: FileScope, run: Run, message: M): Promise<M> {
  try {
    return await saveUnlessStopped(scope, run, message);
  } catch (error) {
    failRun(topRunOf(run), error as AgentError);
    return message;
  }
}

function topRunOf(run: Run): Run {
  return run.setup.journal || !run.setup.parent ? run : topRunOf(run.setup.parent.run);
}

async function saveNew(scope: FileScope, run: Run, given: readonly MessageInput[]): Promise<readonly MessageInput[]> {
  // A hook that tries again passes the same list, and the run knows a second try by that.
  const earlier = scopeOf(run.ctx).state(saveNew, () => new WeakMap<object, readonly Message[]>());
  const known = earlier.get(given);
  if (known) return known;
  const messages = toMessages(given, "A run middleware's messages");
  const isUnsaved = (message: Message) => !run.announced.has(message) && isNew(run, message) && hasInlineFile(message);
  if (!messages.some(isUnsaved)) return given;
  // Input that cannot be stored is refused, and its sender still has it. A child's has no such sender.
  const save = run.setup.journal ? saveUnlessStopped : saveOrKeep;
  for (const [at, message] of messages.entries()) {
    if (isUnsaved(message)) messages[at] = await save(scope, run, message);
  }
  earlier.set(given, messages);
  return messages;
}

/** Stores the files of what a run is asked. Input that a `run` hook may refuse or redact waits until it has passed. */
export async function saveBeforeRun(scope: FileScope, run: Run, request: RunRequest): Promise<RunRequest> {
  const mayChange = run.options.middleware.some((middleware) => middleware.run && !middleware.keepsInput);
  return request.type === "input" && mayChange ? request : saveRequest(scope, request);
}
