import { AgentError, agent, jsonSchema, type Store, subagent, textOf, tool } from "isolane";
import { handler } from "isolane/server";
import { session } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { job, workflow } from "isolane/workflow";

/** Lets time pass. A test gives one that moves a fake clock. */
export type Pass = (ms: number) => void;

const price = { input: 2, output: 10 };
const input = jsonSchema({ type: "object" });
const call = (name: string, given: Record<string, string | number>) => ({ id: name, name, input: given });

const taking = (pass: Pass, ms: number, result: () => unknown) => () => {
  pass(ms);
  return result();
};

export function shopAgent(pass: Pass = () => {}) {
  const work = (ms: number, result: () => unknown, more = {}) =>
    tool({ description: "Does it", input, execute: taking(pass, ms, result), ...more });
  const model = (id: string, ms: number, reply: (said: string, last: any) => object) =>
    scriptedModel(
      ({ messages }) => {
        pass(ms + 40 * messages.length);
        const usage = { input: 400 + 150 * messages.length, output: 60 };
        return { usage, ...reply(textOf(messages.at(-1)), messages.at(-1)) };
      },
      { id, price },
    );
  const policy = agent({
    model: model("small-model", 420, (_, { role }) =>
      role === "user" ? { calls: [call("search_docs", { query: "damaged on arrival" })] } : { text: "Refund in full." },
    ),
    tools: { search_docs: work(310, () => "Damaged goods are refunded in full within 30 days.") },
  });
  const script = (said: string, { role, name, notice }: any): object => {
    if (notice) return { text: "Your invoice is ready." };
    if (said.includes("\n")) return { text: "Cleo asked after a parcel, and the courier did not answer." };
    if (name === "find_order") return { calls: [call("check_policy", { task: "A kettle came with a cracked lid." })] };
    if (name === "check_policy") return { calls: [call("refund", { order: 1042, amount: 39 })] };
    if (name === "refund") return { text: "I have refunded $39 to your card." };
    if (role === "tool") return { text: name === "track" ? "The courier does not answer." : "It is on its way." };
    if (said.includes("kettle")) return { calls: [call("find_order", { order: 1042 })] };
    if (said.includes("invoice")) return { calls: [call("make_invoice", { order: 1042 })] };
    if (said.includes("parcel")) return { calls: [call("track", { parcel: "GB-77" })] };
    if (said.includes("outage")) return { error: new AgentError("provider", "The provider is overloaded.") };
    return { text: `You said: ${said.slice(0, 40)}` };
  };
  return agent({
    model: model("large-model", 780, script),
    tools: {
      find_order: work(140, () => ({ item: "Kettle", paid: 39 })),
      check_policy: subagent(policy, { description: "Knows the returns policy" }),
      refund: work(620, () => "Refunded.", { needsApproval: true }),
      make_invoice: work(2100, () => "invoice-1042.pdf", { background: true }),
      track: work(1500, () => {
        throw new Error("The courier's API answered 503");
      }),
    },
  });
}

export const COMPLAINT = "My kettle arrived with a cracked lid. Order 1042.";

/** Fills a store with a shop's day, all written by the real code. */
export async function fillShop(store: Store, pass: Pass): Promise<void> {
  const assistant = shopAgent(pass);
  const handle = handler({ agent: assistant, store, authorize: () => false, onError: () => {} });
  const own = (id: string) => session(assistant, { store, id });

  await handle.conversation("chat/ann").send(COMPLAINT, { caller: "ann" });
  pass(14 * 60_000);
  await handle.conversation("chat/ann").answer({ callId: "refund", approved: true }, { caller: "staff-17" });
  pass(20_000);
  await own("chat/ann").run("Thanks. Can you send the invoice?");
  await own("chat/ann").idle();

  await handle.conversation("chat/ben").send(COMPLAINT, { caller: "ben" });

  pass(86_400_000);
  await own("chat/cleo").run("Where is my parcel?");
  const slip = await own("chat/cleo").run("Sorry, wrong window");
  await own("chat/cleo").rewind(slip.messages.at(-2)!.id);
  await own("chat/cleo").run("Please keep trying.");
  await own("chat/cleo").compact();
  await own("chat/cleo")
    .run("Is there an outage?")
    .catch(() => {});

  let tries = 0;
  const returns = workflow({
    name: "returns",
    async run(_, flow) {
      const load = taking(pass, 700, () => (tries++ === 0 ? Promise.reject(new Error("Timed out")) : { order: 1042 }));
      await flow.step("load", load, { retries: 1 });
      await flow.agent("decide", assistant, COMPLAINT);
      await flow.wait("parcel-back");
      await flow.step("restock", () => pass(900));
      return "done";
    },
  });
  const done = job(returns, { store, id: "job/return-1042" });
  await done.run({ order: 1042 });
  pass(5 * 60_000);
  await done.resume([{ callId: "decide/refund", approved: true }]);
  pass(2 * 86_400_000);
  await done.send("parcel-back", { weight: 1.2 });
  await done.run({ order: 1042 });
}
