import { type SubmitEvent, useState } from "react";
import { request } from "./api.ts";
import { Button } from "./button.tsx";

/** Trades a code for a cookie. */
export function Unlock({ label, path, onUnlocked }: { label: string; path: string; onUnlocked: () => void }) {
  const [code, setCode] = useState("");
  const [refused, setRefused] = useState("");

  async function submit(event: SubmitEvent): Promise<void> {
    event.preventDefault();
    const headers = { "x-access-code": encodeURIComponent(code) };
    const { problem } = await request(path, { method: "POST", headers });
    if (problem) setRefused(problem.message);
    else onUnlocked();
  }

  return (
    <>
      <form className="row" onSubmit={submit}>
        <input type="password" aria-label={label} required onChange={({ target }) => setCode(target.value)} />
        <Button type="submit" className="primary">
          Enter
        </Button>
      </form>
      {refused && <p role="alert">{refused}</p>}
    </>
  );
}
