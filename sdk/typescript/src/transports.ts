/** Where events go: to `headwater serve`, or to a file. */

import { appendFile } from "node:fs/promises";
import { request as httpRequest } from "node:http";
import { request as httpsRequest } from "node:https";

/** Resolves to the reason for each line that was refused for good. Any rejection means to try again. */
export type Transport = (lines: string[]) => Promise<string[]>;

export class Unavailable extends Error {
  constructor(
    message: string,
    readonly retryAfterMs: number,
  ) {
    super(message);
  }
}

const ROUTE = "/v1/events";
const TIMEOUT_MS = 10_000;
const MAX_RETRY_AFTER_MS = 60_000;
const MAX_REPLY_LENGTH = 2 ** 20;

export function fileTransport(path: string): Transport {
  return (lines) => appendFile(path, lines.join("")).then(() => []);
}

/** Not `fetch`, whose requests keep the process alive and are often instrumented. Redirects are not followed. */
export function httpTransport(address: string, token?: string): Transport {
  const url = new URL(address.includes("://") ? address : `http://${address}`);
  url.pathname = url.pathname.replace(/(\/v1\/events)?\/*$/, ROUTE);
  const request = url.protocol === "https:" ? httpsRequest : httpRequest;
  const headers = { "content-type": "application/x-ndjson", ...(token && { authorization: `Bearer ${token}` }) };
  return (lines) =>
    new Promise((resolve, reject) => {
      const sending = request(url, { method: "POST", headers, signal: AbortSignal.timeout(TIMEOUT_MS) }, (reply) => {
        let text = "";
        reply.setEncoding("utf8").on("data", (part) => (text = (text + part).slice(0, MAX_REPLY_LENGTH)));
        reply.on("error", reject).on("end", () => {
          const status = reply.statusCode ?? 0;
          if (status < 300) return resolve(reasons(text));
          if ([400, 413, 422].includes(status)) return resolve(lines.map(() => reasons(text)[0] ?? `HTTP ${status}`));
          const hint = status === 401 || status === 403 ? "; check HEADWATER_WRITE_TOKEN" : "";
          const wait = Math.min(Number(reply.headers["retry-after"]) * 1000 || 0, MAX_RETRY_AFTER_MS);
          reject(new Unavailable(`HTTP ${status}${hint}`, wait));
        });
      });
      sending.on("socket", (socket) => socket.unref()).on("error", reject).end(lines.join(""));
    });
}

function reasons(reply: string): string[] {
  try {
    return JSON.parse(reply).rejected.map((item: { reason: string }) => item.reason);
  } catch {
    return [];
  }
}
