import { agent } from "isolane";
import { type ChatClient, chat } from "isolane/client";
import { handler } from "isolane/server";
import { memoryStore, session } from "isolane/session";
import { afterEach, expect, test, vi } from "vitest";
import { anyTool, fakeTime, lines, memoryStorage } from "./support.ts";

const SEEDS = Number(process.env.CHAT_SEEDS ?? 12);
const STEPS = 40;

afterEach(() => {
  vi.restoreAllMocks();
});

const sleep = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

function seeded(seed: number) {
  let state = seed * 7919;
  const next = () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32;
  };
  const int = (below: number) => Math.floor(next() * below);
  return { next, int, pick: <T>(list: readonly T[]) => list[int(list.length)] };
}

/** One conversation on the real handler, with a tool that needs approval. */
function makeWorld(seed: number) {
  const random = seeded(seed);
  let callCount = 0;
  async function generate({ messages }: any, emit: any) {
    await sleep(random.int(300));
    emit({ type: "text", text: "Ok" });
    await sleep(random.int(300));
    const books = messages.at(-1).role === "user" && random.next() < 0.5;
    return { content: books ? [{ type: "tool-call", id: `c${callCount++}`, name: "book", input: {} }] : "Ok" };
  }
  const ran: string[] = [];
  const book = anyTool({ needsApproval: true, execute: (_: unknown, { callId }: any) => void ran.push(callId) });
  const assistant = agent({ model: { id: "sim", generate } as any, tools: { book } });
  const store = memoryStore();
  return {
    random,
    store,
    ran,
    stored: session(assistant, { store, id: "a" }),
    handle: handler({ agent: assistant, store, authorize: () => true, onError() {} }),
    faults: true,
    /** The calls for which a page sent an approval while that was its last answer. */
    approved: new Set<string>(),
    typed: [] as string[],
    withdrawn: new Set<string>(),
    problems: [] as string[],
  };
}
type World = ReturnType<typeof makeWorld>;

/** A tab, on a network that loses requests and replies and cuts streams. `kill` ends it as a reload does. */
function openTab(world: World, storage: ReturnType<typeof memoryStorage>) {
  const fails = (chance: number) => world.faults && world.random.next() < chance;
  const tab = { offline: false, dead: false, lastAnswer: new Map<string, boolean>() };
  async function fetch(url: string, init: RequestInit) {
    if (tab.dead) return new Promise<never>(() => {});
    for (const { callId, approved } of JSON.parse((init.body as string) ?? "{}").answers ?? []) {
      if (approved && !tab.lastAnswer.get(callId)) world.problems.push(`approved ${callId} after denying it`);
      if (approved) world.approved.add(callId);
    }
    await sleep(world.random.int(40));
    if (tab.offline || fails(0.1)) throw new TypeError("lost on the way there");
    const response = await world.handle(new Request(url, init));
    await sleep(world.random.int(40));
    if (tab.dead) return new Promise<never>(() => {});
    if (fails(0.1)) throw new TypeError("lost on the way back");
    const transform = (chunk: unknown, stream: TransformStreamDefaultController) =>
      tab.offline || fails(0.05) ? stream.error(new TypeError("cut")) : stream.enqueue(chunk);
    return new Response(response.body!.pipeThrough(new TransformStream({ transform })), response);
  }
  const ownStorage = {
    getItem: storage.getItem,
    setItem: (key: string, value: string) => tab.dead || storage.setItem(key, value),
    removeItem: (key: string) => tab.dead || storage.removeItem(key),
  };
  const page: ChatClient = chat({ url: "http://localhost:3000", id: "a", fetch, storage: ownStorage, pollMs: 500 });
  page.subscribe(() => {});
  function kill() {
    tab.dead = true;
    page.close();
  }
  return Object.assign(tab, { page, storage, kill });
}
type Tab = ReturnType<typeof openTab>;

/** Does one thing that a person might, and gives the tab that is open afterwards. */
function act(world: World, tab: Tab): Tab {
  const { random, typed } = world;
  const { page } = tab;
  const { messages, pending, outbox } = page.snapshot;
  const type = () => typed[typed.push(`input ${typed.length}.`) - 1]!;
  const click = (action: () => unknown) => [action(), random.next() < 0.3 && action()];
  const choice = random.pick(
    "send send send steer answer answer answer edit stop retry withdraw reload network carryOn".split(" "),
  );
  const [waiting, item] = [random.pick(pending), random.pick(outbox)];
  const target = random.pick(
    messages.filter(({ id, role }) => role === "user" && !outbox.some((each) => each.id === id)),
  );
  if (choice === "send" || choice === "steer" || (choice === "edit" && target)) {
    const text = type();
    click(() => (choice === "edit" ? page.edit(target!.id, text) : page[choice](text)));
  } else if (choice === "answer") {
    const callId = waiting?.call.id ?? [...tab.lastAnswer.keys()].at(-1);
    const approves = !!waiting && random.next() < 0.7;
    if (callId) tab.lastAnswer.set(callId, approves);
    if (callId) click(() => (approves ? page.approve(callId) : page.deny(callId)));
  } else if (choice === "withdraw" && item) {
    world.withdrawn.add(item.input as string);
    void page.withdraw(item.id);
  } else if (choice === "stop" || choice === "retry" || choice === "carryOn") click(page[choice]);
  else if (choice === "network") tab.offline = !tab.offline;
  else if (choice === "reload") {
    tab.kill();
    return openTab(world, tab.storage);
  }
  return tab;
}

async function play(seed: number) {
  const world = makeWorld(seed);
  vi.spyOn(Math, "random").mockImplementation(world.random.next);
  const shared = memoryStorage();
  const tabs = [openTab(world, shared), openTab(world, seed % 2 ? shared : memoryStorage())];
  for (let step = 0; step < STEPS; step++) {
    const at = world.random.int(2);
    tabs[at] = act(world, tabs[at]!);
    await vi.advanceTimersByTimeAsync(world.random.pick([0, 30, 200, 1000, 3000])!);
  }
  world.faults = false;
  for (const tab of tabs) tab.offline = false;
  await vi.advanceTimersByTimeAsync(60_000);

  // An edit takes messages out of the conversation, so it is the log that says what was stored.
  const entries = (await world.store.read("a")) as any[];
  const messagesOf = (kind: string) => entries.flatMap(({ type, message }) => (type === kind ? message : []));
  const joined = messagesOf("message");
  const stillWaiting = messagesOf("steer").filter(({ id }) => !joined.some((each) => each.id === id));
  const stored = lines({ messages: [...joined, ...stillWaiting] });
  const unsent = JSON.stringify(tabs.map(({ page }) => page.snapshot.outbox));
  for (const text of world.typed) {
    const times = stored.filter((line) => line === text).length;
    if (times > 1) world.problems.push(`${text} was stored twice`);
    if (times === 0 && !world.withdrawn.has(text) && !unsent.includes(text)) world.problems.push(`${text} was lost`);
  }
  expect(world.problems).toEqual([]);
  expect(world.ran.filter((id, at) => !world.approved.has(id) || world.ran.indexOf(id) < at)).toEqual([]);
  for (const { page, kill } of tabs) {
    expect(page.snapshot.outbox.filter(({ state }) => state !== "failed")).toEqual([]);
    expect(lines(page.snapshot)).toEqual(lines({ messages: await world.stored.messages() }));
    expect(page.snapshot.status).toMatch(/idle|paused|failed/);
    kill();
  }
}

test.each(Array.from({ length: SEEDS }, (_, at) => at + 1))(
  "two chats on a failing network lose nothing, double nothing and send no approval after its denial (seed %i)",
  (seed) => {
    fakeTime();
    return play(seed);
  },
);
