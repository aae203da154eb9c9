import { indexedDbFiles } from "../../../src/session/files/exports.ts";
import { indexedDbStore } from "../../../src/session/stores/exports.ts";
import { fileStoreSuite } from "../../../src/testing/file-store-suite.ts";
import { storeSuite } from "../../../src/testing/store-suite.ts";
import { countUp } from "./count-up.ts";

Object.assign(globalThis, {
  countUp,
  store: indexedDbStore(),
  indexedDbStore,
  fileCases: fileStoreSuite(() => indexedDbFiles("suite")),
  cases: storeSuite(() => indexedDbStore("suite")),
});
