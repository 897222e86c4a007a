import { join } from 'node:path';
import { defineInterface, wire } from 'esperanto-broker';
import { expect, test } from 'vitest';
import { connectDevice } from '../support/devices.js';
import { numbers } from '../support/numbers.js';
import { esperanto, startMediatorProcess, startNode } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';

const Belt = defineInterface('plant.Belt', { move: { kind: 'oneway', in: { n: wire.long } } });

const SERVER = `
  import { connect, defineInterface, wire } from 'esperanto-broker';
  const [, mediator, death, state] = process.argv;
  const Belt = defineInterface('plant.Belt', { move: { kind: 'oneway', in: { n: wire.long } } });
  const hub = await connect({ id: 'hub@north', mediators: [mediator], takeover: 'replace', state });
  hub.on('handlerError', () => {});
  const die = () => (death === 'exit' ? process.exit(1) : process.kill(process.pid, 'SIGKILL'));
  await hub.serve(Belt, 'belt', { move: ({ n }) => n === 20 && die() });
`;

test.each([
  ['exit', false],
  ['kill', true],
])('a call that ends its process by %s is set aside after 5 deaths (state file: %s)', async (death, hasState) => {
  const north = await startMediatorProcess('north');
  const belt = (await connectDevice('robot@north', north.address)).stub(Belt, 'hub@north/belt');
  const outcomes = Promise.allSettled(numbers(0, 40).map((n) => belt.move({ n }, { until: 'consumed' })));
  const state = hasState ? [join(scratchFolder(), 'hub.db')] : [];
  const serve = () => startNode('--input-type=module', '-e', SERVER, north.address, death, ...state);
  let deaths = 0;
  while (deaths < 10 && (await Promise.race([serve().exited.then(() => true), outcomes.then(() => false)]))) deaths++;
  expect(deaths).toBe(5);
  expect((await outcomes).flatMap(({ reason }, n) => (reason ? [[n, reason.code]] : []))).toEqual([[20, 'aborted']]);
  expect((await north.health()).counters.deadLetters).toBe(1);
});

test("a subscriber's lost events show in the status, also after a restart", async () => {
  const first = await startMediatorProcess('north');
  const [away, sensor] = await Promise.all(
    ['away@north', 'sensor@north'].map((id) => connectDevice(id, first.address)),
  );
  await away.subscribe('n > 0', () => {}, { name: 'log' });
  await away.close();
  await Promise.all([1, 2].map((n) => sensor.publish({ n }, { lease: 2_000 }).catch(() => {})));
  await expect.poll(async () => (await first.health()).counters.expired, { timeout: 20_000 }).toBe(2);
  await first.stop();
  const second = await startMediatorProcess('north', { data: first.data });
  const { stdout } = await esperanto('status', '--admin', second.admin);
  expect(stdout).toMatch(/EVENTS LOST BY +EXPIRED.*\naway@north +2 +0 +0 +0 +\d{4}-/);
});
