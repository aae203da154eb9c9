import { A2A_PROTOCOL_VERSION } from "@a2a-js/sdk";
import { assertValid, rules } from "../../extension/index.ts";

/** An agent card, in the protocol's JSON. Any other of its fields, such as `securitySchemes`, is served as given. */
export interface A2aCard {
  readonly name: string;
  readonly description: string;
  /** Where clients post their requests. Default: the URL under which the card was asked for. */
  readonly url?: string;
  /** The agent's own version. Default "1.0.0". */
  readonly version?: string;
  /** Default: one skill, with the agent's name and description. */
  readonly skills?: readonly Readonly<{
    id: string;
    name: string;
    description: string;
    tags: readonly string[];
    examples?: readonly string[];
  }>[];
  readonly [field: string]: unknown;
}

export const CARD_PATH = "/.well-known/agent-card.json";

export function checkCard(card: A2aCard): void {
  assertValid('"card" in the options of a2aHandler()', card, rules.object);
  for (const key of ["name", "description"]) assertValid(`"${key}" in the card`, card[key], rules.string);
  assertValid('"url" in the card', card.url, ["an absolute URL", (url) => !url || URL.canParse(url as string)]);
}

export function cardFor({ url, ...card }: A2aCard, request: Request): object {
  const { origin, pathname } = new URL(request.url);
  const endpoint = url ?? origin + (pathname.slice(0, -CARD_PATH.length) || "/");
  return {
    version: "1.0.0",
    supportedInterfaces: [{ url: endpoint, protocolBinding: "JSONRPC", protocolVersion: A2A_PROTOCOL_VERSION }],
    capabilities: { streaming: true, pushNotifications: false },
    defaultInputModes: ["text/plain", "application/json"],
    defaultOutputModes: ["text/plain", "application/json"],
    skills: [{ id: "default", name: card.name, description: card.description, tags: ["general"] }],
    ...card,
  };
}
