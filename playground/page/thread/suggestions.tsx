import { Button } from "../ui/button.tsx";

const suggestions = [
  ["Where should I go this weekend?", "Tools side by side, a queue and a timeout"],
  ["Book me a hotel in Lisbon", "Waits for your approval, even across a reload"],
  ["Plan three days in Lisbon", "A card that fills in as the model writes"],
  ["Research night trains", "Goes on in the background while you chat"],
  ["I would like a refund", "Waits for staff, for days if need be"],
  ["Give me a tour in Markdown", "A long answer: reload halfway through"],
] as const;

export function Suggestions({ demo, onPick }: { demo: boolean; onPick: (prompt: string) => void }) {
  return (
    <div className="empty">
      <h2>What shall we try?</h2>
      <p>
        {demo ? "The demo model follows a script. The agent and its tools really run." : "Ask anything, or start here."}
      </p>
      <div className="suggestions">
        {suggestions.map(([prompt, shows]) => (
          <Button className="suggestion" key={prompt} onClick={() => onPick(prompt)}>
            {prompt} <small>{shows}</small>
          </Button>
        ))}
      </div>
    </div>
  );
}
