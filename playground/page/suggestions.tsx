const suggestions = [
  ["Where should I go this weekend?", "Tools side by side, a queue and a timeout"],
  ["Book me a hotel in Lisbon", "Waits for your approval, even across a reload"],
  ["Research night trains", "A slow tool with progress: try Stop"],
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
          <button type="button" key={prompt} onClick={() => onPick(prompt)}>
            {prompt} <small>{shows}</small>
          </button>
        ))}
      </div>
    </div>
  );
}
