/** The event, as `event.schema.json` has it, and its encoding. */

import { textOf } from "./safety.js";

export type EventType =
  | "run" | "action" | "accepted" | "delivered" | "failed"
  | "run_start" | "run_end" | "step" | "llm_call" | "tool_call" | "handoff"
  | "start" | "tokens" | "tool_start" | "tool_end" | "error" | "finish" | "sample"
  | "goal" | "plan" | "memory" | "verification" | "recovery" | "approval" | "checkpoint" | "change" | "score";

export interface Labels {
  project?: string;
  agent?: string;
  run_id?: string;
  app_run_id?: string;
  task_type?: string;
  version?: string;
  service?: string;
  environment?: string;
  session_id?: string;
  user_id?: string;
  tenant?: string;
}

/** The commonest fields. Any other is sent as it is given. */
export interface Fields extends Labels {
  status?: "ok" | "error";
  duration_ms?: number;
  error_class?: string;
  detail?: string;
  reason?: string;
  flags?: string[];
  capability?: string;
  model?: string;
  provider?: string;
  input_tokens?: number;
  output_tokens?: number;
  cached_tokens?: number;
  cache_write_tokens?: number;
  reasoning_tokens?: number;
  cost_usd?: number;
  ttft_ms?: number;
  tool?: string;
  args_hash?: string;
  result_hash?: string;
  to_agent?: string;
  count?: number;
  [field: string]: unknown;
}

const MAX_EVENT_BYTES = 256 * 1024;
const MAX_NAME_LENGTH = 256;
const CUT_TEXT_LENGTH = 4096;
const NAMES = new Set([
  "project", "agent", "run_id", "app_run_id", "task_type", "version", "service", "environment", "session_id",
  "user_id", "tenant", "capability", "model", "provider", "tool", "to_agent", "name",
]);

/** One line of JSON, or nothing if it is too large even with its long values cut. */
export function encode(event: Fields): string | undefined {
  for (const most of [Infinity, CUT_TEXT_LENGTH]) {
    const pairs = Object.entries(event)
      .filter(([, value]) => value !== undefined && value !== null && value !== "")
      .map(([name, value]) => `${JSON.stringify(name.toWellFormed())}:${encodeValue(name, value, most)}`);
    const line = `{${pairs.join(",")}}\n`;
    if (Buffer.byteLength(line) <= MAX_EVENT_BYTES) return line;
  }
  return undefined;
}

/** A value that JSON cannot hold is sent as its text. */
function encodeValue(name: string, value: unknown, most: number): string {
  const isName = NAMES.has(name);
  const json = isName || typeof value === "string" ? undefined : toJson(value);
  if (json !== undefined && json.length <= most) return json;
  return JSON.stringify((json ?? textOf(value)).slice(0, isName ? MAX_NAME_LENGTH : most).toWellFormed());
}

export function toJson(value: unknown): string | undefined {
  try {
    return JSON.stringify(value, (_, item) =>
      typeof item === "string" || typeof item === "bigint" || item instanceof Error
        ? textOf(item).toWellFormed()
        : item,
    );
  } catch {
    return undefined;
  }
}
