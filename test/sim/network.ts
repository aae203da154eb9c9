import type { Process } from "./process.ts";
import { never, type World } from "./world.ts";

export interface Server {
  readonly process: Process;
  readonly handle: (request: Request, env: undefined, ctx: object) => Promise<Response>;
}

const reset = () => new TypeError("connection reset");

/** A page's `fetch`. Each request goes to any of the servers, and it or its reply may be lost on the way. */
export function network(world: World, page: Process, caller: string, servers: readonly (() => Server)[]) {
  const { clock, random } = world;
  const keys = new Set<string>();

  async function serve(url: string, { method, headers, body }: RequestInit, { process, handle }: Server) {
    const request = new Request(url, { method, headers, body });
    request.headers.set("x-user", caller);
    const key = request.headers.get("idempotency-key");
    const response = await process.track(handle(request, undefined, { waitUntil: process.track }));
    world.note?.(process.name, `${response.status} to ${page.name}: ${method} ${url.slice(18)} ${body ?? ""}`);
    if (response.status === 409) world.count("server: 409");
    if (response.ok && key && keys.size === keys.add(key).size) world.count("server: joined by key");
    if (request.headers.has("last-event-id")) world.count("server: followed from an id");
    return response;
  }

  return (url: string, init: RequestInit) =>
    new Promise<Response>((resolve, reject) => {
      if (!page.alive) return;
      let server: Process | undefined;
      let reader: ReadableStreamDefaultReader | undefined;
      let output: ReadableStreamDefaultController | undefined;
      let open = true;

      function hangUp() {
        if (!open) return;
        open = false;
        init.signal?.removeEventListener("abort", abort);
        page.onCrash.delete(hangUp);
        server?.onCrash.delete(drop);
        if (reader) release();
      }
      function release() {
        if (server!.alive) void reader!.cancel().then(() => server!.busy--);
      }
      function drop(reason: unknown = reset()) {
        if (!open) return;
        hangUp();
        if (!page.alive) return;
        output?.error(reason);
        reject(reason);
      }
      const abort = () => drop(init.signal!.reason);

      async function pull() {
        const { done, value } = await reader!.read();
        await page.sleep(random.int(0, 15));
        if (!open) return;
        if (world.fault(page.name, "network: stream falls silent")) {
          hangUp();
          return never();
        }
        const cut = world.fault(page.name, "network: stream cut");
        if (value) world.note?.(page.name, `gets ${gist(value)}`);
        if (value) output!.enqueue(cut ? value.slice(0, random.int(0, value.length)) : value);
        if (!done && !cut) return;
        // A proxy may close a broken stream as though it were whole.
        if (cut && random.chance(0.5)) return drop();
        hangUp();
        output!.close();
      }

      async function travel() {
        await clock.sleep(random.int(1, 15));
        if (world.fault(page.name, "network: request lost")) return drop();
        const target = random.pick(servers)();
        server = target.process;
        server.onCrash.add(drop);
        const response = await serve(url, init, target);
        if (response.headers.get("content-type") === "text/event-stream") {
          server.busy++;
          reader = response.body!.getReader();
          if (!open) release();
        }
        await page.sleep(random.int(1, 15));
        if (!open || world.fault(page.name, "network: reply lost")) return drop();
        if (!reader) {
          hangUp();
          return resolve(response);
        }
        const start = (controller: ReadableStreamDefaultController) => {
          output = controller;
        };
        resolve(new Response(new ReadableStream({ start, pull, cancel: hangUp }, { highWaterMark: 0 }), response));
      }

      if (init.signal?.aborted) return abort();
      init.signal?.addEventListener("abort", abort);
      page.onCrash.add(hangUp);
      travel().catch((error) => world.fail("exception", `${url} threw ${error?.stack ?? error}`));
    });
}

function gist(bytes: Uint8Array) {
  const events = new TextDecoder().decode(bytes).matchAll(/^id: (.*)\ndata: {"type":"([\w-]+)"/gm);
  return Array.from(events, ([, id, type]) => `${type}(${id})`).join(" ") || "a heartbeat";
}
