import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from '../support/paths.js';
import { startNode } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';

test('closing a busy device in any state rejects only promises that its caller holds, and lets Node exit', async () => {
  const program = join(ROOT, 'test/field/close-in-every-state.js');
  const ended = await startNode('--unhandled-rejections=strict', program, scratchFolder()).exited;
  expect(ended).toMatchObject({ code: 0, stderr: '' });
  const states = ['connecting', 'connected', 'handing over', 'moved out', 'standing by', 'superseded', 'cut off'];
  expect(ended.stdout.trim().split('\n')).toEqual(states.map((state) => `${state}: all settled`));
});
