import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import type { Report } from "./app.ts";

/** What the servers have done, kept outside them. Looking at it wakes no conversation. */
export class Ledger {
  /** Each start of a tool, as `id/item`. */
  readonly starts: string[] = [];
  /** The index that `onChange` keeps. */
  readonly index = new Map<string, { running: boolean; waiting: number }>();
  /** For each conversation, how many notices the model has read in a run that has since ended. */
  readonly answered = new Map<string, number>();
  readonly #replies = new Map<string, number>();
  readonly #server = createServer((request, response) => {
    json(request).then(
      (report) => this.#take(report as Report, response),
      () => response.destroy(),
    );
  });
  #held: ServerResponse[] | undefined;

  async open(): Promise<string> {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  close(): void {
    this.#server.close().closeAllConnections();
  }

  /** While `work` goes on, calls of `onChange` hang. Then they fail, with the index unchanged. */
  async losingChanges(work: () => Promise<unknown>): Promise<void> {
    const held: ServerResponse[] = [];
    this.#held = held;
    await work();
    this.#held = undefined;
    for (const response of held) response.destroy();
  }

  #take(report: Report, response: ServerResponse): void {
    const { id } = report;
    if (report.type === "change" && this.#held) return void this.#held.push(response);
    if (report.type === "tool") this.starts.push(`${id}/${report.item}`);
    else if (report.type === "reply") this.#replies.set(id, report.notices);
    else if (report.deleted) this.index.delete(id);
    else {
      this.index.set(id, { running: report.running, waiting: report.waiting });
      const notices = this.#replies.get(id);
      if (!report.running && notices !== undefined) this.answered.set(id, notices);
    }
    response.end();
  }
}
