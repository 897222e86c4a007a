import { nearMiss } from '../../shared/base/spelling.js';
import type { Reporter } from '../diagnostics.js';
import type { ScopedNameNode } from '../parse/syntax.js';
import { placeOf } from '../source.js';
import { type Entry, type EntryKind, pathOf, type Scope } from './scope.js';

// What the writer of an unknown name most likely meant.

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

function suggestName(name: ScopedNameNode, scope: Scope, wanted: Wanted): string | undefined {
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

const KIND_NAMES: Readonly<Record<EntryKind, string>> = {
  module: 'a module',
  struct: 'a struct',
  union: 'a union',
  enum: 'an enum',
  bitmask: 'a bitmask',
  bitset: 'a bitset',
  typedef: 'a type',
  exception: 'an exception',
  const: 'a constant',
  interface: 'an interface',
  valuetype: 'a value type',
  member: 'a member of an enum or a bitmask',
  skipped: 'a declaration that is skipped',
};

/** Looks names up, and explains those that it cannot find. */
export class Resolver {
  readonly #unresolved = new Map<ScopedNameNode, { scope: Scope; wanted: Wanted }>();

  constructor(readonly reporter: Reporter) {}

  resolve(name: ScopedNameNode, scope: Scope, wanted: Wanted): Entry | undefined {
    const [entry, rival] = scope.lookUp(name, wanted.kinds.includes('member'));
    if (!entry) this.#unresolved.set(name, { scope, wanted });
    else if (rival) {
      this.reporter.report(name.span, 'ambiguous-name', rival.name, placeOf(entry.span), placeOf(rival.span));
    }
    return entry;
  }

  /** Sees through typedefs, and gives nothing unless the entry is of a wanted kind. */
  resolveKind(name: ScopedNameNode, scope: Scope, wanted: Wanted): Entry | undefined {
    const named = this.resolve(name, scope, wanted);
    const entry = named?.aliasOf ?? named;
    if (!entry || wanted.kinds.includes(entry.kind)) return entry;
    this.reportWrongKind(name, entry, wanted.description);
    return undefined;
  }

  reportWrongKind(name: ScopedNameNode, { kind }: Entry, wanted: string): void {
    if (kind === 'skipped' && this.reporter.failed) return;
    this.reporter.report(name.span, 'wrong-kind', spelling(name), KIND_NAMES[kind], wanted);
  }

  /** Runs last, when a name that comes too late can be told from one that never comes. */
  reportUnresolved(): void {
    for (const [name, { scope, wanted }] of this.#unresolved) {
      if (this.reporter.full) return;
      const [later] = scope.lookUp(name, wanted.kinds.includes('member'));
      if (later) this.reporter.report(name.span, 'used-before-declared', spelling(name), placeOf(later.span));
      else this.reporter.report(name.span, 'unknown-name', spelling(name), suggestName(name, scope, wanted));
    }
  }
}

export function only(kind: EntryKind): Wanted {
  return { description: KIND_NAMES[kind], kinds: [kind] };
}

export function spelling({ absolute, parts }: ScopedNameNode): string {
  return (absolute ? '::' : '') + parts.join('::');
}
