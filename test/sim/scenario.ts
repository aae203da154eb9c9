import { simulatedAgent } from "./agent.ts";
import { unreported } from "./background.ts";
import { checkHistory } from "./checks.ts";
import { type Conversation, openConversation, waitingIn } from "./conversation.ts";
import { network } from "./network.ts";
import { act, machine, spawn } from "./process.ts";
import { database } from "./store.ts";
import { openPage, type Page } from "./users/page.ts";
import { plainUser } from "./users/plain.ts";
import { newInput } from "./users/run.ts";
import { type Host, sessionAction, sessionOn, sessionRun } from "./users/session.ts";
import type { World } from "./world.ts";

/** Longer than any wait that the source has: a client gives a silent stream a minute. */
const PATIENCE_MS = 120_000;

/** Users act while faults strike. Then the faults end, and every conversation must come to a clean finish. */
export async function scenario(world: World) {
  const { random, clock, storeHas } = world;
  const connect = database(world);
  const some = <T>(most: number, make: () => T) => Array.from({ length: random.int(1, most) }, make);

  function bootHost(role: string, mortal = true): Host {
    const process = spawn(world, role, { mortal });
    const onError = (error: any) =>
      error instanceof process.lib.AgentError
        ? world.note?.(process.name, `reports ${error.message}`)
        : world.fail("exception", `${process.name} reported ${error?.stack ?? error}`);
    const options = { app: world.appFor, onError, pollMs: 100, background: { concurrency: world.backgroundLimit } };
    return { process, agent: simulatedAgent(world, process, world.hasBackground), store: connect(process), options };
  }

  function bootServer() {
    const host = bootHost("server");
    const { process, agent, store } = host;
    const options = {
      ...host.options,
      agent,
      store,
      // With a `callerKey`, the rest of a caller may differ from one request to the next.
      authorize: ({ headers }: Request) => ({
        caller: { name: headers.get("x-user"), token: world.hasCallerKey ? world.serial() : 0 },
      }),
      callerKey: world.hasCallerKey ? ({ name }: any) => name : undefined,
      heartbeatMs: 700,
    };
    return { ...host, handle: process.lib.handler(options) };
  }

  const servers = some(3, () => machine(bootServer));
  const steady = machine(() => bootHost("steady", false));

  function bootPage(conversation: Conversation, local: boolean) {
    if (local) {
      const host = bootHost("tab");
      const link = { session: sessionOn(host, conversation), app: world.ticket(conversation) };
      return { ...openPage(world, conversation, host.process, link), kind: "local" as const };
    }
    const process = spawn(world, "page");
    const caller = random.pick(["ann", "bob"]);
    const link = { url: "https://chat.test/", id: conversation.id, fetch: network(world, process, caller, servers) };
    return { ...openPage(world, conversation, process, link, caller), kind: "served" as const };
  }

  function pageAction(pages: readonly (() => Page)[]) {
    const page = random.pick(pages)();
    const waiting = random.pick(page.pending());
    if (!waiting || random.chance(0.2)) return page.act();
    const rival = world.fault("user", "user: double answer") && random.pick(pages)().answer(waiting);
    return Promise.all([rival, page.answer(waiting)]);
  }

  async function until(condition: () => unknown, meanwhile?: () => Promise<unknown>) {
    const deadline = clock.now + PATIENCE_MS;
    for (let wait = 50; !condition() && clock.now < deadline; wait = Math.min(wait * 2, 5000)) {
      await meanwhile?.();
      await clock.sleep(wait);
    }
  }

  /** Most servers start again with the new tools, and the rest go on with the old ones. */
  function mayDeploy(conversation: Conversation) {
    if (!conversation.open && waitingIn(conversation).length === 0) return;
    if (world.mayDeploy()) for (const server of servers) if (random.chance(0.8)) server().process.crash();
  }

  function onServer(name: string, conversation: Conversation, work: (session: any) => Promise<unknown>) {
    const host = random.pick(servers)();
    return act(world, host.process, `${name} ${conversation.id}`, () => work(sessionOn(host, conversation)));
  }

  async function fork(original: Conversation) {
    const copy = openConversation(world, true, original);
    await onServer("fork", original, (session) => session.fork(copy.id));
    const user = storedUsers("session", copy);
    stored.push(user);
    await user.act();
  }

  /** Cancels the calls that wait for an answer. Every outcome must then enter, and the session come to rest. */
  async function finishBackground(conversation: Conversation, sendInput: () => Promise<unknown>) {
    const { process } = steady();
    const session = sessionOn(steady(), conversation);
    const isOver = () => unreported(conversation).length === 0 && !conversation.open;
    await until(isOver, async () => {
      for (const { callId, pending } of unreported(conversation)) {
        if (pending.length > 0) await act(world, process, `cancel ${callId}`, () => session.cancel(callId));
      }
      // An outcome waits behind the conversation's own approvals, which new input denies.
      if (conversation.messages.some(({ status }) => status === "pending")) await sendInput();
      await sessionRun(world, conversation, steady(), "recover");
    });
    if (!isOver()) world.fail("progress", `the outcome of ${unreported(conversation)[0]?.callId} never entered`);
    await act(world, process, `idle ${conversation.id}`, session.idle);
  }

  function storedUsers(kind: string, conversation = openConversation(world, true)) {
    const pages = kind === "session" ? [] : some(2, () => machine(() => bootPage(conversation, kind === "local")));
    const { lock, watch } = storeHas;
    world.count(lock ? `store: lock ${watch ? "and watch" : "only"}` : `store: ${watch ? "watch only" : "neither"}`);

    function nextAction(): Promise<unknown> {
      mayDeploy(conversation);
      if (conversation.log.length > 0) {
        if (world.fault("user", "user: delete")) return onServer("delete", conversation, (session) => session.delete());
        if (world.fault("user", "user: fork")) return fork(conversation);
      }
      const direct = pages.length === 0 || random.chance(0.15);
      return direct ? sessionAction(world, conversation, servers) : pageAction(pages);
    }

    return {
      act: nextAction,
      async play() {
        for (let actions = random.int(2, 5); actions > 0; actions--) {
          await clock.sleep(random.int(0, 30));
          await Promise.race([nextAction(), clock.sleep(random.chance(0.4) ? random.int(0, 150) : 700)]);
        }
      },
      /** Done before the last run, as a tab that opens on a store with no lock takes over any run that it finds. */
      reload: () => pages.map((page) => page()),
      recover: () => conversation.open && sessionRun(world, conversation, steady(), "recover"),
      isOpen: () => conversation.open,
      async finish() {
        const { marker } = conversation;
        const open = pages.map((page) => page());
        const run = () => sessionRun(world, conversation, steady(), "run", newInput(world, conversation));
        if (unreported(conversation).length > 0) await finishBackground(conversation, run);
        const result = await run();
        if (result?.status !== "completed") return world.fail("progress", `${marker} cannot finish: ${result?.status}`);
        // A steer that names its caller waits for a run of that caller.
        const isLeftOut = [...conversation.steers.values()].some(({ author }) => author === undefined);
        if (isLeftOut) world.fail("progress", `a steer never entered ${marker}`);
        const stored = await steady().process.track<any>(sessionOn(steady(), conversation).messages());
        checkHistory(world, conversation, stored, "the store");
        if (JSON.stringify(stored.map(idAndStatus)) !== JSON.stringify(result.messages.map(idAndStatus))) {
          world.fail("agreement", `the last result of ${marker} differs from the store`);
        }
        await until(() => open.every((page) => !page.difference(stored)));
        for (const page of open) {
          const difference = page.difference(stored);
          if (difference) world.fail("agreement", `${page.process.name} ${difference}`);
          else world.count(`chat: ${page.kind}, agrees with the store`);
        }
        await Promise.all(open.map((page) => page.close()));
      },
    };
  }

  // Small worlds are quick, and their traces can be read. The number of seeds makes up the breadth.
  const kinds = random.pick([
    ["plain"],
    ["plain", "plain"],
    ["session"],
    ["session"],
    ["session"],
    ["served"],
    ["served"],
    ["local"],
  ]);
  if (random.chance(0.12)) kinds.push(...some(3, () => random.pick(["plain", "session", "served"])));
  const stored = kinds.filter((kind) => kind !== "plain").map((kind) => storedUsers(kind));
  const plain = kinds
    .filter((kind) => kind === "plain")
    .map(() => plainUser(world, openConversation(world, false), steady()));
  await Promise.all([...stored, ...plain].map((user) => user.play()));

  world.calm = true;
  world.note?.("world", "the faults end");
  for (const user of stored) user.reload();
  // Long enough for a slow write to land, or one that has failed.
  await clock.sleep(1300);
  const quiet = () => world.actions.size === 0 && !stored.some((user) => user.isOpen());
  await until(quiet, () => Promise.all(stored.map((user) => user.recover())));
  if (!quiet())
    return world.fail("progress", `never ends: ${[...world.actions].map(({ name }) => name).join(", ") || "a run"}`);
  await Promise.all([...stored, ...plain].map((user) => user.finish()));

  const busy = () => [...world.processes].find((process) => process.busy > 0);
  await until(() => !busy());
  if (busy()) world.fail("stop", `${busy()!.name} still has a run, a stream or a lock open`);
}

const idAndStatus = ({ id, status }: any) => [id, status];
