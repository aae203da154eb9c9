import { unreported } from "../background.ts";
import { checkHistory, textIn } from "../checks.ts";
import { type Conversation, waitingIn } from "../conversation.ts";
import { act, type Process } from "../process.ts";
import type { World } from "../world.ts";
import { answerTo, newInput, watchedRun } from "./run.ts";

export interface Host {
  readonly process: Process;
  readonly agent: any;
  readonly store: unknown;
  /** What its sessions and its handler share. */
  readonly options: object;
}

export function sessionOn({ process, agent, store, options }: Host, { id }: Conversation) {
  return process.lib.session(agent, { ...options, store, id });
}

export async function sessionRun(
  world: World,
  conversation: Conversation,
  host: Host,
  method: string,
  input?: any,
  abortAfterMs?: number,
) {
  let result: any;
  await act(world, host.process, `${method} ${conversation.marker} ${JSON.stringify(input) ?? ""}`, async () => {
    const begin = sessionOn(host, conversation)[method];
    const given = input === undefined ? [] : [input];
    result = await watchedRun(world, host.process, conversation, (options) => begin(...given, options), abortAfterMs);
    if (result?.status !== "completed" && result?.status !== "paused") return;
    const lost = result.newMessages.find(({ id }: any) => !conversation.seen.has(id));
    if (lost) world.fail("honesty", `a run is ${result.status}, and "${textIn(lost)}" is not in the store`);
  });
  return result;
}

/** Does one thing to a session, from any of the hosts. */
export function sessionAction(world: World, conversation: Conversation, hosts: readonly (() => Host)[]) {
  const { random } = world;
  const host = random.pick(hosts)();
  const session = sessionOn(host, conversation);
  const run = (method: string, input?: any, on = host) => sessionRun(world, conversation, on, method, input);
  const other = (name: string, work: () => Promise<unknown>) =>
    act(world, host.process, `${name} ${conversation.marker}`, work);

  const background = random.pick(unreported(conversation));
  if (background && random.chance(0.2)) return other("cancel", () => session.cancel(background.callId));

  const waiting = waitingIn(conversation);
  if (waiting.length > 0 && random.chance(0.8)) {
    const answers = () =>
      waiting.filter((_, at) => at === 0 || random.chance(0.7)).map((each) => answerTo(world, conversation, each));
    if (world.fault("user", "user: abort just after an answer")) {
      // Often late enough for the answer to be stored, and too early for its tool to start.
      return sessionRun(world, conversation, host, "resume", answers(), random.int(10, 25)).then(() =>
        run("carryOn", undefined, random.pick(hosts)()),
      );
    }
    const rival = world.fault("user", "user: double answer") && run("resume", answers(), random.pick(hosts)());
    return Promise.all([rival, run("stream", { answers: answers() })]);
  }

  const target = random.pick(conversation.messages.filter(({ role }) => role === "user"));
  const choices = conversation.open
    ? ["recover", "recover", "recover", "stop", "stop", "steer", "steer", "run", "rewind", "messages"]
    : ["run", "run", "stream", "stream", "steer", "rewind", "compact", "carryOn"];
  const fellShort = !conversation.open && ["failed", "aborted", "limit"].includes(conversation.status!);
  if (fellShort && random.chance(0.6)) return run("carryOn");
  const choice = target ? random.pick(choices) : "run";
  if (choice === "run" || choice === "stream") return run(choice, newInput(world, conversation));
  if (choice === "recover" || choice === "carryOn") return run(choice);
  if (choice === "stop") return other(choice, () => session.stop());
  if (choice === "steer") return other(choice, () => session.steer(newInput(world, conversation, "steer")));
  if (choice === "rewind") return other(choice, () => session.rewind(target.id));
  if (choice === "compact") return other(choice, () => session.compact({ app: world.ticket(conversation) }));
  return other(choice, async () => checkHistory(world, conversation, await session.messages(), "session.messages()"));
}
