// What the writer of an unknown name most likely meant.
import { nearMiss } from '../../shared/base/spelling.js';
import type { ScopedNameNode } from '../parse/syntax.js';
import { pathOf, type Entry, type EntryKind, type Scope } from './scope.js';

/** No one misspells a longer name by hand, and comparing takes the square of the length. */
const MAX_NAME_LENGTH = 100;

/** What a name may stand for where it is used. */
export interface Wanted {
  readonly description: string;
  readonly kinds: readonly EntryKind[];
  /** Words that would do there although no scope declares them. */
  readonly words?: readonly string[];
  /** What other languages call those words, in lower case. */
  readonly foreignWords?: ReadonlyMap<string, string>;
}

export function suggestName(name: ScopedNameNode, scope: Scope, wanted: Wanted): string | undefined {
  const { parts } = name;
  if (parts.some((part) => part.length > MAX_NAME_LENGTH)) return undefined;
  const last = parts.at(-1) ?? '';
  const foreign = parts.length === 1 ? wanted.foreignWords?.get(last.toLowerCase()) : undefined;
  const elsewhere = findAnywhere(last, scope.outwards().at(-1) ?? scope, wanted);
  const qualified = elsewhere && pathOf(elsewhere).join('::');
  return parts.length === 1
    ? (foreign ?? qualified ?? respell(name, scope, wanted))
    : (respell(name, scope, wanted) ?? qualified);
}

/** Mends each part in turn, among the names that can be seen from the part before. */
function respell({ absolute, parts }: ScopedNameNode, from: Scope, wanted: Wanted): string | undefined {
  let scopes = from.outwards().slice(absolute ? -1 : 0);
  const mended: string[] = [];
  for (const [index, part] of parts.entries()) {
    const isLast = index === parts.length - 1;
    const entries = scopes
      .flatMap((scope) => [scope, ...scope.ancestors])
      .flatMap((scope) => [...scope.entries.values(), ...scope.members.values()])
      .filter((entry) => (isLast ? wanted.kinds.includes(entry.kind) : entry.scope));
    const words = parts.length === 1 ? (wanted.words ?? []) : [];
    const near = nearMiss(part, [...entries.map((entry) => entry.name), ...words]);
    if (near === undefined) return undefined;
    mended.push(near);
    scopes = entries.flatMap((entry) => (entry.name === near && entry.scope ? [entry.scope] : []));
  }
  return (absolute ? '::' : '') + mended.join('::');
}

function findAnywhere(name: string, top: Scope, wanted: Wanted): Entry | undefined {
  const scopes = [top];
  for (const scope of scopes) {
    const entry = scope.entries.get(name) ?? scope.members.get(name);
    if (entry && wanted.kinds.includes(entry.kind)) return entry;
    for (const inner of scope.entries.values()) if (inner.scope) scopes.push(inner.scope);
  }
  return undefined;
}
