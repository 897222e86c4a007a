import { expect, test } from 'vitest';
import { startProgram } from '../support/processes.js';

test('the federation benchmark checks its results, and finds one copy of an event on each link of a tree', async () => {
  const flags = ['--child', '--shapes', 'tree', '--domains', '5'];
  const { stdout, stderr } = await startProgram(process.execPath, ['--expose-gc', 'test/bench/federation.js', ...flags])
    .exited;
  expect(stderr).toBe('');
  const figures = JSON.parse(stdout);
  expect(figures.links).toBe(4);
  expect(Math.round(figures['an event for all, copies'])).toBe(4);
});
