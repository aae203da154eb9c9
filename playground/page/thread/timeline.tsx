import { textOf } from "isolane";
import type { ChatCall } from "isolane/client";
import { useNow } from "../ui/now.ts";
import { brief } from "./brief.ts";
import { type Span, spansOf } from "./spans.ts";

const labels: Record<ChatCall["state"], string> = {
  streaming: "Writing",
  queued: "Queued",
  running: "Running",
  pending: "Waiting",
  ok: "Done",
  error: "Failed",
  timeout: "Timed out",
  abandoned: "Cut off",
  interrupted: "Never ran",
  denied: "Denied",
};

const seconds = (ms: number): string => `${(ms / 1000).toFixed(1)} s`;

export function Timeline({ calls }: { calls: readonly ChatCall[] }) {
  const running = calls.some(({ state }) => state === "running");
  const spans = spansOf(calls, useNow(running && 50));
  // A running bar needs room to grow into.
  const total = Math.max(running ? 2500 : 1, ...spans.map(({ start, length }) => start + length));
  return (
    <ol className="timeline" aria-label="Tool calls">
      {calls.map((call, at) => (
        <Row key={call.id} call={call} span={spans[at] as Span} total={total} />
      ))}
    </ol>
  );
}

function Row({ call, span: { start, length }, total }: { call: ChatCall; span: Span; total: number }) {
  const { name, input, partial, state, result } = call;
  const share = (ms: number) => ({ width: `${(100 * ms) / total}%` });
  return (
    <li data-state={state}>
      <details>
        <summary>
          <span className="call">
            <code>{name}</code> {brief(partial ?? "")}
          </span>
          <span className="track">
            {start > 0 && (
              <span className="waited" style={share(start)} role="img" aria-label={`Waited ${seconds(start)}`} />
            )}
            {length > 0 && <span className="ran" style={share(length)} />}
          </span>
          <span className="state">{result?.background ? "Background" : labels[state]}</span>
          <span className="length">{length > 0 && seconds(length)}</span>
        </summary>
        <dl>
          <dt>Input</dt>
          <dd>{typeof input === "string" ? input : JSON.stringify(input)}</dd>
          <dt>Waited</dt>
          <dd>{seconds(start)}</dd>
          <dt>Result</dt>
          <dd>{result ? textOf(result) : "None yet"}</dd>
        </dl>
      </details>
    </li>
  );
}
