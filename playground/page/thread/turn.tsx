import { type AssistantMessage, textOf, type Usage, type UserMessage } from "isolane";
import { memo, useState } from "react";
import type { Actions, Call, Chat } from "../chat.ts";
import { IconButton } from "../ui/button.tsx";
import { Omitted } from "./attachment.tsx";
import { Notice } from "./background.tsx";
import { Question } from "./question.tsx";
import { Reply } from "./reply.tsx";
import type { Replace } from "./rewind.tsx";
import { usageLine } from "./usage.ts";

interface Props {
  /** A user's message or a notice. Absent where the loaded messages begin in the middle of a turn. */
  asked: UserMessage | undefined;
  replies: readonly AssistantMessage[];
  calls: readonly Call[];
  omitted: Chat["omitted"][string] | undefined;
  settled: boolean;
  /** Of its run, which is known for the latest turn. */
  usage: Usage | undefined;
  replace: Replace;
  fileUrl: Actions["fileUrl"];
}

/** Settled messages and calls keep their identity, so only the turn that is streaming renders again. */
function isSame(before: Props, after: Props): boolean {
  return Object.entries(before).every(([name, was]) => {
    const is = after[name as keyof Props];
    if (!Array.isArray(was) || !Array.isArray(is)) return was === is;
    return was.length === is.length && was.every((each, at) => each === is[at]);
  });
}

export const Turn = memo(({ asked, replies, calls, omitted, settled, usage, replace, fileUrl }: Props) => {
  const question = asked?.notice ? undefined : asked;
  const callsOf = ({ content }: AssistantMessage) =>
    calls.filter(({ id }) => content.some((part) => part.type === "tool-call" && part.id === id));
  return (
    <article>
      {asked?.notice && <Notice message={asked} />}
      {question && (
        <Question
          content={question.content}
          fileUrl={fileUrl}
          onEdit={(input, onTaken) => replace({ messageId: question.id, input, onTaken })}
        />
      )}
      {omitted && <Omitted files={omitted} />}
      {replies.map((reply) => (
        <Reply key={reply.id} message={reply} calls={callsOf(reply)} fileUrl={fileUrl} />
      ))}
      {settled && replies.at(-1)?.finish && !calls.some(({ state }) => state === "pending") && (
        <footer className="row">
          <Copy text={replies.map(textOf).join("\n\n").trim()} />
          {question && (
            <IconButton icon="again" label="Regenerate" onClick={() => replace({ messageId: question.id })} />
          )}
          <small>{usageLine(replies, usage)}</small>
        </footer>
      )}
    </article>
  );
}, isSame);

function Copy({ text }: { text: string }) {
  const [copied, setCopied] = useState(false);
  async function copy(): Promise<void> {
    await navigator.clipboard.writeText(text);
    setCopied(true);
    setTimeout(setCopied, 1500, false);
  }
  return <IconButton icon={copied ? "done" : "copy"} label={copied ? "Copied" : "Copy"} onClick={copy} />;
}
