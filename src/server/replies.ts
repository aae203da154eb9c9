import { AgentError } from "../core/error.ts";
import { noop } from "../core/util/abort.ts";

export type OnError = (error: unknown, context: { readonly id: string | undefined }) => unknown;
export type Report = (error: unknown) => void;

/** Turns a request down, in words for a person. */
export class Refusal extends AgentError {
  readonly headers: Record<string, string> | undefined;

  constructor(status: number, code: string, message: string, headers?: Record<string, string>) {
    super(code, message, { public: true, httpStatus: status });
    this.headers = headers;
  }
}

/** Turns a request down with the `Response` that `authorize` returned. */
export class CustomRefusal extends Refusal {
  readonly response: Response;

  constructor(response: Response) {
    super(response.status, "forbidden", "The request was refused.");
    this.response = response;
  }
}

export function badRequest(message: string): Refusal {
  return new Refusal(400, "bad-request", message);
}

export function tooLarge(message: string): Refusal {
  return new Refusal(413, "too-large", message);
}

export function deletedRefusal(): Refusal {
  return new Refusal(409, "deleted", "This conversation has been deleted.");
}

/** Whether the error's words may reach a page. Such an error is an answer, and so is not reported. */
export function isPublic(error: unknown): error is AgentError {
  return error instanceof AgentError && error.public === true;
}

/** For work that runs none of the app's code, where these errors can only be about what the page sent. */
export function asRefusal(error: unknown): unknown {
  if (!(error instanceof AgentError) || error.public) return error;
  if (error.code === "config") return badRequest(error.message);
  if (error.code !== "conflict") return error;
  return new Refusal(
    409,
    "conflict",
    "It is too late for this: it has been answered or changed already, or has expired.",
  );
}

export function json(body: unknown, status = 200, headers?: Record<string, string>): Response {
  return new Response(JSON.stringify(body), {
    status,
    headers: {
      "content-type": "application/json",
      "cache-control": "no-store",
      "x-content-type-options": "nosniff",
      ...headers,
    },
  });
}

export function errorReply(error: unknown, report: Report): Response {
  if (error instanceof CustomRefusal) return (error as CustomRefusal).response;
  if (!isPublic(error)) {
    report(error);
    return json({ error: { code: "internal", message: "Something went wrong on the server." } }, 500);
  }
  const { code, message, retryAfterMs } = error;
  return json({ error: { code, message } }, statusOf(error), {
    ...(retryAfterMs !== undefined && { "retry-after": String(Math.ceil(retryAfterMs / 1000)) }),
    ...(error instanceof Refusal && (error as Refusal).headers),
  });
}

function statusOf({ code, httpStatus = 0 }: AgentError): number {
  if (httpStatus >= 400 && httpStatus <= 599) return httpStatus;
  return code === "rate-limit" ? 429 : 403;
}

/** An `onError` that fails must not take a reply or a run down with it. */
export function reporter(onError: OnError | undefined, id?: string): Report {
  const tell = async (error: unknown): Promise<unknown> => (onError ? onError(error, { id }) : console.error(error));
  return (error) => void tell(error).catch(noop);
}
