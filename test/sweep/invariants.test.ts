import { expect, test } from 'vitest';
import { startNode } from '../support/processes.js';

test.each([
  [1, 'which no other disk holds'],
  [2, 'no disk has had revision 0'],
  [3, 'are in flight'],
  [4, 'its memory counts'],
  [5, 'with another body'],
  [6, 'nothing will wake'],
])('the simulator stops when a planted bug breaks invariant %i', { timeout: 300_000 }, async (number, complaint) => {
  const args = [`invariant ${number}`, '--schedules', '40', '--workers', '1'];
  const { stdout } = await startNode('--import', 'tsx', 'test/sweep/planted-bugs.ts', ...args).exited;
  expect(stdout).toMatch(new RegExp(`An invariant is broken: .*${complaint}`));
});
