import type { ToolCall } from "isolane";
import type { ChatActions } from "isolane/client";

export function Approval({ call, actions: { approve, deny } }: { call: ToolCall; actions: ChatActions }) {
  return (
    <section className="card approval" aria-label={`Approval for ${call.name}`}>
      <h2>
        Allow <code>{call.name}</code>?
      </h2>
      <dl>
        {Object.entries(call.input ?? {}).map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{typeof value === "string" ? value : JSON.stringify(value)}</dd>
          </div>
        ))}
      </dl>
      <div className="row">
        <button type="button" className="button primary" onClick={() => approve(call.id)}>
          Approve
        </button>
        <button type="button" className="button" onClick={() => deny(call.id)}>
          Deny
        </button>
        <button type="button" className="button" onClick={() => approve(call.id, { always: true })}>
          Always allow here
        </button>
      </div>
    </section>
  );
}
