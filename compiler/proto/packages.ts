// Gives each IDL module a package with one file.
import { parse } from 'node:path';
import { findCircles, grouped, namedInMethod, valuesUsedBy } from '../dependencies.js';
import { MAX_NAME_BYTES, WINDOWS_DEVICE } from '../emit/layout.js';
import type { Declaration, Doc, Model } from '../model.js';
import { snakeCase } from './names.js';
import { RESERVED } from './reserved-words.js';
import type { Package } from './schema.js';

const VERSION = /^v[1-9]\d{0,8}$/;

export interface Placement extends Package {
  readonly doc: Doc;
  readonly declarations: readonly Declaration[];
  /** It holds the types of several modules, so their names start with their module's. */
  readonly isShared: boolean;
}

function packageName({ modules, span }: Declaration): string {
  const parts = (modules.length > 0 ? modules : [parse(span.source.path).name]).map((name, index) => {
    // A file's name, unlike a module's, may start with a digit or have no letter at all.
    const part = snakeCase(name.slice(0, MAX_NAME_BYTES / 2)).replace(/^(?![a-z])/, 'x');
    const isReserved =
      RESERVED.package.has(part) || WINDOWS_DEVICE.test(part) || (index === 0 && RESERVED.root.has(part));
    return isReserved ? `${part}_idl` : part;
  });
  const hasVersion = parts.length > 1 && VERSION.test(parts.at(-1) ?? '');
  return [...parts, ...(hasVersion ? [] : ['v1'])].join('.');
}

/** A service repeats the methods that its interface inherits, and a constant is only a comment. */
function usedBy(declaration: Declaration): Declaration[] {
  if (declaration.kind === 'interface') return declaration.methods.flatMap(namedInMethod);
  return declaration.kind === 'const' ? [] : valuesUsedBy(declaration);
}

/**
 * Packages may not import each other in a circle, so the types of modules that do go to one package of their own. The
 * services stay where they are, because their names travel and nothing imports them.
 */
export function place({ declarations, moduleDocs }: Model): Placement[] {
  const modules = grouped(declarations, packageName);
  const moduleOf = new Map([...modules].flatMap(([name, group]) => group.map((each) => [each, name] as const)));
  const used = (group: Declaration[]): Set<string> =>
    new Set(group.flatMap(usedBy).flatMap((each) => moduleOf.get(each) ?? []));
  const leaders = findCircles(new Map(Array.from(modules, ([name, group]) => [name, used(group)])));

  const sharedBy = new Map<string, string>();
  const taken = new Set(modules.keys());
  const shortestFirst = [...taken].sort((a, b) => a.length - b.length || (a < b ? -1 : 1));
  for (const circle of grouped(shortestFirst, (name) => leaders.get(name)).values()) {
    if (circle.length === 1) continue;
    let [shared] = circle;
    while (taken.has(shared)) shared = shared.replace(/\w+$/, 'circle.$&');
    taken.add(shared);
    for (const name of circle) sharedBy.set(name, shared);
  }

  const homes = grouped(declarations, (declaration) => {
    const name = moduleOf.get(declaration) ?? '';
    return declaration.kind === 'interface' || declaration.kind === 'const' ? name : (sharedBy.get(name) ?? name);
  });
  return Array.from(homes, ([name, group]) => {
    const parts = name.split('.');
    const isShared = !modules.has(name);
    const doc = isShared
      ? ['The types of modules that use each other, which as packages could not.']
      : (moduleDocs.get(group[0].modules.join('.')) ?? []);
    return { name, path: `${parts.join('/')}/${parts.at(-2)}.proto`, doc, declarations: group, isShared };
  });
}
