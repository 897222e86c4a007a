import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { ROOT } from '../support/paths.js';
import { startProgram } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';

export async function run(folder: string, program: string, ...args: string[]) {
  const { code, stdout, stderr } = await startProgram(program, args, folder).exited;
  expect(code, `${program} ${args.join(' ')}\n${stdout}${stderr}`).toBe(0);
  return stdout;
}

export async function pack() {
  const folder = scratchFolder();
  await run(ROOT, 'npm', 'pack', '--pack-destination', folder);
  return join(folder, readdirSync(folder)[0]);
}
