import { expect, onTestFinished, test } from 'vitest';
import { startMediator } from '../../mediator/index.js';
import { connectDevice } from '../support/devices.js';
import { withPostgres } from '../support/postgres.js';
import { esperanto } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';

test('a drain that cannot finish says why, fails, and can be cancelled', async () => {
  const north = await startMediator({ domain: 'north', listen: '127.0.0.1:0', data: scratchFolder() });
  onTestFinished(() => north.close());
  await connectDevice('robot@north', north.address);
  const readiness = async () => (await (await fetch(`http://${north.admin}/readyz`)).json()).status;
  expect((await fetch(`http://${north.admin}/drain?to=west`, { method: 'POST' })).status).toBe(400);
  expect(await readiness()).toBe('ready');

  const { code, stdout, stderr } = await esperanto('drain', '--admin', north.admin, '--timeout', '1500ms');
  expect(code).toBe(1);
  expect(stdout).toContain('north still has 1 connected device, 0 absent devices and 0 tuples.');
  expect(stdout).toContain('robot@north: No other mediator can be reached');
  expect(stderr).toContain('goes on draining');
  expect(await readiness()).toBe('draining');
  expect((await esperanto('drain', '--admin', north.admin, '--cancel')).code).toBe(0);
  expect(await readiness()).toBe('ready');

  const cancelled = north.drain();
  north.cancelDrain();
  expect((await cancelled).state).toBe('serving');
});

withPostgres('draining with a standby', (cluster) => {
  test('devices go to a neighbour, and the standby takes over the shared space, not the drain', async () => {
    const start = async (domain, options) => {
      const mediator = await startMediator({ domain, listen: '127.0.0.1:0', ...options });
      onTestFinished(() => mediator.close());
      return mediator;
    };
    const south = await start('south', { data: scratchFolder() });
    const options = { store: await cluster.createDatabase(), join: south.federation };
    const [active, standby] = [await start('north', options), await start('north', options)];
    const robot = await connectDevice('robot@north', active.address);
    const job = { to: 'space:north', params: { job: 1 } };
    await robot.space.write(job, { until: 'consumed' });

    await expect(standby.drain()).rejects.toThrow('standby');
    expect(await active.drain()).toMatchObject({ state: 'drained', stays: { spaceTuples: 1 } });
    expect(robot.status.domain).toBe('south');
    await active.close();
    expect(await robot.space.take(job)).toMatchObject({ params: { job: 1 } });
    expect((await fetch(`http://${standby.admin}/readyz`)).status).toBe(200);
  });
});
