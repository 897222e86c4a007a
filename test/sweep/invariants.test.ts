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
  // Few schedules make a sender send a stored call again.
  const schedules = number === 5 ? ['--replay', 'test/sweep/schedules/call-stored-twice.json'] : ['--schedules', '40'];
  const args = [`invariant ${number}`, ...schedules, '--workers', '1'];
  const { stdout } = await startNode('--import', 'tsx', 'test/sweep/planted-bugs.ts', ...args).exited;
  expect(stdout).toMatch(new RegExp(`An invariant is broken: .*${complaint}`));
});
