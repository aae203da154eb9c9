import { agent, handoff, textOf } from "isolane";
import { skills } from "isolane/skills";
import { describe, expect, test, vi } from "vitest";
import {
  about,
  act,
  calling,
  echoing,
  onWire,
  protocols,
  rejection,
  resultsOf,
  resultTexts,
  scripted,
  statusesOf,
} from "../compose/kit.ts";

const skill = (name, description = `About ${name}.`) =>
  `---\nname: ${name}\ndescription: ${description}\n---\n\n# ${name}\n\nSteps.\n`;
const load = (name) => ({ name: "load_skill", input: { name } });
const read = (path, name = "pdf") => ({ name: "read_skill_file", input: { name, path } });
const toolNames = (request) => request.tools.map(({ name }) => name);

async function use(sources, calls, options = {}) {
  const { bot, model } = echoing({ calls }, { instructions: "Be brief.", middleware: [skills(sources)] });
  return { result: await bot.run("Go", options), requests: model.requests };
}

test("a skill costs one line until it is loaded, and the prompt never changes", async () => {
  const { result, requests } = await use([skill("pdf"), skill("csv")], [load("csv")]);
  expect(requests[0].instructions).toMatch(/^Be brief\.\n\n.*load_skill.*\n- pdf: About pdf\.\n- csv: About csv\.$/);
  expect(toolNames(requests[0])).toEqual(["load_skill"]);
  expect(result.text).toBe("# csv\n\nSteps.");
  expect(requests[1]).toMatchObject({ instructions: requests[0].instructions, tools: requests[0].tools });
});

test("an unknown name lists the real ones", async () => {
  const { result } = await use([skill("pdf"), skill("csv")], [load("constructor")]);
  expect(statusesOf(result)).toEqual(["error"]);
  expect(result.text).toContain("The skills are: pdf, csv");
});

test("no skills add nothing", async () => {
  expect((await use([], [])).requests[0]).toMatchObject({ instructions: "Be brief.", tools: [] });
});

describe("files", () => {
  test("are listed on loading, and a function is called only for a read", async () => {
    const lazy = vi.fn(async (ctx) => `for ${ctx.app}`);
    const sources = [{ text: skill("pdf"), files: { "references\\a.md": "A", "./b.md": lazy } }];
    expect((await use(sources, [load("pdf")])).result.text).toContain("references/a.md, b.md");
    expect(lazy).not.toHaveBeenCalled();
    expect((await use(sources, [read("./references/a.md"), read("b.md")], { app: "ann" })).result.text).toBe(
      "A+for ann",
    );
  });

  test("are found by their key alone", async () => {
    const sources = [
      { text: skill("pdf"), files: { "a.md": "A" } },
      { text: skill("csv"), files: { "b.md": "B" } },
    ];
    const { result } = await use(
      sources,
      ["../csv/b.md", "b.md", "__proto__", ""].map((path) => read(path)),
    );
    expect(resultTexts(result)).toEqual(Array(4).fill(expect.stringMatching(/has no file.*Its files are: a\.md\]$/)));
  });

  const readOne = async (path, file) =>
    resultsOf((await use([{ text: skill("pdf"), files: { [path]: file } }], [read(path)])).result)[0];
  const words = "30 days, £50 😀\r\n";
  const utf16 = () => Buffer.from(`\uFEFF${words}`, "utf16le");

  test.each(
    Object.entries({
      "little-endian bytes": utf16(),
      "big-endian bytes": utf16().swap16(),
      "a Blob": new Blob([utf16()], { type: "text/markdown" }),
      "an ArrayBuffer": new Uint8Array(utf16()).buffer,
      "a view into a larger buffer": new DataView(new Uint8Array([1, ...utf16(), 1]).buffer, 1, utf16().length),
    }),
  )("in UTF-16 with a byte-order mark are text: %s", async (_, file) => {
    expect((await readOne("policy.md", file)).content).toEqual([{ type: "text", text: words }]);
  });

  test.each(
    Object.entries({
      "Windows-1252": Buffer.from("£50", "latin1"),
      "Windows-1252 in a text Blob": new Blob([Buffer.from("£50", "latin1")], { type: "text/markdown" }),
      "UTF-16 with no mark": Buffer.from("30 days", "utf16le"),
      "UTF-16 that is cut short": utf16().subarray(0, 5),
      "UTF-32": new Uint8Array([0xff, 0xfe, 0, 0, 0x41, 0, 0, 0]),
      "an archive": new Uint8Array([0x50, 0x4b, 3, 4, 0, 0]),
    }),
  )("that cannot be read are named, with the remedy: %s", async (_, file) => {
    const result = await readOne("references/policy.md", file);
    expect(textOf(result)).toMatch(/"references\/policy\.md" of the skill "pdf".*save it as UTF-8.*Blob/);
    expect(result.content[1]).toMatchObject({ type: "file", name: "policy.md" });
  });

  test.each([
    ["assets/call.mp3", new Blob([new Uint8Array([0xff, 0xfb, 0])], { type: "audio/mpeg" }), "call.mp3"],
    ["assets/form.pdf", Buffer.from("%PDF-1.4"), "form.pdf"],
    ["form", Buffer.from("%PDF-1.4"), "form.pdf"],
    ["form", new File(["%PDF-1.4"], "own.pdf"), "own.pdf"],
  ])("of a known type have a name, and no note, case %#", async (path, file, name) => {
    expect((await readOne(path, file)).content).toEqual([expect.objectContaining({ type: "file", name })]);
  });

  test("give text where they hold text, a file where not, and an error where they fail", async () => {
    const bytes = (text) => new TextEncoder().encode(text);
    const files = {
      text: bytes("\uFEFFé"),
      blob: new Blob(["B"]),
      png: new Uint8Array([0x89, 0x50, 0x4e, 0x47, 13, 10]),
      pdf: bytes("%PDF-1.4"),
      gone: () => Promise.reject(new Error("Gone")),
      nothing: () => undefined,
    };
    const { result } = await use(
      [{ text: skill("pdf"), files }],
      Object.keys(files).map((path) => read(path)),
    );
    const got = resultsOf(result).map((message) =>
      message.status === "ok" ? (message.content[0].mediaType ?? textOf(message)) : message.status,
    );
    expect(got).toEqual(["é", "B", "image/png", "application/pdf", "error", "error"]);
  });
});

describe("a SKILL.md", () => {
  const words = "Use when: a form is filled.";
  const clean = skill("pdf", JSON.stringify(words));

  test.each(
    Object.entries({
      "double quotes": clean,
      "Windows line ends and a byte-order mark": `\uFEFF${clean.replaceAll("\n", "\r\n")}`,
      "no-break spaces": clean.replaceAll(" ", "\u00a0").replace("#\u00a0", "# "),
      "old Mac line ends": clean.replaceAll("\n", "\r"),
      "single quotes": skill("pdf", `'${words}'`).replace("name: pdf", "name: 'pdf'"),
      "a folded description": skill("pdf", ">\n  Use when:\n  a form is filled."),
      "a literal description": skill("pdf", "|\n  Use when:\n  a form is filled."),
      "a bare colon": skill("pdf", words),
      "a bare colon over two lines": skill("pdf", "Use when: a form\n  is filled."),
      "blank lines and trailing spaces": `\n\n${clean.replaceAll("---", "---  ")}`,
      "an HTML comment above it": `<!-- Generated.\n  Do not edit. -->\n${clean}`,
      "a second line that is not indented": skill("pdf", "Use when: a form\nis filled."),
      "a bare colon on a line of its own": skill("pdf", `\n  ${words}`),
      "a second paragraph": skill("pdf", "Use when:\n\n  a form is filled."),
      "a folded description that begins on the marker's line": skill("pdf", `> ${words}`),
      "no space after the colons": skill("pdf", words).replace("name: ", "name:").replace("tion: ", "tion:"),
      ...Object.fromEntries(
        [
          "argument-hint: [file] [--venue: ICLR]",
          "argument-hint: [<pr>[,<pr>...]]",
          'argument-hint: "unclosed',
          "allowed-tools: *",
          "globs: **/*.pdf",
          "author: @ann",
          "compatibility: Needs: python",
          "version: 1\nversion: 2",
          "metadata:\n\tname: other\n\tdescription: other",
          "tags:\n- a\n - b: [",
        ].flatMap((field) => [
          [`${JSON.stringify(field)} first`, clean.replace("name:", `${field}\nname:`)],
          [`${JSON.stringify(field)} last`, clean.replace("\n---", `\n${field}\n---`)],
        ]),
      ),
      "comments and other fields": clean.replace("name:", "# Note\nlicense: MIT\nmetadata:\n  name: other\nname:"),
    }),
  )("with %s reads like a clean one", async (_, text) => {
    const { result, requests } = await use([text], [load("pdf")]);
    expect(requests[0].instructions.split("\n").at(-1)).toBe(`- pdf: ${words}`);
    expect(result.text).toBe("# pdf\n\nSteps.");
  });

  test.each([
    "x".repeat(5000),
    '"Quoted" words come first',
    "`pdftotext` and friends",
    "**Always** use this",
    "[Beta] Fills forms",
    "@ann's forms",
    "Forms. Keywords: pdf, fill",
  ])("keeps its description as it is written, case %#", async (description) => {
    const { requests } = await use([skill("pdf", description)], []);
    expect(requests[0].instructions.split("\n").at(-1)).toBe(`- pdf: ${description}`);
  });

  test.each([`"Say "fill" to begin"`, `'It's for forms'`, String.raw`"Reads C:\Users"`])(
    "loses only the outer quotes of %s",
    async (description) => {
      const { requests } = await use([skill("pdf", description)], []);
      expect(requests[0].instructions.split("\n").at(-1)).toBe(`- pdf: ${description.slice(1, -1)}`);
    },
  );

  test.each(["Hook Development", "PDF", "my_skill", "team:plan", "next.js", "a--b", "x".repeat(65)])(
    "named %s is listed as written, and loads in any case",
    async (name) => {
      const { result, requests } = await use([skill(name, "Helps.")], [load(name), load(name.toUpperCase())]);
      expect(requests[0].instructions.split("\n").at(-1)).toBe(`- ${name}: Helps.`);
      expect(resultTexts(result)).toEqual(Array(2).fill(`# ${name}\n\nSteps.`));
    },
  );

  test("takes the name and description that it lacks from beside its text", async () => {
    const defaults = (name) => ({ name, description: "Given." });
    const { result, requests } = await use(
      [
        { text: "---\ndescription: Own.\n---\nA", ...defaults("nameless") },
        { text: "# Bare\nB", ...defaults("bare") },
        { text: skill("pdf"), ...defaults("unused") },
      ],
      [load("nameless"), load("bare")],
    );
    expect(requests[0].instructions.match(/^- .*/gm)).toEqual([
      "- nameless: Own.",
      "- bare: Given.",
      "- pdf: About pdf.",
    ]);
    expect(resultTexts(result)).toEqual(["A", "# Bare\nB"]);
  });

  test("may be named by digits, and have rules in its body", async () => {
    expect((await use([`${skill("2048")}---\nMore`], [load("2048")])).result.text).toBe("# 2048\n\nSteps.\n---\nMore");
  });

  test.each([
    ["# Forms\nSteps.", /skills\[1\] \("# Forms"\) has no front matter/],
    ["./pdf/SKILL.md", /Pass the text/],
    ["---\nname: pdf\n", /skills\[1\] \("pdf"\).*never ends/],
    ["---\nname: pdf\n---", /\("pdf"\) needs "description/],
    ["---\n---", /needs "name/],
    ["---\nname: pdf\nname: csv\ndescription: x\n---", /not valid YAML.*line 3/],
    [skill("pdf", "[a, b]"), /needs "description/],
    [skill("GOOD"), /Two skills are named "GOOD"/],
    [[...skill("pdf")].join("\0"), /UTF-16/],
    [skill("good"), /Two skills are named "good"/],
    [new Uint8Array(1), /skills\[1\] must be the text/],
    [{ text: skill("pdf"), files: { a: 1 } }, /"a" of the skill "pdf"/],
  ])("that is broken is named, case %#", (source, message) => {
    expect(() => skills([skill("good"), source as any])).toThrow(
      expect.objectContaining({ code: "config", message: expect.stringMatching(message) }),
    );
  });
});

test("a run's skills join its agent's, and one list given twice counts once", async () => {
  const more = skills([skill("csv")]);
  const { result, requests } = await use([skill("pdf")], [load("pdf"), load("csv")], { middleware: [more, more] });
  expect(statusesOf(result)).toEqual(["ok", "ok"]);
  expect(requests[0].instructions.match(/^- \w+/gm)).toEqual(["- pdf", "- csv"]);
});

test("a tool of the same name is not replaced in silence", async () => {
  expect((await rejection(use([skill("pdf")], [], { tools: { load_skill: act() } }))).message).toContain(
    '"load_skill"',
  );
});

test("loading can wait for approval", async () => {
  const { bot } = echoing(
    { calls: [load("pdf")] },
    { middleware: [skills([skill("pdf")])], needsApproval: () => true },
  );
  const { pending, messages } = await bot.run("Go");
  expect((await bot.resume([{ callId: pending[0].call.id, approved: true }], { history: messages })).text).toContain(
    "Steps.",
  );
});

test("skills change hands with a handoff", async () => {
  const next = scripted([{ calls: [load("csv"), load("pdf")] }, "Done"], { middleware: [skills([skill("csv")])] });
  const { bot } = scripted([calling("next")], {
    tools: { next: handoff(next.bot, about) },
    middleware: [skills([skill("pdf")])],
  });
  expect(statusesOf(await bot.run("Go"))).toEqual(["ok", "ok", "error"]);
  expect(next.model.requests[0].instructions).not.toContain("pdf");
});

test.each(protocols)("%s accepts the tools", async (protocol) => {
  const { fake, model } = onWire(protocol, [{ calls: [read("a")] }, "Done"]);
  const result = await agent({ model, middleware: [skills([{ text: skill("pdf"), files: { a: "A" } }])] }).run("Go");
  expect([fake.refusals, resultTexts(result)]).toEqual([[], ["A"]]);
});
