import type { Declaration } from '../model.js';
import type { ScopedNameNode } from '../parse/syntax.js';
import type { Span } from '../source.js';

/** What a name stands for. */
export interface Entry {
  readonly kind: Declaration['kind'] | 'module';
  readonly span: Span;
  /** The names inside a module or an interface. */
  readonly scope?: Scope;
  /** Set once the declaration is complete. */
  declaration?: Declaration;
}

/** The names declared directly in the global scope, a module or an interface. */
export class Scope {
  readonly entries = new Map<string, Entry>();

  constructor(
    private readonly parent?: Scope,
    readonly modules: readonly string[] = [],
    readonly owners: readonly string[] = [],
  ) {}

  child(kind: 'module' | 'interface', name: string): Scope {
    return kind === 'module'
      ? new Scope(this, [...this.modules, name])
      : new Scope(this, this.modules, [...this.owners, name]);
  }

  /** As in OMG IDL, the innermost scope that knows the first part decides, and the rest must be found inside that. */
  lookUp(name: ScopedNameNode): Entry | undefined {
    const [first = '', ...rest] = name.parts;
    const entry = this.entries.get(first);
    if (this.parent && (name.absolute || !entry)) return this.parent.lookUp(name);
    return rest.reduce((outer, part) => outer?.scope?.entries.get(part), entry);
  }
}
