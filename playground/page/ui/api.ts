import { useCallback, useEffect, useRef, useState } from "react";

export interface Problem {
  readonly code: string;
  /** For a person. */
  readonly message: string;
}

type Reply<T> = { value: T; problem?: undefined } | { value?: undefined; problem: Problem };

const unreachable: Problem = { code: "network", message: "The server could not be reached. Check your connection." };

/** `wrangler dev` drops a POST now and then, with a 503. Each of the Worker's routes is safe to repeat. */
export async function fetchWithRetry(url: string, init?: RequestInit): Promise<Response> {
  const response = await fetch(url, init);
  return response.status === 503 ? fetch(url, init) : response;
}

/** Calls one of the Worker's own routes. It never rejects. */
export async function request<T>(path: string, init?: RequestInit): Promise<Reply<T>> {
  try {
    const response = await fetchWithRetry(path, init);
    const body = await response.json();
    return response.ok ? { value: body } : { problem: body.error ?? unreachable };
  } catch {
    return { problem: unreachable };
  }
}

export function post<T>(path: string, body: unknown): Promise<Reply<T>> {
  return request(path, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) });
}

/** What a route gives, asked for again while the page is visible. The last value stays through a failure. */
export function usePolled<T>(path: string, everyMs: number) {
  const [state, setState] = useState<{ value?: T; problem?: Problem }>({});
  const queue = useRef<{ last?: Promise<void>; next?: Promise<void> }>({});

  // One request at a time, so that an older reply never replaces a newer one, and only the first sets the cookie.
  const refresh = useCallback((): Promise<void> => {
    const requests = queue.current;
    requests.next ??= Promise.resolve(requests.last).then(async () => {
      [requests.last, requests.next] = [requests.next, undefined];
      const { value, problem } = await request<T>(path, { signal: AbortSignal.timeout(30_000) });
      setState((before) => ({ value: value ?? before.value, problem }));
    });
    return requests.next;
  }, [path]);

  useEffect(() => {
    const ifVisible = () => document.hidden || refresh();
    const timer = setInterval(ifVisible, everyMs);
    document.addEventListener("visibilitychange", ifVisible);
    void refresh();
    return () => {
      clearInterval(timer);
      document.removeEventListener("visibilitychange", ifVisible);
    };
  }, [refresh, everyMs]);

  return { ...state, refresh };
}
