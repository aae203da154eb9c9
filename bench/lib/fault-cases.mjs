// Puts one contender through each fault, against the strict fake provider, and prints what was seen as JSON.
import { setTimeout as sleep } from "node:timers/promises";
import { fakeProvider } from "isolane/testing";

const PATIENCE_MS = 3000;
const { guarded } = await import(`../contenders/${process.argv[2]}.mjs`);

const good = (words) => ({ good: true, words });
const bad = (words) => ({ good: false, words });
const call = (text, id) => ({ id, name: "lookup", input: { text } });
const never = () => new Promise(() => {});
const outcomeOf = (work) =>
  Promise.race([
    work.then(
      (text) => ({ text }),
      (error) => ({ failed: true, error }),
    ),
    sleep(PATIENCE_MS, { hung: true }),
  ]);

/** A conversation whose model gives `turns`, and then "Done." to every request. */
function open(turns, behave = ({ text }) => `found ${text}`, timeoutMs = undefined) {
  const provider = fakeProvider((_, index) => turns[index] ?? "Done.");
  const ran = [];
  const execute = async (input, signal) => {
    ran.push(input);
    return behave(input, signal);
  };
  const converse = guarded({ fetch: provider.fetch, execute, timeoutMs });
  return {
    ran,
    provider,
    send: (prompt, signal) => outcomeOf(converse(prompt, signal)),
    results: () => provider.requests.at(-1).messages.filter(({ role }) => role === "tool"),
  };
}

/** What went wrong, if the run did not reach the model's last answer. */
function trouble({ provider }, { hung, failed, text }) {
  if (provider.refusals.length > 0) return bad("request refused");
  if (hung) return bad("hangs");
  if (failed) return bad("run fails");
  if (text !== "Done.") return bad("ends early");
}

async function modelIsTold(chat, { mayRun }) {
  const outcome = await chat.send("Go.");
  if (!mayRun && chat.ran.length > 0) return bad("tool runs");
  return trouble(chat, outcome) ?? (chat.results()[0]?.text ? good("model is told") : bad("model is not told"));
}

/** Stops the run while its second call is under way, after the first has finished. */
async function stopDuring(slow) {
  const controller = new AbortController();
  const chat = open([{ calls: [call("quick"), call("slow")] }], ({ text }, signal) => {
    if (text === "quick") return "found quick";
    setTimeout(() => controller.abort(), 200);
    return slow(signal);
  });
  const outcome = await chat.send("Go.", controller.signal);
  if (!controller.signal.aborted) throw new Error("The run ended before it was stopped.");
  return { chat, outcome };
}

async function bothAnswered(turns) {
  const chat = open(turns);
  const problem = trouble(chat, await chat.send("Go."));
  const results = chat.results().map(({ text }) => text);
  return problem ?? (results.join() === "found a,found b" ? good("both answered") : bad("a call is lost"));
}

const cases = {
  "a tool throws": () =>
    modelIsTold(
      open([{ calls: [call("a")] }], () => Promise.reject(new Error("No such city."))),
      { mayRun: true },
    ),

  "an unknown tool": () => modelIsTold(open([{ calls: [{ name: "invented" }] }]), { mayRun: false }),

  "arguments that are no JSON": () =>
    modelIsTold(open([{ calls: [{ name: "lookup", arguments: '{"text":"hel' }] }]), { mayRun: false }),

  "arguments that fail the schema": () => modelIsTold(open([{ calls: [call(7)] }]), { mayRun: false }),

  "a tool ignores its timeout": () => modelIsTold(open([{ calls: [call("a")] }], never, 100), { mayRun: true }),

  async "a tool ignores a stop"() {
    const { chat, outcome } = await stopDuring(never);
    if (outcome.hung) return bad("hangs");
    return chat.provider.requests.length > 1 ? bad("asks again") : good("run ends");
  },

  async "the history after a stop"() {
    const { chat } = await stopDuring((signal) => sleep(60_000, "found slow", { signal }));
    const problem = trouble(chat, await chat.send("Go on."));
    if (problem) return problem;
    const results = chat.results();
    if (!results.some(({ text }) => text === "found quick")) return bad("valid, result lost");
    return good(results.length === 2 ? "valid, both calls" : "valid, finished call");
  },

  async "a cut stream"() {
    const chat = open([{ text: ["The total", " is", " 42."], cutAfter: 3 }]);
    const { hung, failed, text } = await chat.send("Go.");
    if (hung) return bad("hangs");
    if (failed) return good("reported");
    return text === "Done." ? good("retried") : bad("passes as whole");
  },

  async "a lone surrogate in a result"() {
    const chat = open([{ calls: [call("a")] }], () => "Sunny 😀".slice(0, -1));
    return trouble(chat, await chat.send("Go.")) ?? good("accepted");
  },

  "one call id twice in a reply": () => bothAnswered([{ calls: [call("a", "call_0"), call("b", "call_0")] }]),

  "one call id in two replies": () =>
    bothAnswered([{ calls: [call("a", "call_0")] }, { calls: [call("b", "call_0")] }]),
};

// Without a listener, a library's stray rejection would end the process and hide the other cases.
process.on("unhandledRejection", () => {});

// A contender that fails with no fault at all is set up wrongly, and its column would mean nothing.
const control = await bothAnswered([{ calls: [call("a"), call("b")] }]);
if (!control.good) throw new Error(`${process.argv[2]} fails without any fault: ${control.words}.`);

const seen = {};
for (const [name, observe] of Object.entries(cases)) seen[name] = await observe();
// Hung runs still hold their timers.
process.stdout.write(JSON.stringify(seen), () => process.exit());
