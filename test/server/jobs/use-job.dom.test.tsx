import { act, cleanup, renderHook, waitFor } from "@testing-library/react";
import { useJob } from "isolane/react";
import { StrictMode } from "react";
import { renderToString } from "react-dom/server";
import { afterEach, expect, test, vi } from "vitest";
import { serveJobs, signOff } from "./kit.ts";

afterEach(cleanup);

const Status = ({ fetch }: any) => <p>{useJob({ url: "/jobs", id: "a", fetch }).status}</p>;

test("useJob follows a job under StrictMode, and another when its id changes", async () => {
  const { options } = serveJobs(signOff);
  const { result, rerender } = renderHook((given) => useJob(given), { initialProps: options, wrapper: StrictMode });
  const shows = (status: string) => waitFor(() => expect(result.current.status).toBe(status), { timeout: 20_000 });
  await act(() => result.current.start(undefined));
  await shows("paused");
  await act(() => result.current.send("sign-off", true));
  await shows("completed");
  rerender({ ...options, id: "b" });
  await shows("none");
});

test("on a server it renders as loading, and asks nothing", () => {
  const fetch = vi.fn();
  expect(renderToString(<Status fetch={fetch} />)).toBe("<p>loading</p>");
  expect(fetch).not.toHaveBeenCalled();
});
