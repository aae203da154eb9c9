import { checkMarkers } from "./checks.ts";
import type { Process } from "./process.ts";
import { never, type Ticket, type World } from "./world.ts";

const shape = { type: "object", properties: { n: { type: "number" }, note: { type: "string" } } };

/** Lets a partial input through, so that only the loop stands between half an input and the tool. */
const input = {
  "~standard": {
    validate: (value: any) => (value.note === 0 ? { issues: [{ message: "note must be text" }] } : { value }),
    jsonSchema: { input: () => shape },
  },
};

/** `path` names the sub-agents that these tools lie under, as in "helper/". */
export function simulatedTools(world: World, process: Process, path: string) {
  const { random } = world;
  const { name: who } = process;

  function checkStart(name: string, given: any, ctx: any) {
    const ticket: Ticket = ctx.app;
    const { conversation } = ticket;
    const call = world.calls.get(given.n);
    const subject = `${path}${name} ${given.n} (${ctx.callId})`;
    world.note?.(who, `run ${ticket.id} starts ${subject}`);
    checkMarkers(world, conversation, JSON.stringify([given, ctx.messages.at(-1)]), "a tool's context");
    if (!Object.isFrozen(ctx)) world.fail("isolation", `the context of ${subject} is not frozen`);
    if (ticket.stopped || ctx.signal.aborted) world.fail("stop", `${subject} started after a stop`);
    if (conversation.stored && !path) {
      const stopped = conversation.starts.get(ctx.idempotencyKey);
      if (stopped === undefined) world.fail("once", `${subject} started before its start was stored`);
      if (stopped) world.fail("stop", `${subject} started after a stop was stored`);
    }
    if (!call || call.broken || JSON.stringify(given) !== JSON.stringify(call.input)) {
      return world.fail("once", `${subject} ran on ${JSON.stringify(given)}, which is not a whole input`);
    }
    if (call.reply.cut || call.reply.finish !== "stop")
      world.fail("once", `${subject} ran from a reply that broke off`);
    if (call.runs.push(ctx.idempotencyKey) > 1) {
      if (name !== "read" || !conversation.stored) world.fail("once", `${subject} ran twice`);
      if (call.runs[0] !== ctx.idempotencyKey) world.fail("once", `${subject} ran again under another key`);
      world.count("tool: idempotent, ran again");
    }
    if (name === "pay") {
      if (!(call.approved ?? conversation.allowed.has(`${path}pay`))) world.fail("once", `${subject} was not approved`);
      world.count(call.approved ? "tool: ran on an approval" : "tool: ran on a standing approval");
    }
    if (path) world.count(path === "helper/" ? "tool: ran in a sub-agent" : "tool: ran in a sub-agent's sub-agent");
  }

  const executeAs = (name: string) => async (given: any, ctx: any) => {
    if (!process.alive) return never();
    checkStart(name, given, ctx);
    const { marker } = ctx.app.conversation;
    const call = world.calls.get(given.n);
    // The input is the tool's own copy, so this must show up nowhere.
    given.note = "@tool@";
    process.mayCrash("crash: during a tool", 30);
    if (world.fault(who, "tool: hangs")) return never();
    if (random.chance(0.3)) ctx.emit({ marker });
    const work = process.sleep(world.fault(who, "tool: slow") ? random.int(80, 320) : random.int(0, 40));
    const aborted = (_: unknown, reject: any) => ctx.signal.addEventListener("abort", () => reject(ctx.signal.reason));
    await (random.chance(0.5) ? work : Promise.race([work, new Promise(aborted)]));
    if (world.fault(who, "tool: throws")) throw new Error(`broken for ${marker}`);
    if (call) call.returned = true;
    return `done for ${marker}${world.fault(who, "tool: lone surrogate") ? "\ud83d" : ""}`;
  };

  const tool = (name: string, more?: object) =>
    process.lib.tool({ description: name, input, timeoutMs: 250, execute: executeAs(name), ...more });

  return {
    read: tool("read", { idempotent: true }),
    write: tool("write", { exclusive: random.chance(0.3) }),
    pay: tool("pay", { needsApproval: true }),
    ask: tool("ask", { execute: undefined }),
  };
}
