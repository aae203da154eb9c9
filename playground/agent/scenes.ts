import { type Json, type ToolMessage, textOf } from "isolane";

export interface Line {
  readonly text?: string;
  readonly reasoning?: string;
  readonly calls?: readonly { name: string; input?: Json }[];
}

/** What the demo model does when the user's words match `cue`: it makes the opening's calls, and then answers. */
interface Scene {
  readonly cue: RegExp;
  readonly opening?: Line;
  readonly answer: (results: readonly ToolMessage[]) => string;
}

const weather = (city: string) => ({ name: "weather", input: { city } });

function compare(results: readonly ToolMessage[]): string {
  const forecasts = results
    .filter(({ name, status }) => name === "weather" && status === "ok")
    .map((result): { city: string; celsius: number; sky: string } => JSON.parse(textOf(result)))
    .sort((a, b) => b.celsius - a.celsius);
  return [
    `**${forecasts[0]?.city}** is the warmest. The flight search timed out, so check fares before you pack.\n`,
    "| City | Sky | High |",
    "|---|---|--:|",
    ...forecasts.map(({ city, sky, celsius }) => `| ${city} | ${sky} | ${celsius} °C |`),
  ].join("\n");
}

const TOUR = `## A short tour

Reload the page while this is being written. The run lives on, and the answer carries on where it was.

1. Text can be **bold**, *italic* or \`code\`.
2. Lists nest:
   - a second tab follows the same run,
   - and Stop keeps what has been written so far.
3. [Links](https://example.com) open in a new tab.

\`\`\`ts
const { messages, send, stop } = useChat({ url: "/api/chat", id });
\`\`\`

> HTML from a model stays text, like <b>this</b>, and an image is only a link until you open it.

That is the end of the tour.`;

export const scenes: readonly Scene[] = [
  {
    cue: /weekend|weather|parallel|queue|timeout/i,
    opening: {
      reasoning: "Four cities and the flights. None of these depends on another, so I can ask for all five at once.",
      text: "I'll check four cities and the flights.",
      calls: [
        weather("Lisbon"),
        { name: "flights", input: { from: "Berlin" } },
        ...["Oslo", "Rome", "Vienna"].map(weather),
      ],
    },
    answer: compare,
  },
  {
    cue: /hotel|book|approv/i,
    opening: {
      text: "That costs money, so it is your call.",
      calls: [{ name: "book_hotel", input: { city: "Lisbon", nights: 2 } }],
    },
    answer: ([booking]) =>
      booking?.status === "ok" ? "Booked: two nights in Lisbon, for a made-up **€240**." : "I have booked nothing.",
  },
  {
    cue: /research|slow/i,
    opening: {
      text: "This takes a while. Stop me whenever you like.",
      calls: [{ name: "research", input: { topic: "night trains" } }],
    },
    answer: ([findings]) => textOf(findings),
  },
  {
    cue: /\btime\b/i,
    opening: { calls: [{ name: "local_time" }] },
    answer: ([time]) => `Your device says: ${textOf(time)}. That tool ran in this page.`,
  },
  { cue: /markdown|tour/i, answer: () => TOUR },
];
