import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

/** A file of this package. The package finds itself by name, because its modules run from folders of several depths. */
export function packagePath(path: string): string {
  return join(dirname(createRequire(import.meta.url).resolve('esperanto-broker/package.json')), path);
}

let version: string | undefined;

/** Read from package.json, so that the version is written in one place. */
export function packageVersion(): string {
  return (version ??= readVersion());
}

function readVersion(): string {
  const manifest: unknown = JSON.parse(readFileSync(packagePath('package.json'), 'utf8'));
  return typeof manifest === 'object' && manifest !== null && 'version' in manifest
    ? String(manifest.version)
    : 'unknown';
}
