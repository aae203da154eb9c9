import { mkdir, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { agent } from "isolane";
import { openaiChat } from "isolane/openai";
import { type FileStore, memoryStore, session } from "isolane/session";

const folder = process.argv[2];

const files: FileStore = {
  async put(id, key, { bytes }) {
    await mkdir(join(folder, id), { recursive: true });
    await writeFile(join(folder, id, key), bytes);
  },
  get: async (id, key) => ({ mediaType: "image/png", bytes: await readFile(join(folder, id, key)) }),
  delete: (id) => rm(join(folder, id), { recursive: true, force: true }),
};

/** Encodes the request's body, as a real `fetch` does. */
let sentBytes = 0;
async function fetch(_url, { body }) {
  sentBytes = new TextEncoder().encode(body).length;
  const chunk = { choices: [{ index: 0, delta: { content: "A cat." }, finish_reason: "stop" }] };
  const headers = { "content-type": "text/event-stream" };
  return new Response(`data: ${JSON.stringify(chunk)}\n\ndata: [DONE]\n\n`, { headers });
}

const model = openaiChat("vision", { baseURL: "http://localhost/v1", apiKey: "none", fetch });
const store = memoryStore();
const chat = session(agent({ model }), { store, files, id: "photos" });

for (let turn = 0; turn < 100; turn++) {
  const photo = Buffer.alloc(4 * 1024 * 1024, turn);
  photo.write("\x89PNG\r\n\x1a\n", "latin1");
  await chat.run(["What is this?", { type: "file", url: `data:image/png;base64,${photo.toString("base64")}` }]);
}

const messages = await chat.messages();
const outcome = {
  messages: messages.length,
  stored: (await readdir(join(folder, "photos"))).length,
  firstPhoto: (await chat.readFile(messages[0].content[1]))?.length,
  sentMiB: Math.floor(sentBytes / 2 ** 20),
  omitted: messages.at(-1).omitted.length,
};
await chat.delete();
console.log(JSON.stringify({ ...outcome, left: [...(await readdir(folder)), ...(await store.list())] }));
