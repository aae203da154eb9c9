import type { routeAgent } from "isolane/cloudflare";

type Setting = "API_KEY" | "BASE_URL" | "MODEL" | "PRICE";

/** See .dev.vars.example. */
export type Env = { readonly CONVERSATION: Parameters<typeof routeAgent>[1] } & Partial<
  Record<`${"OPENAI" | "ANTHROPIC" | "GEMINI"}_${Setting}` | "MODEL" | "PRICE" | "ACCESS_CODE" | "OPEN_TO_ALL", string>
>;
