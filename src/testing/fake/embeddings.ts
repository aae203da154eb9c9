import { google } from "./gemini.ts";
import { fields as geminiFields, modelOf } from "./gemini-rules.ts";
import { hash } from "./hash.ts";
import { fields, openai } from "./openai.ts";
import { type Embedder, textIn } from "./protocol.ts";
import { each, isFilled, refuse, withExtras } from "./rules.ts";

/** A unit vector that depends on the text alone, and means nothing. */
function vectorOf(text: string, dimensions = 8): number[] {
  const values = [...hash(text, dimensions)].map((character) => character.charCodeAt(0) - 85.5);
  const length = Math.hypot(...values);
  return values.map((value) => Math.fround(value / length));
}

const base64Of = (vector: number[]): string =>
  btoa(String.fromCharCode(...new Uint8Array(new Float32Array(vector).buffer)));

/** Four characters count as a token. */
const tokensIn = (text: string): number => Math.ceil(text.length / 4);

export const openaiEmbeddings: Embedder = {
  ...openai,
  embed(request) {
    const { body } = request;
    fields(body, withExtras("model! input! dimensions encoding_format user", request), "");
    const texts: string[] = [body.input].flat();
    if (!texts.length || !texts.every(isFilled))
      refuse("Invalid 'input': input cannot be empty or hold an empty string.");
    if (texts.length > 2048) refuse("Invalid 'input': array length must be 2048 or less.");
    const counts = texts.map(tokensIn);
    const longest = Math.max(...counts);
    const total = counts.reduce((sum, count) => sum + count);
    if (longest > 8192)
      refuse(`This model's maximum context length is 8192 tokens, however you requested ${longest} tokens.`);
    if (total > 300_000)
      refuse(`Requested ${total} tokens, max 300000 tokens per request`, { code: "max_tokens_per_request" });

    const data = texts.map((text, index) => {
      const vector = vectorOf(text, body.dimensions);
      return { object: "embedding", index, embedding: body.encoding_format === "base64" ? base64Of(vector) : vector };
    });
    // Only `index` tells the order. This one is neither the input's nor its reverse, so a reader has to sort.
    const shuffled = [...data.filter(({ index }) => index % 2 === 1), ...data.filter(({ index }) => index % 2 === 0)];
    return { object: "list", data: shuffled, model: body.model, usage: { prompt_tokens: total, total_tokens: total } };
  },
};

export const geminiEmbeddings: Embedder = {
  ...google,
  embed({ body, url }) {
    geminiFields(body, "requests!", "");
    const requests = each(body.requests, "requests");
    if (!requests.length) refuse("* BatchEmbedContentsRequest.requests: must not be empty");
    if (requests.length > 100) refuse("* BatchEmbedContentsRequest.requests: at most 100 requests can be in one batch");
    const embeddings = requests.map(([index, request]) => {
      const path = `requests[${index}]`;
      geminiFields(request, "model! content! taskType title outputDimensionality embedContentConfig", path);
      if (request.model !== `models/${modelOf(url)}`) refuse(`* ${path}.model: must be "models/${modelOf(url)}"`);
      const text = textIn(request.content.parts);
      if (!text) refuse(`* ${path}.content: contains an empty Part.`);
      return { values: vectorOf(text, request.outputDimensionality) };
    });
    return { embeddings };
  },
};
