import type { Pause, Started } from "../messages/results.ts";
import type { CheckedAnswer } from "../tools/answers.ts";
import type { Progress, RunResult } from "../types/events.ts";
import type { Message, Usage } from "../types/messages.ts";
import type { Run } from "./run.ts";

/** What a run is asked to do. */
export type RunRequest =
  | { readonly type: "input"; readonly messages: readonly Message[] }
  | { readonly type: "answers"; readonly answers: readonly CheckedAnswer[] };

/** What an earlier run had used of the limits that this one shares with it. */
export interface Spent {
  readonly steps: number;
  readonly usage: Usage | undefined;
}

/** Where a run starts from. */
export interface RunStart {
  readonly history: readonly Message[];
  readonly request: RunRequest;
  /** The position in `history` from which messages count as this run's own. Default: none of them do. */
  readonly newFrom?: number;
  /** The last reply has not been acted on, even if no call of it waits: it may be the answer, say. */
  readonly finishLastTurn?: boolean;
  readonly spent?: Spent;
  /** Ids that have left the history, and that a new call must still not get. */
  readonly usedCallIds?: Iterable<string>;
}

/** What a run came to. A run that failed has only its progress. */
export type Ended = RunResult | Progress;

/** Where a run, or a child of it, writes down what it does, so that another run can take over after a crash. */
export interface Journal {
  /** A message has settled. False if the journal has it already, and so listeners have had it too. */
  record(message: Message): boolean;
  /** The run's total so far. */
  recordUsage(total: Usage): void;
  /** Resolves once the start is stored. If it rejects, the run fails and the tool does not start. */
  startTool(resultId: string, started: Started): Promise<void>;
  /** Between turns, once all so far is stored. The messages that it gives join the conversation, and get a reply. */
  nextInput?(): Promise<readonly Message[]>;
  /** Whether the tool with this path has a standing approval. */
  isAllowed(toolPath: string): boolean;
  /** The journal of a call's nth child run, which starts from `history`, and what that child had used before a crash. */
  child(
    resultId: string,
    index: number,
    history: readonly Message[],
  ): { readonly journal: Journal; readonly spent?: Spent };
}

/** The journal of a top run. It also decides when the run may begin and end. */
export interface RunJournal extends Journal {
  /** Waits for the run's turn and stores its request. `undefined` if there is nothing to do. */
  begin(run: Run, request: RunRequest): Promise<(RunStart & { readonly app: unknown }) | undefined>;
  /** The result with this id, once it is recorded, leaves its call to go on by itself. It throws if none may. */
  sendToBackground?(resultId: string, pause: Pause): void;
  /** Stores the end of a completed run. False, with nothing stored, if input has arrived that needs another turn. */
  tryComplete(result: RunResult): Promise<boolean>;
  /** Stores the end, and gives the result as the journal has it. It never rejects: a failure is left on the run. */
  end(run: Run, result: Ended | undefined): Promise<Ended | undefined>;
  /** Lets the next run have its turn. It is always called, and never rejects. */
  close(run: Run): Promise<void>;
}
