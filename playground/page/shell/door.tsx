import { Button } from "../ui/button.tsx";
import { Unlock } from "../ui/unlock.tsx";

interface Props {
  door: "locked" | "closed";
  onUnlocked: () => void;
  onOwnKey: () => void;
}

export function Door({ door, onUnlocked, onOwnKey }: Props) {
  return (
    <div className="empty">
      <h2>{door === "locked" ? "This playground needs an access code" : "This playground is closed"}</h2>
      {door === "locked" ? (
        <Unlock label="Access code" path="/api/unlock" onUnlocked={onUnlocked} />
      ) : (
        <p>
          It holds a real API key. Its owner can open it with <code>npx wrangler secret put ACCESS_CODE</code>.
        </p>
      )}
      <Button onClick={onOwnKey}>Use your own key instead</Button>
    </div>
  );
}
