import type { Reporter } from '../diagnostics.js';
import type { Declaration, Doc, Model, Type } from '../model.js';
import { placeOf } from '../source.js';
import { findCircles } from './circles.js';
import { exportName, suffixesOf } from './names.js';
import { Paths, wantedPath } from './paths.js';

/** The file that users import: of an IDL module, or of what stands outside the modules of one source. */
export interface ModuleFile {
  /** Relative to the output folder, with `/` and without an extension. */
  readonly path: string;
  readonly doc: Doc;
  readonly declarations: readonly Declaration[];
}

/** A file that holds code: a module's own, or the one that several modules share and export from. */
export interface Unit {
  readonly path: string;
  readonly modules: readonly ModuleFile[];
  readonly declarations: readonly Declaration[];
}

export interface Layout {
  readonly units: readonly Unit[];
  readonly moduleOf: ReadonlyMap<Declaration, ModuleFile>;
}

/**
 * Gives each IDL module a file. ES modules that import each other in a circle read constants before they exist, in one
 * import order or another, so the code of modules that use each other goes to one file, in the order it was declared.
 */
export function layOut(model: Model, reporter: Reporter): Layout {
  const paths = new Paths(reporter);
  const modules = moduleFiles(model, paths);
  const moduleOf = new Map(modules.flatMap((module) => module.declarations.map((each) => [each, module] as const)));
  for (const module of modules) checkExports(module, reporter);

  const usedBy = ({ declarations }: ModuleFile): Set<ModuleFile> =>
    new Set(declarations.flatMap(valuesUsedBy).flatMap((used) => moduleOf.get(used) ?? []));
  const leaders = findCircles(new Map(modules.map((module) => [module, usedBy(module)])));
  const circles = grouped(model.declarations, (declaration) => {
    const module = moduleOf.get(declaration);
    return module && leaders.get(module);
  });
  const units = Array.from(circles.values(), (declarations): Unit => {
    const members = [...new Set(declarations.flatMap((declaration) => moduleOf.get(declaration) ?? []))];
    const path = members[0]?.path ?? '';
    return { path: members.length > 1 ? paths.unused(`${path}.circle`) : path, modules: members, declarations };
  });
  return { units, moduleOf };
}

function moduleFiles({ declarations, moduleDocs }: Model, paths: Paths): ModuleFile[] {
  const groups = [...grouped(declarations, wantedPath)].map(([wanted, group]) => {
    const inModule = group.find(({ modules }) => modules.length > 0);
    return { wanted, group, inModule };
  });
  // A module has the first claim to a path, and a file that is only named after its source the second.
  return groups
    .sort((a, b) => Number(!a.inModule) - Number(!b.inModule))
    .map(({ wanted, group, inModule }) => ({
      path: paths.claim(wanted, group[0].span),
      doc: (inModule && moduleDocs.get(inModule.modules.join('.'))) ?? [],
      declarations: group,
    }));
}

function grouped<Item, Key>(items: readonly Item[], keyOf: (item: Item) => Key): Map<Key, [Item, ...Item[]]> {
  const groups = new Map<Key, [Item, ...Item[]]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

/** What the code of a declaration needs at run time, be it declared earlier or later. */
function valuesUsedBy(declaration: Declaration): Declaration[] {
  switch (declaration.kind) {
    case 'enum':
    case 'bitmask':
      return [];
    case 'typedef':
    case 'const':
      return namedIn(declaration.type);
    case 'struct':
    case 'bitset':
    case 'exception':
      return declaration.fields.flatMap(({ type }) => namedIn(type));
    case 'union':
      return [declaration.discriminator, ...declaration.cases.map(({ type }) => type)].flatMap(namedIn);
    case 'interface':
      return [
        ...declaration.bases,
        ...declaration.methods
          .filter(({ declaredIn }) => declaredIn === declaration)
          .flatMap(({ parameters, returns, raises }) => [
            ...parameters.flatMap(({ type }) => namedIn(type)),
            ...(returns ? namedIn(returns) : []),
            ...raises,
          ]),
      ];
  }
}

function namedIn(type: Type): Declaration[] {
  if ('element' in type) return namedIn(type.element);
  if (type.kind === 'map') return [...namedIn(type.key), ...namedIn(type.value)];
  return type.kind === 'named' ? [type.declaration] : [];
}

function checkExports({ path, declarations }: ModuleFile, reporter: Reporter): void {
  const owners = new Map<string, Declaration>();
  for (const declaration of declarations) {
    for (const suffix of suffixesOf(declaration)) {
      if (reporter.full) return;
      const name = exportName(declaration) + suffix;
      const other = owners.get(name);
      if (other) {
        reporter.report(declaration.span, 'export-collision', name, path, placeOf(other.span));
        break;
      }
      if (name === 'default') reporter.report(declaration.span, 'reserved-name', name, 'it is no named export');
      owners.set(name, declaration);
    }
  }
}
