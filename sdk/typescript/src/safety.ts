/** Nothing that goes wrong here may reach the host. */

const MAX_WARNINGS = 50;
const warned = new Set<string>();

/** Each subject is reported once. */
export function warn(subject: string, message: string): void {
  if (warned.size < MAX_WARNINGS && !warned.has(subject)) {
    warned.add(subject);
    console.warn(`headwater: ${message}`);
  }
}

export function harmless<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch (error) {
    warn("internal", `an error was ignored: ${textOf(error)}`);
    return undefined;
  }
}

export function textOf(value: unknown): string {
  try {
    return String(value);
  } catch {
    return `[${typeof value}]`;
  }
}
