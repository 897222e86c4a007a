// Run by rejections.test.ts. It handles every promise that it is given, so any unhandled rejection is the library's.
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect, defineInterface } from 'esperanto-broker';
import { startMediator } from 'esperanto-broker/mediator';

const Bell = defineInterface('Bell', { ring: { kind: 'reqres' }, tap: { kind: 'oneway' }, who: { kind: 'solres' } });
const folder = process.argv[2];
const start = (domain, options = {}) =>
  startMediator({ domain, listen: '127.0.0.1:0', data: join(folder, domain), ...options });
const north = await start('north');
const south = await start('south', { join: [north.federation] });
const open = (options = {}) => connect({ id: 'robot@north', mediators: [north.address], ...options });
const never = () => new Promise(() => {});

async function exhaust(iterable) {
  for await (const item of iterable) void item;
}

/** Starts one of everything that can be pending, disturbs the device, and closes it. */
async function closeWhile(state, options, disturb = () => undefined) {
  const device = await open(options);
  device.on('handlerError', () => {});
  const [bell, absent] = [device.stub(Bell, 'robot@north/bell'), device.stub(Bell, 'ghost@north/bell')];
  const serving = device.serve(Bell, 'bell', { ring: never, tap: () => Promise.reject(new Error('No.')) });
  const held = Promise.allSettled([
    // The second roll call is never iterated.
    serving.then(({ clients }) => exhaust([clients.who(), clients.who()][0])),
    device.listen(Bell, '*', { who: never }),
    bell.ring(),
    bell.tap(),
    absent.ring({}, { key: state }),
    absent.tap({}, { until: 'consumed' }),
    device.space.take({ to: device.id }, { timeout: 60_000 }),
    device.space.claim({ to: 'space:south' }, { timeout: 60_000 }),
    device.space.subscribe({ to: 'space:north' }, never),
    exhaust(device.watchDevices()),
  ]);
  if (state !== 'connecting') await sleep(50);
  await disturb(device);
  await Promise.all([device.close({ timeout: 20 }), device.close()]);
  await held;
  console.log(`${state}: all settled`);
}

await closeWhile('connecting', { wait: false });
await closeWhile('connected', { state: join(folder, 'robot.db') });
await closeWhile('handing over', {}, (device) => void device.moveIn(south.address).catch(() => {}));
await closeWhile('moved out', {}, (device) => device.moveOut());
const incumbent = await open();
await closeWhile('standing by', { wait: false, takeover: 'wait' });
await incumbent.close();
await closeWhile('superseded', {}, async () => (await open()).close());
await closeWhile('cut off', {}, () => north.close());
await south.close();
