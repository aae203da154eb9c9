// These mirror the `openai` package's types, which the published declarations cannot import: users need not have it.

type Text = { type: "text"; text: string };
type Image = { type: "image_url"; image_url: { url: string } };
type File = { type: "file"; file: { filename?: string; file_data?: string; file_id?: string } };
type Audio = { type: "input_audio"; input_audio: { data: string; format: string } };
type Refusal = { type: "refusal"; refusal: string };
type FunctionCall = { name: string; arguments: string };

/** A Chat Completions message, as `toOpenAI` writes it. */
export type OpenAIMessage =
  | { role: "system"; content: string; name?: string }
  | { role: "user"; content: string | (Text | Image | File)[]; name?: string }
  | {
      role: "assistant";
      content: string | null;
      name?: string;
      tool_calls?: { id: string; type: "function"; function: FunctionCall }[];
    }
  | { role: "tool"; tool_call_id: string; content: string };

export type OpenAIPart = Text | Image | File | Audio | Refusal;

/** Any Chat Completions message, of a request or of a reply. */
export interface OpenAIMessageInput {
  readonly role: "system" | "developer" | "user" | "assistant" | "tool" | "function";
  readonly content?: string | readonly OpenAIPart[] | null;
  readonly name?: string;
  readonly refusal?: string | null;
  readonly reasoning_content?: string | null;
  readonly audio?: { readonly id: string; readonly transcript?: string } | null;
  readonly annotations?: readonly { readonly url_citation?: { readonly url: string; readonly title?: string } }[];
  readonly tool_call_id?: string;
  readonly function_call?: FunctionCall | null;
  readonly tool_calls?:
    | readonly {
        readonly id: string;
        readonly type?: string;
        readonly function?: FunctionCall;
        readonly custom?: { readonly name: string; readonly input: string };
      }[]
    | null;
}
