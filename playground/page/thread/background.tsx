import { type BackgroundCall, type ToolStatus, textOf, type UserMessage } from "isolane";
import type { CallOf } from "isolane/client";
import type { Assistant, Chat } from "../chat.ts";
import { Button } from "../ui/button.tsx";
import { Icon } from "../ui/icon.tsx";
import { brief } from "./brief.ts";

type Progress = CallOf<Assistant, "research">["progress"];

function stateOf({ state, name, progress }: BackgroundCall, hasStaff: boolean) {
  if (state === "waiting") return hasStaff ? "Waiting for staff" : "Waiting for you";
  if (state !== "running") return state === "queued" ? "Queued" : "Finishing";
  const sources = name === "research" ? (progress as Progress) : undefined;
  if (!sources) return "Running";
  return (
    <>
      <progress value={sources.read} max={sources.of} aria-label="Sources read" />
      Read {sources.read} of {sources.of}
    </>
  );
}

/** The calls that go on beside the conversation. They stay in view above the message box. */
export function BackgroundCalls({ chat: { background, cancel }, hasStaff }: { chat: Chat; hasStaff: boolean }) {
  if (background.length === 0) return null;
  return (
    <ul className="background" aria-label="In the background">
      {background.map((call) => (
        <li key={call.callId} data-state={call.state}>
          <span className="call">
            <code>{call.name}</code> {brief(call.input)}
          </span>
          <span className="progress">{stateOf(call, hasStaff)}</span>
          {call.state !== "ended" && (
            <Button aria-label={`Cancel ${call.name}`} onClick={() => cancel(call.callId)}>
              Cancel
            </Button>
          )}
        </li>
      ))}
    </ul>
  );
}

const outcomes: Partial<Record<ToolStatus, string>> = {
  ok: "has finished",
  denied: "was not approved",
  interrupted: "was cancelled",
  abandoned: "was stopped partway",
  timeout: "timed out",
};

/** A background call's outcome. It has the role `user`, but is not the user's words. */
export function Notice({ message }: { message: UserMessage }) {
  const { notice } = message;
  return (
    <details className="notice">
      <summary>
        <Icon icon="bell" /> <code>{notice?.name}</code>{" "}
        {notice?.type === "call" && (outcomes[notice.status] ?? "failed")}
      </summary>
      <p>{textOf(message)}</p>
    </details>
  );
}
