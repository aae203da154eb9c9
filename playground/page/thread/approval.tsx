import type { Pending } from "isolane";
import { STAFF_APPROVES } from "../../agent/policy.ts";
import type { Chat } from "../chat.ts";
import { Button } from "../ui/button.tsx";
import { Fields } from "../ui/fields.tsx";

interface Props {
  pending: Pending;
  chat: Chat;
  /** A conversation in this browser has none, so its user decides everything. */
  hasStaff: boolean;
}

export function Approval({ pending: { call, background }, chat: { approve, deny }, hasStaff }: Props) {
  if (hasStaff && STAFF_APPROVES.includes(call.name)) return null;
  return (
    <section className="card approval" aria-label={`Approval for ${call.name}`}>
      <h2>
        Allow <code>{call.name}</code>?
      </h2>
      <Fields input={call.input} />
      <div className="row">
        <Button className="primary" onClick={() => approve(call.id)}>
          Approve
        </Button>
        <Button onClick={() => deny(call.id)}>Deny</Button>
        {!background && <Button onClick={() => approve(call.id, { always: true })}>Always allow here</Button>}
      </div>
    </section>
  );
}
