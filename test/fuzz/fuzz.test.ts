import { expect, test } from 'vitest';
import { withBundle } from '../sweep/bundle.js';
import { startNode } from '../support/processes.js';

test('twenty thousand random and mutated inputs break nothing', { timeout: 300_000 }, async () => {
  const fuzz = (file: string) => startNode('--expose-gc', file, '--seed', '1', '--inputs', '20000').exited;
  const { stdout, stderr } = await withBundle(new URL('run.ts', import.meta.url), fuzz);
  expect(Number(/^(\d+) inputs, 0 failures$/m.exec(stdout)?.[1]), stdout + stderr).toBeGreaterThanOrEqual(20_000);
});
