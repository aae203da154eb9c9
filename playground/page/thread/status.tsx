import type { Chat } from "../chat.ts";
import { Button } from "../ui/button.tsx";
import { Waiting } from "./waiting.tsx";

interface Props {
  chat: Chat;
  isSpent: boolean;
  /** Given if the model is on the visitor's own key. */
  onFixKey?: () => void;
}

/** Failures that a wrong key, base URL or model name can cause. */
const SETUP_CODES = ["auth", "bad-request", "network", "config"];

/** What the messages do not say: that work is going on, what went wrong, and how to go on. */
export function Status(props: Props) {
  const { status, error, outbox, waiting, deleted } = props.chat;
  // What a deletion has cut off cannot be tried again. Such a message can still be edited, which sends it anew.
  const hasProblem =
    (error && error.code !== "deleted") ||
    outbox.some((item) => item.state === "failed" && item.error?.code !== "deleted");
  if (status === "loading") return <small role="status">Loading the conversation…</small>;
  if (status === "reconnecting") return <small role="status">The connection was lost. Reconnecting…</small>;
  return (
    <>
      {deleted && <small role="status">This conversation has been deleted. A new message begins it anew.</small>}
      {waiting && <Waiting waiting={waiting} />}
      {hasProblem ? <Problem {...props} /> : <Unfinished {...props} />}
    </>
  );
}

function Problem({ chat, onFixKey }: Props) {
  const { error, outbox, canCarryOn, carryOn, retry } = chat;
  const unsent = outbox.find(({ state }) => state === "failed");
  // Only the failure of a request says whether it is `retryable`.
  const runFailed = error !== undefined && error.retryable === undefined;
  const maybeSetup = runFailed && SETUP_CODES.includes(error.code);
  return (
    <div className="card problem" role="alert">
      <p>{(error ?? unsent?.error)?.message ?? "A message was not sent."}</p>
      {maybeSetup && (
        <small>
          {onFixKey
            ? "Check the model name, the base URL and the key. The provider must also allow requests from a page."
            : "If this playground is yours, check the model name, the base URL and the key. The Worker's log has the provider's own words."}
        </small>
      )}
      <div className="row">
        {/* Carrying on keeps what the run has done, where regenerating would do it again. */}
        <Button onClick={runFailed && canCarryOn && !unsent ? carryOn : retry}>Try again</Button>
        {maybeSetup && onFixKey && <Button onClick={onFixKey}>Change settings</Button>}
      </div>
    </div>
  );
}

function Unfinished({ chat: { end, canCarryOn, carryOn }, isSpent }: Props) {
  if (!canCarryOn) return null;
  const reached = end?.limit ? `The answer reached its ${end.limit} limit.` : "The answer was not finished.";
  return (
    <div className="row unfinished">
      <small>{isSpent && end?.limit === "tokens" ? "Today's allowance ran out during this answer." : reached}</small>
      {!isSpent && <Button onClick={carryOn}>Carry on</Button>}
    </div>
  );
}
