import { type Message, Part, Role, type StreamResponse, type Task, TaskState, type TaskStatus } from "@a2a-js/sdk";
import type { Json } from "../../core/index.ts";

/** A part in the protocol's JSON. */
export type WirePart = Readonly<{
  text?: string;
  data?: Json;
  raw?: string;
  url?: string;
  mediaType?: string;
  filename?: string;
}>;

/** Of all that one exchange receives, in characters of JSON. */
const MAX_CHARS = 32 * 1024 * 1024;
const UNSETTLED = [TaskState.TASK_STATE_UNSPECIFIED, TaskState.TASK_STATE_SUBMITTED, TaskState.TASK_STATE_WORKING];

/** What the events so far say of a remote task. */
export class TaskView {
  taskId = "";
  contextId = "";
  state = TaskState.TASK_STATE_UNSPECIFIED;
  /** The message of its status. */
  said: WirePart[] = [];
  /** The agent's last message before that, which is all the answer that some agents give. */
  #saidEarlier: WirePart[] = [];
  readonly #artifacts = new Map<string, WirePart[]>();
  #chars = 0;

  get isSettled(): boolean {
    return !UNSETTLED.includes(this.state);
  }

  /** Its artifacts, each as one run of parts. */
  get artifacts(): WirePart[] {
    return [...this.#artifacts.values()].flat().filter((part) => part.text !== "");
  }

  get answer(): WirePart[] {
    const { artifacts, said } = this;
    const news = said.filter(({ text }) => !text || !artifacts.some((part) => part.text === text));
    const parts = [...artifacts, ...news];
    return parts.length > 0 ? parts : this.#saidEarlier;
  }

  /** Takes an event in, and gives the parts that it brought. */
  take({ payload }: StreamResponse): WirePart[] {
    if (!payload) return [];
    this.contextId = payload.value.contextId || this.contextId;
    this.taskId = (payload.$case === "task" ? payload.value.id : payload.value.taskId) || this.taskId;
    switch (payload.$case) {
      case "message":
        // With no task before it, a message is the whole answer.
        return this.#setStatus({ state: this.state || TaskState.TASK_STATE_COMPLETED, message: payload.value });
      case "task":
        return this.#setTask(payload.value);
      case "statusUpdate":
        return this.#setStatus(payload.value.status);
      case "artifactUpdate": {
        const { artifact, append } = payload.value;
        return artifact ? this.#putArtifact(artifact.artifactId, artifact.parts, append) : [];
      }
    }
  }

  #setTask({ artifacts, history, status }: Task): WirePart[] {
    this.#chars = 0;
    for (const { artifactId, parts } of artifacts) this.#putArtifact(artifactId, parts, false);
    const last: Message | undefined = history.at(-1);
    if (last?.role === Role.ROLE_AGENT) this.#saidEarlier = this.#read(last.parts);
    return this.#setStatus(status);
  }

  #setStatus(status: Omit<TaskStatus, "timestamp"> | undefined): WirePart[] {
    if (!this.isSettled && this.said.length > 0) this.#saidEarlier = this.said;
    this.state = status?.state ?? this.state;
    this.said = this.#read(status?.message?.parts ?? []);
    return this.said;
  }

  #putArtifact(id: string, given: readonly Part[], append: boolean): WirePart[] {
    const added = this.#read(given);
    const parts = (append && this.#artifacts.get(id)) || [];
    for (const part of added) {
      const before = parts.at(-1)?.text;
      // Streamed text comes in pieces, which a stored task keeps apart.
      if (before !== undefined && part.text !== undefined) parts[parts.length - 1] = { text: before + part.text };
      else parts.push(part);
    }
    this.#artifacts.set(id, parts);
    return added;
  }

  #read(given: readonly Part[]): WirePart[] {
    const parts = given.map((part) => Part.toJSON(part) as WirePart);
    this.#chars += JSON.stringify(parts).length;
    if (this.#chars > MAX_CHARS) throw new Error(`it sent more than ${MAX_CHARS} characters`);
    return parts;
  }
}
