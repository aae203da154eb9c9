import type { CallOf } from "isolane/client";
import type { Assistant } from "../chat.ts";

/** `partial` and `data` get their types from the tool, so a change there that would break this does not compile. */
export function TripCard({ call: { partial, state, result } }: { call: CallOf<Assistant, "plan_trip"> }) {
  // No schema has checked `partial` yet, so a model may have put anything in it.
  const days = Array.isArray(partial?.days) ? partial.days : [];
  return (
    <section className="card trip" aria-label="Trip plan" aria-busy={state === "streaming"}>
      <h2>Your trip to {String(partial?.city ?? "…")}</h2>
      <ol>
        {days.map((day, at) => (
          // biome-ignore lint/suspicious/noArrayIndexKey: days are only ever added at the end
          <li key={at}>
            <strong>{String(day?.title ?? "")}</strong> {String(day?.plan ?? "")}
          </li>
        ))}
      </ol>
      <small>{result?.data ? `About €${result.data.euros}` : "Planning…"}</small>
    </section>
  );
}
