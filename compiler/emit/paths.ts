// Names the output files, so that they can be checked out and imported on Linux, macOS and Windows alike.
import { parse } from 'node:path';
import type { Reporter } from '../diagnostics.js';
import type { Declaration } from '../model.js';
import type { Span } from '../source.js';

/** File systems allow 255 bytes, which must also hold the suffixes. */
const MAX_NAME_BYTES = 200;
const WINDOWS_DEVICE = /^(?:con|prn|aux|nul|com\d|lpt\d)(?=\.|$)/i;

/** Where a declaration belongs, unless a file system objects: with `/`, and without an extension. */
export function wantedPath({ modules, span }: Declaration): string {
  if (modules.length > 0) return modules.join('/');
  // An import is a URL in a string, and TypeScript reads `x.d.ts` as declarations only.
  return parse(span.source.path).name.replace(/[#?%'"<>:|*\\\p{C}\p{Zl}\p{Zp}]|\.(?=d(?:\.|$))/gu, '_') || '_';
}

/** Hands out paths of which no two are the same to a file system that ignores case. */
export class Paths {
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
