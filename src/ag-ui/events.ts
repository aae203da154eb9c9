import { textOf } from "../core/messages/read.ts";
import type { Pending, ToolCall } from "../core/types/messages.ts";
import type { Frame, StreamFormat } from "../server/bridge/relay.ts";
import type { End, UiStreamEvent } from "../server/bridge/ui-events.ts";

function interrupt({ call, via }: Pending): object {
  return {
    id: call.id,
    reason: "tool_call",
    toolCallId: call.id,
    message: `Approve ${call.name}?`,
    responseSchema: {
      type: "object",
      properties: { approved: { type: "boolean" }, reason: { type: "string" } },
      required: ["approved"],
    },
    metadata: { call, via },
  };
}

function outcomeOf({ status, pending }: End): object {
  const approvals = pending.filter(({ type }) => type === "approval");
  if (status === "aborted") return { type: "cancelled" };
  if (approvals.length > 0) return { type: "interrupt", interrupts: approvals.map(interrupt) };
  return { type: "success", pendingToolCallIds: pending.length > 0 ? pending.map(({ call }) => call.id) : undefined };
}

/** AG-UI 1.0. `unanswered` has the ids of the calls for which the client has no result yet. */
export function agUiEvents(run: { threadId: string; runId: string }, unanswered: readonly unknown[]): StreamFormat {
  const open = new Set(unanswered);

  function call({ id: toolCallId, name, input }: ToolCall, parentMessageId?: string): Frame[] {
    open.add(toolCallId);
    return [
      { type: "TOOL_CALL_START", toolCallId, toolCallName: name, parentMessageId },
      { type: "TOOL_CALL_ARGS", toolCallId, delta: JSON.stringify(input) },
      { type: "TOOL_CALL_END", toolCallId },
    ];
  }

  function ending(end: End): Frame[] {
    const { status, limit, error, usage, pending } = end;
    // The protocol has no outcome for these, and they must not pass for a success.
    if (status === "limit")
      return [{ type: "RUN_ERROR", code: status, message: `The run reached its ${limit} limit.` }];
    if (status === "refused") return [{ type: "RUN_ERROR", code: status, message: "The model declined to answer." }];
    if (status === "failed") return [{ type: "RUN_ERROR", ...error }];
    const inner = pending.flatMap((waiting) => (open.has(waiting.call.id) ? [] : call(waiting.call)));
    const tokens = [{ inputTokens: usage.input, outputTokens: usage.output }];
    return [...inner, { type: "RUN_FINISHED", ...run, outcome: outcomeOf(end), usage: tokens }];
  }

  function translate(event: UiStreamEvent): Frame[] {
    switch (event.type) {
      case "open":
        if (event.kind === "text") return [{ type: "TEXT_MESSAGE_START", messageId: event.id, role: "assistant" }];
        return [
          { type: "REASONING_START", messageId: event.id },
          { type: "REASONING_MESSAGE_START", messageId: event.id, role: "reasoning" },
        ];
      case "delta":
        return [{ type: `${event.kind.toUpperCase()}_MESSAGE_CONTENT`, messageId: event.id, delta: event.text }];
      case "close":
        if (event.kind === "text") return [{ type: "TEXT_MESSAGE_END", messageId: event.id }];
        return ["REASONING_MESSAGE_END", "REASONING_END"].map((type) => ({ type, messageId: event.id }));
      case "call":
        return call(event.call, event.messageId);
      case "result": {
        const { id, callId, status, data, background } = event.result;
        if (status === "pending" || !open.delete(callId)) return [];
        const content = textOf(event.result);
        return [
          {
            type: "TOOL_CALL_RESULT",
            messageId: id,
            toolCallId: callId,
            content,
            metadata: { status, data, background },
          },
        ];
      }
      case "progress":
        return [{ type: "CUSTOM", name: "progress", value: { callId: event.callId, data: event.data } }];
      case "retry":
        return [{ type: "CUSTOM", name: "retry", value: {} }];
      case "notice":
        return [{ type: "CUSTOM", name: "notice", value: event.notice }];
      case "omitted":
        return [{ type: "CUSTOM", name: "omitted", value: event.files }];
      case "attachment":
        return [{ type: "CUSTOM", name: event.part.type, value: event.part }];
      case "end":
        return ending(event);
      default:
        return [];
    }
  }

  return { opening: [{ type: "RUN_STARTED", ...run }], translate };
}
