import { type Json, type ToolMessage, type ToolStatus, textOf } from "isolane";

export interface Line {
  readonly text?: string;
  readonly reasoning?: string;
  readonly calls?: readonly { name: string; input?: Json }[];
}

/** What the demo model does when the user's words match `cue`: it makes the opening's calls, and then answers. */
interface Scene {
  readonly cue: RegExp;
  readonly opening?: Line;
  readonly answer: (results: readonly ToolMessage[], asked: string) => string;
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

function reportBooking([booking]: readonly ToolMessage[]): string {
  if (booking?.status === "ok") return "Booked: two nights in Lisbon, for a made-up **€240**.";
  if (booking?.status === "denied" || booking?.status === "interrupted") return "I have booked nothing.";
  return "The booking was cut off, so its outcome is unknown. Check with the hotel before you book again.";
}

/** What the demo model says when a background call has ended. */
export function reportOutcome(name: string, status: ToolStatus, text: string): string {
  if (status === "ok") return `The ${name} is done. ${text}`;
  if (status === "denied" || status === "interrupted") return `The ${name} did not go ahead.`;
  return name === "refund" ? "The refund was cut off, so its outcome is unknown." : `The ${name} was not finished.`;
}

function writeSection(asked: string): string {
  if (asked.includes('"Where to eat"'))
    return "Have lunch at the covered market, and dinner wherever the menu is shortest.";
  if (asked.includes('"Getting around"'))
    return "Walk where you can. A day pass for the trams pays for itself by noon.";
  return "Begin in the old town before the crowds do, and climb to the highest viewpoint for sunset. Keep the museums for rain.";
}

const DAYS = [
  { title: "Alfama", plan: "Ride tram 28 up to the castle, and walk down through the lanes for fado." },
  { title: "Belém", plan: "See the monastery early, eat a custard tart, and follow the river back." },
  { title: "Sintra", plan: "Take the train to the palaces, and be at the coast for sunset." },
];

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
  // The workflow's writers.
  { cue: /^Write the section/, answer: (_, asked) => writeSection(asked) },
  {
    cue: /refund/i,
    opening: { calls: [{ name: "refund", input: { booking: "LX-204", euros: 240 } }] },
    answer: () => "I have asked for the refund, which needs approval. We can talk about other things meanwhile.",
  },
  {
    cue: /\bplan\b|itinerary/i,
    opening: { calls: [{ name: "plan_trip", input: { city: "Lisbon", days: DAYS } }] },
    answer: () => "That is three days at an easy pace. Shall I book a hotel?",
  },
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
    answer: reportBooking,
  },
  {
    cue: /research|slow/i,
    opening: { calls: [{ name: "research", input: { topic: "night trains" } }] },
    answer: () => "I have started on that, and will tell you what I find. Ask me something else meanwhile.",
  },
  {
    cue: /\btime\b/i,
    opening: { calls: [{ name: "local_time" }] },
    answer: ([time]) => `Your device says: ${textOf(time)}. That tool ran in this page.`,
  },
  { cue: /markdown|tour/i, answer: () => TOUR },
];
