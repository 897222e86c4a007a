import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, onTestFinished, test, vi } from 'vitest';
import { devices, status } from '../../src/cli/status-actions.js';
import { PATIENTLY, start, upTo } from '../disk/site.js';
import { connectDevice } from '../support/devices.js';
import { esperanto } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';

async function printedBy(run: () => Promise<void>) {
  const spy = vi.spyOn(process.stdout, 'write').mockReturnValue(true);
  try {
    await run();
    return spy.mock.calls.map(([text]) => text).join('');
  } finally {
    spy.mockRestore();
  }
}

/** Something at an admin address that answers as it likes. */
async function impostor(answer: (url: URL) => unknown) {
  const server = createServer(({ url }, response) => response.end(JSON.stringify(answer(new URL(url, 'http://x')))));
  onTestFinished(() => void server.close().closeAllConnections());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return `127.0.0.1:${server.address().port}`;
}

test('an operator sees the links, who is where, and what waits', async () => {
  const north = await start('north', scratchFolder(), { adminToken: 'sesame' });
  const south = await start('south', scratchFolder(), { join: north.federation });
  const flags = { admin: north.admin.replace('127.0.0.1', '0.0.0.0'), adminToken: 'sesame' };
  const hub = await connectDevice('hub@north', north.address);
  await connectDevice('robot-1@north', south.address);
  await (await connectDevice('robot-2@north', north.address)).moveOut();
  await hub.space.write({ to: 'robot-2@north', params: { n: 1 } });

  await expect
    .poll(() => printedBy(() => devices('robot', flags)), PATIENTLY)
    .toMatch(/^DEVICE .+\nrobot-1@north +south +online .+\nrobot-2@north +north +offline for \d+s +- +1 .+\n$/);
  const inSouth = await printedBy(() => devices(undefined, { ...flags, domain: 'south', json: true }));
  expect(JSON.parse(inSouth)).toMatchObject({ device: 'robot-1@north', state: 'online' });
  const { code, stdout } = await esperanto('status', '--admin', north.admin, '--admin-token', 'sesame');
  expect(code).toBe(0);
  expect(stdout).toMatch(/^Mediator north: ready, .+\nTuples since then: \d+ written[^]+\nsouth +up +\S+ms +1 +1 +0\n/);

  await expect(status({ admin: north.admin })).rejects.toThrow(/token is missing or wrong/);
  await expect(devices(undefined, { ...flags, state: 'asleep' })).rejects.toThrow(/one of online, offline/);
  await north.close();
  await expect(status(flags)).rejects.toThrow(/Cannot reach .+ Check that the mediator runs/);
});

test('a large fleet is listed whole, and no name can drive the terminal', async () => {
  const same = { domain: 'north', state: 'online', offlineForMs: null, rttMs: 1, subscriptions: 0, backlog: 0 };
  const fleet = upTo(2_001).map((n) => ({ ...same, device: `r${n}\u001b[2J\u009b\u202e`, peers: ['a\nb'] }));
  const admin = await impostor(({ searchParams }) => {
    const [offset, limit] = ['offset', 'limit'].map((name) => Number(searchParams.get(name)));
    return { total: fleet.length, items: fleet.slice(offset, offset + limit) };
  });
  const [text, json] = [
    await printedBy(() => devices(undefined, { admin })),
    await printedBy(() => devices(undefined, { admin, json: true })),
  ];
  expect(text + json).toMatch(/^[\n -~]+$/);
  expect(text.trimEnd().split('\n')).toHaveLength(1 + fleet.length);
  expect(JSON.parse(`[${json.trimEnd().replaceAll('\n', ',')}]`)).toEqual(fleet);
  await expect(status({ admin })).rejects.toThrow("not as a mediator's admin port does");
});

test('status fails when the mediator is not ready', async () => {
  const shown = {
    domain: 'north',
    version: '1',
    uptimeMs: 1,
    joined: true,
    counters: {},
    domains: [],
    retirements: [],
  };
  const admin = await impostor(({ pathname }) => (pathname === '/readyz' ? { status: 'store_failing' } : shown));
  await expect(printedBy(() => status({ admin }))).rejects.toThrow('not ready (store_failing)');
});
