import { agent } from "isolane";
import { fakeProvider } from "isolane/testing";
import { describe, expect, test } from "vitest";
import { adapters, cut, expectReading, protocols, recordings, viaJson } from "../providers/support.ts";

const all = recordings("gemini");
test.skipIf(all.length === 0)("the recordings are there", () => expect(all.length).toBeGreaterThan(10));

const signaturesIn = (text) => [...text.matchAll(/"thoughtSignature": ?"(?!skip_)([^"]+)"/g)].map((match) => match[1]);

describe.each(all)("$name", ({ bytes, expected }) => {
  test.each([bytes.length, 61, 3])("is read in pieces of %i bytes", async (size) => {
    await expectReading("gemini", cut(bytes, size), expected);
  });

  test.each(protocols)("is accepted by %s, and only Gemini gets its signatures", async (protocol) => {
    const history = viaJson((await expectReading("gemini", bytes, expected)).messages);
    const fake = fakeProvider(["Fine"]);
    let sent;
    // The fake cannot vouch for Google's real signatures, so it sees the placeholder in their place.
    const fetch = (url, init) => {
      sent = init.body;
      const body = sent.replace(/("thoughtSignature":")[^"]+/g, "$1skip_thought_signature_validator");
      return fake.fetch(url, { ...init, body });
    };
    await agent({ model: adapters[protocol]({ fetch }) }).run("Go on", { history });
    expect(signaturesIn(sent)).toEqual(protocol === "gemini" ? signaturesIn(String(bytes)) : []);
    expect(fake.refusals).toEqual([]);
  });
});
