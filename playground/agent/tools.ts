import { type ToolContext, tool, toolResult } from "isolane";
import * as z from "zod";
import { wait } from "./wait.ts";

// zod would otherwise try `new Function`, which the page's content security policy forbids.
z.config({ jitless: true });

const city = z.string().max(80);

const SOURCES = 10;
const DAY_MS = 24 * 60 * 60 * 1000;

export const tools = {
  weather: tool({
    description: "The weekend's weather in a city (made up)",
    input: z.object({ city }),
    idempotent: true,
    async execute({ city }, { signal }) {
      const seed = [...city].reduce((sum, letter) => sum + letter.charCodeAt(0), 0);
      await wait(700 + (seed % 7) * 150, signal);
      return { city, celsius: 6 + ((seed * 9) % 16), sky: ["Sunny", "Cloudy", "Showers"][seed % 3] };
    },
  }),

  flights: tool({
    description: "Flights from a city. This service is slow, and times out",
    input: z.object({ from: city }),
    timeoutMs: 2400,
    execute: (_, { signal }) => wait(60_000, signal),
  }),

  book_hotel: tool({
    description: "Books a hotel (made up)",
    input: z.object({ city, nights: z.number().int().min(1).max(30) }),
    async execute({ city, nights }, { signal }) {
      await wait(900, signal);
      return { city, nights, euros: nights * 120 };
    },
  }),

  // The page draws this one as a card, from its input and its `data`.
  plan_trip: tool({
    description: "Shows the user a day-by-day plan for a trip, and prices it (made up)",
    input: z.object({ city, days: z.array(z.object({ title: z.string(), plan: z.string() })).max(14) }),
    idempotent: true,
    execute({ days }) {
      const euros = days.length * 85;
      return toolResult({ content: `The plan is shown. It costs about €${euros}.`, data: { euros } });
    },
  }),

  research: tool({
    description: "Reads ten sources on a topic, which takes a while (made up)",
    input: z.object({ topic: z.string() }),
    background: true,
    idempotent: true,
    async execute({ topic }, { signal, emit }: ToolContext<unknown, { read: number; of: number }>) {
      for (let read = 0; read < SOURCES; read++) {
        emit({ read, of: SOURCES });
        await wait(1200, signal);
      }
      return `All ten sources speak well of ${topic}.`;
    },
  }),

  refund: tool({
    description: "Refunds a booking once staff have approved, which can take days (made up)",
    input: z.object({ booking: z.string().max(80), euros: z.number().positive() }),
    background: true,
    approvalTimeoutMs: 3 * DAY_MS,
    execute: ({ booking, euros }) => `€${euros} for booking ${booking} is on its way back.`,
  }),

  // With no `execute`, it is the page that answers.
  local_time: tool({ description: "The date and time on the user's device", input: z.object({}) }),
};
