import { afterAll, vi } from "vitest";

// Files share a process, so none may leave its clock or its globals to the next.
afterAll(() => {
  vi.useRealTimers();
  vi.unstubAllGlobals();
  vi.restoreAllMocks();
});
