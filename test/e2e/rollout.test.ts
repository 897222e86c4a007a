import { join } from 'node:path';
import { expect, test } from 'vitest';
import { startMediatorProcess, startNode } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';

test('the example rolls out through the deaths of the office, the mediator and a van', async () => {
  const folder = scratchFolder();
  let mediator = await startMediatorProcess('depot');
  const office = (...args: string[]) =>
    startNode('examples/rollout/office.js', mediator.address, join(folder, 'office.state'), ...args);
  async function van(...args: string[]) {
    const program = startNode('examples/rollout/van.js', mediator.address, folder, ...args);
    await expect.poll(program.lines).toContainEqual(expect.stringContaining('started with'));
    return program;
  }
  const [first, modem, away] = await Promise.all([van('van-1'), van('van-2', '60'), van('van-3')]);
  await away.stop('SIGKILL');

  const interrupted = office('1', '30');
  await expect.poll(interrupted.lines).toContain('1 done, 1 failed, waiting for van-3@depot');
  await interrupted.stop('SIGKILL');
  await Promise.all([first.stop(), modem.stop()]);
  await mediator.stop('SIGKILL');

  mediator = await startMediatorProcess('depot', { data: mediator.data });
  const [back, newcomer] = await Promise.all([van('van-3'), van('van-4')]);
  await expect.poll(back.lines).toContain('applied version 1');
  await expect.poll(newcomer.lines).toContain('applied version 1, from before it joined');
  const resumed = office();
  expect(await resumed.exited).toMatchObject({ code: 0, stderr: '' });
  expect(resumed.lines().slice(-2)).toEqual([
    expect.stringMatching(/^done: van-1@depot, van-3@depot(, van-4@depot)?$/),
    'failed: van-2@depot: This modem needs 60 s between reports.',
  ]);
});
