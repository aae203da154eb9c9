import { type AssistantMessage, type Finish, textOf } from "isolane";
import type { ChatSnapshot } from "isolane/client";
import { memo } from "react";
import { Markdown } from "./markdown.tsx";
import { Attachment } from "./question.tsx";
import { Timeline } from "./timeline.tsx";

const endings: Partial<Record<Finish, string>> = {
  aborted: "Stopped here.",
  length: "Cut off at the model's output limit.",
  refusal: "The model declined to answer.",
  error: "Cut off by an error.",
};

/** A settled message keeps its identity, so only the one that is streaming renders again. */
export const Reply = memo(({ message, calls }: { message: AssistantMessage; calls: ChatSnapshot["calls"] }) => {
  const { content, finish } = message;
  const reasoning = content.flatMap((part) => (part.type === "reasoning" && part.text) || []).join("\n\n");
  const thinking = !finish && content.at(-1)?.type === "reasoning";
  const own = content.flatMap((part) => (part.type === "tool-call" && calls[part.id]) || []);
  const text = textOf(message);
  return (
    <div className="reply">
      {reasoning && (
        <details className="reasoning" open={thinking}>
          <summary>{thinking ? "Thinking…" : "Reasoning"}</summary>
          <p>{reasoning}</p>
        </details>
      )}
      {text && <Markdown text={text} />}
      {content.map((part) => part.type === "file" && <Attachment key={part.url} file={part} />)}
      {own.length > 0 && <Timeline calls={own} />}
      {finish && endings[finish] && <small>{endings[finish]}</small>}
    </div>
  );
});
