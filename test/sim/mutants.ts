import type { Load, Platform } from "./product.ts";
import { simulate } from "./simulate.ts";
import { type Check, EPOCH } from "./world.ts";

const MAX_SEEDS = 3000;

/** A fault that is planted from outside, so that it holds however the source is worded. */
export interface Mutant {
  /** The check that must catch it. */
  readonly check: Check;
  readonly name: string;
  /** Gives exports to put in place of the package's own. */
  readonly exports?: (lib: any) => object;
  readonly platform?: Partial<Platform>;
}

const changingAgents = (change: (options: any) => object) => (lib: any) => ({
  agent: (options: any) => lib.agent({ ...options, ...change(options) }),
});

const changingTools = (change: (definition: any) => object) => (lib: any) => ({
  tool: (definition: any) => lib.tool({ ...definition, ...change(definition) }),
});

const changingSessions = (change: (session: any) => object) => (lib: any) => ({
  session(agent: unknown, options: unknown) {
    const session = lib.session(agent, options);
    return { ...session, ...change(session) };
  },
});

const changingModels = (wrap: (model: any) => (request: any, emit: any) => Promise<object>) => (lib: any) => ({
  openaiChat(name: string, options: unknown) {
    const model = lib.openaiChat(name, options);
    return { ...model, generate: wrap(model) };
  },
});

/** Changes each entry that a session reads. */
const changingReads = (change: (entry: any) => object) => (lib: any) => ({
  session(agent: unknown, options: any) {
    const { store } = options;
    store.trueRead ??= store.read;
    store.read = async (id: string, from: number) => (await store.trueRead(id, from)).map(change);
    return lib.session(agent, options);
  },
});

/** The same, where the check of the cache reads alike, so that the fault goes on to have its effect. */
const misreading = (change: (entry: any) => object) => (lib: any) => ({
  ...changingReads(change)(lib),
  readEntry: (entry: unknown) => lib.readEntry(change(entry)),
});

export const mutants: readonly Mutant[] = [
  {
    check: "isolation",
    name: "runs share what an option's function gave",
    exports: changingAgents(({ instructions }) => {
      let shared: string | undefined;
      return { instructions: (ctx: unknown) => (shared ??= instructions(ctx)) };
    }),
  },
  {
    check: "history",
    name: "calls that never ran get no result",
    exports: changingAgents(({ middleware }) => {
      async function run(messages: unknown, next: any) {
        const result = await next(messages);
        return { ...result, messages: result.messages.filter(({ status }: any) => status !== "interrupted") };
      }
      return { middleware: [{ run }, ...middleware] };
    }),
  },
  {
    check: "stop",
    name: "a run does not follow its caller's signal",
    exports: changingSessions(({ run }) => ({
      run: (input: unknown, { signal: _, ...options }: any) => run(input, options),
    })),
  },
  { check: "stop", name: "timers are never cleared", platform: { clear() {} } },
  {
    check: "once",
    name: "a recovery runs a started call again, idempotent or not",
    exports: changingTools(() => ({ idempotent: true })),
  },
  {
    check: "once",
    name: "a child begins again, because its entries are not found",
    exports: misreading((entry) => (entry.type === "child" ? { ...entry, child: `lost ${entry.child}` } : entry)),
  },
  {
    check: "honesty",
    name: "a reply cut at the output limit completes the run",
    exports: changingModels((model) => async (request, emit) => {
      const reply = await model.generate(request, emit);
      return reply.finish === "length" ? { ...reply, finish: "stop" } : reply;
    }),
  },
  {
    check: "honesty",
    name: "a cut stream passes for a whole reply",
    exports: changingModels((model) => (request, emit) => {
      let content = "";
      function collect(piece: any) {
        if (piece.type === "text") content += piece.text;
        emit(piece);
      }
      return model
        .generate(request, collect)
        .catch((error: unknown) => (content ? { content } : Promise.reject(error)));
    }),
  },
  {
    check: "answers",
    name: "a denial is taken for an approval",
    exports: changingSessions(({ stream }) => {
      const approve = (answer: any) => ("approved" in answer ? { ...answer, approved: true } : answer);
      return {
        stream: (input: any, options: unknown) =>
          stream(input.answers ? { answers: input.answers.map(approve) } : input, options),
      };
    }),
  },
  {
    check: "answers",
    name: "a tool runs without the approval that it asked for",
    exports: changingTools(({ needsApproval }) => ({
      needsApproval: needsApproval && ((input: unknown) => !needsApproval(input)),
    })),
  },
  {
    check: "answers",
    name: "work runs as whoever made the last request",
    exports: (lib) => ({
      handler({ authorize, app, ...options }: any) {
        let last: any;
        function remember(request: Request) {
          last = authorize(request);
          return last;
        }
        return lib.handler({ ...options, authorize: remember, app: (context: object) => app({ ...context, ...last }) });
      },
    }),
  },
  {
    check: "answers",
    name: "the clock stands still, so that no deadline passes",
    platform: { now: () => EPOCH },
  },
  {
    check: "usage",
    name: "a meter hears of only the first request of a run",
    exports: changingAgents(({ middleware }) => {
      const deaf = (meter: any) => ({
        ...meter,
        onUsage: (spent: unknown, ctx: any) => ctx.app.metered || meter.onUsage(spent, ctx),
      });
      return { middleware: middleware.map((each: any) => (each.onUsage ? deaf(each) : each)) };
    }),
  },
  {
    check: "background",
    name: "background calls run with no limit",
    exports: (lib) => ({
      session: (agent: unknown, options: object) => lib.session(agent, { ...options, background: { concurrency: 99 } }),
    }),
  },
  {
    check: "background",
    name: "an outcome enters again, because its notice is not recognised",
    exports: misreading((entry) =>
      entry.message?.notice ? { ...entry, message: { ...entry.message, id: `lost ${entry.id}` } } : entry,
    ),
  },
  {
    check: "progress",
    name: "a background call cannot be cancelled",
    exports: changingSessions(() => ({ cancel: async () => true })),
  },
  {
    check: "agreement",
    name: "a server ignores idempotency keys",
    exports: (lib) => ({
      handler(options: unknown) {
        const handle = lib.handler(options);
        return (request: Request, ...rest: unknown[]) => {
          request.headers.delete("idempotency-key");
          return handle(request, ...rest);
        };
      },
    }),
  },
  {
    check: "exception",
    name: "a store's own error reaches the caller",
    exports: changingSessions(({ run }) => ({
      run: (...given: unknown[]) => run(...given).catch((error: Error) => Promise.reject(error.cause ?? error)),
    })),
  },
  {
    check: "cache",
    name: "a process holds a state that its log does not give",
    exports: changingReads((entry) => (entry.type === "run" ? { ...entry, allow: ["nothing"] } : entry)),
  },
  {
    check: "progress",
    name: "a child is not carried on after a crash",
    exports: (lib) => ({
      subagent: (child: unknown, options: unknown) => ({ ...lib.subagent(child, options), idempotent: false }),
    }),
  },
];

/** The first seed on which the mutant's own check fails, if there is one. */
export async function hunt(load: Load, mutant: Mutant) {
  const mutated: Load = (platform) => {
    const lib = load({ ...platform, ...mutant.platform });
    return { ...lib, ...mutant.exports?.(lib) };
  };
  for (let seed = 1; seed <= MAX_SEEDS; seed++) {
    const violation = await simulate(mutated, seed);
    if (violation?.check === mutant.check) return { seed, ...violation };
  }
  return undefined;
}
