import { act, cleanup, render, renderHook, waitFor } from "@testing-library/react";
import { useChat } from "isolane/react";
import { scriptedModel } from "isolane/testing";
import { StrictMode, useEffect } from "react";
import { renderToString } from "react-dom/server";
import { afterEach, expect, test, vi } from "vitest";
import { anyTool, gate, halting, lines, serve, until } from "../client/support.ts";

afterEach(cleanup);

const on = (server: ReturnType<typeof serve>, id = "a") => ({ url: server.url, id, fetch: server.fetch });

function hook(initialProps: any) {
  return renderHook((options) => useChat(options), { initialProps, wrapper: StrictMode });
}

function Lines({ options }: { options: any }) {
  const chat = useChat(options);
  return <p>{[chat.status, ...lines(chat)].join("|")}</p>;
}

test("twenty components under StrictMode share one stream of a run in progress", async () => {
  const { model, finish } = halting();
  const server = serve({ model });
  const starter = server.open();
  void starter.send("Hi");
  await until(starter, (now) => lines(now)[1]);
  starter.close();
  server.requests.length = 0;

  const keys = Array.from({ length: 20 }, (_, n) => n);
  const { container, unmount } = render(
    <StrictMode>
      {keys.map((key) => (
        <Lines key={key} options={on(server)} />
      ))}
    </StrictMode>,
  );
  const shown = () => [...container.children].map(({ textContent }) => textContent);
  await waitFor(() => expect(shown()).toEqual(keys.map(() => "running|Hi|one two ")));
  expect(server.requests.map(({ route }) => route)).toEqual(["messages", "events"]);
  expect(server.streams).toBe(1);
  unmount();
  await waitFor(() => expect(server.streams).toBe(0));

  finish();
  const again = hook(on(server));
  await waitFor(() => expect(lines(again.result.current)).toEqual(["Hi", "one two three"]));
});

test("5,000 pieces in a chat of 200 messages take few renders, and the last one shows", async () => {
  const pieces = Array.from({ length: 5000 }, (_, n) => `${n} `);
  const server = serve({ model: scriptedModel((_, n) => (n < 100 ? "Reply" : { text: pieces, stall: true })) });
  for (let n = 0; n < 100; n++) await server.session().run("Ask");
  const rendered = vi.fn(() => useChat(on(server)));
  const { result } = renderHook(rendered);
  await waitFor(() => expect(result.current.end).toBeDefined());
  const before = result.current.messages;
  void result.current.send("Go");
  await waitFor(() => expect(lines(result.current).at(-1)).toBe(pieces.join("")), { timeout: 10_000 });
  expect(rendered.mock.calls.length).toBeLessThan(50);
  expect(before).toHaveLength(200);
  expect(before.filter((message, at) => result.current.messages[at] !== message)).toEqual([]);
  await act(result.current.stop);
});

test("a send uses the newest headers and tools, and the chat is not reset", async () => {
  const calls = ["x", "y"].map((name) => ({ id: name, name }));
  const server = serve({ model: scriptedModel(["Hello", { calls }, "Done"]), tools: { x: anyTool(), y: anyTool() } });
  const version = (token: string) => ({ ...on(server), headers: { token }, tools: { x: () => token, y: () => token } });
  const { result, rerender } = hook(version("old"));
  const { send } = result.current;
  await act(() => send("Hi"));
  const [first] = result.current.messages;
  rerender(version("new"));
  await act(() => send("Go"));

  expect(result.current.send).toBe(send);
  expect(result.current.messages[0]).toBe(first);
  expect(server.posts().map(({ headers }) => headers.get("token"))).toEqual(["old", "new", "new"]);
  expect(server.posts()[2]!.body.answers).toEqual(["x", "y"].map((callId) => ({ callId, result: "new" })));
});

test("two answers in one tick go in one request", async () => {
  const calls = ["x", "y"].map((name) => ({ id: name, name }));
  const server = serve({ model: scriptedModel([{ calls }, "Done"]), tools: { x: anyTool(), y: anyTool() } });
  const { result } = hook(on(server));
  await act(() => result.current.send("Go"));
  await act(() => Promise.all([result.current.answer("x", 1), result.current.answer("y", 2)]));
  expect(server.posts().map(({ body }) => body.answers?.length)).toEqual([undefined, 2]);
  expect(lines(result.current).at(-1)).toBe("Done");
});

test("a change of id mid-answer shows nothing of the old chat, and going back shows its answer", async () => {
  const { model, finish } = halting();
  const server = serve({ model });
  const seen: Record<string, string[]> = { a: [], b: [] };
  const { result, rerender } = renderHook(
    (id) => {
      const chat = useChat(on(server, id));
      seen[id]!.push(...lines(chat));
      return chat;
    },
    { initialProps: "a", wrapper: StrictMode },
  );
  void result.current.send("For A");
  await waitFor(() => expect(lines(result.current)).toEqual(["For A", "one two "]));
  const late = result.current.send;
  rerender("b");
  finish();
  await act(() => late("Late, for A"));
  await waitFor(() => expect(result.current.status).toBe("idle"));
  expect(seen.b).toEqual([]);
  expect(await server.session("b").messages()).toEqual([]);
  rerender("a");
  await waitFor(() =>
    expect(lines(result.current)).toEqual(["For A", "one two three", "Late, for A", "one two three"]),
  );
});

test("a history that arrives after a change of id is not shown", async () => {
  const server = serve({ model: scriptedModel(() => "Hello") });
  await server.session("a").run("For A");
  const [asked, slow] = [gate(), gate()];
  const fetch = async (url: string, init: RequestInit) => {
    if (url.includes("/a/")) await Promise.all([asked.open(), slow.opened]);
    return server.fetch(url, init);
  };
  const { result, rerender } = hook({ ...on(server), fetch });
  await asked.opened;
  rerender({ ...on(server, "b"), fetch });
  slow.open();
  await act(() => result.current.send("For B"));
  expect(lines(result.current)).toEqual(["For B", "Hello"]);
});

function Greeter({ send }: any) {
  useEffect(() => void send("Hi"), [send]);
  return null;
}

function Greeted({ options }: { options: any }) {
  const chat = useChat(options);
  return (
    <p>
      {lines(chat).join("|")} <Greeter send={chat.send} />
    </p>
  );
}

test("a child can send from its first effect", async () => {
  const server = serve({ model: scriptedModel(["Hello"]) });
  expect(await render(<Greeted options={on(server)} />).findByText("Hi|Hello")).toBeDefined();
});

test("a session that is made anew in each render keeps its chat", async () => {
  const server = serve({ model: scriptedModel(["Hello"]) });
  const { result } = renderHook(() => useChat({ session: server.session() }), { wrapper: StrictMode });
  const { send } = result.current;
  await act(() => send("Hi"));
  expect(lines(result.current)).toEqual(["Hi", "Hello"]);
  expect(result.current.send).toBe(send);
});

test("rendering on a server makes no request, and shows no one's chat", async () => {
  const server = serve({ model: scriptedModel(["Hello"]) });
  expect(renderToString(<Lines options={on(server)} />)).toBe("<p>loading</p>");
  const { result } = hook(on(server, "b"));
  await act(() => result.current.send("Hi"));
  expect(renderToString(<Lines options={on(server, "b")} />)).toBe("<p>loading</p>");
  expect(server.requests.filter(({ id }) => id === "a")).toEqual([]);
});
