// The least that works, written by hand: no validation, retries, timeouts, events or usage.
import { createParser } from "eventsource-parser";

const parameters = { type: "object", properties: { text: { type: "string" } }, required: ["text"] };
const spec = { name: "lookup", description: "Looks something up" };

async function post(fetch, path, body, signal, onEvent) {
  const response = await fetch(`https://provider.test/v1/${path}`, {
    method: "POST",
    headers: { "content-type": "application/json", authorization: "Bearer key" },
    body: JSON.stringify(body),
    signal,
  });
  if (!response.ok) throw new Error(await response.text());
  const parser = createParser({ onEvent: ({ data }) => data === "[DONE]" || onEvent(JSON.parse(data)) });
  const reader = response.body.getReader();
  const decoder = new TextDecoder();
  for (let read = await reader.read(); !read.done; read = await reader.read())
    parser.feed(decoder.decode(read.value, { stream: true }));
}

async function chat({ fetch, execute, signal, messages = [] }, prompt, onText) {
  const tools = [{ type: "function", function: { ...spec, parameters } }];
  messages.push({ role: "user", content: prompt });
  while (true) {
    let content = "";
    const calls = [];
    await post(fetch, "chat/completions", { model: "model", stream: true, tools, messages }, signal, ({ choices }) => {
      const delta = choices[0]?.delta;
      if (delta?.content) {
        content += delta.content;
        onText(delta.content);
      }
      if (!delta?.tool_calls) return;
      for (const { index, id, function: piece } of delta.tool_calls) {
        calls[index] ??= { id, type: "function", function: { name: piece.name, arguments: "" } };
        calls[index].function.arguments += piece.arguments;
      }
    });
    messages.push({ role: "assistant", content, tool_calls: calls.length > 0 ? calls : undefined });
    if (calls.length === 0) return content;
    const tool = { lookup: execute };
    const run = async ({ id, function: call }) => ({
      role: "tool",
      tool_call_id: id,
      content: await tool[call.name](JSON.parse(call.arguments), signal),
    });
    messages.push(...(await Promise.all(calls.map(run))));
  }
}

async function responses({ fetch, execute }, prompt, onText) {
  const tools = [{ type: "function", ...spec, parameters }];
  const input = [{ role: "user", content: prompt }];
  while (true) {
    const calls = [];
    await post(fetch, "responses", { model: "model", stream: true, store: false, tools, input }, undefined, (event) => {
      if (event.type === "response.output_text.delta") onText(event.delta);
      if (event.type !== "response.output_item.done") return;
      input.push(event.item);
      if (event.item.type === "function_call") calls.push(event.item);
    });
    if (calls.length === 0) return;
    const run = async ({ call_id, arguments: text }) => ({
      type: "function_call_output",
      call_id,
      output: await execute(JSON.parse(text)),
    });
    input.push(...(await Promise.all(calls.map(run))));
  }
}

async function anthropic({ fetch, execute }, prompt, onText) {
  const tools = [{ ...spec, input_schema: parameters }];
  const messages = [{ role: "user", content: prompt }];
  while (true) {
    const content = [];
    let json = "";
    const body = { model: "model", stream: true, max_tokens: 4096, tools, messages };
    await post(fetch, "messages", body, undefined, ({ type, index, content_block, delta }) => {
      if (content_block) content[index] = content_block;
      else if (delta?.text) {
        content[index].text += delta.text;
        onText(delta.text);
      } else if (delta?.partial_json) json += delta.partial_json;
      else if (type === "content_block_stop" && json) {
        content[index].input = JSON.parse(json);
        json = "";
      }
    });
    messages.push({ role: "assistant", content });
    const calls = content.filter(({ type }) => type === "tool_use");
    if (calls.length === 0) return;
    const run = async ({ id, input }) => ({ type: "tool_result", tool_use_id: id, content: await execute(input) });
    messages.push({ role: "user", content: await Promise.all(calls.map(run)) });
  }
}

async function gemini({ fetch, execute }, prompt, onText) {
  const tools = [{ functionDeclarations: [{ ...spec, parameters }] }];
  const contents = [{ role: "user", parts: [{ text: prompt }] }];
  while (true) {
    let text = "";
    const calls = [];
    await post(fetch, "models/model:streamGenerateContent?alt=sse", { tools, contents }, undefined, (event) => {
      for (const part of event.candidates[0].content.parts) {
        if (part.functionCall) calls.push(part);
        else {
          text += part.text;
          onText(part.text);
        }
      }
    });
    contents.push({ role: "model", parts: text ? [{ text }, ...calls] : calls });
    if (calls.length === 0) return;
    const run = async ({ functionCall: { id, name, args } }) => ({
      functionResponse: { id, name, response: { output: await execute(args) } },
    });
    contents.push({ role: "user", parts: await Promise.all(calls.map(run)) });
  }
}

export function create(setup, loop = chat) {
  return (prompt, onText) => loop(setup, prompt, onText);
}

export const others = { responses, anthropic, gemini };

export function guarded(setup) {
  const messages = [];
  return (prompt, signal) => chat({ ...setup, signal, messages }, prompt, () => {});
}
