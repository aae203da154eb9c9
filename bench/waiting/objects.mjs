import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { Miniflare } from "miniflare";

const SECONDS = 20;

/** Leaves `count` Durable Objects in workerd waiting, and then looks at their alarms. */
export async function measureObjects(count) {
  const entryPoints = [fileURLToPath(new URL("worker.mjs", import.meta.url))];
  const { outputFiles } = await build({ entryPoints, bundle: true, write: false, format: "esm" });
  const miniflare = new Miniflare({
    modules: true,
    script: outputFiles[0].text,
    compatibilityDate: "2026-04-26",
    cf: false,
    durableObjects: { OBJECTS: { className: "Conversation", useSQLite: true } },
  });
  const ask = async (path) => (await miniflare.dispatchFetch(`http://localhost/${path}`)).json();
  try {
    const deadlines = [];
    for (let n = 0; n < count; n++) deadlines.push(await ask(`refund/${n}`));
    const before = await ask("fired");
    await sleep(SECONDS * 1000);
    const fired = (await ask("fired")) - before;
    let elsewhere = 0;
    for (const [n, deadline] of deadlines.entries()) if ((await ask(`alarm/${n}`)) !== deadline) elsewhere++;
    return { seconds: SECONDS, fired, elsewhere };
  } finally {
    await miniflare.dispose();
  }
}
