/** The process's one client. It starts with `init`, or with the first event if a variable names a destination. */

import { randomUUID } from "node:crypto";
import { currentLabels, joined } from "./context.js";
import { type EventType, type Fields, encode } from "./events.js";
import { harmless, textOf, warn } from "./safety.js";
import { Sender } from "./sender.js";
import { type Options, type Settings, loadSettings } from "./settings.js";
import { fileTransport, httpTransport } from "./transports.js";

const DEFAULT_URL = "http://127.0.0.1:8470";
const EXIT_TIMEOUT_SECONDS = 3;

let settings: Settings | undefined;
let sender: Sender | undefined;
let flushedAtExit = false;

/** Without a `url`, a `file` or their variables, events go to a server on this machine. */
export function init(options: Options = {}): void {
  harmless(() => connect((settings = loadSettings(options))));
}

function connect({ url, file, token, maxQueueBytes }: Settings): void {
  const transport = file && !url ? fileTransport(file) : httpTransport(url ?? DEFAULT_URL, token);
  if (sender) {
    Object.assign(sender, { transport, maxBytes: maxQueueBytes });
    return;
  }
  sender = new Sender(transport, maxQueueBytes);
  process.on("beforeExit", () => {
    // The flush leads to another `beforeExit`.
    if (!flushedAtExit) void flush(EXIT_TIMEOUT_SECONDS);
    flushedAtExit = true;
  });
}

/** Queue an event. It never throws and never waits. */
export function emit(type: EventType, fields: Fields = {}): void {
  emitWith(type, currentLabels(), fields);
}

/** For a callback, which may run in the context of other work. */
export function emitWith(type: EventType, ...layers: object[]): void {
  harmless(() => {
    if (!settings) {
      settings = loadSettings({});
      if (settings.url || settings.file) connect(settings);
    }
    if (!sender) return;
    const own = { ts: Date.now() / 1000, event_id: randomUUID() };
    const event = joined<object>(own, settings.labels, ...layers, { type }) as Fields;
    if (event.user_id && settings.hashUserId) event.user_id = settings.hashUserId(textOf(event.user_id));
    const line = encode(event);
    flushedAtExit = false;
    if (line) return sender.add(line);
    sender.counts.dropped++;
    warn("large", "an event over 256 KiB was dropped");
  });
}

/** Resolves to true once everything is delivered, or to false after that many seconds. */
export function flush(timeoutSeconds = 2): Promise<boolean> {
  return sender?.flush(Math.min(timeoutSeconds * 1000, 2 ** 31 - 1)) ?? Promise.resolve(true);
}

export function stats(): { sent: number; rejected: number; dropped: number; queued: number } {
  return { sent: 0, rejected: 0, dropped: 0, ...sender?.counts, queued: sender?.queued ?? 0 };
}
