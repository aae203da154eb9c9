import type { CreateEmbeddingResponse, EmbeddingCreateParams } from "openai/resources/embeddings";
import { type Embedder, type EmbedderOptions, embedderOptions, httpEmbedder } from "../provider/index.ts";
import { connect, type ServerOptions, serverRules } from "./connect.ts";

/** The options of `openaiEmbedder`. */
export interface OpenAIEmbedderOptions<App = unknown> extends EmbedderOptions<App>, ServerOptions {}

/**
 * Turns texts into vectors, on OpenAI's embeddings API or on any server that is compatible with it.
 *
 * @example
 * const { embeddings } = await openaiEmbedder("text-embedding-3-small", { apiKey }).embed(["Oslo is cold."]);
 */
export function openaiEmbedder<App = unknown>(name: string, given: OpenAIEmbedderOptions<App> = {}): Embedder<App> {
  const options = embedderOptions(name, given, serverRules);
  const { endpoint, quirks } = connect(name, options, "/embeddings");
  const { dimensions } = options;
  return httpEmbedder(name, options, {
    ...endpoint,
    // Other servers state no limit, or a far lower one.
    batchSize: quirks.openai ? 2048 : 32,
    batchBytes: 300_000,
    body: (texts): EmbeddingCreateParams => ({
      model: name,
      input: [...texts],
      encoding_format: "float",
      [quirks.mistral ? "output_dimension" : "dimensions"]: dimensions,
    }),
    read({ data, usage }: Partial<CreateEmbeddingResponse>) {
      // Gemini's compatible endpoint leaves out an index of 0.
      const sorted = data?.toSorted((a, b) => (a.index ?? 0) - (b.index ?? 0));
      return { embeddings: sorted?.map(({ embedding }) => embedding), tokens: usage?.prompt_tokens };
    },
  });
}
