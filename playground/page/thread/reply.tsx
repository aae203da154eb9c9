import { type AssistantMessage, type Finish, textOf } from "isolane";
import type { Actions, Call } from "../chat.ts";
import { Markdown } from "../ui/markdown.tsx";
import { Attachment } from "./attachment.tsx";
import { Timeline } from "./timeline.tsx";
import { TripCard } from "./trip-card.tsx";

const endings: Partial<Record<Finish, string>> = {
  aborted: "Stopped here.",
  length: "Cut off at the model's output limit.",
  refusal: "The model declined to answer.",
  error: "Cut off by an error.",
};

/** A plan that went wrong is shown as any other call is. */
function hasCard(call: Call): call is Extract<Call, { name: "plan_trip" }> {
  return call.name === "plan_trip" && (!call.result || call.state === "ok");
}

interface Props {
  message: AssistantMessage;
  /** Its own. */
  calls: readonly Call[];
  fileUrl: Actions["fileUrl"];
}

export function Reply({ message, calls, fileUrl }: Props) {
  const { content, finish } = message;
  const reasoning = content.flatMap((part) => (part.type === "reasoning" && part.text) || []).join("\n\n");
  const thinking = !finish && content.at(-1)?.type === "reasoning";
  const text = textOf(message).trim();
  const files = content.filter((part) => part.type === "file");
  const plain = calls.filter((call) => !hasCard(call));
  const isEmpty = !text && calls.length + files.length === 0;
  const ending = finish && (endings[finish] ?? (isEmpty && "The model gave an empty answer. Try Regenerate."));
  return (
    <div className="reply">
      {reasoning && (
        <details className="reasoning" open={thinking}>
          <summary>{thinking ? "Thinking…" : "Reasoning"}</summary>
          <p>{reasoning}</p>
        </details>
      )}
      {text && <Markdown text={text} />}
      {files.map((file) => (
        <Attachment key={file.url} file={file} fileUrl={fileUrl} />
      ))}
      {calls.filter(hasCard).map((call) => (
        <TripCard key={call.id} call={call} />
      ))}
      {plain.length > 0 && <Timeline calls={plain} />}
      {ending && <small>{ending}</small>}
    </div>
  );
}
