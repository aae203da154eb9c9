import { checkMarkers } from "./checks.ts";
import type { Process } from "./process.ts";
import { type Call, GRACE_MS, never, type ToolIdentity, type World } from "./world.ts";

const shape = { type: "object", properties: { n: { type: "number" }, note: { type: "string" } } };

/** Lets a partial input through, so that only the loop stands between half an input and the tool. */
const input = {
  "~standard": {
    validate: (value: any) => (value.note === 0 ? { issues: [{ message: "note must be text" }] } : { value }),
    jsonSchema: { input: () => shape },
  },
};

/** Guarantee 6: the call has the approval that this very tool needs, and runs as the caller who began the work. */
function checkAuthority(world: World, call: Call, tool: ToolIdentity, ctx: any, needsApproval: boolean) {
  const { conversation, served } = world.ticketOf(ctx);
  const start = conversation.starts.get(ctx.idempotencyKey);
  const subject = `${tool.path} ${call.input.n} (${ctx.callId})`;
  if (call.approved === false) world.fail("answers", `${subject} was denied`);
  if (served) {
    if (served.caller !== start?.owner)
      world.fail("answers", `${subject} ran as ${served.caller}, for ${start?.owner}`);
    if (served.caller) world.count("tool: ran for a page's caller");
  }
  if (!needsApproval) return;
  const asked = call.askedBy.some(({ path, isSubagent }) => path === tool.path && isSubagent === tool.isSubagent);
  if (call.approved && asked) world.count("tool: ran on an approval");
  else if (start?.allowed.has(tool.path)) world.count("tool: ran on a standing approval");
  else world.fail("answers", `${subject} was not approved`);
}

/** Checks a tool or a sub-agent as it starts, and gives its call. */
function checkStart(world: World, tool: ToolIdentity, given: any, ctx: any, needsApproval: boolean) {
  const ticket = world.ticketOf(ctx);
  const { conversation } = ticket;
  const call = world.calls.get(given.n);
  const subject = `${tool.path} ${given.n} (${ctx.callId})`;
  checkMarkers(world, conversation, JSON.stringify([given, ctx.messages.at(-1)]), "a tool's context");
  if (!Object.isFrozen(ctx)) world.fail("isolation", `the context of ${subject} is not frozen`);
  if (ticket.stopped || ctx.signal.aborted) world.fail("stop", `${subject} started after a stop`);
  if (conversation.stored) {
    const start = conversation.starts.get(ctx.idempotencyKey);
    if (!start) world.fail("once", `${subject} started before its start was stored`);
    if (start?.stopped) world.fail("stop", `${subject} started after a stop was stored`);
  }
  if (!call || call.broken || JSON.stringify(given) !== JSON.stringify(call.input)) {
    return void world.fail("once", `${subject} ran on ${JSON.stringify(given)}, which is not a whole input`);
  }
  if (call.reply.cut || call.reply.finish !== "stop") world.fail("once", `${subject} ran from a reply that broke off`);
  checkAuthority(world, call, tool, ctx, needsApproval);
  return call;
}

function countRun(world: World, call: Call, path: string, { app, idempotencyKey }: any) {
  const subject = `${path} ${call.input.n}`;
  if (call.delegated) world.fail("once", `${subject} ran as a sub-agent, and again as a plain tool`);
  if (call.runs.push(idempotencyKey) > 1) {
    if (call.name !== "read" || !app.conversation.stored) world.fail("once", `${subject} ran twice`);
    if (call.runs[0] !== idempotencyKey) world.fail("once", `${subject} ran again under another key`);
    world.count("tool: idempotent, ran again");
  }
  const depth = path.split("/").length - 1;
  if (depth > 0) world.count(depth === 1 ? "tool: ran in a sub-agent" : "tool: ran in a sub-agent's sub-agent");
  if (path.includes("later")) world.count(depth > 0 ? "background: tool ran in a sub-agent" : "background: tool ran");
  if (path.includes(">")) world.count("tool: ran after a handoff");
}

interface ToolOptions {
  /** Leads to the tools' agent, as in "helper/". */
  readonly path: string;
  /** Each is a sub-agent if `childOf` gives one, and else needs approval. `pay` needs it as a sub-agent too. */
  readonly changeable: readonly string[];
  readonly childOf: (name: string) => unknown;
  /** With it, there are background tools, and approvals may have deadlines. */
  readonly backgroundChild: unknown;
}

export function simulatedTools(
  world: World,
  process: Process,
  { path, changeable, childOf, backgroundChild }: ToolOptions,
) {
  const { random } = world;
  const { name: who, lib } = process;

  function start(name: string, isSubagent: boolean, given: any, ctx: any) {
    world.note?.(who, `run ${ctx.app.id} starts ${path}${name} ${given.n} (${ctx.callId})`);
    const needsApproval = name === "pay" || name === "laterPay" || (changeable.includes(name) && !isSubagent);
    return checkStart(world, { path: path + name, isSubagent }, given, ctx, needsApproval);
  }

  const asking = (name: string, isSubagent: boolean) => (given: any) => {
    world.calls.get(given.n)?.askedBy.push({ path: path + name, isSubagent });
    return true;
  };

  const executeAs = (name: string) => async (given: any, ctx: any) => {
    if (!process.alive) return never();
    const call = start(name, false, given, ctx);
    if (call) countRun(world, call, path + name, ctx);
    const { marker } = ctx.app.conversation;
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
    lib.tool({ description: name, input, timeoutMs: 250, execute: executeAs(name), ...more });

  function delegate(name: string, child: unknown, more?: object) {
    const needsApproval = name === "pay" ? asking(name, true) : undefined;
    const inner = lib.subagent(child, {
      description: name,
      input,
      needsApproval,
      timeoutMs: random.pick([150, 2000]),
      ...more,
    });
    // A tool that timed out is no longer awaited, so such a child may use its grace after its parent has settled.
    const linger = ({ reason }: AbortSignal) =>
      reason?.name === "TimeoutError" && process.track(process.sleep(GRACE_MS));
    function execute(given: any, ctx: any) {
      if (!process.alive) return never();
      const call = start(name, true, given, ctx);
      if (call?.runs.length)
        world.fail("once", `${path}${name} ${given.n} ran as a plain tool, and again as a sub-agent`);
      if (call) call.delegated = true;
      ctx.signal.addEventListener("abort", () => linger(ctx.signal));
      return inner.execute(given, ctx);
    }
    return { ...inner, execute };
  }

  const gated = (name: string, more?: object) => {
    const approvalTimeoutMs = backgroundChild ? random.pick([undefined, 40, 400]) : undefined;
    return tool(name, { needsApproval: asking(name, false), approvalTimeoutMs, ...more });
  };
  const changing = changeable.map((name) => {
    const child = childOf(name);
    return [name, child ? delegate(name, child) : gated(name)];
  });
  return {
    read: tool("read", { idempotent: true }),
    write: tool("write", { exclusive: random.chance(0.3) }),
    ask: tool("ask", { execute: undefined }),
    ...Object.fromEntries(changing),
    ...(backgroundChild !== undefined && {
      later: tool("later", { background: true }),
      laterPay: gated("laterPay", { background: true }),
      laterHelper: delegate("laterHelper", backgroundChild, { background: true }),
    }),
  };
}
