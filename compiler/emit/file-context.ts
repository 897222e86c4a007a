import { posix } from 'node:path';
import type { Declaration } from '../model.js';
import type { Layout, Unit } from './layout.js';
import { Bindings, braces, exportName, quoted, type Suffix, suffixesOf } from './text.js';

/** The extension of the file being written: `ts` has types and values, `js` only values, `d.ts` only types. */
export type Dialect = 'ts' | 'js' | 'd.ts';

const RUNTIME_VALUES = ['DeclaredException', 'defineInterface', 'wire'] as const;
const RUNTIME_TYPES = [
  'Call',
  'CallOptions',
  'FleetMethod',
  'InterfaceDescriptor',
  'Reference',
  'RollCall',
  'StructType',
  'TypeCode',
  'Value',
  'WireType',
  'WriteOptions',
] as const;
type RuntimeName = (typeof RUNTIME_VALUES)[number] | (typeof RUNTIME_TYPES)[number];

const IMPORT_LIST_COLUMNS = 86;

/** One entry in the braces of an `import` or an `export`: `from as to`. */
export interface Link {
  readonly from: string;
  readonly to: string;
  readonly isType: boolean;
}

/** Spells names for one file, and imports exactly those that were asked for. */
export class FileContext {
  readonly #bindings = new Bindings();
  readonly #names = new Map<Declaration, Partial<Record<Suffix, string>>>();
  readonly #runtime = new Map<RuntimeName, string>();
  /** By the path of the file that they come from. */
  readonly #imports = new Map<string, Link[]>();
  readonly #undefinedYet: Set<Declaration>;

  constructor(
    readonly dialect: Dialect,
    private readonly unit: Unit,
    private readonly layout: Layout,
  ) {
    this.#undefinedYet = new Set(unit.declarations);
    for (const declaration of unit.declarations) {
      for (const suffix of suffixesOf(declaration)) this.#bind(declaration, suffix);
    }
  }

  runtime(name: RuntimeName): string {
    const local = this.#runtime.get(name) ?? this.#bindings.bind(name);
    this.#runtime.set(name, local);
    return local;
  }

  nameOf(declaration: Declaration, suffix: Suffix = ''): string {
    const known = this.#names.get(declaration)?.[suffix];
    if (known !== undefined) return known;
    const local = this.#bind(declaration, suffix);
    const { path } = this.layout.moduleOf.get(declaration) ?? this.unit;
    const links = this.#imports.get(path) ?? [];
    links.push({ from: exportName(declaration) + suffix, to: local, isType: suffix !== '' });
    this.#imports.set(path, links);
    return local;
  }

  /** A module's file exports a declaration that goes by another name inside it with a separate statement. */
  isExportedInPlace(declaration: Declaration, suffix: Suffix = ''): boolean {
    return this.unit.modules.length > 1 || this.nameOf(declaration, suffix) === exportName(declaration) + suffix;
  }

  exportKeyword(declaration: Declaration): string {
    return this.isExportedInPlace(declaration) ? 'export ' : '';
  }

  /** What stands before the `const` or `class` of a declaration. */
  valueKeywords(declaration: Declaration): string {
    return this.exportKeyword(declaration) + (this.dialect === 'd.ts' ? 'declare ' : '');
  }

  /** Whether the declaration's value exists when the code that is being written runs. */
  isDefined(declaration: Declaration): boolean {
    return !this.#undefinedYet.has(declaration);
  }

  markDefined(declaration: Declaration): void {
    this.#undefinedYet.delete(declaration);
  }

  /** Call this after the rest of the file has been written. */
  imports(): string[] {
    const linksOf = (names: readonly RuntimeName[], isType: boolean): Link[] =>
      names.filter((from) => this.#runtime.has(from)).map((from) => ({ from, to: this.runtime(from), isType }));
    const runtime = [...linksOf(RUNTIME_VALUES, false), ...linksOf(RUNTIME_TYPES, true)];
    return [
      ...(runtime.length > 0 ? [linkStatement('import', runtime, 'esperanto-broker')] : []),
      ...Array.from(this.#imports, ([path, links]) => linkStatement('import', links, specifier(this.unit.path, path))),
    ];
  }

  #bind(declaration: Declaration, suffix: Suffix): string {
    const name = this.#bindings.bind(exportName(declaration) + suffix, declaration.modules);
    this.#names.set(declaration, { ...this.#names.get(declaration), [suffix]: name });
    return name;
  }
}

export function linkStatement(keyword: 'import' | 'export', links: readonly Link[], source: string): string {
  // `import { type T }` would still load the file, and object references may point in a circle.
  const onlyTypes = links.every(({ isType }) => isType);
  const entries = links.map(
    ({ from, to, isType }) => (isType && !onlyTypes ? 'type ' : '') + (from === to ? from : `${from} as ${to}`),
  );
  return `${keyword} ${onlyTypes ? 'type ' : ''}${braces(entries, ',', IMPORT_LIST_COLUMNS)} from ${quoted(source)};`;
}

/** How the generated file at one path imports that at another. */
export function specifier(from: string, to: string): string {
  const relative = posix.relative(posix.dirname(`/${from}.js`), `/${to}.js`);
  return relative.startsWith('../') ? relative : `./${relative}`;
}
