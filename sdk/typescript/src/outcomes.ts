/** The fields that say how something ended. A model call's error has the class that the Python SDK gives it. */

import type { Fields } from "./events.js";
import { harmless, textOf } from "./safety.js";

const SECRET = /\bsk-[\w*-]{8,}|(?<=Bearer )\S+|(?<=:\/\/)[^/\s@]+(?=@)|(?<=key=|token=)[^&\s]+/g;
// LangGraph throws these to pause for a person and to move between graphs.
const STEERING = /^(Graph|Node)Interrupt$|^ParentCommand$/;
const BY_TEXT: [string, RegExp][] = [
  ["quota", /insufficient.?(quota|balance|credits)|credit balance|your[\w ]* usage limits|spend(ing)?.?(limit|cap)/i],
  ["context_length", /context.?(length|window)|(prompt|input) is too long/i],
  ["content_filter", /content.?(filter|policy)/i],
  ["overloaded", /overloaded/i],
  ["rate_limit", /rate.?limit/i],
];
const WITHOUT_STATUS: [string, RegExp][] = [
  ["timeout", /time.?out|timed out/i],
  ["connection", /connect|fetch failed|terminated|econn/i],
];
const BY_STATUS: Record<number, string> = {
  401: "auth", 402: "quota", 403: "auth", 404: "not_found", 408: "timeout", 413: "context_length",
  429: "rate_limit", 503: "overloaded", 504: "timeout", 529: "overloaded",
};

/** Work that was called off neither succeeded nor failed, so it has no status. */
export function failure(error: any, ofModel = false): Fields {
  return (
    harmless((): Fields => {
      const name = textOf(error?.name ?? "Error");
      if (STEERING.test(name)) return { status: "ok", reason: "paused" };
      if (/Abort/.test(`${name} ${error?.constructor?.name}`)) return { reason: "cancelled" };
      const message = textOf(error?.message ?? error).slice(0, 1200);
      const detail = message.replace(SECRET, "***").slice(0, 300);
      return { status: "error", error_class: (ofModel && classify(error, `${name} ${message}`)) || name, detail };
    }) ?? { status: "error" }
  );
}

function classify(error: any, said: string): string | undefined {
  const text = `${said} ${error?.code ?? ""} ${error?.data?.error?.code ?? ""}`;
  const status = Number(error?.statusCode ?? error?.status);
  const first = (patterns: [string, RegExp][]) => patterns.find(([, pattern]) => pattern.test(text))?.[0];
  const byStatus = BY_STATUS[status] ?? (status < 500 ? "bad_request" : "server_error");
  return first(BY_TEXT) ?? (status >= 400 ? byStatus : first(WITHOUT_STATUS));
}
