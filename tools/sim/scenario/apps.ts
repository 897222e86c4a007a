import { statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { quote } from '../../../shared/base/errors.js';
import { Mistake, type KeyPath } from '../../../shared/node/yaml-file.js';
import type { AppPlan } from '../plan.js';
import type { Scenario } from './schema.js';

/** What a scenario's entries do not say themselves. */
export interface Source {
  readonly file: string;
  /** What is written at a key, with numbers and booleans as such. */
  readonly typedAt: (path: KeyPath) => unknown;
}

export function appOf(
  { app, settings }: Scenario['devices'][number],
  path: KeyPath,
  source: Source,
): AppPlan | undefined {
  if (app === undefined) {
    if (settings === undefined) return undefined;
    throw new Mistake(
      [...path, 'settings'],
      'are for an app, and this device has none. Give it one, or leave them out.',
    );
  }
  const file = resolve(dirname(source.file), app.replaceAll('\\', '/'));
  if (!isFile(file)) {
    const remedy = "Give a module's path from the scenario's folder, with its ending.";
    throw new Mistake([...path, 'app'], `names ${quote(app)}, but there is no file ${file}. ${remedy}`);
  }
  const typed = settings && source.typedAt([...path, 'settings']);
  return { name: app, path: file, settings: typeof typed === 'object' ? { ...typed } : {} };
}

function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
