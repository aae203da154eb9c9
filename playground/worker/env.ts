import type { routeAgent, routeWorkflow } from "isolane/cloudflare";
import type { d1, r2Files } from "isolane/session";

/** See wrangler.toml. */
interface Bindings {
  readonly CONVERSATION: Parameters<typeof routeAgent>[1];
  readonly GUIDE: Parameters<typeof routeWorkflow>[1];
  readonly DB: Parameters<typeof d1>[0];
  readonly FILES: Parameters<typeof r2Files>[0];
}

/** See .dev.vars.example. */
export type Setting =
  | `${"OPENAI" | "ANTHROPIC" | "GEMINI"}_${"API_KEY" | "BASE_URL" | "MODEL" | "PRICE"}`
  | "MODEL"
  | "PRICE"
  | "DAILY_TOKENS"
  | "ACCESS_CODE"
  | "OPEN_TO_ALL"
  | "STAFF_SECRET";

export type Env = Bindings & Partial<Record<Setting, string>>;
