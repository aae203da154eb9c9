/** All rules hang on `.inspector`, so that the same sheet serves a document and a shadow root. */
export const STYLE = `
.inspector {
  --page: #f6f7f9; --card: #fff; --text: #1a1f29; --muted: #5b6472; --line: #e2e5ea; --soft: #eff1f5; --link: #2453d4;
  --good: #146c3c; --bad: #b3261e; --wait: #85530a; --model: #6941c6; --tool: #0b6e7f; --agent: #2453d4; --background: #a8327d;
  --mono: ui-monospace, SFMono-Regular, Menlo, Consolas, monospace;
  color-scheme: light dark; container-type: inline-size; background: var(--page); color: var(--text);
  font: 14px/1.5 system-ui, -apple-system, "Segoe UI", sans-serif; text-align: left;
}
@media (prefers-color-scheme: dark) {
  .inspector {
    --page: #0f1218; --card: #171b23; --text: #e4e7ed; --muted: #9ba4b3; --line: #2a303c; --soft: #202631; --link: #8fb0ff;
    --good: #6bd397; --bad: #ff9890; --wait: #edbd63; --model: #bda4ff; --tool: #5ecfe0; --agent: #8fb0ff; --background: #f79ad3;
  }
}
* { box-sizing: border-box; }
a { color: var(--link); text-underline-offset: 2px; }
:focus-visible { outline: 2px solid var(--link); outline-offset: -2px; }
main, main:focus-visible { max-width: 1240px; margin: 0 auto; padding: 24px 24px 48px; outline: 0; overflow-wrap: anywhere; }
h1 { font-size: 22px; line-height: 1.25; margin: 0; }
h2 { font-size: 15px; margin: 24px 0 8px; }
code, pre, .id { font-family: var(--mono); }
code { font-size: .93em; }
pre { margin: 0; font-size: 12.5px; white-space: pre-wrap; }
pre.card { padding: 16px; }
.muted, .lead, .crumb { color: var(--muted); }
.lead { margin: 6px 0 12px; }
.crumb { margin: 0 0 2px; }
.num { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums; }

.top { display: flex; gap: 24px; align-items: center; padding: 0 max(24px, 50% - 596px); background: var(--card); border-bottom: 1px solid var(--line); }
.top nav { display: flex; gap: 18px; }
.top a { padding: 13px 2px 11px; color: var(--muted); text-decoration: none; border-bottom: 2px solid transparent; }
.top a[aria-current] { color: var(--text); border-color: var(--link); font-weight: 600; }
.title { display: flex; flex-wrap: wrap; gap: 6px 12px; align-items: center; }
.title a { margin-left: auto; }
.card { background: var(--card); border: 1px solid var(--line); border-radius: 10px; margin: 12px 0; overflow: hidden; }
.scroll { overflow-x: auto; white-space: nowrap; }
.empty { padding: 32px; text-align: center; color: var(--muted); }
.stats { display: flex; flex-wrap: wrap; gap: 8px 36px; margin: 14px 0; }
.stats dt, .detail dt { color: var(--muted); font-size: 12px; }
.stats dd { margin: 0; font-size: 15px; font-weight: 600; }
.callout { margin: 8px 0; padding: 8px 12px; border-left: 3px solid; border-radius: 4px; background: color-mix(in srgb, currentColor 8%, var(--card)); }
.tools { display: flex; flex-wrap: wrap; gap: 10px; align-items: center; justify-content: space-between; margin-top: 16px; }
.tools .lead { margin: 0; }
.tabs { display: flex; padding: 3px; border-radius: 8px; background: var(--line); }
.tabs a { padding: 4px 12px; border-radius: 6px; color: var(--text); text-decoration: none; }
.tabs a[aria-current] { background: var(--card); font-weight: 600; }
form { display: flex; gap: 6px; }
input, button { font: inherit; color: inherit; background: var(--card); border: 1px solid var(--line); border-radius: 7px; padding: 6px 10px; min-width: 0; }
input::placeholder { color: var(--muted); }
input[type=number] { width: 92px; }
button { cursor: pointer; font-weight: 600; flex: none; }
.pager { display: flex; gap: 16px; margin: 12px 2px; }
.pager span { flex: 1; text-align: center; color: var(--muted); }

table { width: 100%; border-collapse: collapse; }
th, td { padding: 9px 14px; text-align: left; vertical-align: top; }
thead th { color: var(--muted); font-size: 12px; font-weight: 500; }
tbody tr { border-top: 1px solid var(--line); }
tbody th { font-weight: 500; }
.logs .id { font-weight: 600; text-decoration: none; }
.share { width: 160px; height: 8px; margin-left: 16px; fill: var(--model); }

.badge, .kind { flex: none; font-size: 11.5px; font-weight: 600; white-space: nowrap; color: var(--muted); }
.badge { padding: 1px 8px; border-radius: 99px; background: color-mix(in srgb, currentColor 10%, var(--card)); }
.good { color: var(--good); }
.bad, .failed { color: var(--bad); }
.wait, .sleep, .waited { color: var(--wait); }
.busy, .agent { color: var(--agent); }
.model, .summary { color: var(--model); }
.tool, .step { color: var(--tool); }
.background, .notice { color: var(--background); }

.turn header { display: flex; flex-wrap: wrap; gap: 2px 16px; justify-content: space-between; align-items: baseline; padding: 12px 14px 4px; }
.turn h2 { margin: 0; }
.turn h2 a { margin-right: 6px; }
.turn header p { display: flex; flex-wrap: wrap; gap: 0 14px; margin: 0; font-size: 12.5px; }
.line { display: grid; grid-template-columns: minmax(0, 5fr) minmax(0, 4fr) 64px 150px 72px; column-gap: 12px; align-items: center; padding: 0 14px; }
.line .num { font-size: 12.5px; color: var(--muted); }
.scale, .scale .num { font-size: 11.5px; padding-block: 2px; }
.row { --indent: 0px; border-top: 1px solid var(--soft); }
.depth1 { --indent: 16px; } .depth2 { --indent: 32px; } .depth3 { --indent: 48px; }
.depth4 { --indent: 64px; } .depth5 { --indent: 80px; } .depth6 { --indent: 96px; }
summary { cursor: pointer; list-style: none; }
summary::-webkit-details-marker { display: none; }
summary:hover, [open] > summary { background: var(--page); }
.name { display: flex; gap: 7px; align-items: center; min-height: 30px; padding-left: var(--indent); white-space: nowrap; overflow: hidden; }
.name::before { content: ""; flex: none; border: 4px solid transparent; border-left: 5px solid var(--muted); border-right: 0; }
[open] .name::before { rotate: 90deg; }
.label, .preview { overflow: hidden; text-overflow: ellipsis; }
.label { font-weight: 500; }
.preview { flex: 1 1 0; color: var(--muted); font-size: 12.5px; }
.rewound .label, .rewound .preview { text-decoration: line-through; color: var(--muted); }
.rewound .bar { opacity: .4; }
.bar { width: 100%; height: 30px; color: var(--muted); }
.bar rect { fill: currentColor; }
.bar .gap { fill: var(--soft); }
.note { grid-column: 1 / -1; padding: 0 0 6px calc(var(--indent) + 12px); font-size: 12.5px; }
.detail { padding: 4px 14px 2px calc(var(--indent) + 26px); background: var(--page); }
.detail dl, .detail p { margin: 0 0 8px; font-size: 12.5px; }
.detail dd { margin: 2px 0 8px; padding: 8px 10px; border: 1px solid var(--line); border-radius: 6px; background: var(--card); }
.more { margin: 0; padding: 8px 14px; border-top: 1px solid var(--soft); text-align: center; }

@container (max-width: 820px) {
  main, main:focus-visible { padding: 16px 12px 32px; }
  .top { padding: 0 12px; }
  .stats { gap: 8px 24px; }
  .line { grid-template-columns: 56px minmax(0, 1fr) 64px; }
  .name, .bar, .scale span { grid-column: 1 / -1; }
  .bar { height: 14px; }
  .scale .num, .line .num:empty, .bar:empty, .logs thead, .logs td:empty { display: none; }
  .line .num { padding-bottom: 4px; font-size: 11.5px; }
  .line .num:nth-of-type(2) { grid-column: 1; text-align: left; }
  .line .num:nth-of-type(3) { grid-column: 2; }
  .line .num:nth-of-type(4) { grid-column: 3; }
  .logs tr { display: flex; flex-wrap: wrap; gap: 2px 12px; padding: 10px 14px; }
  .logs tr:first-child { border: 0; }
  .logs td { padding: 0; }
  .logs td:nth-child(1) { flex: 1 1 60%; }
  .logs td:nth-child(3) { flex: 1 1 100%; }
  .share { width: 48px; }
}
`;
