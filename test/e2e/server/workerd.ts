import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { compatibilityDate } from "../../support/setup.ts";

const [root, script, desk, persist] = process.argv.slice(2) as [string, string, string, string];
const { Miniflare } = createRequire(`${root}/`)("miniflare");
const text = readFileSync(script, "utf8");
const objects = (binding: string, className: string) =>
  text.includes(binding) && { [binding]: { className, useSQLite: true } };
const miniflare = new Miniflare({
  modules: true,
  script: text,
  compatibilityDate,
  cf: false,
  host: "127.0.0.1",
  defaultPersistRoot: persist,
  durableObjectsPersist: true,
  bindings: { DESK: desk },
  d1Databases: ["DB"],
  r2Buckets: ["BUCKET"],
  durableObjects: {
    ...objects("CONVERSATION", "Conversation"),
    ...objects("STANDALONE", "Standalone"),
    ...objects("REVIEW", "Review"),
  },
});
console.log((await miniflare.ready).port);
