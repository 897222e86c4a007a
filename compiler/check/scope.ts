import type { Declaration, Scoped, Value } from '../model.js';
import type { NamedNode, ScopedNameNode } from '../parse/syntax.js';
import type { Span } from '../source.js';
import type { Operand } from './operand.js';

export type EntryKind = Declaration['kind'] | 'module' | 'valuetype' | 'member' | 'skipped';

/** What a name stands for. */
export interface Entry {
  readonly kind: EntryKind;
  readonly name: string;
  readonly outer: Scope;
  readonly escaped: boolean;
  span: Span;
  /** `announced` by a forward declaration, then `open` while its body is checked. */
  state: 'announced' | 'open' | 'defined';
  /** The names inside it. */
  scope?: Scope;
  declaration?: Declaration;
  /** Some type referred to it before it was defined. */
  usedEarly?: boolean;
  /** What an interface or a value type is, if that keeps it off the wire. */
  unusable?: string;
  /** A value type that has methods, which those that inherit from it have too. */
  hasBehaviour?: boolean;
  /** For a typedef of a bare name, what that name stands for in the end. */
  aliasOf?: Entry;
  /** A typedef's `@default`. */
  defaultValue?: Value;
  /** The value of a constant, an enum member or a flag, unless it was faulty. */
  operand?: Operand;
}

/** The names declared directly in the global scope, a module or another declaration. */
export class Scope {
  readonly entries = new Map<string, Entry>();
  /**
   * The members of the enums and bitmasks declared here. OMG IDL puts them among the other names; kept apart, two enums
   * may share a member's name.
   */
  readonly members = new Map<string, Entry>();
  /** Every scope that this one inherits from, directly or not. */
  readonly ancestors = new Set<Scope>();

  constructor(
    readonly parent?: Scope,
    readonly modules: readonly string[] = [],
    readonly owners: readonly string[] = [],
  ) {}

  child(kind: EntryKind, name: string): Scope {
    return kind === 'module'
      ? new Scope(this, [...this.modules, name])
      : new Scope(this, this.modules, [...this.owners, name]);
  }

  inherit(base: Scope): void {
    this.ancestors.add(base);
    for (const ancestor of base.ancestors) this.ancestors.add(ancestor);
  }

  /** Where a declaration made in this scope stands. */
  place({ name, span, doc }: Pick<NamedNode, 'name' | 'span' | 'doc'>): Scoped {
    return { name, span, doc, modules: this.modules, owners: this.owners };
  }

  /** This scope and those around it, innermost first. */
  outwards(): Scope[] {
    return this.parent ? [this, ...this.parent.outwards()] : [this];
  }

  /**
   * Gives more than one entry if the name is inherited from several bases. OMG IDL stops at the innermost scope that
   * knows the first part; ROS 2 writes every name from the top, so a scope that lacks the rest is passed over.
   */
  lookUp(name: Pick<ScopedNameNode, 'absolute' | 'parts'>, asValue = false): Entry[] {
    const found = name.absolute && this.parent ? [] : this.#descend(name.parts, asValue);
    return found.length === 0 && this.parent ? this.parent.lookUp(name, asValue) : found;
  }

  #descend(parts: readonly string[], asValue: boolean): Entry[] {
    let found: Entry[] = [];
    for (const [index, part] of parts.entries()) {
      const [outer] = found;
      if (outer?.kind === 'skipped') break;
      const scope = index === 0 ? this : (outer?.aliasOf ?? outer)?.scope;
      if (!scope) return [];
      found = scope.#find(part, asValue && index === parts.length - 1);
    }
    return found;
  }

  #find(name: string, asValue: boolean): Entry[] {
    const own = this.#own(name, asValue);
    if (own) return [own];
    if (this.ancestors.size === 0) return [];
    const holders = [...this.ancestors].filter((ancestor) => ancestor.#own(name, asValue));
    const unhidden = holders.filter((holder) => !holders.some((other) => other.ancestors.has(holder)));
    return unhidden.flatMap((holder) => holder.#own(name, asValue) ?? []);
  }

  #own(name: string, asValue: boolean): Entry | undefined {
    const entry = this.entries.get(name);
    return asValue && entry?.kind !== 'const' ? (this.members.get(name) ?? entry) : entry;
  }
}

export function pathOf({ outer, name }: Entry): string[] {
  return [...outer.modules, ...outer.owners, name];
}
