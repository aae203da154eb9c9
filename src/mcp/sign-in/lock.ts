import { AgentError } from "../../core/index.ts";
import type { SignInConfig } from "./options.ts";
import { load, randomId, save } from "./records.ts";

/** Longer than a request to an authorization server may take. It frees the key of a process that has died. */
const LEASE_MS = 20_000;
const MAX_WAIT_MS = 30_000;
const SETTLE_MS = 50;

interface Lease {
  readonly owner: string;
  readonly until: number;
}

const sleep = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * Runs `work` while nobody else holds `key`. While it waits it asks `shortcut`, and gives any value that comes from
 * there instead. Waiters poll, since in a Worker one request must not wait on another's promise.
 */
export async function withLock<T>(
  config: SignInConfig,
  key: string,
  work: () => Promise<T>,
  shortcut?: () => Promise<T | undefined>,
): Promise<T> {
  const leaseKey = `${key}/lock`;
  if (config.lock) return withHostLock(config.lock, leaseKey, work);
  const deadline = Date.now() + MAX_WAIT_MS;
  for (let delay = SETTLE_MS; Date.now() < deadline; delay = Math.min(delay * 1.5, 500)) {
    const done = await tryWithLease(config, leaseKey, work);
    if (done) return done.value;
    await sleep(delay);
    const value = await shortcut?.();
    if (value !== undefined) return value;
  }
  throw new AgentError("timeout", `Another request has held this sign-in's lock for ${MAX_WAIT_MS} ms.`);
}

async function withHostLock<T>(
  lock: NonNullable<SignInConfig["lock"]>,
  key: string,
  work: () => Promise<T>,
): Promise<T> {
  let done: { value: T } | undefined;
  await lock(key, async () => {
    done = { value: await work() };
  });
  if (done) return done.value;
  throw new AgentError("config", 'The "lock" of mcpSignIn() must call its second argument, and wait for it.');
}

/** `undefined` if the lease is taken. */
async function tryWithLease<T>(
  config: SignInConfig,
  key: string,
  work: () => Promise<T>,
): Promise<{ value: T } | undefined> {
  const { leases } = config;
  if ((leases.get(key) ?? 0) > Date.now()) return undefined;
  leases.set(key, Date.now() + LEASE_MS);
  let isOwner = false;
  try {
    isOwner = await takeLease(config, key);
    return isOwner ? { value: await work() } : undefined;
  } finally {
    // A lease that cannot be deleted runs out.
    if (isOwner) await save(config, key, undefined).catch(() => {});
    leases.delete(key);
  }
}

/**
 * Fischer's algorithm, since the storage has no conditional write. Whoever else saw the lease free has written by the
 * time it is read again, and only the last writer goes on. The wait grows with the storage's own delay.
 */
async function takeLease(config: SignInConfig, key: string): Promise<boolean> {
  const began = Date.now();
  if (((await load<Lease>(config, key))?.until ?? 0) > began) return false;
  const owner = randomId();
  await save<Lease>(config, key, { owner, until: began + LEASE_MS });
  await sleep(Math.min(SETTLE_MS + 2 * (Date.now() - began), LEASE_MS / 4));
  return (await load<Lease>(config, key))?.owner === owner;
}
