import type { Pending } from "isolane";
import { useState } from "react";
import { STAFF_APPROVES } from "../../agent/policy.ts";
import type { Listed } from "../../worker/list.ts";
import type { Decision } from "../../worker/staff.ts";
import { post } from "../ui/api.ts";
import { Button } from "../ui/button.tsx";
import { Fields } from "../ui/fields.tsx";

const isForStaff = ({ call }: Pending): boolean => STAFF_APPROVES.includes(call.name);

/** Those that only staff can answer come first. */
export function Approvals({ conversations }: { conversations: readonly Listed[] }) {
  // The list hears of an answer a moment later.
  const [answered, setAnswered] = useState<readonly string[]>([]);
  const [news, setNews] = useState("");
  const waiting = conversations
    .flatMap(({ id, title, approvals }) =>
      approvals.map((pending) => ({ key: `${id} ${pending.call.id}`, id, title, pending })),
    )
    .filter(({ key }) => !answered.includes(key))
    .sort((a, b) => Number(isForStaff(b.pending)) - Number(isForStaff(a.pending)));

  return (
    <>
      <p role="status">{[news, waiting.length === 0 && "Nothing is waiting."].filter(Boolean).join(" ")}</p>
      {waiting.map(({ key, ...approval }) => (
        <Approval
          key={key}
          {...approval}
          onGone={(words) => {
            setAnswered((keys) => [...keys, key]);
            setNews(words);
          }}
        />
      ))}
    </>
  );
}

interface Props {
  id: string;
  title: string;
  pending: Pending;
  onGone: (words: string) => void;
}

function Approval({ id, title, pending, onGone }: Props) {
  const { call, expiresAt } = pending;
  const [reason, setReason] = useState("");
  const [failure, setFailure] = useState("");

  async function answer(approved: boolean): Promise<void> {
    const decision: Decision = { id, callId: call.id, approved, reason: (!approved && reason.trim()) || undefined };
    const { problem } = await post("/api/staff/approvals", decision);
    if (problem && problem.code !== "conflict") setFailure(problem.message);
    else onGone(problem?.message ?? `${approved ? "Approved" : "Denied"} ${call.name} in “${title}”.`);
  }

  return (
    <section className="card approval" aria-label={`${call.name} in ${title}`}>
      <h2>
        <code>{call.name}</code> in “{title}”
      </h2>
      <Fields input={call.input} />
      <small>
        {isForStaff(pending) ? "Only staff can answer this." : "The visitor can answer this too."}
        {expiresAt && ` It is denied on ${new Date(expiresAt).toLocaleString()} if nobody has.`}
      </small>
      <div className="row">
        <Button className="primary" onClick={() => answer(true)}>
          Approve
        </Button>
        <Button onClick={() => answer(false)}>Deny</Button>
        <input
          aria-label="Reason for a denial"
          placeholder="Reason for a denial"
          maxLength={500}
          onChange={({ target }) => setReason(target.value)}
        />
        <a href={`/inspector?id=${encodeURIComponent(id)}`}>Read the conversation</a>
      </div>
      {failure && <p role="alert">{failure}</p>}
    </section>
  );
}
