import type { Env } from "./env.ts";
import { errorReply, refusal } from "./errors.ts";
import { accountsIn } from "./models.ts";
import { digest, readCookie, setCookie } from "./visitor.ts";

/** `locked` opens to its code; `closed` to no one. */
export type Door = "open" | "locked" | "closed";

const LOOPBACK = ["localhost", "127.0.0.1", "[::1]"];

const locks = {
  visitor: { setting: "ACCESS_CODE", cookie: "pass", name: "access code" },
  staff: { setting: "STAFF_SECRET", cookie: "staff", name: "staff secret" },
} as const;

type Role = keyof typeof locks;

const isLocal = (request: Request): boolean => LOOPBACK.includes(new URL(request.url).hostname);

/** Good for one visitor, and until the code changes. */
function passFor(request: Request, code: string): Promise<string> {
  return digest(`${readCookie(request, "visitor")} ${code}`);
}

/** Digests are compared, so that the time taken tells nothing of the secret. */
async function isSame(given: string, secret: string): Promise<boolean> {
  return (await digest(given)) === (await digest(secret));
}

async function tryPass(request: Request, role: Role, code: string): Promise<Door> {
  const given = readCookie(request, locks[role].cookie) ?? "";
  return (await isSame(given, await passFor(request, code))) ? "open" : "locked";
}

/** Strangers spend the owner's key only once the owner has said that they may. */
export async function doorFor(request: Request, env: Env): Promise<Door> {
  if (env.ACCESS_CODE) return tryPass(request, "visitor", env.ACCESS_CODE);
  return isLocal(request) || String(env.OPEN_TO_ALL) === "true" || accountsIn(env).length === 0 ? "open" : "closed";
}

/** Staff see every conversation. An access code or `OPEN_TO_ALL` means that strangers come, whatever host they name. */
export async function staffDoorFor(request: Request, env: Env): Promise<Door> {
  if (env.STAFF_SECRET) return tryPass(request, "staff", env.STAFF_SECRET);
  return isLocal(request) && !env.ACCESS_CODE && String(env.OPEN_TO_ALL) !== "true" ? "open" : "closed";
}

export function assertOpen(door: Door, role: Role): void {
  if (door === "locked") throw refusal(401, "locked", `This needs the ${locks[role].name}.`);
  if (door === "closed") throw refusal(403, "closed", "This is closed.");
}

export async function unlock(request: Request, env: Env, role: Role = "visitor"): Promise<Response> {
  const { setting, cookie, name } = locks[role];
  const code = env[setting];
  if (!code || !(await isSame(request.headers.get("x-access-code") ?? "", encodeURIComponent(code)))) {
    return errorReply(refusal(403, "forbidden", `That is not the ${name}.`));
  }
  return Response.json({ ok: true }, { headers: setCookie(request, cookie, await passFor(request, code)) });
}
