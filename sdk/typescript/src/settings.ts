/** What the SDK was told, by `init` or by `HEADWATER_*` variables. */

import { createHash, createHmac } from "node:crypto";
import { basename, extname, resolve } from "node:path";
import type { Labels } from "./events.js";
import { warn } from "./safety.js";

export interface Options extends Labels {
  url?: string;
  /** A file of JSON Lines to append to, in place of a server. */
  file?: string;
  token?: string;
  /** Send user ids as SHA-256, or with a key, as HMAC-SHA-256. */
  hashUserIds?: boolean | string;
  maxQueueBytes?: number;
}

export interface Settings {
  url?: string;
  file?: string;
  token?: string;
  labels: Labels;
  hashUserId?: (id: string) => string;
  maxQueueBytes: number;
}

const LABELS = [
  "project", "agent", "task_type", "version", "service", "environment", "session_id", "user_id", "tenant",
] as const;

function variable(name: string): string | undefined {
  return process.env[`HEADWATER_${name.toUpperCase()}`]?.trim() || undefined;
}

export function loadSettings(options: Options): Settings {
  const script = process.argv[1] ?? "node";
  const labels: Labels = { agent: basename(script, extname(script)), service: process.env.OTEL_SERVICE_NAME };
  for (const name of LABELS) labels[name] = options[name] ?? variable(name) ?? labels[name];
  const { url, file } = options.url || options.file ? options : { url: variable("url"), file: variable("file") };
  if (!url && !file && variable("kafka")) warn("kafka", "this SDK cannot write to Kafka: set HEADWATER_URL");
  return {
    url,
    // A relative path must not follow the host's later changes of directory.
    file: file && resolve(file),
    token: options.token ?? variable("write_token"),
    labels,
    hashUserId: hasher(String(options.hashUserIds ?? variable("hash_user_ids") ?? "")),
    maxQueueBytes: options.maxQueueBytes ?? 32 * 2 ** 20,
  };
}

function hasher(key: string): Settings["hashUserId"] {
  if (/^(0|false|no|off|none|)$/i.test(key)) return undefined;
  const plain = /^(1|true|yes|on)$/i.test(key);
  return (id) => (plain ? createHash("sha256") : createHmac("sha256", key)).update(id).digest("hex");
}
