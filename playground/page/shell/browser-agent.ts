import { indexedDbFiles, indexedDbStore, type Session, session } from "isolane/session";
import { type App, assistant } from "../../agent/assistant.ts";
import { demoModel } from "../../agent/demo.ts";
import { type Account, modelOf } from "../../agent/providers.ts";

const store = indexedDbStore("isolane-playground");
const files = indexedDbFiles("isolane-playground");

/** Components share a chat if they name the same session object. */
const sessions = new Map<string, Session<App>>();

/** The options of a chat with no server: the same agent, with its history in IndexedDB. */
export function chatOptions(id: string, getAccount?: () => Promise<Account>) {
  const stored = sessions.get(id) ?? session(assistant, { store, files, id });
  sessions.set(id, stored);
  // A tab that takes over a run may have no key yet. The run then waits while the page asks for one.
  const app: App = { model: () => getAccount?.().then(modelOf) ?? demoModel };
  return { session: stored, app };
}
