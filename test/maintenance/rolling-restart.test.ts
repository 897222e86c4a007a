import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { connect } from '../../device/index.js';
import { COMMAND } from '../support/paths.js';
import { esperanto, startFederation, startNode } from '../support/processes.js';
import { pairUp } from './load.js';

test('restarting three mediators one after another under load fails no call', { timeout: 120_000 }, async () => {
  const mediators = await startFederation('north', 'south', 'east');
  const whenLinked = () =>
    vi.waitFor(async () => {
      for (const { health } of mediators) expect((await health()).counters.links).toBe(2);
    }, 20_000);
  await whenLinked();
  // Each device is given the address of its home alone.
  const join = async (name, { domain, address }) => {
    const device = await connect({ id: `${name}@${domain}`, mediators: [address] });
    onTestFinished(() => device.close({ timeout: 1_000 }));
    return device;
  };
  const pairs = [];
  const outages = [];
  for (const [index, mediator] of mediators.entries()) {
    const devices = [await join('server', mediator), await join('client', mediators[(index + 1) % 3])];
    pairs.push(await pairUp(devices[0], devices[1]));
    for (const device of devices) device.on('status', (status) => status.state === 'connected' || outages.push(status));
  }
  let turn = 0;
  const load = setInterval(() => pairs[turn++ % pairs.length].round(), 50);
  onTestFinished(() => clearInterval(load));

  for (const { domain, address, federation, admin, data, stop, health } of mediators) {
    const drained = await esperanto('drain', '--admin', admin, ...(domain === 'south' ? ['--json'] : []));
    expect(drained.code, drained.stdout + drained.stderr).toBe(0);
    if (domain !== 'south') expect(drained.stdout).toBe(`${domain} is drained, and can be stopped.\n`);
    else expect(JSON.parse(drained.stdout)).toMatchObject({ state: 'drained', left: { devices: 0, tuples: 0 } });
    expect((await fetch(`http://${admin}/readyz`)).status).toBe(503);
    expect((await health()).counters).toMatchObject({ devices: 0, backlog: 0 });

    expect((await stop()).code).toBe(0);
    const ports = ['--listen', address, '--federation', federation, '--admin', admin];
    await startNode(COMMAND, 'mediator', '--domain', domain, '--data', data, ...ports).firstLine();
    expect((await fetch(`http://${admin}/readyz`)).status).toBe(200);
    await whenLinked();
  }
  await sleep(200);
  clearInterval(load);
  await vi.waitUntil(() => pairs.every((pair) => pair.isSettled()), 40_000).catch(() => {});
  for (const pair of pairs) expect(pair.expectAllOnceInOrder()).toBeGreaterThan(40);
  expect(outages).toEqual([]);
});
