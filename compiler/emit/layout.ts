import { parse } from 'node:path';
import { findCircles, grouped, valuesUsedBy } from '../dependencies.js';
import type { Reporter } from '../diagnostics.js';
import type { Declaration, Doc, Model } from '../model.js';
import { placeOf, type Span } from '../source.js';
import { exportName, suffixesOf } from './text.js';

// Names the output files, so that they can be checked out and imported on Linux, macOS and Windows alike.

/** File systems allow 255 bytes, which must also hold the suffixes. */
export const MAX_NAME_BYTES = 200;
export const WINDOWS_DEVICE = /^(?:con|prn|aux|nul|com\d|lpt\d)(?=\.|$)/i;

/** Where a declaration belongs, unless a file system objects: with `/`, and without an extension. */
function wantedPath({ modules, span }: Declaration): string {
  if (modules.length > 0) return modules.join('/');
  // An import is a URL in a string, and TypeScript reads `x.d.ts` as declarations only.
  return parse(span.source.path).name.replace(/[#?%'"<>:|*\\\p{C}\p{Zl}\p{Zp}]|\.(?=d(?:\.|$))/gu, '_') || '_';
}

/** Hands out paths of which no two are the same to a file system that ignores case. */
class Paths {
  /** By the path that was wanted. A folder's ends in `/`. */
  readonly #given = new Map<string, string>();
  readonly #takenFolded = new Set<string>();

  constructor(private readonly reporter: Reporter) {}

  /** The path of a file that users import, who are told if it is not the one they expect. */
  claim(wanted: string, at: Span): string {
    let [wantedSoFar, given] = ['', ''];
    for (const part of wanted.split(/(?<=\/)/)) {
      wantedSoFar += part;
      let path = this.#given.get(wantedSoFar);
      if (path === undefined) {
        const ending = part.endsWith('/') ? '/' : '';
        const { name, objection } = acceptable(part.slice(0, part.length - ending.length), ending === '/');
        path = this.unused(given + name, ending);
        const reason = objection ?? 'which differs only in case from another, and many file systems ignore case';
        if (path !== given + part) this.reporter.report(at, 'renamed-file', given + part, path, reason);
        this.#given.set(wantedSoFar, path);
      }
      given = path;
    }
    return given;
  }

  /** Takes `stem`, or else `stem-2` and so on. No IDL name holds a `-`, so no module loses its own path to these. */
  unused(stem: string, ending = ''): string {
    let path = stem + ending;
    for (let number = 2; this.#takenFolded.has(folded(path)); number++) path = `${stem}-${number}${ending}`;
    this.#takenFolded.add(folded(path));
    return path;
  }
}

function acceptable(name: string, isFolder: boolean): { name: string; objection?: string } {
  if (Buffer.byteLength(name) > MAX_NAME_BYTES) {
    const { read } = new TextEncoder().encodeInto(name, new Uint8Array(MAX_NAME_BYTES));
    return { name: name.slice(0, read), objection: 'which is too long for a file system' };
  }
  if (WINDOWS_DEVICE.test(name)) {
    return { name: name.replace(WINDOWS_DEVICE, '$&-idl'), objection: 'which Windows keeps for a device' };
  }
  if (isFolder && folded(name) === 'node_modules') {
    return { name: `${name}-idl`, objection: 'which Node.js keeps for packages' };
  }
  return { name };
}

function folded(path: string): string {
  return path.normalize().toLowerCase();
}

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
