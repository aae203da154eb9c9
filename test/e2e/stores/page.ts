import { indexedDbStore } from "../../../src/session/stores/exports.ts";
import { storeSuite } from "../../../src/testing/store-suite.ts";
import { countUp } from "./count-up.ts";

Object.assign(globalThis, {
  countUp,
  store: indexedDbStore(),
  indexedDbStore,
  cases: storeSuite(() => indexedDbStore("suite")),
});
