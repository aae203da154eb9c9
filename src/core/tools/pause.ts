import { textPart } from "../messages/read.ts";
import { agentPathOf, childIdPrefix, childrenOf, type Pause, pendingOf, savedFields } from "../messages/results.ts";
import type { RunningCall } from "../run/child.ts";
import type { Json, Pending } from "../types/messages.ts";
import { aList, anything, aString, assertField, checkOptions, oneOf } from "../util/check.ts";
import { deepFreeze, frozenJson } from "../util/json.ts";
import type { Returned } from "./returned.ts";

const pauseBrand: unique symbol = Symbol.for("isolane.pause");

export interface PauseOptions {
  /** JSON that the tool gets back in `scope.resumed`. Neither the model nor a page sees it. */
  readonly state?: unknown;
  /** What the tool asks of the caller, under ids of its own. What its paused children wait for is added to this. */
  readonly pending?: readonly Pending[];
}

type PauseRequest = { readonly state?: Json; readonly pending?: readonly Pending[] };

/**
 * Return it from the `execute` of a `resumable` tool to pause the run until the caller has answered.
 *
 * @example
 * const child = await scopeOf(ctx).runChild(researcher, task);
 * return child.status === "paused" ? pause() : child.text;
 */
export function pause(options: PauseOptions = {}): unknown {
  checkOptions("the options of pause()", options, { state: anything, pending: aList });
  for (const each of options.pending ?? []) {
    assertField("pending[]", Object(each), "type", oneOf("approval", "result"));
    for (const key of ["id", "name"]) assertField("pending[].call", Object(each.call), key, aString);
  }
  return { ...frozenJson(options), [pauseBrand]: true };
}

export function isPauseRequest(value: unknown): value is PauseRequest {
  return pauseBrand in Object(value);
}

/** The pending result of a tool that has paused, with all that it and its children need in order to go on. */
export function pausedResult({ job, toolPath }: RunningCall, request: PauseRequest, target: string): Returned {
  const { id, name } = job.call;
  const seenFromParent = (inner: Pending, idPrefix: string, path: string): Pending => {
    const outer = {
      type: inner.type,
      call: { ...inner.call, id: idPrefix + inner.call.id },
      via: [name, ...(inner.via ?? [])],
      ...(inner.expiresAt !== undefined && { expiresAt: inner.expiresAt }),
    };
    const agent = path + agentPathOf(inner);
    return deepFreeze(agent === agentPathOf(outer) ? outer : { ...outer, agent });
  };
  const pending = [
    ...(request.pending ?? []).map((own) => seenFromParent(own, `${id}/`, `${toolPath}/`)),
    ...job.children.flatMap(({ path, messages }, index) =>
      pendingOf(messages).map((inner) => seenFromParent(inner, childIdPrefix(id, index), path)),
    ),
  ];
  if (pending.length === 0) throw new Error("it paused with nothing to wait for. Give pause() what is pending");
  if (new Set(pending.map(({ call }) => call.id)).size < pending.length) {
    throw new Error("it paused for two calls with the same id");
  }

  // A child that the tool did not get to this time must not start from nothing the next.
  const untouched = job.pause ? childrenOf(job.pause).slice(job.children.length) : [];
  const children = [...job.children.map(({ messages }) => Object.freeze(messages)), ...untouched];
  const state: Pause = {
    pending: Object.freeze(pending),
    target,
    ...savedFields(children),
    ...(request.state !== undefined && { toolState: request.state }),
    ...(request.pending && { ownPending: request.pending.length }),
  };
  const note = `[pending: ${job.children.length > 0 ? "the sub-agent" : "this tool call"} is waiting for an answer]`;
  return { status: "pending", content: [textPart(note)], extra: { state: Object.freeze(state) as Json } };
}
