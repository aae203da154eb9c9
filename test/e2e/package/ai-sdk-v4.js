// Runs the model suite on providers of the AI SDK's V4 specification, and prints what came of it.
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { agent } from "isolane";
import { aiSdkModel } from "isolane/ai-sdk";
import { fakeProvider, modelSuite } from "isolane/testing";

const providers = [
  (options) => createOpenAI(options).chat("gpt-4.1"),
  (options) => createOpenAI(options).responses("gpt-5"),
  (options) => createAnthropic(options)("claude-sonnet-4-5"),
];
const png = "iVBORw0KGgo=";

const report = [];
for (const make of providers) {
  const failures = [];
  for (const { run } of modelSuite(({ fetch, apiKey }) => aiSdkModel(make({ fetch, apiKey })))) {
    await run().catch(({ message }) => failures.push(message));
  }
  const fake = fakeProvider(["A dot"]);
  const provider = make({ fetch: fake.fetch, apiKey: "key" });
  await agent({ model: aiSdkModel(provider) }).run([
    "What is it?",
    { type: "file", url: `data:image/png;base64,${png}` },
  ]);
  const imageSent = JSON.stringify(fake.requests[0].body).includes(png);
  report.push({ version: provider.specificationVersion, failures, imageSent });
}
console.log(JSON.stringify(report));
