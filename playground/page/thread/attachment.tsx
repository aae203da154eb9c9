import type { FilePart } from "isolane";
import { useEffect, useState } from "react";
import type { Actions, Chat } from "../chat.ts";
import { Icon } from "../ui/icon.tsx";

interface Props {
  file: FilePart;
  fileUrl: Actions["fileUrl"];
}

/** Only an image that the conversation itself holds is drawn. A remote one is never fetched. */
export function Attachment({ file: { url, name, mediaType }, fileUrl }: Props) {
  const [src, setSrc] = useState<string>();
  const isDrawn = /^image\/(png|jpeg|gif|webp)$/.test(mediaType) && /^(data|isolane):/.test(url);
  useEffect(() => {
    if (isDrawn) void fileUrl({ url, mediaType }).then(setSrc);
  }, [isDrawn, fileUrl, url, mediaType]);

  if (src) return <img className="attachment" src={src} alt={name ?? "An image"} />;
  return (
    <span className="attachment chip">
      <Icon icon="file" /> {name ?? mediaType}
    </span>
  );
}

export function Omitted({ files }: { files: Chat["omitted"][string] }) {
  const lines = files.map(({ name = "a file", reason }) => `The model did not get ${name}: ${reason}`);
  return [...new Set(lines)].map((line) => (
    <small key={line} className="omitted">
      {line}
    </small>
  ));
}
