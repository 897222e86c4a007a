import { parse } from 'node:path';
import type { Reporter } from '../diagnostics.js';
import { dependenciesOf, type Declaration, type Doc, type Model } from '../model.js';
import { placeOf } from '../source.js';
import { exportsOf } from './names.js';

/** One generated ES module. */
export interface Unit {
  /** Relative to the output folder, with `/` and without an extension. */
  path: string;
  doc: Doc;
  readonly declarations: Declaration[];
  readonly imports: Set<Unit>;
  /** The part of the same IDL module that comes before this one, and that this one exports again. */
  readonly earlierPart: Unit | undefined;
}

export interface Layout {
  readonly units: readonly Unit[];
  readonly unitOf: ReadonlyMap<Declaration, Unit>;
}

/**
 * Gives each IDL module a file. Modules may use each other in a circle, and ES modules that did so would read
 * constants before they exist. Declarations have no circles, so where the next one would close a circle of files, what
 * its module holds so far is set aside as `name.partN`, and the module's own file starts afresh.
 */
export function layOut(model: Model, reporter: Reporter): Layout {
  const groups = new Map<string, Unit[]>();
  const unitOf = new Map<Declaration, Unit>();

  for (const declaration of model.declarations) {
    const path = pathOf(declaration);
    const parts = groups.get(path) ?? [];
    groups.set(path, parts);
    const needed = dependenciesOf(declaration).flatMap((dependency) => unitOf.get(dependency) ?? []);
    let unit = parts.at(-1);
    if (!unit || closesCircle(unit, needed)) {
      const doc = model.moduleDocs.get(declaration.modules.join('.')) ?? [];
      unit = { path, doc, declarations: [], imports: new Set(unit ? [unit] : []), earlierPart: unit };
      parts.push(unit);
    }
    for (const other of needed) if (other !== unit) unit.imports.add(other);
    unit.declarations.push(declaration);
    unitOf.set(declaration, unit);
  }

  const taken = claimPaths(groups, reporter);
  for (const [path, parts] of groups) {
    checkExports(path, parts, reporter);
    let number = 0;
    for (const part of parts.slice(0, -1)) {
      do part.path = `${path}.part${++number}`;
      while (taken.has(part.path.toLowerCase()));
      part.doc = [];
    }
  }
  return { units: [...groups.values()].flat(), unitOf };
}

function pathOf({ modules, span }: Declaration): string {
  if (modules.length > 0) return modules.join('/');
  // An import is a URL in a string, and TypeScript reads `x.d.ts` as declarations only.
  return parse(span.source.path).name.replace(/[#?%'\\\p{C}\p{Zl}\p{Zp}]|\.(?=d(?:\.|$))/gu, '_') || '_';
}

function closesCircle(unit: Unit, needed: readonly Unit[]): boolean {
  const reached = new Set(needed.filter((other) => other !== unit && !unit.imports.has(other)));
  for (const other of reached) for (const next of other.imports) reached.add(next);
  return reached.has(unit);
}

/** The modules' paths, by their lower-case form. */
function claimPaths(groups: ReadonlyMap<string, readonly Unit[]>, reporter: Reporter): ReadonlyMap<string, string> {
  const taken = new Map<string, string>();
  for (const [path, parts] of groups) {
    const other = taken.get(path.toLowerCase());
    if (other) reporter.report(parts[0]?.declarations[0]?.span ?? path, 'file-collision', path, other);
    else taken.set(path.toLowerCase(), path);
  }
  return taken;
}

function checkExports(path: string, parts: readonly Unit[], reporter: Reporter): void {
  const owners = new Map<string, Declaration>();
  for (const declaration of parts.flatMap((part) => part.declarations)) {
    for (const name of exportsOf(declaration)) {
      if (reporter.full) return;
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
