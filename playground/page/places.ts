/** A conversation lives on the server or in this browser for good, and its id says which. So does a model's. */
export const IN_BROWSER = "browser.";
export const BROWSER_DEMO = `${IN_BROWSER}demo`;
export const OWN_KEY = `${IN_BROWSER}own`;

export const CHAT_URL = "/api/chat";

export function isInBrowser(id: string): boolean {
  return id.startsWith(IN_BROWSER);
}

export const loadBrowserAgent = () => import("./browser-agent.ts");

export async function deleteConversation(id: string): Promise<void> {
  if (isInBrowser(id)) return (await loadBrowserAgent()).remove(id);
  const { ok } = await fetch(`${CHAT_URL}/${encodeURIComponent(id)}`, { method: "DELETE" });
  if (!ok) throw new Error("The server refused.");
}
