import { AgentError } from "../core/error.ts";
import { noop } from "../core/util/abort.ts";

export type OnError = (error: unknown, context: { readonly id: string | undefined }) => unknown;
export type Report = (error: unknown) => void;

/** The only error whose words reach a page. */
export class Refusal extends Error {
  readonly status: number;
  readonly code: string;
  readonly headers: Record<string, string> | undefined;

  constructor(status: number, code: string, message: string, headers?: Record<string, string>) {
    super(message);
    this.status = status;
    this.code = code;
    this.headers = headers;
  }
}

export function badRequest(message: string): Refusal {
  return new Refusal(400, "bad-request", message);
}

/** For work that runs none of the app's code, where these errors can only be about what the page sent. */
export function asRefusal(error: unknown): unknown {
  if (!(error instanceof AgentError)) return error;
  if (error.code === "conflict") return new Refusal(409, "conflict", error.message);
  return error.code === "config" ? badRequest(error.message) : error;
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
  if (error instanceof Refusal) {
    return json({ error: { code: error.code, message: error.message } }, error.status, error.headers);
  }
  report(error);
  return json({ error: { code: "internal", message: "Something went wrong on the server." } }, 500);
}

/** An `onError` that fails must not take a reply or a run down with it. */
export function reporter(onError: OnError | undefined, id?: string): Report {
  const tell = async (error: unknown): Promise<unknown> => (onError ? onError(error, { id }) : console.error(error));
  return (error) => void tell(error).catch(noop);
}
