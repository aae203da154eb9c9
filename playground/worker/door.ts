import type { Env } from "./env.ts";
import { accountsIn } from "./models.ts";
import { digest, readCookie, setCookie } from "./visitor.ts";

/** `locked` opens to the access code; `closed` to no one. */
export type Door = "open" | "locked" | "closed";

const LOOPBACK = ["localhost", "127.0.0.1", "[::1]"];

/** Good for one visitor, and until the code changes. */
function passFor(request: Request, code: string): Promise<string> {
  return digest(`${readCookie(request, "visitor")} ${code}`);
}

/** Strangers spend the owner's key only once the owner has said that they may. */
export async function doorFor(request: Request, env: Env): Promise<Door> {
  if (env.ACCESS_CODE) {
    // Digests are compared, so that the time taken tells nothing of the pass.
    const given = await digest(readCookie(request, "pass") ?? "");
    return given === (await digest(await passFor(request, env.ACCESS_CODE))) ? "open" : "locked";
  }
  const isLocal = LOOPBACK.includes(new URL(request.url).hostname);
  return isLocal || String(env.OPEN_TO_ALL) === "true" || accountsIn(env).length === 0 ? "open" : "closed";
}

export async function unlock(request: Request, { ACCESS_CODE: code }: Env): Promise<Response> {
  const given = request.headers.get("x-access-code") ?? "";
  if (!code || (await digest(given)) !== (await digest(encodeURIComponent(code)))) {
    return Response.json({ error: { code: "forbidden", message: "That is not the access code." } }, { status: 403 });
  }
  return Response.json({ ok: true }, { headers: setCookie(request, "pass", await passFor(request, code)) });
}
