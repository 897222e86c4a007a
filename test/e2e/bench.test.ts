import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { percentile } from '../bench/measure.js';
import { summarize } from '../bench/report.js';
import { findProgram } from '../bench/servers.js';
import { ARGUMENT_BYTES, argumentsOf, checkedCaller, checkedReader, foo } from '../bench/workload.js';
import { grpcObstacle } from '../support/grpc-tools.js';
import { startProgram } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';

const BRIEFLY = ['--rounds', '1', '--ms', '5'];

function bench(variables: Record<string, string>, ...args: string[]) {
  const settings = Object.entries(variables).map((entry) => entry.join('='));
  return startProgram('env', [...settings, process.execPath, 'test/bench/main.js', ...BRIEFLY, ...args]).exited;
}

function isInstalled(program: string) {
  try {
    return Boolean(findProgram(program));
  } catch {
    return false;
  }
}

const suitesIn = (stdout: string) =>
  stdout
    .trim()
    .split('\n')
    .slice(1)
    .map((line) => JSON.parse(line));
const measured = (setup: string, label: string) => ({ setup, figures: { [label]: { median: expect.any(Number) } } });

test('the benchmark measures what it can, reports the missing peers, and draws a chart', async () => {
  const folder = scratchFolder();
  const [oldNats, chart] = [join(folder, 'nats-server'), join(folder, 'chart.svg')];
  writeFileSync(oldNats, '#!/bin/sh\necho nats-server: v2.9.10\n', { mode: 0o755 });
  const variables = { BENCH_NATS_SERVER: oldNats, BENCH_MOSQUITTO: join(folder, 'absent') };
  const only = 'one domain,qos 2,grpc,oneway,always';
  const { stdout, ...end } = await bench(variables, 'calls', 'durable', '--only', only, '--json', '--chart', chart);
  expect(end).toMatchObject({ code: 0, stderr: '' });

  const [calls, durable] = suitesIn(stdout);
  expect(calls.rows).toMatchObject([
    measured('Esperanto, one domain', 'Calls/s'),
    { setup: 'Mosquitto QoS 2', missing: expect.stringContaining('BENCH_MOSQUITTO') },
    { setup: 'Mosquitto QoS 2, TLS', missing: expect.stringContaining('BENCH_MOSQUITTO') },
    measured('Direct gRPC', 'Calls/s'),
  ]);
  expect(durable.rows).toMatchObject([
    measured('Esperanto oneway, fsynced', 'Writes/s'),
    { missing: expect.stringContaining('needs nats-server 2.10') },
  ]);
  expect(durable.targets[0]).toMatchObject({ atLeast: 3, verdict: 'not measured' });
  expect(readFileSync(chart, 'utf8')).toMatch(/^<svg.*>Esperanto, one domain<.*>Direct gRPC<.*<\/svg>\n$/s);
});

test.skipIf(!['nats-server', 'mosquitto'].every(isInstalled))('the peers carry the calls', async () => {
  const { stdout, ...end } = await bench({}, 'calls', '--only', 'request,jetstream,qos 2');
  expect(end).toMatchObject({ code: 0, stderr: '' });
  for (const peer of [
    'NATS core request..',
    'NATS core request.., TLS',
    'NATS JetStream both ways',
    'Mosquitto QoS 2',
    'Mosquitto QoS 2, TLS',
  ]) {
    expect(stdout).toMatch(new RegExp(`^\\| ${peer} +\\| [1-9]`, 'm'));
  }
});

test('one wrong answer fails the run', async () => {
  const variables = { NODE_OPTIONS: '--import=./test/e2e/programs/miscounting-server.js' };
  const { code, stdout, stderr } = await bench(variables, 'calls', '--only', 'grpc');
  expect(code).toBe(1);
  expect(stderr).toContain('Call 4 got the wrong answer');
  expect(stdout).not.toContain('|');
});

test('each call has the size that was asked for', async () => {
  const sizes: number[] = [];
  const send = async (op: string) => {
    sizes.push(Buffer.byteLength(op));
    return foo(op);
  };
  await checkedCaller(send)();
  await checkedCaller(send, 65_536)();
  expect(sizes).toEqual([ARGUMENT_BYTES, 65_536]);
});

test.each([
  ['repeated', 0],
  ['lost', 2],
])('a stored message that is %s is noticed', (_, next) => {
  const [check, argumentAt] = [checkedReader(), argumentsOf(ARGUMENT_BYTES)];
  expect(check(argumentAt(0))).toBe(1);
  expect(() => check(argumentAt(next))).toThrow('Message 1 was due');
});

test('a target is met only within its bound', () => {
  const targets = [{ atLeast: 2 }, { atLeast: 2.1 }, { atMost: 2 }, { atMost: 1.9 }, {}, { atLeast: 1, missing: 'no' }];
  const summary = summarize({ rows: [], targets: targets.map((target) => ({ value: 2, ...target })) });
  expect(summary.targets.map(({ verdict }) => verdict).join()).toBe('met,missed,met,missed,reported,not measured');
});

test('percentiles go by nearest rank', () => {
  const countdown = Array.from({ length: 200 }, (_, index) => 200 - index);
  expect([percentile(countdown, 50), percentile(countdown, 99), percentile([7], 99)]).toEqual([100, 198, 7]);
});

test('a small crowd gets its events, and a small fleet makes calls and outlives its mediator', async () => {
  const sizes = { BENCH_SUBSCRIBERS: '5', BENCH_DEVICES: '5' };
  const { stdout, ...end } = await bench(sizes, 'fan-out', 'fleet', '--only', 'esperanto', '--json');
  expect(end).toMatchObject({ code: 0, stderr: '' });
  expect(suitesIn(stdout).map(({ rows }) => rows)).toMatchObject([
    [measured('Esperanto', 'Deliveries/s')],
    [measured('Esperanto', 'All back'), measured('Esperanto, 60 s keepalive', 'Idle CPU')],
  ]);
});

test('a quiet device is timed beside each kind of flood', async () => {
  const { stdout, ...end } = await bench({}, 'overload', '--only', 'quiet', '--json');
  expect(end).toMatchObject({ code: 0, stderr: '' });
  expect(suitesIn(stdout)[0].rows.map(({ figures }) => figures.p99.median > 0)).toEqual(Array(7).fill(true));
});

test.for([
  ['Python', 'python'],
  ['C++', 'cpp'],
])('%s is measured through agents and directly', { timeout: 180_000 }, async ([language, need], { skip }) => {
  const obstacle = grpcObstacle(need);
  if (obstacle) skip(obstacle);
  const { stdout, ...end } = await bench({}, 'agent', '--only', language, '--json');
  expect(end).toMatchObject({ code: 0, stderr: '' });
  expect(suitesIn(stdout)[0].rows.slice(0, 2)).toMatchObject([
    measured(`${language}, direct`, 'Calls/s'),
    measured(`${language}, agents`, 'Calls/s'),
  ]);
});
