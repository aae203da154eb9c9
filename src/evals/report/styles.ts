export const styles = `
:root { color-scheme: light dark; --page: #f7f7f5; --card: #fff; --text: #1c1e21; --muted: #5b616b; --line: #dcdee2;
  --accent: #2b59c3; --good: #14683a; --good-fill: #e2f4e8; --bad: #a8231b; --bad-fill: #fce8e6; --some: #754c00;
  --some-fill: #fdf1d4; }
@media (prefers-color-scheme: dark) {
  :root { --page: #141518; --card: #1d1f24; --text: #e8e9ec; --muted: #a2a8b3; --line: #363a42; --accent: #8fb0ff;
    --good: #86dba6; --good-fill: #173424; --bad: #ffa59c; --bad-fill: #431e1b; --some: #f0c96f; --some-fill: #3a2e10; }
}
* { box-sizing: border-box; }
body { margin: 0; background: var(--page); color: var(--text); font: 15px/1.5 system-ui, sans-serif; }
main { max-width: 64rem; margin: 0 auto; padding: 2rem 1rem 4rem; }
h1 { margin: 0; font-size: 1.6rem; }
h2 { margin: 2rem 0 .5rem; font-size: 1.15rem; }
h3 { margin: 1rem 0 .4rem; font-size: .95rem; }
h1, p, li, summary, dd, dt { overflow-wrap: anywhere; }
p { margin: .4rem 0; }
a { color: var(--accent); font-weight: 400; }
.muted, dt, thead { color: var(--muted); }
.table, details { background: var(--card); border: 1px solid var(--line); border-radius: 8px; }
.table { overflow-x: auto; }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .45rem .8rem; text-align: left; vertical-align: top; }
thead th { font-size: .85rem; font-weight: 500; white-space: nowrap; }
tbody tr { border-top: 1px solid var(--line); }
tbody th { font-weight: 600; }
.number { white-space: nowrap; }
.estimate { display: flex; gap: 1rem; }
.estimate .number { min-width: 7.5rem; }
svg { display: block; width: 16rem; height: 1.5rem; overflow: visible; }
svg .axis { stroke: var(--line); stroke-width: 2; }
svg .zero { stroke: var(--muted); }
svg .interval { stroke: var(--accent); stroke-width: 8; stroke-linecap: round; opacity: .4; }
svg circle { fill: var(--accent); }
.badge { display: inline-block; padding: 0 .5rem; border-radius: 1rem; font-size: .85rem; font-weight: 500;
  font-variant-numeric: tabular-nums; background: var(--page); color: var(--muted); }
.good { background: var(--good-fill); color: var(--good); }
.bad { background: var(--bad-fill); color: var(--bad); }
.some { background: var(--some-fill); color: var(--some); }
.note { padding: .5rem .8rem; border-radius: 8px; }
details { margin: .4rem 0; }
summary { padding: .5rem .8rem; cursor: pointer; font-weight: 500; }
summary::after { content: ""; display: block; clear: both; }
summary .badges { float: right; margin-left: 1rem; }
.case { scroll-margin-top: 4rem; padding: .4rem .8rem .8rem; border-top: 1px solid var(--line); }
dl { display: grid; grid-template-columns: 8rem minmax(0, 1fr); gap: .3rem .8rem; margin: .4rem 0; }
dd { margin: 0; white-space: pre-wrap; unicode-bidi: plaintext; }
dl.scores { padding-top: .5rem; border-top: 1px dashed var(--line); }
code { font: .88em ui-monospace, monospace; }
@media (max-width: 40rem) {
  dl { grid-template-columns: 5.5rem minmax(0, 1fr); }
  summary .badges { display: block; float: none; margin: .2rem 0 0; }
  .chart { display: none; }
}
`;
