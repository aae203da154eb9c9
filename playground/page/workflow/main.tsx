import type { Welcome } from "../../worker/welcome.ts";
import { usePolled } from "../ui/api.ts";
import { useFocusRescue } from "../ui/focus.ts";
import { mount } from "../ui/mount.tsx";
import { useStored } from "../ui/stored.ts";
import { Job } from "./job.tsx";

/** The visitor's latest job, which goes on whether or not this page is open. */
function LatestJob({ welcome: { prefix, isStaff } }: { welcome: Welcome }) {
  const [name = "guide", setName] = useStored<string>("localStorage", `job ${prefix}`);
  const onAnother = () => setName(() => `guide-${Date.now()}`);
  return <Job key={name} id={prefix + name} isStaff={isStaff} onAnother={onAnother} />;
}

function Body() {
  const { value: welcome, problem } = usePolled<Welcome>("/api/welcome", 30_000);
  if (!welcome) return <p role={problem ? "alert" : "status"}>{problem?.message ?? "Loading…"}</p>;
  if (welcome.door === "open") return <LatestJob welcome={welcome} />;
  return (
    <p>
      This playground is {welcome.door}. <a href="/">The chat page</a> says how to get in.
    </p>
  );
}

function Workflow() {
  useFocusRescue();
  return (
    <main tabIndex={-1}>
      <header>
        <h1>A workflow: write a city guide</h1>
        <a href="/">Chat</a>
      </header>
      <div className="thread">
        <Body />
      </div>
    </main>
  );
}

mount(<Workflow />);
