import { toAgentError } from "../../core/error.ts";

/** Turns an engine's failure into a `store` error that says what was being done, and to which session. */
export async function attempt<T>(doing: string, id: string | undefined, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    throw toAgentError(error, "store", `${doing} ${id === undefined ? "sessions" : `session ${JSON.stringify(id)}`}`);
  }
}
