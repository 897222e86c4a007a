import type { ChildProcess } from 'node:child_process';
import { createSocket } from 'node:dgram';
import { subscribe } from 'node:diagnostics_channel';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { parseEndpoint } from '../../shared/base/endpoint.js';
import { DEFAULT_BACKBONE } from '../../tools/sim/link-quality.js';
import { runLive } from '../../tools/sim/live/run-live.js';
import { startTcpRelay } from '../../tools/sim/live/tcp-relay.js';
import { startUdpRelay } from '../../tools/sim/live/udp-relay.js';
import { parseScenario } from '../../tools/sim/scenario/load.js';
import { seededRandom } from '../../tools/sim/seeded-random.js';

const children: ChildProcess[] = [];
subscribe('child_process', (started) => children.push((started as { process: ChildProcess }).process));
const survivors = () => children.filter((child) => child.exitCode === null && child.signalCode === null);
const PATIENT = { timeout: 20_000 };

test('the UDP relay loses, repeats and reorders, and passes nothing while cut', async () => {
  const [server, client] = [createSocket('udp4'), createSocket('udp4')];
  await Promise.all([server, client].map((socket) => once(socket.bind(0, '127.0.0.1'), 'listening')));
  const target = `127.0.0.1:${server.address().port}`;
  const relay = await startUdpRelay({ target, loss: 0.2, duplicate: 0.2, reorder: 0.2, seed: 3 });
  onTestFinished(async () => void (await Promise.all([relay.close(), server.close(), client.close()])));
  const arrived: number[] = [];
  server.on('message', ([n]) => arrived.push(n));
  const { host, port } = parseEndpoint(relay.address, 'relay');
  for (let n = 0; n < 100; n++) client.send(Uint8Array.of(n), port, host);
  await expect.poll(() => arrived.length, PATIENT).toBeGreaterThan(80);
  await sleep(100);
  expect(new Set(arrived).size).toBeLessThan(Math.min(95, arrived.length));
  expect(arrived).not.toEqual(arrived.toSorted((a, b) => a - b));
  relay.cut();
  for (let n = 0; n < 20; n++) client.send(Uint8Array.of(200), port, host);
  await sleep(100);
  expect(arrived).not.toContain(200);
});

test('the TCP relay holds everything while cut, and loses nothing', async () => {
  const server = createServer((socket) => socket.pipe(socket)).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const target = { host: '127.0.0.1', port: server.address().port };
  const relay = await startTcpRelay(target, { ...DEFAULT_BACKBONE, jitterMs: 5 }, seededRandom(1, 'relay'));
  relay.cut();
  const client = connect(parseEndpoint(relay.address, 'relay'));
  onTestFinished(async () => void (await Promise.all([client.destroy(), relay.close(), server.close()])));
  let echoed = '';
  client.on('data', (chunk) => (echoed += chunk));
  for (const letter of 'abc') {
    client.write(letter);
    await sleep(30);
  }
  expect(echoed).toBe('');
  relay.restore();
  await expect.poll(() => echoed, PATIENT).toBe('abc');
});

const plan = parseScenario(
  `
duration: 3s
links: { access: { loss: 5%, duplicate: 5%, jitter: 3ms } }
domains: [relay, { name: north, nat: true }, { name: south, mesh: false }]
devices: [hub@north, { id: robot@south, moves: { at: 2s, to: north, gap: 200ms } }]
outages:
  - { link: [north, relay], at: 300ms, for: 400ms }
  - { mediator: south, at: 1s, for: 200ms }
workload:
  - { style: reqres, from: robot@south, to: hub@north, rate: 20/s }
  - { style: notify, from: hub@north, to: robot@south, rate: 20/s }
`,
  'live.yaml',
);

test('a live run keeps the promises over a relay and through a SIGKILL, and leaves no process behind', async () => {
  expect(await runLive(plan)).toMatchObject({ examples: [], ok: true, counts: { sent: 120, ran: 120 } });
  expect(children).toHaveLength(6);
  expect(survivors()).toEqual([]);
});

test('an interrupted live run leaves no process behind', async () => {
  await expect(runLive(plan, { signal: AbortSignal.timeout(100) })).rejects.toMatchObject({ code: 'cancelled' });
  expect(survivors()).toEqual([]);
});
