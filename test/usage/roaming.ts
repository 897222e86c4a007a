import { encodeBody } from '../../shared/protocol/values/codec.js';
import { defineInterface, wire } from '../../device/index.js';
import { createWorld } from '../../tools/sim/index.js';
import { seededRandom } from '../../tools/sim/seeded-random.js';
import { writeParams } from '../../shared/protocol/values/params.js';

const text = { text: wire.string };
const Echo = defineInterface('Echo', { echo: { kind: 'reqres', in: text, out: text } });
const DOMAINS = ['north', 'south', 'west'];
const IDS = ['ann@north', 'bob@south', 'cat@west', 'dan@north'];
const STEPS = 100;
const PATIENTLY = { timeout: 600_000 };

export const sizeOf = (params) => encodeBody((writer) => writeParams(writer, params)).length;

/** Sums rows by device and role. */
export function totalsOf(rows) {
  const totals = {};
  for (const { device, role, tuples, bytes, matches } of rows.filter(({ tuples }) => tuples > 0)) {
    const sum = (totals[`${device} ${role}`] ??= { tuples: 0, bytes: 0, matches: 0 });
    sum.tuples += tuples;
    sum.bytes += bytes;
    sum.matches += matches;
  }
  return totals;
}

/** Four devices call, write and publish while they roam over bad links. `did` is what their programs saw. */
export async function roam(seed: number, { crashes = false } = {}) {
  const random = seededRandom(seed, 'roaming');
  const pick = (items) => items[Math.floor(random.fraction() * items.length)];
  const world = createWorld({ seed, access: { delay: 20, jitter: 20, loss: 0.1, duplicate: 0.1, reorder: 0.05 } });
  const mediators = [];
  for (const domain of DOMAINS) mediators.push(await world.mediator({ domain, usage: true, usagePeriod: '1m' }));
  const did = [];
  const note = (device, role, params, matches = 0) =>
    did.push({ device, role, tuples: 1, bytes: sizeOf(params), matches });

  const devices = [];
  for (const id of IDS) {
    const device = await world.connect({ id });
    devices.push(device);
    await device.serve(Echo, 'echo', {
      echo(params) {
        note(id, 'consumer', params);
        note(id, 'producer', params);
        return params;
      },
    });
    await device.space.subscribe({ to: id }, ({ params }) => void note(id, 'consumer', params));
    await device.subscribe('level > 0', ({ attributes }) => void note(id, 'consumer', attributes, 1));
    await device.subscribe(
      'level > 1',
      () => void did.push({ device: id, role: 'consumer', tuples: 1, bytes: 0, matches: 1, again: true }),
    );
  }
  await world.advance(5_000);

  const pending = [];
  for (let step = 0; step < STEPS; step++) {
    const [device, other, level] = [pick(devices), pick(IDS), pick([0, 1, 2])];
    const params = { text: 'x'.repeat(step) };
    note(device.id, 'producer', params);
    pending.push(
      device
        .stub(Echo, `${other}/echo`)
        .echo(params, PATIENTLY)
        .then(() => note(device.id, 'consumer', params)),
    );
    note(device.id, 'producer', params);
    pending.push(device.space.write({ to: other, params }));
    note(device.id, 'producer', { ...params, level }, level * IDS.length);
    pending.push(device.publish({ ...params, level }));
    await world.advance(random.fraction() * 80);

    const roll = random.fraction();
    if (roll < 0.3)
      pick([device, pick(devices)])
        .moveIn(pick(mediators).address)
        .catch(() => {});
    else if (roll < 0.36) await device.moveOut();
    else if (roll < 0.4) world.isolate(pick(DOMAINS));
    else if (roll < 0.44) world.block(pick(DOMAINS), device.id);
    else if (roll < 0.48) await world.advance(8_000);
    else if (roll < 0.56) world.heal();
    else if (roll < 0.58 && crashes) await world.restart(pick(DOMAINS));
  }
  world.heal();
  for (const device of devices) await device.moveIn(mediators[0].address, PATIENTLY);
  await world.run(Promise.all(pending));
  await world.advance(45_000);

  const rows = [];
  for (const mediator of mediators) rows.push(...(await mediator.usage()));
  const arrivals = mediators.reduce((sum, mediator) => sum + mediator.counters().written, 0);
  world.close();
  const expected = totalsOf(did);
  // A second subscription that an event matches is a further match of the same tuple.
  for (const { device } of did.filter(({ again }) => again)) expected[`${device} consumer`].tuples--;
  return { rows, expected, arrivals };
}
