/** A bounded queue, sent in the background. Nothing here keeps the process alive, but for a `flush`. */

import { textOf, warn } from "./safety.js";
import { type Transport, Unavailable } from "./transports.js";

const LINGER_MS = 50;
const MAX_BACKOFF_MS = 10_000;
// A character is at most three bytes, and the server takes 8 MiB.
const BATCH_LENGTH = 256 * 1024;

export class Sender {
  readonly counts = { sent: 0, rejected: 0, dropped: 0 };
  #lines: string[] = [];
  #bytes = 0;
  #backoffMs = 0;
  #busy = false;
  #waiting = new Set<() => void>();

  constructor(
    public transport: Transport,
    public maxBytes: number,
  ) {}

  get queued(): number {
    return this.#lines.length;
  }

  add(line: string): void {
    const size = Buffer.byteLength(line);
    if (this.#bytes + size > this.maxBytes) {
      this.counts.dropped++;
      return warn("full", "the queue is full, so new events are being dropped");
    }
    this.#lines.push(line);
    this.#bytes += size;
    if (!this.#busy) this.#sendIn(LINGER_MS);
  }

  flush(timeoutMs: number): Promise<boolean> {
    if (!this.queued) return Promise.resolve(true);
    return new Promise((resolve) => {
      const done = () => {
        clearTimeout(timer);
        this.#waiting.delete(done);
        resolve(!this.queued);
      };
      const timer = setTimeout(done, timeoutMs);
      this.#waiting.add(done);
    });
  }

  #sendIn(delayMs: number): void {
    this.#busy = true;
    setTimeout(() => void this.#send(), delayMs).unref();
  }

  /** A batch may be sent twice. Its events have ids, so they count once. */
  async #send(): Promise<void> {
    let count = 0;
    for (let length = 0; count < this.queued && length < BATCH_LENGTH; count++) length += this.#lines[count].length;
    try {
      const refusals = (await this.transport(this.#lines.slice(0, count))).slice(0, count);
      if (refusals.length) warn("rejected", `an event was rejected: ${refusals[0]}`);
      this.counts.rejected += refusals.length;
      this.counts.sent += count - refusals.length;
    } catch (error) {
      warn("unavailable", `events cannot be delivered, and will be tried again: ${textOf(error)}`);
      this.#backoffMs = Math.min(this.#backoffMs * 2 || 200, MAX_BACKOFF_MS);
      return this.#sendIn(Math.max(this.#backoffMs, error instanceof Unavailable ? error.retryAfterMs : 0));
    }
    for (const line of this.#lines.splice(0, count)) this.#bytes -= Buffer.byteLength(line);
    this.#backoffMs = 0;
    if (this.queued) return this.#sendIn(0);
    this.#busy = false;
    for (const done of this.#waiting) done();
  }
}
