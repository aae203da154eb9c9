import type { Json } from "../../core/types/messages.ts";
import { isString, type Rules } from "../../core/util/check.ts";
import { isList } from "../../core/util/json.ts";
import { type Action, type Authorize, callerIn } from "../authorize.ts";
import { type Body, readBody } from "../body.ts";
import { byMethod, type GateOptions, gateRules, MAX_BODY_BYTES, respond } from "../gate.ts";
import { readAnswers, readId } from "../input.ts";
import { badRequest } from "../replies.ts";
import type { JobCommand } from "./perform.ts";

/** As for a conversation. When a value is sent, `wait` names the wait that it is for. */
export type AuthorizeJob<Env = unknown, Caller = unknown> = (
  request: Request,
  context: { readonly id: string; readonly action: Action; readonly env: Env; readonly wait?: string },
) => ReturnType<Authorize<Env, Caller>>;

/** The half of a workflow's server that faces the page. */
export interface JobGateOptions<Env, Caller> extends Omit<GateOptions<Env, Caller>, "authorize" | "protocols"> {
  readonly authorize: AuthorizeJob<Env, Caller>;
}

export function jobGateRules(): Rules {
  const { protocols: _, ...rules } = gateRules;
  return rules;
}

/** One request to one job. */
interface Exchange {
  readonly request: Request;
  readonly editInputs: boolean;
  /** Refuses a field that is not listed, since a misspelt one would store `null` for good. */
  body(...fields: string[]): Promise<Body>;
  /** Asks `authorize`, and gives the caller or throws. */
  allow(action: Action, wait?: string): Promise<Json | undefined>;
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

async function postSend({ allow, body }: Exchange): Promise<JobCommand> {
  // One who may not answer learns nothing of what was wrong with the body.
  const refuse = (error: unknown): Promise<never> => allow("answer").then(() => Promise.reject(error));
  const { name, value } = await body("name", "value").catch(refuse);
  if (!isString(name) || !name) return refuse(badRequest('Send the name of a wait as "name".'));
  return { type: "send", name, value, caller: await allow("answer", name) };
}

async function postResume({ allow, body, editInputs }: Exchange): Promise<JobCommand> {
  const caller = await allow("answer");
  return { type: "resume", answers: readAnswers((await body("answers")).answers, editInputs), caller };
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
    const allow: Exchange["allow"] = async (action, wait) =>
      callerIn(await authorize(request, { id, action, env, ...(wait && { wait }) }), action, refusals[action]);
    return backend(id, await byMethod(routes[rest], request.method)({ request, editInputs, body, allow }));
  });
}
