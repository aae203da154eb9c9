import { useState } from "react";

export function Door({ door, onOwnKey }: { door: "locked" | "closed"; onOwnKey: () => void }) {
  const [code, setCode] = useState("");
  const [problem, setProblem] = useState("");

  async function unlock(): Promise<void> {
    const headers = { "x-access-code": encodeURIComponent(code) };
    const response = await fetch("/api/unlock", { method: "POST", headers }).catch(() => undefined);
    if (response?.ok) location.reload();
    else setProblem(response ? "That is not the access code." : "The server did not answer.");
  }

  return (
    <div className="empty">
      <h2>{door === "locked" ? "This playground needs an access code" : "This playground is closed"}</h2>
      {door === "locked" ? (
        <form
          className="row"
          onSubmit={(event) => {
            event.preventDefault();
            void unlock();
          }}
        >
          <input type="password" aria-label="Access code" required onChange={({ target }) => setCode(target.value)} />
          <button type="submit" className="button primary">
            Enter
          </button>
        </form>
      ) : (
        <p>
          It holds a real API key. Its owner can open it with <code>npx wrangler secret put ACCESS_CODE</code>.
        </p>
      )}
      {problem && <p role="alert">{problem}</p>}
      <button type="button" className="button" onClick={onOwnKey}>
        Use your own key instead
      </button>
    </div>
  );
}
