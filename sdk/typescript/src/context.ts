/** The labels that hold for the work now running, across its awaits and callbacks. */

import { AsyncLocalStorage } from "node:async_hooks";
import type { Labels } from "./events.js";
import { harmless } from "./safety.js";

const storage = new AsyncLocalStorage<Labels>();

export function currentLabels(): Labels {
  return storage.getStore() ?? {};
}

export function currentRunId(): string | undefined {
  return currentLabels().run_id;
}

/** Every event sent within `work` has these labels. Returns what `work` returns. */
export function withLabels<T>(labels: Labels, work: () => T): T {
  return storage.run(harmless(() => joined(currentLabels(), labels)) ?? currentLabels(), work);
}

/** A later one wins, except where it has no value. */
export function joined<T extends object>(...layers: (T | undefined)[]): T {
  const entries = layers.flatMap((layer) => Object.entries(layer ?? {}));
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined && value !== null && value !== "")) as T;
}
