import { checkMarkers, textIn } from "../checks.ts";
import type { Conversation } from "../conversation.ts";
import { act, type Process } from "../process.ts";
import type { World } from "../world.ts";
import { answerTo, newInput } from "./run.ts";

export type Page = ReturnType<typeof openPage>;

/** A `chat` with a subscriber. `link` is its `{ url, id, fetch }` or its `{ session, app }`, with no `caller`. */
export function openPage(world: World, conversation: Conversation, process: Process, link: object, caller?: string) {
  const { random } = world;
  const { marker } = conversation;
  const asked = new Set<number>();

  function ask({ n }: any) {
    if (asked.size === asked.add(n).size) world.fail("once", `${process.name} ran the page tool ${n} twice`);
    world.count("chat: page tool");
    return `page of ${marker}`;
  }

  const chat = process.lib.chat({ ...link, pollMs: 1500, tools: random.chance(0.5) ? { ask } : {} });
  process.busy++;
  chat.subscribe(({ messages, status }: any) => {
    if (status === "reconnecting") world.count("chat: reconnecting");
    checkMarkers(world, conversation, messages.map(textIn).join(), "a page");
    if (new Set(messages.map(({ id }: any) => id)).size < messages.length) {
      world.fail("agreement", `${process.name} shows a message twice`);
    }
  });

  const perform = (name: string, ...given: unknown[]) =>
    act(world, process, `${name} ${marker} ${JSON.stringify(given)}`, () => chat[name](...given));

  return {
    process,
    answer(waiting: any) {
      const { callId, approved, always, result }: any = answerTo(world, conversation, waiting);
      if (result) return perform("answer", callId, result);
      return approved ? perform("approve", callId, { always }) : perform("deny", callId);
    },
    pending: (): any[] => chat.snapshot.pending,
    act() {
      const { status, messages, background } = chat.snapshot;
      if (background.length > 0 && random.chance(0.3)) {
        world.count("chat: cancelled a call");
        return perform("cancel", random.pick<any>(background).callId);
      }
      const target = random.pick<any>(
        messages.filter(({ id, role }: any) => role === "user" && conversation.seen.has(id)),
      );
      if (status === "failed" && random.chance(0.6)) return perform("retry");
      const choice = random.pick(
        status === "running" ? ["stop", "stop", "steer", "steer", "send", "edit"] : ["send", "send", "send", "edit"],
      );
      if (choice === "stop") return perform(choice);
      if (choice === "steer") return perform(choice, newInput(world, conversation, choice, caller));
      const input = newInput(world, conversation, "input", caller);
      return choice === "edit" && target ? perform(choice, target.id, input) : perform("send", input);
    },
    /** How the page differs from the stored history, if it does. */
    difference(stored: readonly any[]) {
      const { messages, pending, status } = chat.snapshot;
      const gist = (list: readonly any[]) =>
        list
          .map((each) => `${each.id} ${each.status ?? ""} ${each.role === "tool" || each.notice ? "" : textIn(each)}`)
          .join(" | ");
      if (gist(messages) !== gist(stored)) return `shows\n  ${gist(messages)}\nand the store has\n  ${gist(stored)}`;
      if (pending.length > 0) return "still waits for an answer";
      return status === "idle" || status === "failed" ? undefined : `is still ${status}`;
    },
    async close() {
      chat.close();
      await process.sleep(100);
      process.busy--;
    },
  };
}
