const paths = {
  menu: "M4 7h16M4 12h16M4 17h16",
  plus: "M12 5v14M5 12h14",
  close: "M6 6l12 12M18 6L6 18",
  send: "M12 19V5M6 11l6-6 6 6",
  stop: "M7 7h10v10H7z",
  attach: "M9 9v7a3 3 0 0 0 6 0V7a4.5 4.5 0 0 0-9 0v9a6 6 0 0 0 12 0V9",
  edit: "M4 20l1-5L16 4l4 4L9 19zM14 6l4 4",
  again: "M19 12a7 7 0 1 1-2.5-5.4M17 3v4h-4",
  copy: "M9 9h11v11H9zM15 5V4H4v11h1",
  done: "M5 13l4 4L19 7",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  key: "M11 12a4 4 0 1 1-8 0 4 4 0 0 1 8 0h10v4M17 12v3",
  bell: "M6 17v-6a6 6 0 0 1 12 0v6l2 1H4zM10 21h4",
  file: "M6 3h8l4 4v14H6zM14 3v4h4",
};

export type IconName = keyof typeof paths;

export function Icon({ icon }: { icon: IconName }) {
  return (
    <svg className="icon" viewBox="0 0 24 24" aria-hidden="true">
      <path d={paths[icon]} fill={icon === "stop" ? "currentColor" : undefined} />
    </svg>
  );
}
