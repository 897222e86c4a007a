import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** The `esperanto` command, as `npm test` builds it. */
export const COMMAND = join(ROOT, 'dist/bundle/esperanto.js');
