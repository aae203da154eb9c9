const YEAR_S = 365 * 24 * 60 * 60;

export function readCookie(request: Request, name: string): string | undefined {
  return new RegExp(`(?:^|; *)${name}=([\\w-]{32,64})(?:;|$)`).exec(request.headers.get("cookie") ?? "")?.[1];
}

export function setCookie(request: Request, name: string, value: string): Record<string, string> {
  const secure = request.url.startsWith("https:") ? "; Secure" : "";
  return { "set-cookie": `${name}=${value}; Path=/; Max-Age=${YEAR_S}; HttpOnly; SameSite=Lax${secure}` };
}

export async function digest(text: string): Promise<string> {
  const bytes = new Uint8Array(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(text)));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** The ids of a visitor's conversations begin with this. It gives nothing away of the secret in their cookie. */
export async function prefixOf(secret: string): Promise<string> {
  return `${(await digest(secret)).slice(0, 32)}.`;
}

/** Who is asking, as the prefix of their conversations' ids. Put your own sign-in here. */
export async function visitorOf(request: Request): Promise<string | undefined> {
  const secret = readCookie(request, "visitor");
  return secret && prefixOf(secret);
}

/** The visitor whom a conversation belongs to. */
export function ownerOf(id: string): string {
  return id.slice(0, id.indexOf(".") + 1);
}
