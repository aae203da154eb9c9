import type { Content } from "@google/genai";
import { aString } from "../core/util/check.ts";
import { createEmbedder, type Embedder, type EmbedderOptions, embedderRules } from "../provider/embedder.ts";
import { adapterOptions } from "../provider/model.ts";
import { bareName, endpointOf } from "./endpoint.ts";

export interface GeminiEmbedderOptions<App = unknown> extends EmbedderOptions<App> {
  /** What the vectors are for, such as `"RETRIEVAL_DOCUMENT"` or `"RETRIEVAL_QUERY"`. */
  readonly taskType?: string;
}

type Reply = { embeddings?: { values?: number[] }[]; usageMetadata?: { promptTokenCount?: number } };

/** An embedding model on the Gemini API. */
export function geminiEmbedder<App = unknown>(name: string, given: GeminiEmbedderOptions<App> = {}): Embedder<App> {
  const options = adapterOptions(name, given as object, {
    ...embedderRules,
    taskType: aString,
  }) as GeminiEmbedderOptions;
  return createEmbedder(name, options, {
    ...endpointOf(name, "batchEmbedContents", options.baseURL),
    batchSize: 100,
    fields: (texts) => ({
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
