import { indexedDbStore, session } from "isolane/session";
import { assistant } from "../agent/assistant.ts";
import { demoModel } from "../agent/demo.ts";
import { type Account, modelOf } from "../agent/providers.ts";
import { OWN_KEY } from "./places.ts";

const store = indexedDbStore("isolane-playground");

/** The options of a chat with no server: the same agent, with its history in IndexedDB. */
export function chatOptions(id: string, choice: string, account: Account | undefined) {
  const app = {
    // Made when a run asks, so that a missing key or a wrong URL is that run's error.
    get model() {
      if (choice !== OWN_KEY) return demoModel;
      if (account) return modelOf(account);
      throw new Error("This tab has no key yet. Add one with the key button.");
    },
  };
  return { session: session(assistant, { store, id }), app };
}

export async function remove(id: string): Promise<void> {
  await session(assistant, { store, id }).stop();
  await store.delete(id);
}
