import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test, vi } from 'vitest';
import { devices, status } from '../../tools/cli/status-actions.js';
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
  const fleet = upTo(2_001).map((n) => ({
    ...same,
    device: `r${n}\u001b[2J\u009b\u202e`,
    peers: ['a\nb'],
    labels: { app: '\u202e\u001b[2J' },
    outdated: [],
  }));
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
    total: 0,
    items: [],
  };
  const admin = await impostor(({ pathname }) => (pathname === '/readyz' ? { status: 'store_failing' } : shown));
  await expect(printedBy(() => status({ admin }))).rejects.toThrow('not ready (store_failing)');
});

test('status shows a filter for a domain that is relayed on its path, and says when a drain is done', async () => {
  const b = await start('b', scratchFolder(), { mesh: false });
  await start('c', scratchFolder(), { mesh: false, join: b.federation });
  const { admin } = await start('a', scratchFolder(), {
    mesh: false,
    join: b.federation,
    links: { c: { export: 'false' } },
  });
  await expect
    .poll(() => printedBy(() => status({ admin })), PATIENTLY)
    .toMatch(/\nc +false +-\n\nPATH TO .+\nc +0 +false +-/);
  await fetch(`http://${admin}/drain`, { method: 'POST' });
  await expect
    .poll(() => printedBy(() => status({ admin })).catch(String), PATIENTLY)
    .toContain('(drained). It can be stopped');
});

test('a mediator told to join a port for devices says which port to give', async () => {
  const [north, warn] = [await start('north', scratchFolder()), vi.fn()];
  await start('south', scratchFolder(), { join: north.address, log: { debug() {}, info() {}, error() {}, warn } });
  await expect
    .poll(() => JSON.stringify(warn.mock.calls), PATIENTLY)
    .toMatch(/not speak gRPC.+port after its --listen/);
});

test.each([
  ['standby', 0],
  ['draining', 0],
  ['starting', 1],
])("the image's health check answers %s with %i", async (state, code) => {
  const env = { ESPERANTO_ADMIN: await impostor(() => ({ status: state })) };
  const script = fileURLToPath(new URL('../../tools/docker/healthcheck.js', import.meta.url));
  expect(await once(spawn(process.execPath, [script], { env }), 'exit')).toEqual([code, null]);
});
