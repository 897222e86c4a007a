import { rmSync, statfsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { openSqliteStore } from '../../mediator/store/sqlite-store.js';
import { recorder, Shop } from '../device/site.js';
import { batch, row } from '../store/store-suite.js';
import { connectDevice } from '../support/devices.js';
import { COMMAND } from '../support/paths.js';
import { startProgram } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';
import { backlogOf, fillDisk, FULL, PATIENTLY, reader, smallDisk, start, upTo, writeUntilFull } from './site.js';

const ABSENT = 'robot@north';

/** `limit` is in the blocks of the shell's `ulimit -f`: 512 or 1024 bytes. */
async function startProcess(data: string, limit = 'unlimited') {
  const command = [COMMAND, 'mediator', '--domain=north', '--listen=127.0.0.1:0', '--json'];
  const args = ['-c', `ulimit -f ${limit} && exec "$@"`, 'sh', process.execPath, ...command, '--data', data];
  const running = startProgram('sh', args);
  return { ...running, ...JSON.parse(await running.firstLine()) };
}

async function expectToStoreAgain(device) {
  const write = () => device.space.write({ to: 'other@north', params: { load: new Uint8Array(500_000) } });
  await expect.poll(() => write().then(() => 'stored', String), PATIENTLY).toBe('stored');
}

test('a full disk refuses writes, lets present devices call, and takes writes again when room returns', async (context) => {
  const disk = smallDisk(context, 12);
  const { address, errors } = await start('north', disk);
  const hub = await connectDevice('hub@north', address);
  await hub.space.write({ to: ABSENT, params: { n: -1 } });
  fillDisk(join(disk, 'hog'));
  const stored = await writeUntilFull(hub, ABSENT);
  expect(errors).toMatchObject([{ code: 'resource_exhausted' }]);

  await (await connectDevice('till@north', address)).serve(Shop, 'shop', recorder().handlers);
  for (const n of upTo(20)) expect(await hub.stub(Shop, 'till@north/shop').ask({ n })).toBe(2 * n);

  rmSync(join(disk, 'hog'));
  await expectToStoreAgain(hub);
  await hub.space.write({ to: ABSENT, params: { n: -2 } });
  const received = await reader(ABSENT, address);
  await expect.poll(() => received, PATIENTLY).toEqual([-1, ...stored, -2]);
});

test.for(['SIGKILL', 'SIGTERM'])(
  'after %s a mediator starts on a disk with no byte free, and makes room by delivering',
  async (signal, context) => {
    const disk = smallDisk(context, 12);
    const first = await startProcess(disk);
    const hub = await connectDevice('hub@north', first.address);
    const stored = await writeUntilFull(hub, ABSENT);
    expect(stored.length).toBeGreaterThan(100);
    await hub.close();
    await first.stop(signal);
    fillDisk(join(disk, 'hog'));

    const second = await start('north', disk);
    expect(await backlogOf(second)).toBeGreaterThanOrEqual(stored.length);
    const received = await reader(ABSENT, second.address);
    await expect.poll(() => received, PATIENTLY).toEqual(stored);
    await expect.poll(() => backlogOf(second), PATIENTLY).toBe(0);
    await expectToStoreAgain(await connectDevice('till@north', second.address));
  },
);

test('by default a store leaves some of its disk to other programs', async (context) => {
  const disk = smallDisk(context, 100);
  const store = await openSqliteStore(disk);
  onTestFinished(() => store.close());
  let stored = 0;
  async function fill() {
    for (; ; stored++) await store.commit(batch({ puts: [row(`${stored}`, { tuple: Buffer.alloc(2 ** 20) })] }));
  }
  await expect(fill()).rejects.toMatchObject(FULL);
  const { bavail, bsize } = statfsSync(disk);
  expect(bavail * bsize).toBeGreaterThan(5 * 2 ** 20);
  expect(stored).toBeGreaterThan(80);
});

test('a mediator at limits.storeBytes refuses calls and retained events, and takes them again once drained', async () => {
  const { address, errors } = await start('north', scratchFolder(), { limits: { storeBytes: 2 ** 20 } });
  const hub = await connectDevice('hub@north', address);
  const full = { code: 'resource_exhausted', message: expect.stringContaining('limits.storeBytes') };
  const write = (n: number) =>
    hub.space.write({ to: ABSENT, params: { n, load: new Uint8Array(n < 2 ? 300_000 : 600_000) } });
  for (const n of upTo(3)) await write(n);
  await expect(hub.publish({ level: 1 }, { retain: 'tank' })).rejects.toMatchObject(full);
  await expect(write(3)).rejects.toMatchObject(full);
  expect(errors).toMatchObject([{ code: 'resource_exhausted' }]);

  const received = await reader(ABSENT, address);
  await expect.poll(() => received, PATIENTLY).toEqual(upTo(3));
  await expectToStoreAgain(hub);
});

test.skipIf(process.platform === 'win32')('a limit on the size of files counts as a full disk', async () => {
  const mediator = await startProcess(scratchFolder(), '10240');
  const hub = await connectDevice('hub@north', mediator.address);
  const tooLarge = { to: 'other@north', params: { load: new Uint8Array(11 * 1024 * 1024) } };
  await expect(hub.space.write(tooLarge)).rejects.toMatchObject(FULL);
  await expectToStoreAgain(hub);

  const stored = await writeUntilFull(hub, ABSENT);
  const received = await reader(ABSENT, mediator.address);
  await expect.poll(() => received, PATIENTLY).toEqual(stored);
  await expectToStoreAgain(hub);
});

test('on a full disk, more rows can go at once than the log has room for', async (context) => {
  const disk = smallDisk(context, 24);
  const store = await openSqliteStore(disk);
  onTestFinished(() => store.close());
  // Every other row goes first, so that each page is rewritten and none is merely freed.
  const rows = (round: number) =>
    upTo(400).map((n) => row(`${round} ${n}`, { tuple: Buffer.alloc(900), expiresAt: n % 2 }));
  async function fill() {
    for (let round = 0; ; round++) await store.commit(batch({ puts: rows(round) }));
  }
  await expect(fill()).rejects.toMatchObject(FULL);
  fillDisk(join(disk, 'hog'));
  const [{ count }] = (await store.survey()).lanes;
  const fullBytes = statSync(join(disk, 'mediator.db')).size;

  const deletes = upTo(count / 400)
    .flatMap((_, round) => rows(round))
    .filter(({ expiresAt }) => expiresAt === 0);
  expect(await store.commit(batch({ deletes }))).toMatchObject([{ count: count / 2 }]);
  for (let due = await store.expired(1, count); due.length > 0; due = await store.expired(1, count))
    await store.commit(batch({ deletes: due }));
  await store.commit(batch({ puts: rows(0) }));
  expect(statSync(join(disk, 'mediator.db')).size).toBeLessThan(fullBytes / 2);
});
