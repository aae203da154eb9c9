import type { Action } from "./authorize.ts";
import type { Body } from "./body.ts";
import type { Command } from "./command.ts";

/** One request to one conversation. */
export interface Exchange {
  readonly request: Request;
  readonly id: string;
  /** What follows the id in the path. */
  readonly route: string;
  readonly editInputs: boolean;
  body(): Promise<Body>;
  /** Asks `authorize`, and throws if it refuses. */
  allow(action: Action): Promise<void>;
  /** The one way to the conversation. It authorizes the command first. */
  perform(command: Command): Promise<Response>;
}

/** Routes under `/:id`, such as those of `aiSdk()` and `agUi()`. Its fields are not a public interface. */
export interface Protocol {
  /** By what follows the id in the path, where a second segment is `*`, and then by method. */
  readonly routes: Readonly<Record<string, Readonly<Record<string, (exchange: Exchange) => Promise<Response>>>>>;
}

/** Only the body tells a send from an answer. One who may do neither learns nothing of what was wrong with it. */
export async function readSend<T>(exchange: Exchange, read: (body: Body) => T): Promise<T> {
  try {
    return read(await exchange.body());
  } catch (error) {
    await exchange.allow("send").catch(() => exchange.allow("answer"));
    throw error;
  }
}
