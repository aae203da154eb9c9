import type { AgentError } from "../core/error.ts";
import type { Json } from "../core/types/messages.ts";
import type { ModelRequest, Reply } from "../core/types/model.ts";
import { type Attachment, type FileSupport, omittedOf, withinLimits } from "./files.ts";
import { nativeOf } from "./history.ts";
import { advanceSearch, applySearch, type FileSearch } from "./refused-files.ts";
import { blameTools, fitTools, type RefusedTools, type ToolSearch } from "./refused-tools.ts";
import {
  type FileRecord,
  factsOf,
  type HistoryIndex,
  hasNative,
  newHistoryIndex,
  sentHistory,
  updateIndex,
} from "./sent-history.ts";
import type { SchemaDialect } from "./tool-schema.ts";

/** The model that a request is for, and what its provider takes. */
export interface Recipient {
  readonly model: string;
  /** The files that it takes. Without this, only text files reach it. */
  readonly files?: FileSupport;
  /** Keep this one constant object, since fitted schemas are remembered by it. */
  readonly schemas?: SchemaDialect;
  readonly providerTools?: readonly object[];
}

/** What a run remembers about one model. */
interface RunMemory {
  readonly index: HistoryIndex;
  readonly refusedTools: RefusedTools;
}

const TEXT_ONLY: FileSupport = { inline: /^$/ };
const COMMON_DIALECT: SchemaDialect = {};
const aboutNative =
  /signature|thinking|reasoning(?!.effort)|encrypted|not persisted|duplicate item|container|input\[\d+]\.\w+'/i;

function memoryOf({ context }: ModelRequest, name: string): RunMemory {
  // A model may be called by hand, outside any run.
  const models = context?.scope?.state(memoryOf, () => new Map<string, RunMemory>());
  const memory = models?.get(name) ?? { index: newHistoryIndex(), refusedTools: new Map() };
  models?.set(name, memory);
  return memory;
}

/** Fits one call of `generate` to its provider, and gets it past a refusal of a file, a tool or the provider's own data. */
class Recovery {
  readonly #origin: string;
  readonly #recipient: Recipient;
  readonly #fileSearch: FileSearch = { tries: 0, refused: new Map(), suspected: [] };
  readonly #toolSearch: ToolSearch = { tries: 0 };
  #memory: RunMemory | undefined;
  #nativeRefused = false;
  /** The latest try's files: before the search left any out, and after. */
  #offered: readonly Attachment[] = [];
  #attachments: readonly Attachment[] = [];
  #unusableTools: readonly string[] = [];

  constructor(origin: string, recipient: Recipient) {
    this.#origin = origin;
    this.#recipient = recipient;
  }

  /** The request to send next, without what has been refused. Called before each try. */
  prepare(request: ModelRequest): ModelRequest {
    const { model, schemas = COMMON_DIALECT, providerTools } = this.#recipient;
    this.#memory ??= memoryOf(request, `${this.#origin} ${model}`);
    const { index, refusedTools } = this.#memory;
    const { tools, unusable } = fitTools(request.tools, schemas, (name) => {
      if (providerTools?.some((tool) => (tool as { name?: string }).name === name)) return "name";
      return refusedTools.get(name) ?? (name === this.#toolSearch.suspect ? "schema" : undefined);
    });
    this.#unusableTools = unusable;
    return { ...request, tools, messages: this.#history(request.messages, index) };
  }

  #history(messages: ModelRequest["messages"], index: HistoryIndex): ModelRequest["messages"] {
    const { model, files = TEXT_ONLY } = this.#recipient;
    updateIndex(index, messages, this.#origin, files);
    if (index.notable.length === 0 && !this.#nativeRefused) return messages;
    const { attachments, maxImages, nativeFrom } = factsOf(index, model);
    const limits = { ...files, maxImages: Math.min(maxImages, files.maxImages ?? Infinity) };
    this.#offered = withinLimits(attachments, limits);
    this.#attachments = applySearch(this.#offered, this.#fileSearch);
    return sentHistory(index, this.#attachments, this.#nativeRefused ? messages.length : nativeFrom, this.#origin);
  }

  /** Takes the error of a try that wrote nothing. True if something else is now left out, so another try may pass. */
  recover(error: AgentError, request: ModelRequest, body = ""): boolean {
    const { index, refusedTools } = this.#memory as RunMemory;
    if (blameTools(error, request, refusedTools, this.#toolSearch)) return true;
    const blamesNative = error.code === "bad-request" && aboutNative.test(error.message) && !this.#nativeRefused;
    if (blamesNative && request.messages.some((message) => hasNative(message, this.#origin))) {
      this.#nativeRefused = true;
      return true;
    }
    const sent = this.#attachments.filter(({ reason }) => !reason);
    const recent = index.seen.slice(index.seen.findLastIndex(({ role }) => role === "assistant") + 1);
    const unread = sent.filter(({ message }) => recent.includes(message));
    return advanceSearch(this.#fileSearch, { error, body, sent, unread });
  }

  /** The reply, with a note of what was left out. */
  annotate(given: Reply): Reply {
    const { suspect } = this.#toolSearch;
    if (suspect) this.#memory?.refusedTools.set(suspect, "schema");
    let reply = given;
    const omitted = omittedOf(this.#attachments);
    if (omitted.length > 0) reply = { ...reply, omitted };
    const tools = this.#unusableTools.map((name) => `tools.${name}`);
    if (tools.length > 0) reply = { ...reply, unsupported: [...(reply.unsupported ?? []), ...tools] };
    const records = this.#records();
    if (records.length === 0) return reply;
    const data = [...(nativeOf<Json[]>(reply, this.#origin) ?? []), ...records];
    return { ...reply, native: { origin: this.#origin, data } };
  }

  /** What later requests need to know of this call's refusals. */
  #records(): Json[] {
    const records: Json[] = this.#nativeRefused ? ["native"] : [];
    const found = this.#attachments.filter(({ reason }, at) => reason && !this.#offered[at]?.reason);
    if (found.length === 0) return records;
    const { maxImages } = this.#fileSearch;
    const record: FileRecord = {
      model: this.#recipient.model,
      refused: Object.fromEntries(found.map(({ key, reason }) => [key, reason as string])),
      // "No images" is not kept as a limit, since the server may get a model that sees.
      ...(maxImages ? { maxImages } : {}),
    };
    return [...records, record];
  }
}

export const historyRecovery = (origin: string, recipient: Recipient): Recovery => new Recovery(origin, recipient);
