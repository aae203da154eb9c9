import { agent, tool, toolResult } from "isolane";
import { anthropic } from "isolane/anthropic";
import { fitFiles } from "isolane/provider";
import { fakeProvider } from "isolane/testing";
import { describe, expect, test } from "vitest";
import * as z from "zod";
import { adapters, file, protocols, viaJson } from "./support.ts";

const base64 = (text) => Buffer.from(text, "latin1").toString("base64");

/** A PNG that can be told from the others in a request by `MARK<n>X`. Its size is in characters of base64. */
const png = (n, size = 40) => ({
  ...file("image/png", `iVBORw0KGgoAMARK${n}X`.padEnd(size, "A")),
  name: `${n}.png`,
});
const pngs = (count) => Array.from({ length: count }, (_, n) => png(n));
const marksIn = (json) => Array.from(json.matchAll(/MARK(\d+)X/g), (match) => Number(match[1]));
const namesOf = (reply) => reply.omitted?.map(({ name }) => name);

/** The strict fake behind one more rule, which gives a refusal's words or nothing. */
function guarded(rule, script = () => "Fine", status = 400) {
  const fake = fakeProvider(script);
  const tried = [];
  const accepted = [];
  async function fetch(url, init) {
    const marks = marksIn(init.body);
    tried.push(marks);
    const message = rule(marks, init.body);
    if (message) return Response.json({ error: { type: "invalid_request_error", message } }, { status });
    accepted.push(marks);
    return fake.fetch(url, init);
  }
  return { options: { fetch }, tried, accepted };
}

describe.each(protocols)("%s", (protocol) => {
  const agentOn = (server, options) => agent({ model: adapters[protocol](server), retries: 0, ...options });

  async function send(...files) {
    const fake = fakeProvider(["Fine"]);
    const { messages } = await agentOn(fake).run(["Look", ...files]);
    expect(fake.refusals).toEqual([]);
    const [{ body, messages: read }] = fake.requests;
    return { json: JSON.stringify(body), said: read[0].text, question: messages[0], reply: messages[1] };
  }

  test.each([
    ["stock.csv", "text/csv", "Größe,12"],
    ["from-windows.csv", "application/vnd.ms-excel", "\uFEFFGröße,12"],
    ["notes.md", "", "Größe,12"],
    ["data.json", "application/json", "Größe,12"],
    ["main.ts", "video/mp2t", "Größe,12"],
    ["logo.svg", "image/svg+xml", "Größe,12"],
    ["old.txt", "text/plain; charset=windows-1252", Buffer.from("Größe,12", "latin1")],
  ])("%s, labelled %j, reaches the model as text", async (name, type, content) => {
    const { said, reply } = await send(new File([content], name, { type }));
    expect(said).toContain(`<file name="${name}">\nGröße,12\n</file>`);
    expect(reply.omitted).toBeUndefined();
  });

  test("a text file reaches the model from a plain data URL, and from a tool", async () => {
    expect((await send({ type: "file", url: "data:text/plain,two%20words" })).said).toContain("two words");
    const read = tool({ input: z.object({}), execute: () => toolResult({ content: [new Blob(["walrus"])] }) });
    const fake = fakeProvider([{ calls: [{ name: "read" }] }, "Fine"]);
    await agentOn(fake, { tools: { read } }).run("Read");
    expect(fake.requests[1].messages.at(-1)).toMatchObject({ role: "tool", text: expect.stringContaining("walrus") });
  });

  test.each([
    ["latin.csv", "text/csv", Buffer.from("Größe", "latin1"), /not UTF-8/],
    ["wide.txt", "text/plain", Buffer.from("wide", "utf16le"), /not UTF-8/],
    ["all.zip", "application/zip", "PK\x03\x04rest", /application\/zip/],
    ["empty.png", "image/png", "", /empty/],
    ["scan.jpg", "image/jpeg", "II*\0rest", /image\/tiff/],
  ])("%s is named on the reply with the cause, and the model is told", async (name, type, content, cause) => {
    const { said, question, reply } = await send(new File([content], name, { type }));
    expect(reply.omitted).toEqual([{ messageId: question.id, name, reason: expect.stringMatching(cause) }]);
    expect(said).toContain(`file left out: ${name}`);
  });

  test.each([
    ["image/png", "\xff\xd8\xff\xe0JFIF..", "image/jpeg"],
    ["image/jpg", "\xff\xd8\xff\xe0JFIF..", "image/jpeg"],
    ["image/jpeg", "RIFF....WEBPVP8 ", "image/webp"],
    ["application/octet-stream", "%PDF-1.7\n", "application/pdf"],
    ["text/plain", "\x89PNG\r\n\x1a\n.", "image/png"],
  ])("a file labelled %s is sent as what its bytes say: %j", async (label, bytes, actual) => {
    const { json, reply } = await send(file(label, base64(bytes)));
    expect([json.includes(actual), json.includes(label), reply.omitted]).toEqual([true, false, undefined]);
    expect(json).toContain(base64(bytes));
  });

  test("base64 that is broken into lines is sent in one piece", async () => {
    const data = png(1, 200).url.split(",")[1];
    expect((await send(file("image/png", data.replace(/.{76}/g, "$&\r\n")))).json).toContain(data);
  });

  test("a file in another model's reply is sent or named", async () => {
    const history = [
      { role: "user", content: "Draw" },
      { role: "assistant", content: [png(1)] },
    ];
    const server = guarded(() => false);
    const { messages } = await agentOn(server.options).run("Again", { history });
    const expected = protocol === "gemini" ? [[1], undefined] : [[], ["1.png"]];
    expect([server.accepted[0], namesOf(messages.at(-1))]).toEqual(expected);
  });

  test("a limit on images costs one refusal, in later runs too, and the newest are seen", async () => {
    let shots = 0;
    const shoot = tool({ input: z.object({}), execute: () => toolResult({ content: [png(shots++)] }) });
    const server = guarded(
      (marks) => marks.length > 2 && "At most 2 image(s) may be provided in one request.",
      () => (shots < 4 ? { calls: [{ name: "shoot" }] } : "Done"),
    );
    const { messages } = await agentOn(server.options, { tools: { shoot } }).run("Browse");
    expect(namesOf(messages.at(-1))).toEqual(["0.png", "1.png"]);
    await agentOn(server.options, { tools: { shoot } }).run([png(9)], { history: viaJson(messages) });
    expect(server.accepted).toEqual([[], [0], [0, 1], [1, 2], [2, 3], [3, 9]]);
    expect(server.tried).toHaveLength(7);
  });

  test("of several images, only the one that the provider cannot read goes, and it stays out", async () => {
    const server = guarded((marks) => marks.includes(2) && "Could not process image");
    const first = await agentOn(server.options).run([png(0)]);
    const second = await agentOn(server.options).run([png(1), png(2), png(3)], { history: first.messages });
    const third = await agentOn(server.options).run("More", { history: viaJson(second.messages) });
    expect(server.tried.slice(1)).toEqual([
      [0, 1, 2, 3],
      [0, 2, 3],
      [0, 1, 3],
      [0, 1, 3],
    ]);
    const omitted = [{ messageId: second.messages[2].id, name: "2.png", reason: "the provider refused it" }];
    expect([second.messages.at(-1).omitted, third.messages.at(-1).omitted]).toEqual([omitted, omitted]);
  });

  test("sources in a tool's result are not sent", async () => {
    const fake = fakeProvider(["Fine"]);
    const source = { type: "source", url: "https://cited.test/" };
    const messages = [
      { id: "1", role: "user", content: [{ type: "text", text: "Search" }] },
      { id: "2", role: "assistant", content: [{ type: "tool-call", id: "a", name: "search", input: {} }] },
      { id: "3", role: "tool", callId: "a", name: "search", status: "ok", content: [source, png(1), source] },
    ];
    const request = { messages, tools: [], settings: {}, headers: {}, signal: new AbortController().signal };
    await adapters[protocol](fake).generate(request, () => {});
    const json = JSON.stringify(fake.requests[0].body);
    expect([fake.refusals, marksIn(json), json.includes("cited")]).toEqual([[], [1], false]);
  });
});

describe("what only some providers take", () => {
  const docx = new File(["PK\x03\x04word"], "Report.DOCX");
  const wav = new File(["RIFF....WAVEfmt "], "memo.wav", { type: "audio/x-wav" });
  const heic = new File(["\0\0\0\x18ftypheic...."], "IMG_1.jpg", { type: "image/jpeg" });
  const photo = png(1, 6e6);
  test.each([
    ["responses", "an Office file", docx, "wordprocessingml.document"],
    ["gemini", "audio", wav, '"audio/wav"'],
    ["gemini", "a phone's photo under a wrong name", heic, '"image/heic"'],
    ["anthropic", "a photo of 4.5 MB", photo, "MARK1X"],
  ])("%s gets %s", async (protocol, _, input, sign) => {
    const fake = fakeProvider(["Fine"]);
    const { messages } = await agent({ model: adapters[protocol](fake) }).run([input]);
    expect([fake.refusals, messages[1].omitted]).toEqual([[], undefined]);
    expect(JSON.stringify(fake.requests[0].body).includes(sign)).toBe(true);
  });
});

describe("a refusal", () => {
  const ask = (server, input, options) =>
    agent({ model: adapters.anthropic(server.options), retries: 0 }).run(input, options);

  test.each([
    [10, "Too many images in request. Max is 10."],
    [20, "too many URL images in request (max 20)"],
    [20, "request contains 23 images, exceeding the maximum of 20 allowed per request"],
    [10, "Too many images in request: 23 images provided, but the model supports a maximum of 10 images."],
    [21, "Too much media: 0 document pages + 23 images > 21"],
    [20, "messages.0.content.4.image: image dimensions exceed max allowed size for many-image requests: 2000 pixels"],
    [1, "llama-3.2-11b supports only one image in a request"],
  ])("that allows %i images keeps that many of the newest: %s", async (limit, words) => {
    const server = guarded((marks) => marks.length > limit && words);
    const { messages } = await ask(server, pngs(23));
    expect(server.tried.slice(1)).toEqual([[...Array(23).keys()].slice(-limit)]);
    expect(messages[1].omitted).toHaveLength(23 - limit);
  });

  test("of too many documents keeps the newest, and every image", async () => {
    const documents = [1, 2, 3, 4].map((n) => file("application/pdf", `MARK${n}XAA`));
    const server = guarded((marks) => marks.length > 3 && "You can only attach up to 2 documents.");
    await ask(server, [png(0), ...documents]);
    expect(server.tried.slice(1)).toEqual([[0, 3, 4]]);
  });

  test("of one media type drops only that type", async () => {
    const server = guarded((marks) => marks.includes(1) && "This model does not support image/gif");
    await ask(server, [png(0), file("image/gif", "MARK1XAA"), png(2)]);
    expect(server.tried.slice(1)).toEqual([[0, 2]]);
  });

  test("of too many images, with no number, drops the oldest one by one", async () => {
    const server = guarded((marks) => marks.length > 3 && "Too many images.");
    await ask(server, pngs(6));
    expect(server.accepted).toEqual([[3, 4, 5]]);
  });

  test.each(["messages.0.content.3.image.source.base64.data: Could not process image", "Invalid image 3.png"])(
    "that points at a file drops it at once: %s",
    async (words) => {
      const server = guarded((marks) => marks.includes(3) && words);
      await ask(server, pngs(5));
      expect(server.tried.slice(1)).toEqual([[0, 1, 2, 4]]);
    },
  );

  test("of two images that it does not name drops only those", async () => {
    const server = guarded((marks) => (marks.includes(0) || marks.includes(3)) && "You uploaded an unsupported image.");
    await ask(server, pngs(4));
    expect(server.accepted).toEqual([[1, 2]]);
  });

  test("of an old file, such as a URL that has expired, spares the new one", async () => {
    let expired = false;
    const server = guarded((marks) => expired && marks.includes(1) && "Unable to download the file.");
    const { messages } = await ask(server, [png(0), { type: "file", url: "https://a.test/MARK1X.png" }]);
    expired = true;
    await ask(server, [png(2)], { history: messages });
    expect(server.accepted.at(-1)).toEqual([0, 2]);
  });

  test("of an image's size drops the largest", async () => {
    const server = guarded((marks) => marks.includes(1) && "image exceeds 5 MB maximum");
    await ask(server, [png(0), png(1, 400), png(2)]);
    expect(server.tried.slice(1)).toEqual([[0, 2]]);
  });

  test.each([
    "image input is not supported - hint: if this is unexpected, you may need to provide the mmproj",
    "Invalid content type. image_url is only supported by certain models.",
    "This model does not support images.",
  ])("of all images drops them at once, and keeps a PDF: %s", async (words) => {
    const server = guarded((marks) => marks.some((mark) => mark < 9) && words);
    await ask(server, [...pngs(3), file("application/pdf", "MARK9XAA")]);
    expect(server.tried.slice(1)).toEqual([[9]]);
  });

  test.each([
    ["the oldest files", [png(0, 2000), png(1, 2000), png(2, 2000), png(3, 2000)], [2, 3]],
    ["one huge file, and not the small ones before it", [png(0), png(1), png(2, 8000)], [0, 1]],
  ])("of the request's size drops %s", async (_, files, kept) => {
    const server = guarded((_, body) => body.length > 5500 && "Request Entity Too Large", undefined, 413);
    await ask(server, files);
    expect(server.accepted).toEqual([kept]);
  });

  test("of the context's size drops a new text file that fills it, and no small one", async () => {
    const server = guarded((_, body) => body.length > 5000 && "prompt is too long: 9000 tokens > 1000 maximum");
    const small = new File(["MARK1X"], "small.txt");
    const { messages } = await ask(server, [new File(["x".repeat(9000)], "huge.log"), small]);
    expect([server.accepted, namesOf(messages[1])]).toEqual([[[1]], ["huge.log"]]);
    await expect(ask(server, ["x".repeat(9000), small])).rejects.toMatchObject({ code: "context-overflow" });
    expect(server.tried).toHaveLength(3);
  });

  test("that no choice of files ends is an error after a bounded number of tries", async () => {
    const server = guarded(() => "Bad image");
    await expect(ask(server, pngs(60))).rejects.toMatchObject({ code: "bad-request" });
    expect(server.tried.length).toBeLessThanOrEqual(41);
    expect(server.tried.at(-1)).toEqual([]);
  });

  test("never puts the provider's words, which may hold a key, into the history", async () => {
    const server = guarded((marks) => marks.length > 0 && "Bad image for test-key");
    expect(JSON.stringify((await ask(server, [png(0)])).messages)).not.toContain("test-key");
  });

  test("by one model does not keep the file from another on the same server", async () => {
    const server = guarded((marks, body) => marks.length > 0 && body.includes("claude-sonnet-5") && "Bad image");
    const { messages } = await ask(server, [png(0)]);
    await ask(server, "Again", {
      history: messages,
      model: anthropic("claude-opus-5", { apiKey: "k", ...server.options }),
    });
    expect(server.accepted).toEqual([[], [0]]);
  });

  test("that an earlier version stored still keeps out all files before it", async () => {
    const refusing = guarded((marks) => marks.length > 0 && "Bad image");
    const [question, reply] = viaJson((await ask(refusing, [png(0), png(1)])).messages);
    const stored = { ...reply, omitted: undefined, native: { origin: reply.native.origin, data: ["files"] } };
    const server = guarded(() => false);
    const { messages } = await ask(server, [png(2)], { history: [question, stored] });
    expect([server.tried, namesOf(messages.at(-1))]).toEqual([[[2]], ["0.png", "1.png"]]);
  });
});

test.each([true, "all", [null], [{ messageId: "q" }]])(
  "a message's own `omitted` of %j hides no file",
  async (omitted) => {
    const server = guarded(() => false);
    const history = [
      { id: "q", role: "user", content: [png(0)] },
      { role: "assistant", content: "Seen", omitted },
    ];
    await agent({ model: adapters.anthropic(server.options) }).run("Again", { history });
    expect(server.tried).toEqual([[0]]);
  },
);

test("known limits keep the newest files that fit, with no request", () => {
  const messages = [{ id: "m", role: "user", content: [png(0), png(1), png(2, 80), png(3, 400), png(4)] }];
  const fitted = fitFiles(messages, { inline: /^image/, maxImages: 2, maxImageSize: 200, maxTotalSize: 100 });
  expect(marksIn(JSON.stringify(fitted.messages))).toEqual([1, 4]);
  expect(fitted.omitted.map(({ name, reason }) => `${name} ${reason}`)).toEqual([
    expect.stringMatching(/^0.png .*at most 2 images/),
    expect.stringMatching(/^2.png .*request would be too large/),
    expect.stringMatching(/^3.png .*limit for an image/),
  ]);
});
