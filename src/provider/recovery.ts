import type { AgentError } from "../core/error.ts";
import type { Message } from "../core/types/messages.ts";
import type { ModelRequest, Reply } from "../core/types/model.ts";
import { type Omitted, withoutRefused } from "./history.ts";

/** Gets one call of `generate` past a provider that refuses the history's files or its own native data. */
export interface HistoryRecovery {
  /** The request to send next, without what has been refused. Called before each try. */
  prepare(request: ModelRequest): ModelRequest;
  /** Takes the error of a try that wrote nothing. True if something more is now left out, so that another try may pass. */
  recover(error: AgentError, sent: ModelRequest): boolean;
  /** The reply, with a note of what was left out. */
  annotate(reply: Reply): Reply;
}

/** What a refusal blames, if the request holds any of it. */
function blamed({ code, message }: AgentError, messages: readonly Message[], origin: string): Omitted | undefined {
  if (code !== "bad-request") return undefined;
  const parts = messages.flatMap(({ content }) => content);
  const signed = parts.some(({ native }) => native?.origin === origin);
  const aboutNative =
    /signature|thinking|reasoning(?!.effort)|encrypted|not persisted|duplicate item|input\[\d+]\.\w+'/i;
  if (signed && aboutNative.test(message)) return "native";
  const aboutFiles = /image|\bfile|pdf|document|media|mime|multimodal|download|base64|input text|answered 413/i;
  return aboutFiles.test(message) && parts.some(({ type }) => type === "file") ? "files" : undefined;
}

export function historyRecovery(origin: string): HistoryRecovery {
  const omitted: Omitted[] = [];
  return {
    prepare: (request) => ({ ...request, messages: withoutRefused(request.messages, origin, omitted) }),
    recover(error, sent) {
      const culprit = blamed(error, sent.messages, origin);
      if (culprit) omitted.push(culprit);
      return culprit !== undefined;
    },
    annotate: (reply) => (omitted.length > 0 ? { ...reply, native: { origin, data: omitted } } : reply),
  };
}
