import { tool } from "isolane";
import * as z from "zod";

// zod would otherwise try `new Function`, which the page's content security policy forbids.
z.config({ jitless: true });

const city = z.string().max(80);

/** Stands in for a real request. */
function wait(ms: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(resolve, ms);
    signal.addEventListener("abort", () => {
      clearTimeout(timer);
      reject(signal.reason);
    });
  });
}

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
      await wait(600, signal);
      return { city, nights, euros: nights * 120 };
    },
  }),

  research: tool({
    description: "Reads ten sources on a topic, which takes a while (made up)",
    input: z.object({ topic: z.string() }),
    idempotent: true,
    async execute({ topic }, { signal, emit }) {
      for (let source = 1; source <= 10; source++) {
        emit(`Reading source ${source} of 10`);
        await wait(1500, signal);
      }
      return `All ten sources speak well of ${topic}.`;
    },
  }),

  // With no `execute`, it is the page that answers.
  local_time: tool({ description: "The date and time on the user's device", input: z.object({}) }),
};
