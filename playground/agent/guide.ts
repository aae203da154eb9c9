import { agent, type Context } from "isolane";
import { type Flow, workflow } from "isolane/workflow";
import * as z from "zod";
import { type App, meter } from "./assistant.ts";
import { SECTIONS } from "./guide-sections.ts";
import { wait } from "./wait.ts";

const writer = agent({
  model: ({ app }: Context<App>) => app.model(),
  instructions: "You write one section of a city guide, in at most two sentences of plain text.",
  budget: async ({ app }) => ({ tokens: await app.quota?.tokensLeft() }),
  middleware: [meter],
});

/** Stands in for a real lookup. */
async function lookUp(city: string, signal: AbortSignal): Promise<string> {
  await wait(1200, signal);
  return `${city} is best seen on foot.`;
}

/** Three agents write a guide side by side, and it is published once a person has signed it off. */
export const guide = workflow({
  name: "guide",
  input: z.object({ city: z.string().trim().min(1).max(80) }),
  async run({ city }, flow: Flow<App>) {
    const notes = await flow.step("look-up", ({ signal }) => lookUp(city, signal), { idempotent: true, retries: 2 });
    const sections = await Promise.all(
      SECTIONS.map(async ({ name, title }) => {
        const { text } = await flow.agent(name, writer, `Write the section "${title}" for ${city}. Notes: ${notes}`);
        return `### ${title}\n\n${text}`;
      }),
    );
    const draft = [`## ${city}`, ...sections].join("\n\n");
    const published = await flow.wait("sign-off", { schema: z.boolean(), data: draft });
    // It is not `idempotent`, so after a crash it would not run again unless a person said so.
    if (published) await flow.step("publish", ({ signal }) => wait(800, signal));
    return { published, draft };
  },
});
