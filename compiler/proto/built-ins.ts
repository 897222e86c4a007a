// The broker's own `.proto` files, as programs get them: in the folder that their package names.
import { readFileSync } from 'node:fs';
import { packagePath } from '../../shared/node/files.js';
import { GENERATED_MARK, type Output } from '../emit/emitter.js';
import type { BuiltIn } from './schema.js';

const PUBLISHED = ['value.proto', 'call.proto', 'agent.proto'];

/** Where programs find a file of `idl/`. Other paths, such as Google's, stay as they are. */
export function publishedPath(path: string): string {
  return path.includes('/') ? path : `esperanto/v1/${path}`;
}

export function builtIn(name: BuiltIn['name']): BuiltIn {
  const path = publishedPath(name === 'Value' ? 'value.proto' : 'call.proto');
  return { kind: 'built-in', name, package: { name: 'esperanto.v1', path } };
}

export function builtInFiles(): Output[] {
  return PUBLISHED.map((name) => {
    const source = readFileSync(packagePath(`idl/${name}`), 'utf8');
    const text = source
      .replace(/(?<=^import ")[^"]+/gm, publishedPath)
      // The new paths sort differently.
      .replace(/(?:^import .*\n)+/gm, (imports) =>
        imports
          .split(/(?<=\n)/)
          .sort()
          .join(''),
      );
    return { path: publishedPath(name), text: `${GENERATED_MARK}, as a copy of the broker's own file.\n\n${text}` };
  });
}
