import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import type { Welcome } from "../worker/index.ts";
import { App } from "./app.tsx";

const root = createRoot(document.getElementById("root") as HTMLElement);
const response = await fetch("/api/welcome").catch(() => undefined);
const welcome: Welcome | undefined = response?.ok ? await response.json() : undefined;

root.render(
  <StrictMode>
    {welcome ? <App welcome={welcome} /> : <p className="empty">The server did not answer. Reload to try again.</p>}
  </StrictMode>,
);
