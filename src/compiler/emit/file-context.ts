import { posix } from 'node:path';
import { isPrimitive, type Declaration, type Field, type Primitive, type Type } from '../model.js';
import type { Layout, Unit } from './layout.js';
import { exportName, exportsOf, localName, RUNTIME_NAMES, type RuntimeName } from './names.js';
import { braces, documented } from './text.js';

/** The extension of the file being written: `ts` has types and values, `js` only values, `d.ts` only types. */
export type Dialect = 'ts' | 'js' | 'd.ts';

const TYPESCRIPT_TYPES: Record<Primitive, string> = {
  boolean: 'boolean',
  octet: 'number',
  char: 'string',
  short: 'number',
  unsignedShort: 'number',
  long: 'number',
  unsignedLong: 'number',
  longLong: 'bigint',
  unsignedLongLong: 'bigint',
  float: 'number',
  double: 'number',
  string: 'string',
};

const RUNTIME_VALUES: ReadonlySet<RuntimeName> = new Set(['DeclaredException', 'defineInterface', 'wire']);
const IMPORT_LIST_COLUMNS = 86;

/** Spells names and types for one file, and imports exactly those that were asked for. */
export class FileContext {
  readonly #runtime = new Set<RuntimeName>();
  readonly #imported = new Map<Declaration, string>();
  readonly #taken: Set<string>;

  constructor(
    readonly dialect: Dialect,
    private readonly unit: Unit,
    private readonly layout: Layout,
  ) {
    this.#taken = new Set(unit.declarations.flatMap(exportsOf).map(localName));
  }

  runtime(name: RuntimeName): string {
    this.#runtime.add(name);
    return name;
  }

  nameOf(declaration: Declaration): string {
    const exported = exportName(declaration);
    if (this.layout.unitOf.get(declaration) === this.unit) return localName(exported);
    let name = this.#imported.get(declaration);
    if (name === undefined) {
      name = localName(exported);
      if (this.#taken.has(name)) name = `${declaration.modules.join('$')}$${exported}`;
      while (this.#taken.has(name)) name += '$';
      this.#taken.add(name);
      this.#imported.set(declaration, name);
    }
    return name;
  }

  /** The TypeScript type of a value. */
  typeOf(type: Type): string {
    if (type.kind === 'primitive') return TYPESCRIPT_TYPES[type.primitive];
    if (type.kind === 'named') return this.nameOf(type.declaration);
    return isPrimitive(type.element, 'octet') ? 'Uint8Array' : `${this.typeOf(type.element)}[]`;
  }

  /** The expression that describes a type to the runtime. */
  wireOf(type: Type): string {
    if (type.kind === 'named') return this.nameOf(type.declaration);
    const wire = this.runtime('wire');
    if (type.kind === 'primitive') return `${wire}.${type.primitive}`;
    return isPrimitive(type.element, 'octet') ? `${wire}.octets` : `${wire}.sequence(${this.wireOf(type.element)})`;
  }

  properties(fields: readonly Omit<Field, 'span'>[], modifiers = ''): string[] {
    return fields.map(({ name, doc, type }) => documented(doc, `${modifiers}${name}: ${this.typeOf(type)}`));
  }

  /** `{}` would accept anything, such as options passed in the place of arguments. */
  objectType(fields: readonly Omit<Field, 'span'>[]): string {
    return fields.length === 0 ? 'Record<string, never>' : braces(this.properties(fields), ';');
  }

  wireProperties(fields: readonly Field[]): string[] {
    return fields.map(({ name, type }) => `${name}: ${this.wireOf(type)}`);
  }

  /** Call this after the rest of the file has been written. */
  imports(): string[] {
    const runtime = RUNTIME_NAMES.filter((name) => this.#runtime.has(name));
    const lists = new Map<string, string[]>();
    if (runtime.length > 0) {
      lists.set(
        'esperanto-broker',
        runtime.map((name) => (RUNTIME_VALUES.has(name) ? name : `type ${name}`)),
      );
    }
    for (const [declaration, local] of this.#imported) {
      const specifier = this.specifierOf(this.layout.unitOf.get(declaration) ?? this.unit);
      const names = lists.get(specifier) ?? [];
      const exported = exportName(declaration);
      names.push(local === exported ? local : `${exported} as ${local}`);
      lists.set(specifier, names);
    }
    return Array.from(lists, ([from, names]) => `import ${braces(names, ',', IMPORT_LIST_COLUMNS)} from '${from}';`);
  }

  specifierOf(other: Unit): string {
    const relative = posix.relative(posix.dirname(`/${this.unit.path}.js`), `/${other.path}.js`);
    return relative.startsWith('../') ? relative : `./${relative}`;
  }
}
