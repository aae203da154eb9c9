/** Works out which failed steps made a job fail. One whose error the workflow dealt with must not run again. */
export class Causes {
  /** For each error that a step or a map rejected with: the step's name, or the errors of the map's other items. */
  readonly #origins = new WeakMap<object, { readonly step?: string; others: readonly unknown[] }>();
  /** The failed steps after whose errors the workflow has begun nothing. */
  #latest: string[] = [];

  stepFailed(step: string, error: Error): void {
    this.#origins.set(error, { step, others: [] });
    this.#latest.push(step);
  }

  stepBegan(): void {
    if (this.#latest.length > 0) this.#latest = [];
  }

  /** A map rejects with one item's error, which then stands for those of the others too. */
  standsFor(error: unknown, others: readonly unknown[]): void {
    if (typeof error !== "object" || error === null) return;
    const known = this.#origins.get(error);
    this.#origins.set(error, { ...known, others: [...(known?.others ?? []), ...others] });
  }

  /** The steps that an error came from, by itself, its `cause` or its `errors`. The nearest is first. */
  stepsBehind(thrown: unknown): string[] {
    const steps: string[] = [];
    const errors = new Set([thrown]);
    for (const error of errors) {
      if (typeof error !== "object" || error === null) continue;
      const { step, others = [] } = this.#origins.get(error) ?? {};
      if (step !== undefined) steps.push(step);
      const inside = error instanceof AggregateError ? error.errors : [];
      for (const next of [(error as Error).cause, ...inside, ...others]) errors.add(next);
    }
    return steps;
  }

  /** An error that leads to no step was probably thrown in answer to the latest failures. */
  of(thrown: unknown): string[] {
    const traced = this.stepsBehind(thrown);
    return traced.length > 0 ? traced : this.#latest;
  }
}
