// What is kept in the host's storage. The fields are stored, so they keep their names.
import type { AuthorizationServerMetadata, OAuthClientInformationMixed } from "@modelcontextprotocol/client";
import { AgentError, type Json } from "../../core/index.ts";
import type { SignInConfig } from "./options.ts";

/** An authorization server as it was when a sign-in began. Codes and refresh tokens go to no other. */
export interface Authority {
  readonly metadata: AuthorizationServerMetadata;
  /** Absent for one of the option `clients`, whose secrets are not copied into storage. */
  readonly client?: OAuthClientInformationMixed;
  /** What the tokens are for, as in RFC 8707. */
  readonly resource: string;
  readonly scope?: string;
}

export interface Tokens {
  /** New at each refresh, even if the server gives the same access token again. */
  readonly id: string;
  readonly access: string;
  readonly refresh?: string;
  readonly refreshAt?: number;
}

/** A sign-in that has begun and not come back yet. */
export interface Attempt {
  readonly state: string;
  readonly codeVerifier: string;
  readonly redirectUrl: string;
  readonly expiresAt: number;
  readonly authority: Authority;
  readonly data?: Json;
}

/** All that is known of one user at one MCP server. */
export interface Account {
  readonly server: string;
  /** That of the last sign-in. It outlives the tokens, and so pins the issuer. */
  readonly authority?: Authority;
  readonly tokens?: Tokens;
  readonly attempts?: readonly Attempt[];
}

/** The sign-in that a user's run last asked for. */
export interface Needed {
  readonly server: string;
  readonly scope?: string;
  readonly resourceMetadataUrl?: string;
}

const hex = (bytes: Uint8Array): string => Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");

export const randomId = (): string => hex(crypto.getRandomValues(new Uint8Array(24)));

/** Stands for a URL in a key, where the URL itself might be too long or hold a secret. */
export async function digestOf(text: string): Promise<string> {
  return hex(new Uint8Array(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(text)), 0, 16));
}

/** `name` is the digest of a server's URL, or "needed". */
export const userKey = (user: string, name: string): string => `mcp/users/${encodeURIComponent(user)}/${name}`;

export const accountKey = async (user: string, server: URL): Promise<string> =>
  userKey(user, await digestOf(server.href));

export function load<T>({ storage }: SignInConfig, key: string): Promise<T | undefined> {
  return callStorage("read", async () => JSON.parse((await storage.get(key)) ?? "null") ?? undefined);
}

/** `undefined` deletes. */
export async function save<T>({ storage }: SignInConfig, key: string, value: T | undefined): Promise<void> {
  await callStorage("write", async () =>
    value === undefined ? storage.delete(key) : storage.set(key, JSON.stringify(value)),
  );
}

/** A database's or a parser's message may quote the value, so only the error's name and code are passed on. */
async function callStorage<T>(verb: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    const { name, code } = Object(error);
    const kind = [name, code].filter((each) => each && /^\w{1,40}$/.test(String(each))).join(" ") || "no Error";
    throw new AgentError("store", `The storage of mcpSignIn() failed on a ${verb} (${kind}).`);
  }
}
