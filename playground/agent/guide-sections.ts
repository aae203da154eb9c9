/** Each is a step of the workflow. The page draws them before they have begun. */
export const SECTIONS = [
  { name: "sights", title: "What to see" },
  { name: "food", title: "Where to eat" },
  { name: "transport", title: "Getting around" },
] as const;
