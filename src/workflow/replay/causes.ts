/** Works out which failed steps made a job fail. One whose error the workflow dealt with must not run again. */
export class Causes {
  /** For each error that a step or a map rejected with: the failed steps that it stands for. */
  readonly #origins = new WeakMap<object, readonly string[]>();
  /** The steps that have failed an item of a map which has yet to reject. */
  readonly #inOpenMaps = new Set<string>();
  /** The failed steps after whose errors the workflow has begun nothing. */
  #latest: string[] = [];

  stepFailed(step: string, error: Error): void {
    this.#origins.set(error, [step]);
    this.#latest.push(step);
  }

  stepBegan(): void {
    if (this.#latest.length > 0) this.#latest = [];
  }

  /** Gives the steps behind the error of a map's item. That cannot wait, since the other items go on. */
  itemFailed(path: string, error: unknown): string[] {
    const steps = this.#blame(error, `${path}/`);
    for (const step of steps) this.#inOpenMaps.add(step);
    return steps;
  }

  /** A map rejects with one item's error, which then stands for the steps of all that failed. */
  mapFailed(error: unknown, steps: readonly string[]): void {
    if (typeof error === "object" && error !== null) this.#origins.set(error, steps);
    for (const step of steps) {
      this.#inOpenMaps.delete(step);
      this.#latest.push(step);
    }
  }

  /** The steps that an error came from, by itself, its `cause` or its `errors`. The nearest is first. */
  stepsBehind(thrown: unknown): string[] {
    const steps: string[] = [];
    const errors = new Set([thrown]);
    for (const error of errors) {
      if (typeof error !== "object" || error === null) continue;
      for (const step of this.#origins.get(error) ?? []) steps.push(step);
      const inside = error instanceof AggregateError ? error.errors : [];
      for (const next of [(error as Error).cause, ...inside]) errors.add(next);
    }
    return steps;
  }

  /** The steps that a retry runs again, if the workflow's function threw this. */
  of(thrown: unknown): string[] {
    return [...this.#blame(thrown, ""), ...this.#inOpenMaps];
  }

  /** An error that leads to no step was probably thrown in answer to the latest failures under `prefix`. */
  #blame(thrown: unknown, prefix: string): string[] {
    const traced = this.stepsBehind(thrown);
    return traced.length > 0 ? traced : this.#latest.filter((step) => step.startsWith(prefix));
  }
}
