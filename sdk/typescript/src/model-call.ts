/** One call of a model, as both taps report it. */

import { emitWith } from "./client.js";
import type { Fields, Labels } from "./events.js";
import { Run } from "./runs.js";
import { Stream } from "./streams.js";

export interface TapOptions extends Labels {
  /** Send only live events, since the application's spans report its runs and calls. */
  streamsOnly?: boolean;
}

export class ModelCall {
  /** What the `llm_call` will say. */
  readonly fields: Fields = {};
  readonly #labels: Labels;
  readonly #ownRun?: Run;
  readonly #began = performance.now();
  #stream?: Stream;
  #ended = false;

  /** Outside any run it is a run of its own, so that calls at the same time are judged apart. */
  constructor(
    labels: Labels,
    readonly streamsOnly = false,
  ) {
    if (!labels.run_id && !streamsOnly) this.#ownRun = new Run({ task_type: "model_call", ...labels });
    this.#labels = this.#ownRun?.labels ?? labels;
  }

  /** Opens it on first use. There is none once the call has ended. */
  stream(): Stream | undefined {
    return this.#ended ? undefined : (this.#stream ??= new Stream(this.#labels));
  }

  output(characters: number): void {
    this.fields.ttft_ms ??= performance.now() - this.#began;
    this.stream()?.output(characters);
  }

  /** Ending twice is harmless. */
  end(outcome: Fields): void {
    if (this.#ended) return;
    this.#ended = true;
    this.#stream?.close();
    const took = { duration_ms: performance.now() - this.#began };
    if (!this.streamsOnly) emitWith("llm_call", this.#labels, this.fields, outcome, took);
    // A reader who has heard enough has not failed.
    this.#ownRun?.end({ status: "ok", ...outcome });
  }
}
