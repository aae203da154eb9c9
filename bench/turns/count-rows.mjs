/** Totals since the isolate began. In Miniflare, a Worker and its Durable Objects share one. */
export const counts = { read: 0, written: 0, requests: 0 };

const cursors = [];

/** Counts the rows of every SQL statement that this Durable Object runs. */
export function countRows({ storage: { sql } }) {
  const exec = sql.exec.bind(sql);
  sql.exec = (...args) => cursors[cursors.push(exec(...args)) - 1];
}

export function countsResponse() {
  for (const { rowsRead, rowsWritten } of cursors.splice(0)) {
    counts.read += rowsRead;
    counts.written += rowsWritten;
  }
  return Response.json(counts);
}
