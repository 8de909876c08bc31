/** A run's start and end, and its scores. */

import { randomUUID } from "node:crypto";
import { emit, emitWith } from "./client.js";
import { currentLabels, joined, withLabels } from "./context.js";
import type { Fields, Labels } from "./events.js";
import { failure } from "./outcomes.js";
import { harmless, warn } from "./safety.js";

export class Run {
  readonly labels: Labels;
  readonly #began = performance.now();

  constructor(labels: Labels) {
    this.labels = joined({ run_id: randomUUID() }, labels);
    emitWith("run_start", this.labels);
  }

  end(outcome: Fields): void {
    const cancelled = outcome.status ? {} : { status: "error", error_class: "cancelled" };
    emitWith("run_end", this.labels, outcome, cancelled, { duration_ms: performance.now() - this.#began });
  }
}

/** One task, from start to end. It fails if `work` throws, and the error goes on to the caller. */
export async function run<T>(labels: Labels, work: () => T): Promise<Awaited<T>> {
  const started = harmless(() => new Run(joined({ ...currentLabels(), run_id: undefined }, labels)));
  try {
    const result = await withLabels(started?.labels ?? {}, work);
    started?.end({ status: "ok" });
    return result;
  } catch (error) {
    started?.end(failure(error));
    throw error;
  }
}

/** Grade a run or a conversation from 0 to 1, at any time and from any process. By default, the current run. */
export function score(name: string, value: number | boolean, about: Labels & { source?: string } = {}): void {
  harmless(() => {
    const fields = { ...about, name, score: Number(value) };
    if (about.run_id || about.session_id) emitWith("score", fields);
    else if (currentLabels().run_id) emit("score", fields);
    else warn("score", "score() did nothing: outside a run, it needs run_id or session_id");
  });
}
