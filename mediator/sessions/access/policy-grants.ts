import type { Action } from './policy.js';

interface Patterns {
  readonly exact: ReadonlySet<string>;
  /** For each pattern that has a `*`, the text around its stars. */
  readonly wild: readonly (readonly string[])[];
}

/** What one role may do. */
export class Grants {
  readonly #byAction = new Map<string, Patterns>();

  constructor(granted: Partial<Record<Action, readonly string[]>>) {
    for (const [action, patterns = []] of Object.entries(granted)) {
      this.#byAction.set(action, {
        exact: new Set(patterns),
        wild: patterns.filter((pattern) => pattern.includes('*')).map((pattern) => pattern.split('*')),
      });
    }
  }

  covers(action: Action, subject: string): boolean {
    const patterns = this.#byAction.get(action);
    if (patterns === undefined) return false;
    if (patterns.exact.has(subject)) return true;
    // Only a name in full stands for all its methods, or `*Status` would open every method of `fleet.RobotStatus`.
    if (action === 'call' && patterns.exact.has(subject.slice(0, Math.max(0, subject.lastIndexOf('.'))))) return true;
    return patterns.wild.some((parts) => matches(parts, subject));
  }
}

/** The earliest place for each part leaves the most room for the rest, so there is never a step back. */
function matches(parts: readonly string[], subject: string): boolean {
  const [first = '', last = ''] = [parts[0], parts.at(-1)];
  if (!subject.startsWith(first) || !subject.endsWith(last)) return false;
  let position = first.length;
  for (const part of parts.slice(1, -1)) {
    const found = subject.indexOf(part, position);
    if (found < 0) return false;
    position = found + part.length;
  }
  return position <= subject.length - last.length;
}
