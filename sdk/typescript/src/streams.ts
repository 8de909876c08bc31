/** Live events. A stream is one agent in one run: the first call to come starts it, and the last finishes it. */

import { emitWith } from "./client.js";
import type { Labels } from "./events.js";

const COALESCE_MS = 250;
const CHARACTERS_A_TOKEN = 4;
// Calls that never end would otherwise be remembered for ever.
export const MAX_OPEN = 10_000;

const members = new Map<string, number>();

export class Stream {
  readonly #key: string;
  #unsent = 0;
  #nextAt = 0;
  #producing = false;
  #tools = new Map<string, string>();

  constructor(readonly labels: Labels) {
    this.#key = `${labels.project}\0${labels.run_id}\0${labels.agent}`;
    const before = members.get(this.#key) ?? 0;
    if (members.size >= MAX_OPEN) members.delete(members.keys().next().value!);
    members.set(this.#key, before + 1);
    if (!before) emitWith("start", labels);
  }

  /** However often this is called, about four events a second are sent. The first goes at once. */
  output(characters: number): void {
    this.#producing = true;
    this.#unsent += Math.max(characters / CHARACTERS_A_TOKEN, 1);
    if (performance.now() >= this.#nextAt) this.#sendTokens();
  }

  /** The model says that it is thinking. What comes next is owed the patience that a first token gets. */
  think(): void {
    if (this.#producing && !this.#tools.size) {
      this.#sendTokens();
      this.#producing = false;
      emitWith("finish", this.labels);
      emitWith("start", this.labels);
    }
  }

  /** The provider runs a tool of its own in the middle of the stream. */
  startTool(id: string, tool: string): void {
    if (this.#tools.has(id)) return;
    this.#sendTokens();
    this.#tools.set(id, tool);
    emitWith("tool_start", this.labels, { tool });
  }

  endTool(id: string): void {
    const tool = this.#tools.get(id);
    if (this.#tools.delete(id)) emitWith("tool_end", this.labels, { tool });
  }

  close(): void {
    this.#sendTokens();
    for (const id of this.#tools.keys()) this.endTool(id);
    const left = (members.get(this.#key) ?? 1) - 1;
    if (left) members.set(this.#key, left);
    else members.delete(this.#key);
    emitWith("finish", this.labels);
    // Those that are left may not have begun their answers.
    if (left) emitWith("start", this.labels);
  }

  #sendTokens(): void {
    const count = Math.floor(this.#unsent);
    if (count) {
      this.#unsent -= count;
      this.#nextAt = performance.now() + COALESCE_MS;
      emitWith("tokens", this.labels, { count });
    }
  }
}
