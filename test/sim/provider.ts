import type { FakeRequest, FakeTurn } from "isolane/testing";
import { checkMarkers } from "./checks.ts";
import type { Process } from "./process.ts";
import { type Call, never, type Reply, type World } from "./world.ts";

const adapters = [
  ["openaiChat", "gpt-5"],
  ["openaiResponses", "gpt-5"],
  ["anthropic", "claude-sonnet-4-5"],
  ["gemini", "gemini-3-pro-preview"],
] as const;

/** A real adapter, on any of the four protocols, in front of the strict fake provider. */
export function simulatedModel(world: World, process: Process, role: "first" | "spare" = "first") {
  const { random } = world;
  const { lib, name } = process;
  const delivery = random.pick([{}, { delayMs: 3 }, { delayMs: 12 }, { delayMs: 5, chunkSize: 331 }]);
  const provider = lib.fakeProvider((request: FakeRequest) => play(world, process, request), delivery);
  process.providers.push(provider);

  async function fetch(url: string, init: RequestInit) {
    if (!process.alive) return never();
    const ticket = world.tickets.get(Number(new Headers(init.headers).get("x-ticket")))!;
    if (ticket.stopped || init.signal?.aborted) world.fail("stop", `run ${ticket.id} made a request after its stop`);
    checkMarkers(world, ticket.conversation, init.body as string, "a request");
    if (role === "spare") world.count("compose: fell back");
    process.mayCrash("crash: during a request", 40);
    if (world.fault(name, "provider: fetch hangs")) {
      ticket.hung.push(init.signal!);
      return never();
    }
    const deaf = world.fault(name, "provider: fetch ignores its signal");
    const response = await provider.fetch(url, deaf ? { ...init, signal: undefined } : init);
    if (provider.refusals.length > 0) world.fail("history", `${url} refused a request: ${provider.refusals[0]}`);
    return response;
  }

  const [adapter, model] = random.pick(adapters);
  return lib[adapter](model, {
    apiKey: "simulated-key",
    fetch,
    headers: (ctx: any) => ({ "x-ticket": String(world.ticketOf(ctx).id) }),
    contextWindow: random.chance(0.15) ? 400 : undefined,
  });
}

async function play(world: World, process: Process, request: FakeRequest): Promise<FakeTurn> {
  const { random } = world;
  const ticket = world.tickets.get(Number(request.headers["x-ticket"]))!;
  const { marker, allowed } = ticket.conversation;
  const strikes = (fault: any) => world.fault(process.name, fault);
  world.count(`protocol: ${request.protocol}`);
  world.note?.(process.name, `run ${ticket.id} of ${marker} asks ${request.protocol}`);
  if (request.tools.includes("back")) world.count("compose: handed over");
  await process.sleep(random.int(1, 25));

  if (strikes("provider: 429")) return { error: { status: 429, headers: { "retry-after-ms": "40" } } };
  if (strikes("provider: 500")) return { error: { status: 500 } };
  if (strikes("provider: 401")) return { error: { status: 401 } };
  if (strikes("provider: no connection")) return { networkError: true };
  if (strikes("provider: context overflow")) {
    return { error: { status: 400, code: "context_length_exceeded", message: "prompt is too long" } };
  }

  const id = world.serial();
  const text = [`reply ${id} ${marker} `, "é😀 ends."];
  const reply: Reply = { text: text.join(""), calls: [], finish: "stop", cut: false };
  world.replies.set(id, reply);
  const eager = request.messages.at(-1)?.role === "user" || allowed.size > 0 ? 0.7 : 0.15;
  const calling = !world.calm && request.tools.length > 0 && random.chance(eager);
  const calls = Array.from({ length: calling ? random.pick([1, 1, 2, 3]) : 0 }, () => {
    const name = strikes("model: unknown tool") ? "constructor" : pickTool(world, request.tools, allowed);
    const call: Call = {
      reply,
      name,
      input: { n: world.serial(), note: marker, last: true } as any,
      runs: [],
      askedBy: [],
      answers: new Set(),
    };
    reply.calls.push(call);
    const id = strikes("model: repeated call id") ? "call_0" : undefined;
    if (name === "transfer" || name === "back") return { id, name };
    world.calls.set(call.input.n, call);
    call.broken = true;
    // These two protocols carry a call's input as text.
    if (/chat|responses/.test(request.protocol) && strikes("model: half an input")) {
      return { id, name, arguments: JSON.stringify(call.input).slice(0, -random.int(1, 20)) };
    }
    if (strikes("model: invalid input")) return { id, name, input: { ...call.input, note: 0 } };
    call.broken = false;
    return { id, name, input: call.input };
  });

  if (strikes("model: output limit")) reply.finish = "length";
  else if (strikes("model: refusal")) reply.finish = "refusal";
  const turn = {
    text,
    calls,
    reasoning: random.chance(0.2) ? `thinking of ${marker}` : undefined,
    finish: reply.finish === "stop" ? undefined : reply.finish,
    json: strikes("provider: plain JSON"),
  };
  world.note?.(process.name, `reply ${id} to run ${ticket.id}: ${JSON.stringify(calls)}`);
  // A stall may come after the closing signal, and then the reply is whole.
  if (strikes("provider: stream stalls")) return { ...turn, stallAfter: random.int(0, 8) };
  reply.cut = true;
  if (strikes("provider: stream cut")) return { ...turn, cutAfter: random.int(0, 14) };
  if (strikes("provider: error in the stream")) return { ...turn, errorAfter: random.int(0, 14) };
  reply.cut = false;
  return turn;
}

/** Leans towards the rarer paths: sub-agents, and a later call of a tool that has a standing approval. */
function pickTool({ random }: World, tools: readonly string[], allowed: Set<string>) {
  if (tools.includes("later") && random.chance(0.5)) return random.pick(["later", "laterPay", "laterHelper"]);
  if (random.chance(allowed.size > 0 ? 0.5 : 0.15)) return "pay";
  return tools.includes("helper") && random.chance(0.15) ? "helper" : random.pick(tools);
}
