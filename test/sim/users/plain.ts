import { simulatedAgent } from "../agent.ts";
import { checkMessage } from "../checks.ts";
import type { Conversation } from "../conversation.ts";
import { act, type Process } from "../process.ts";
import { simulatedModel } from "../provider.ts";
import type { World } from "../world.ts";
import { answerTo, newInput, watchedRun } from "./run.ts";

/** Keeps a history itself, and runs the agent on it. */
export function plainUser(world: World, conversation: Conversation, { process }: { process: Process }) {
  const { random } = world;
  let agent = simulatedAgent(world, process);
  let last: any = { messages: [], pending: [] };

  function ask() {
    const answered = last.pending.filter(() => !world.calm && random.chance(0.8));
    const answers = answered.map((waiting: any) => {
      const answer: any = answerTo(world, conversation, waiting);
      world.calls.get(waiting.call.input.n)!.approved = answer.approved ?? true;
      return answer;
    });
    return answers.length > 0 ? { answers } : [{ type: "text", text: newInput(world, conversation) }];
  }

  async function turn() {
    if (last.pending.length > 0 && world.mayDeploy()) agent = simulatedAgent(world, process);
    const input: any = ask();
    const history = random.chance(0.5) ? JSON.parse(JSON.stringify(last.messages)) : [...last.messages];
    const model = random.chance(0.3) ? simulatedModel(world, process) : undefined;
    const middleware = random.chance(0.2) ? [process.lib.compaction()] : [];
    const result = await watchedRun(world, process, conversation, (options) => {
      const all = { ...options, history, middleware, ...(model && { model }) };
      const begun = random.chance(0.5) ? agent.stream(input, all) : agent.run(input, all);
      // What the caller changes from here on must not reach the run, and must not have been frozen by it.
      const late = { type: "text", text: "@caller@" };
      const changed = [
        Reflect.set(history, history.length, { role: "user", content: [late] }),
        input.answers ? Reflect.set(input.answers[0], "result", late.text) : Reflect.set(input[0], "text", late.text),
      ];
      if (changed.includes(false)) world.fail("isolation", "a run froze what its caller passed in");
      return begun;
    });
    if (!result) return world.fail("history", "a run failed, and gave no messages");
    for (const message of result.newMessages) checkMessage(world, conversation, message, result.messages);
    const kept = new Set(result.messages.map(({ id }: any) => id));
    if (last.messages.some(({ id }: any) => !kept.has(id))) world.fail("history", "a run lost a message");
    last = result;
  }

  return {
    async play() {
      for (let turns = random.int(1, 3); turns > 0; turns--) {
        await world.clock.sleep(random.int(0, 30));
        await act(world, process, `runs ${conversation.marker}`, turn);
      }
    },
    async finish() {
      await act(world, process, `finishes ${conversation.marker}`, turn);
      if (last.status !== "completed") world.fail("progress", `${conversation.marker} cannot finish: ${last.status}`);
    },
  };
}
