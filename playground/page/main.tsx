import type { Welcome } from "../worker/welcome.ts";
import { App } from "./app.tsx";
import { usePolled } from "./ui/api.ts";
import { Button } from "./ui/button.tsx";
import { mount } from "./ui/mount.tsx";

function Root() {
  const { value: welcome, problem, refresh } = usePolled<Welcome>("/api/welcome", 10_000);
  if (welcome) return <App key={welcome.prefix} welcome={welcome} refresh={refresh} />;
  return (
    <main className="empty">
      <p role={problem ? "alert" : "status"}>{problem?.message ?? "Loading…"}</p>
      {problem && <Button onClick={refresh}>Try again</Button>}
    </main>
  );
}

mount(<Root />);
