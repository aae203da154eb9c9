import type { Json } from "../../core/types/messages.ts";
import { isString, type Rules } from "../../core/util/check.ts";
import { isList } from "../../core/util/json.ts";
import type { SessionAnswer } from "../../session/session.ts";
import { type Action, type Authorize, callerIn } from "../authorize.ts";
import { type Body, readBody } from "../body.ts";
import { byMethod, type GateOptions, gateRules, MAX_BODY_BYTES, respond } from "../gate.ts";
import { readAnswers, readId } from "../input.ts";
import { badRequest } from "../replies.ts";
import type { JobCommand } from "./perform.ts";

/** As for a conversation. When a value is sent, `wait` names the wait that it is for. */
export type AuthorizeJob<Env = unknown, Caller = unknown> = (
  request: Request,
  context: Parameters<Authorize<Env>>[1] & { readonly wait?: string; readonly answers?: readonly SessionAnswer[] },
) => ReturnType<Authorize<Env, Caller>>;

/** The half of a workflow's server that faces the page. */
export interface JobGateOptions<Env, Caller>
  extends Omit<GateOptions<Env, Caller>, "authorize" | "authorizeAnswers" | "protocols"> {
  readonly authorize: AuthorizeJob<Env, Caller>;
}

export function jobGateRules(): Rules {
  const { protocols: _, authorizeAnswers: __, ...rules } = gateRules;
  return rules;
}

/** One request to one job. */
interface Exchange {
  readonly request: Request;
  readonly editInputs: boolean;
  /** Refuses a field that is not listed, since a misspelt one would store `null` for good. */
  body(...fields: string[]): Promise<Body>;
  /** Asks `authorize`, and gives the caller or throws. */
  allow(action: Action, about?: Pick<Parameters<AuthorizeJob>[1], "wait" | "answers">): Promise<Json | undefined>;
}

/** It gives a command only once that is authorized. */
type Route = (exchange: Exchange) => Promise<JobCommand>;

const routes: Readonly<Record<string, Readonly<Record<string, Route>>>> = {
  "": {
    GET: ({ allow }) => allow("read").then(() => ({ type: "status" })),
    DELETE: ({ allow }) => allow("delete").then(() => ({ type: "delete" })),
  },
  "/events": { GET: getEvents },
  "/start": { POST: postStart },
  "/send": { POST: postSend },
  "/resume": { POST: postResume },
  "/retry": { POST: postRetry },
  "/cancel": { POST: postCancel },
};

const refusals: Partial<Record<Action, string>> = {
  read: "You do not have access to this job.",
  send: "You may not start or retry this job.",
  answer: "You may not answer for this job.",
  stop: "You may not cancel this job.",
  delete: "You may not delete this job.",
};

async function getEvents({ allow, request }: Exchange): Promise<JobCommand> {
  await allow("read");
  return { type: "events", after: readId("Last-Event-ID", request.headers.get("last-event-id") || undefined) };
}

async function postStart({ allow, body }: Exchange): Promise<JobCommand> {
  const caller = await allow("send");
  return { type: "start", input: (await body("input")).input, caller };
}

/** `authorize` is told what is being answered, so the body comes first. One who may not answer learns nothing of its faults. */
async function readAnswering<T>({ allow }: Exchange, read: () => Promise<T>): Promise<T> {
  try {
    return await read();
  } catch (error) {
    await allow("answer");
    throw error;
  }
}

async function postSend(exchange: Exchange): Promise<JobCommand> {
  const sent = await readAnswering(exchange, async () => {
    const { name, value } = await exchange.body("name", "value");
    if (!isString(name) || !name) throw badRequest('Send the name of a wait as "name".');
    return { name, value };
  });
  return { type: "send", ...sent, caller: await exchange.allow("answer", { wait: sent.name }) };
}

async function postResume(exchange: Exchange): Promise<JobCommand> {
  const { allow, body, editInputs } = exchange;
  const answers = await readAnswering(exchange, async () => readAnswers((await body("answers")).answers, editInputs));
  return { type: "resume", answers, caller: await allow("answer", { answers }) };
}

/** It needs `answer` too, since the steps run as whoever started the job, and an abandoned one may run a second time. */
async function postRetry({ allow, body }: Exchange): Promise<JobCommand> {
  await allow("send");
  await allow("answer");
  const { abandoned = [] } = await body("abandoned");
  if (!isList(abandoned) || !abandoned.every(isString)) throw badRequest('"abandoned" must be an array of names.');
  return { type: "retry", abandoned };
}

/** The body is required because a form on another site cannot send JSON, and a cancel is for good. */
async function postCancel({ allow, body }: Exchange): Promise<JobCommand> {
  await allow("stop");
  await body();
  return { type: "cancel" };
}

/** Routes, checks and authorizes a request, and hands it to `backend`. It never rejects. */
export function jobGate<Env>(
  options: JobGateOptions<Env, unknown>,
  request: Request,
  env: Env,
  backend: (id: string, command: JobCommand) => Promise<Response>,
): Promise<Response> {
  const { authorize, editInputs = false, maxBodyBytes = MAX_BODY_BYTES } = options;

  async function body(...fields: string[]): Promise<Body> {
    const given = await readBody(request, maxBodyBytes);
    const stray = Object.keys(given).find((field) => !fields.includes(field));
    if (stray === undefined) return given;
    throw badRequest(`This route takes { ${fields.join(", ")} }, and no ${JSON.stringify(stray.slice(0, 40))}.`);
  }

  return respond(options, request, async ({ id, rest }) => {
    const allow: Exchange["allow"] = async (action, about) =>
      callerIn(await authorize(request, { id, action, env, ...about }), action, refusals[action]);
    return backend(id, await byMethod(routes[rest], request.method)({ request, editInputs, body, allow }));
  });
}
