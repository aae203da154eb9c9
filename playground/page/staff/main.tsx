import type { Listed } from "../../worker/list.ts";
import { usePolled } from "../ui/api.ts";
import { useFocusRescue } from "../ui/focus.ts";
import { mount } from "../ui/mount.tsx";
import { Unlock } from "../ui/unlock.tsx";
import { Approvals } from "./approvals.tsx";

function Body() {
  const { value, problem, refresh } = usePolled<readonly Listed[]>("/api/staff/approvals", 3000);
  if (problem?.code === "locked") {
    return (
      <div className="empty">
        <h2>This page needs the staff secret</h2>
        <Unlock label="Staff secret" path="/api/staff/unlock" onUnlocked={refresh} />
      </div>
    );
  }
  if (problem?.code === "closed") {
    return (
      <div className="empty">
        <h2>This page is closed</h2>
        <p>
          Its owner can open it with <code>npx wrangler secret put STAFF_SECRET</code>.
        </p>
      </div>
    );
  }
  return (
    <div className="thread">
      {problem && <p role="alert">{problem.message}</p>}
      {value ? <Approvals conversations={value} /> : !problem && <p role="status">Loading…</p>}
    </div>
  );
}

function Staff() {
  useFocusRescue();
  return (
    <main tabIndex={-1}>
      <header>
        <h1>Approvals that wait</h1>
        <a href="/inspector">Inspector</a>
        <a href="/">Chat</a>
      </header>
      <Body />
    </main>
  );
}

mount(<Staff />);
