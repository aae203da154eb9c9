import { textOf } from "../core/messages/read.ts";
import type { Pending, ToolCall, ToolMessage } from "../core/types/messages.ts";
import type { Frame, StreamFormat } from "../server/bridge/relay.ts";
import type { End, UiStreamEvent } from "../server/bridge/ui-events.ts";
import { attachment, metadataOf, outputOf } from "./messages.ts";

interface Start {
  /** Absent if the stream carries on the page's last message. */
  readonly messageId?: string;
  /** The ids of the calls in that message. The client fails on a result for any other. */
  readonly shown?: readonly unknown[];
  /** What the page has been asked already. */
  readonly asked?: readonly Pending[];
}

const finishReasons = { completed: "stop", paused: "tool-calls", refused: "content-filter", limit: "other" };

/** The UI message stream, version 1. */
export function uiChunks({ messageId, shown: given = [], asked = [] }: Start): StreamFormat {
  const shown = new Set(given);
  const paused = new Map<string, ToolMessage>();

  /** The client runs `onToolCall` for every call that is not `providerExecuted`, so only a waiting one is sent so. */
  function call({ id, name, input }: ToolCall, providerExecuted: boolean): Frame {
    shown.add(id);
    return { type: "tool-input-available", toolCallId: id, toolName: name, input, providerExecuted };
  }

  function outcome(result: ToolMessage): Frame {
    const part = { toolCallId: result.callId, providerExecuted: true };
    if (result.status === "denied") return { type: "tool-output-denied", toolCallId: result.callId };
    if (result.status !== "ok" && result.status !== "pending")
      return { type: "tool-output-error", ...part, errorText: textOf(result) };
    const toolMetadata = metadataOf(result);
    return { type: "tool-output-available", ...part, output: outputOf(result), toolMetadata };
  }

  function question({ type, call: waiting }: Pending): Frame[] {
    if (asked.some((each) => each.type === type && each.call.id === waiting.id)) return [];
    if (type === "result") return [call(waiting, false)];
    return [call(waiting, true), { type: "tool-approval-request", approvalId: waiting.id, toolCallId: waiting.id }];
  }

  function ending({ status, pending, usage, limit, error }: End): Frame[] {
    if (status === "failed") return [{ type: "error", errorText: error?.message }, "[DONE]"];
    if (status === "aborted") return [{ type: "abort" }, "[DONE]"];
    // The client sends its answers only once every call has an outcome, so a paused sub-agent gets its note as one.
    const outer = [...paused.values()].filter(({ callId }) =>
      pending.some(({ call }) => call.id.startsWith(`${callId}/`)),
    );
    const finishReason = limit === "length" ? limit : finishReasons[status];
    const finish = { type: "finish", finishReason, messageMetadata: { status, limit, usage } };
    return [...outer.map(outcome), ...pending.flatMap(question), finish, "[DONE]"];
  }

  function translate(event: UiStreamEvent): Frame[] {
    switch (event.type) {
      case "step-open":
        return [{ type: "start-step" }];
      case "step-close":
        return [{ type: "finish-step" }];
      case "open":
        return [{ type: `${event.kind}-start`, id: event.id }];
      case "delta":
        return [{ type: `${event.kind}-delta`, id: event.id, delta: event.text }];
      case "close":
        return [{ type: `${event.kind}-end`, id: event.id }];
      case "retry":
        return [{ type: "data-retry", data: {} }];
      case "notice":
        return [{ type: "data-notice", data: event.notice }];
      case "omitted":
        return [{ type: "data-omitted", data: event.files }];
      case "attachment":
        return attachment(event.part, event.id);
      case "call":
        return [call(event.call, true)];
      case "progress":
        return [{ type: "data-progress", data: { callId: event.callId, data: event.data }, transient: true }];
      case "result":
        if (!shown.has(event.result.callId)) return [];
        if (event.result.status !== "pending") return [outcome(event.result)];
        paused.set(event.result.callId, event.result);
        return [];
      case "end":
        return ending(event);
    }
  }

  return { headers: { "x-vercel-ai-ui-message-stream": "v1" }, opening: [{ type: "start", messageId }], translate };
}
