import type { Content } from "@google/genai";
import { rules } from "../extension/index.ts";
import { type Embedder, type EmbedderOptions, embedderOptions, httpEmbedder } from "../provider/index.ts";
import { bareName, endpointOf } from "./endpoint.ts";

/** The options of `geminiEmbedder`. */
export interface GeminiEmbedderOptions<App = unknown> extends EmbedderOptions<App> {
  /** What the vectors are for, such as `"RETRIEVAL_DOCUMENT"` or `"RETRIEVAL_QUERY"`. */
  readonly taskType?: string;
}

type Reply = { embeddings?: { values?: number[] }[]; usageMetadata?: { promptTokenCount?: number } };

/**
 * An embedding model on the Gemini API.
 *
 * @example
 * const { embeddings } = await geminiEmbedder("gemini-embedding-001", { apiKey }).embed(["Oslo is cold."]);
 */
export function geminiEmbedder<App = unknown>(name: string, given: GeminiEmbedderOptions<App> = {}): Embedder<App> {
  const options = embedderOptions(name, given, { taskType: rules.string });
  return httpEmbedder(name, options, {
    ...endpointOf(name, "batchEmbedContents", options.baseURL),
    batchSize: 100,
    body: (texts) => ({
      requests: texts.map((text) => ({
        model: `models/${bareName(name)}`,
        content: { parts: [{ text }] } satisfies Content,
        taskType: options.taskType,
        outputDimensionality: options.dimensions,
      })),
    }),
    read: ({ embeddings, usageMetadata }: Reply) => ({
      embeddings: embeddings?.map(({ values }) => values),
      tokens: usageMetadata?.promptTokenCount,
    }),
  });
}
