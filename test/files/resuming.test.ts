import { rmSync } from 'node:fs';
import { beforeEach, describe, expect, test } from 'vitest';
import { eventsOf, gate } from '../device/site.js';
import { depot, LOGS, MB, sourceOf } from './site.js';

const SIZE = 4 * MB;
const LINK = { access: { bandwidth: MB, delay: 20 } };
const STATE = { state: 'state.db' };
/** The bytes of an undisturbed transfer, with its headers and the datagrams that find the link's limit. */
let plain: { van: number; hub: number };

beforeEach(async () => {
  if (plain !== undefined) return;
  const { van, receive, traffic } = await depot(LINK);
  await receive();
  await van.sendFile(LOGS, sourceOf(SIZE).path);
  plain = { van: await traffic.fromVan(), hub: await traffic.toHub() };
});

type Scene = Awaited<ReturnType<typeof depot>> & { path: string };

const awayFor =
  (name: string, ms: number) =>
  async ({ world }: Scene) => {
    world.partition(name);
    await world.advance(ms);
    world.heal();
  };
const killed = (name: string, kill: 'crash' | 'powerCut') => async (scene: Scene) => {
  scene.world[kill](name);
  await scene.world.advance(10_000);
  const restarted = await scene.world.restart(name);
  if (name === 'hub@north') await scene.receive(restarted);
  return restarted;
};
const rerun = async (scene: Scene) => (await killed('van@south', 'crash')(scene)).sendFile(LOGS, scene.path);

describe.for([
  ['without state files', {}],
  ['with state files', STATE],
] as const)('%s, a transfer sends under 1 MB again after', ([, state]) => {
  test.for([
    ["the sender's dead zone", awayFor('van@south', 20_000)],
    ["the receiver's dead zone", awayFor('hub@north', 20_000)],
    ["the sender's handover", ({ van, east }: Scene) => van.moveIn(east.address)],
    ["the receiver's handover", ({ hub, east }: Scene) => hub.moveIn(east.address)],
    ["a kill of the sender's mediator", killed('south', 'crash')],
    ["a power cut at the receiver's mediator", killed('north', 'powerCut')],
    ['a kill of the receiver', killed('hub@north', 'crash')],
    ['a kill of the sender, which sends the file again', rerun],
  ] as const)('%s', async ([, disturb]) => {
    const scene = await depot({ ...LINK, van: state, hub: state });
    const { world, got, receive, sendUpTo, until, traffic } = scene;
    await receive();
    const { path, sha256 } = sourceOf(SIZE);
    await sendUpTo(SIZE / 2, path);

    await disturb({ ...scene, path });

    await until(() => got.length > 0);
    await world.advance(10_000);
    expect(got).toMatchObject([{ onDisk: sha256, call: { redelivered: false } }]);
    expect(await traffic.fromVan()).toBeLessThan(plain.van + MB);
    expect(await traffic.toHub()).toBeLessThan(plain.hub + MB);
  });
});

describe('a sender with a state file', () => {
  test('goes on by itself after a kill, while the receiver is away', async () => {
    const { world, got, receive, sendUpTo, until, traffic } = await depot({ ...LINK, van: STATE });
    const { path, sha256 } = sourceOf(SIZE);
    await sendUpTo(SIZE / 2, path);

    await world.restart('van@south');
    await world.advance(10_000);
    world.crash('van@south');
    await receive();

    await until(() => got.length > 0);
    expect(got).toMatchObject([{ onDisk: sha256 }]);
    expect(await traffic.fromVan()).toBeLessThan(plain.van + MB);
  });

  test('that sends the file again only after it went by itself is not taken for sending it twice', async () => {
    const { world, got, receive, sendUpTo, until } = await depot({ ...LINK, van: STATE });
    await receive();
    const { path } = sourceOf(2 * MB);
    await sendUpTo(MB, path);
    const van = await world.restart('van@south');
    await until(() => got.length > 0);
    await world.advance(10_000);

    expect(await van.sendFile(LOGS, path)).toMatchObject({ delivered: true });
    expect(got).toHaveLength(1);
    await van.sendFile(LOGS, path);
    expect(got).toHaveLength(2);
  });

  test('hears through the expired event if the source has gone meanwhile', async () => {
    const { world, receive, sendUpTo, until } = await depot({ ...LINK, van: STATE });
    await receive();
    const { path } = sourceOf(SIZE);
    await sendUpTo(MB, path);
    world.crash('van@south');
    rmSync(path);

    const expired = eventsOf(await world.restart('van@south'), 'expired');

    await until(() => expired.length > 0);
    expect(expired).toMatchObject([{ method: 'sendFile', error: { code: 'not_found' } }]);
  });
});

test('closing the sender gives a transfer time, and what is left can be sent later', async () => {
  const { world, van, receive, sendUpTo, traffic } = await depot(LINK);
  await receive();
  const short = await sendUpTo(1, sourceOf(2 * MB, 'short').path);
  await van.close();
  expect(await short.outcome).toMatchObject({ delivered: true });

  const [second, { path }] = [await world.restart('van@south'), sourceOf(SIZE)];
  const long = await sendUpTo(MB, path, {}, second);
  await second.close({ timeout: 1_000 });
  expect(await long.outcome).toMatchObject({ code: 'cancelled', message: expect.stringContaining('goes on') });
  expect(await (await world.restart('van@south')).sendFile(LOGS, path)).toMatchObject({ delivered: true });
  expect(await traffic.fromVan()).toBeLessThan(1.5 * plain.van + MB);
});

test('a receiver that dies in its handler is handed the same file again, marked', async () => {
  const { world, van, hub, got, receive, until } = await depot();
  await receive(hub, () => gate().opened);
  const sending = van.sendFile(LOGS, sourceOf(MB).path, { until: 'consumed' });
  await until(() => got.length === 1);

  await receive(await world.restart('hub@north'));

  expect(await sending).toMatchObject({ delivered: true });
  const [first, second] = got;
  expect(got).toHaveLength(2);
  expect(second).toMatchObject({ path: first.path, call: { id: first.call.id, redelivered: true } });
});

test('pieces that two mediators hold for a receiver make one file, whichever come first', async () => {
  const { world, van, hub, east, got, receive, sendUpTo, until, traffic } = await depot(LINK);
  await receive();
  world.isolate('south');
  await world.advance(10_000);
  const { path, sha256 } = sourceOf(SIZE);
  await sendUpTo(SIZE / 2, path);
  await van.moveIn(east.address);
  await world.advance(60_000);
  expect(got).toEqual([]);

  world.heal();

  await until(() => got.length > 0);
  expect(got).toMatchObject([{ onDisk: sha256 }]);
  expect(hub.status.domain).toBe('north');
  expect(await traffic.fromVan()).toBeLessThan(plain.van + MB);
});

test('a sender that is still there makes up for a store that was wiped', async () => {
  const { world, van, got, receive, until } = await depot();
  const { path, sha256 } = sourceOf(2 * MB);
  await van.sendFile(LOGS, path);
  world.wipe('north');
  await world.restart('north');
  await receive();
  await until(() => got.length > 0, 1_000);
  expect(got).toMatchObject([{ onDisk: sha256 }]);
});

test('2 MB cross 128 kbit/s that is up for 60 s and down for 15 s in little over the time that they take', async () => {
  const { world, van, receive, traffic } = await depot();
  await receive();
  world.degrade('van@south', { bandwidth: 16_000, delay: 100 });
  let isSent = false;
  void van.sendFile(LOGS, sourceOf(2 * MB).path).then(() => (isSent = true));
  for (let rounds = 0; rounds < 3; rounds++) {
    await world.advance(60_000);
    world.partition('van@south', 'south');
    await world.advance(15_000);
    world.heal('van@south', 'south');
  }
  expect(isSent).toBe(true);
  expect(await traffic.fromVan()).toBeLessThan(3 * MB);
});
