import { useJob } from "isolane/react";
import { useState } from "react";
import type { guide } from "../../agent/guide.ts";
import { fetchWithRetry } from "../ui/api.ts";
import { Button } from "../ui/button.tsx";
import { Markdown } from "../ui/markdown.tsx";
import { Steps } from "./steps.tsx";

interface Props {
  id: string;
  isStaff: boolean;
  onAnother: () => void;
}

const summaries = {
  loading: "Loading…",
  none: "Three agents write side by side, and nothing is published until you sign it off.",
  running: "At work. You can close this page, and it goes on.",
  aborted: "Interrupted. It will go on by itself.",
  paused: "Waiting for your sign-off, for as long as it takes.",
  failed: "A step has failed. Those that finished will not run again.",
  cancelled: "Cancelled.",
};

export function Job({ id, isStaff, onAnother }: Props) {
  const job = useJob<typeof guide>({ url: "/api/guides", id, pollMs: 10_000, fetch: fetchWithRetry });
  const { status, steps, waits, output } = job;
  const [refusal, setRefusal] = useState<string>();
  const signOff = waits.find(({ name }) => name === "sign-off");
  const problem = refusal ?? job.connectionError?.message ?? job.error?.message;
  const abandoned = steps.filter((step) => step.status === "abandoned").map(({ name }) => name);
  const ending = output?.published ? "Published (made up)." : "Rejected, and not published.";

  function act(action: Promise<void>): void {
    setRefusal(undefined);
    action.catch((error: Error) => setRefusal(error.message));
  }

  return (
    <>
      <p role="status">{status === "completed" ? ending : summaries[status]}</p>
      {status === "none" && <Start onStart={(city) => act(job.start({ city }))} />}
      <Steps steps={steps} />
      {signOff && <SignOff draft={String(signOff.data)} onAnswer={(value) => act(job.send("sign-off", value))} />}
      {output?.published && <Markdown text={output.draft} />}
      {problem && (
        <p className="card problem" role="alert">
          {problem}
        </p>
      )}
      {status !== "none" && status !== "loading" && (
        <div className="row">
          {status === "failed" && (
            <Button onClick={() => act(job.retry({ abandoned }))}>
              {abandoned.length > 0
                ? `Run ${abandoned.join(" and ")} again, though it may have been done`
                : "Try again"}
            </Button>
          )}
          {status === "running" || status === "paused" ? (
            <Button onClick={() => act(job.cancel())}>Cancel</Button>
          ) : (
            <Button onClick={onAnother}>Write another</Button>
          )}
          {isStaff && <a href={`/inspector?id=${encodeURIComponent(id)}`}>Inspect</a>}
        </div>
      )}
    </>
  );
}

function Start({ onStart }: { onStart: (city: string) => void }) {
  const [city, setCity] = useState("Lisbon");
  return (
    <form
      className="row"
      onSubmit={(event) => {
        event.preventDefault();
        onStart(city);
      }}
    >
      <input aria-label="City" required maxLength={80} value={city} onChange={({ target }) => setCity(target.value)} />
      <Button type="submit" className="primary" disabled={!city.trim()}>
        Start
      </Button>
    </form>
  );
}

function SignOff({ draft, onAnswer }: { draft: string; onAnswer: (approved: boolean) => void }) {
  return (
    <section className="card approval" aria-label="Sign-off">
      <Markdown text={draft} />
      <div className="row">
        <Button className="primary" onClick={() => onAnswer(true)}>
          Sign off
        </Button>
        <Button onClick={() => onAnswer(false)}>Reject</Button>
      </div>
    </section>
  );
}
