import { AgentError } from "isolane";

/** An error whose words are meant for the page. */
export function refusal(httpStatus: number, code: string, message: string): AgentError {
  return new AgentError(code, message, { public: true, httpStatus });
}

/** In the form that isolane's own routes give. */
export function errorReply(error: unknown): Response {
  if (error instanceof AgentError && error.public) {
    return Response.json({ error: { code: error.code, message: error.message } }, { status: error.httpStatus ?? 500 });
  }
  console.error(error);
  return errorReply(refusal(500, "internal", "Something went wrong on the server."));
}
