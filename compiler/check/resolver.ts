import type { Reporter } from '../diagnostics.js';
import type { ScopedNameNode } from '../parse/syntax.js';
import { placeOf } from '../source.js';
import type { Entry, EntryKind, Scope } from './scope.js';
import { suggestName, type Wanted } from './suggestions.js';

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
