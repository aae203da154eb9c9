export {
  type FakeOptions,
  type FakeProvider,
  type FakeRequest,
  type FakeScript,
  type FakeTurn,
  fakeProvider,
} from "./fake/provider.ts";
export { fileStoreSuite } from "./file-store-suite.ts";
export { type ModelCase, type ModelSetup, modelSuite } from "./model-suite.ts";
export { preview } from "./preview.ts";
export { type Recording, record, replay } from "./recording.ts";
export { type Script, type ScriptedModel, type ScriptedTurn, scriptedModel } from "./scripted.ts";
export { storeSuite } from "./store-suite.ts";
