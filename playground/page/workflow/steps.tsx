import type { JobSnapshot } from "isolane/client";
import { SECTIONS } from "../../agent/guide-sections.ts";

type Step = JobSnapshot["steps"][number];

/** A job lists only the steps that have begun, so the picture's shape is given here. Those in a row run side by side. */
const STAGES = [
  [{ name: "look-up", title: "Look up the city" }],
  SECTIONS,
  [{ name: "sign-off", title: "Sign-off" }],
  [{ name: "publish", title: "Publish" }],
] as const;

const labels: Record<Step["status"], string> = {
  queued: "To be tried again",
  running: "Running",
  waiting: "Waiting for you",
  completed: "Done",
  failed: "Failed",
  abandoned: "Cut off",
  closed: "Closed",
};

function Box({ title, step }: { title: string; step: Step | undefined }) {
  const seconds = step?.endedAt && ((step.endedAt - step.startedAt) / 1000).toFixed(1);
  return (
    <div className="step" data-status={step?.status}>
      <strong>{title}</strong>
      <span>
        <span className="state">{step ? labels[step.status] : "Not begun"}</span>
        {seconds && <small> {seconds} s</small>}
      </span>
      {step?.status === "running" && step.text && <small>{step.text}</small>}
    </div>
  );
}

export function Steps({ steps }: { steps: readonly Step[] }) {
  return (
    <ol className="stages" aria-label="Steps">
      {STAGES.map((stage) => (
        <li key={stage[0].name}>
          {stage.map(({ name, title }) => (
            <Box key={name} title={title} step={steps.find((step) => step.name === name)} />
          ))}
        </li>
      ))}
    </ol>
  );
}
