import { once } from 'node:events';
import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { expect, onTestFinished, test, vi } from 'vitest';
import { backup, restore } from '../../tools/cli/backup-actions.js';
import { verifyBackup } from '../../mediator/store/sqlite-tables.js';
import { openSqliteStore } from '../../mediator/store/sqlite-store.js';
import { backlogOf, fillDisk, flipBit, PATIENTLY, reader, smallDisk, start, upTo } from '../disk/site.js';
import { batch, row } from '../store/store-suite.js';
import { connectDevice } from '../support/devices.js';
import { esperanto } from '../support/processes.js';
import { testRealm } from '../support/realm.js';
import { scratchFolder } from '../support/scratch.js';

const rows = (prefix: string, count: number) =>
  upTo(count).map((n) => row(`${prefix}${n}`, { rank: n + 1, tuple: new Uint8Array(40_000).fill(n) }));

async function open(folder = scratchFolder()) {
  const store = await openSqliteStore(folder);
  onTestFinished(() => store.close());
  return store;
}

function silence() {
  const spy = vi.spyOn(process.stdout, 'write').mockReturnValue(true);
  onTestFinished(() => spy.mockRestore());
}

test('a restored mediator delivers what it held, and a receiver that kept running sees nothing twice', async () => {
  const folder = scratchFolder();
  const [file, data] = [join(folder, 'backups/north.db'), join(folder, 'restored')];
  const north = await start('north', scratchFolder(), { adminToken: 'sesame' });
  const hub = await connectDevice('hub@north', north.address);
  for (const to of ['robot@north', 'till@north', 'space:north']) {
    await Promise.all(upTo(20).map((n) => hub.space.write({ to, params: { n } })));
  }
  await hub.close();
  const made = await esperanto('backup', file, '--admin', north.admin, '--admin-token', 'sesame', '--json');
  expect(JSON.parse(made.stdout)).toMatchObject({ domain: 'north', bytes: statSync(file).size, file });
  expect(readdirSync(join(folder, 'backups'))).toEqual(['north.db']);
  if (process.platform !== 'win32') expect(statSync(file).mode & 0o777).toBe(0o600);

  const atTill = await reader('till@north', north.address);
  await expect.poll(() => atTill, PATIENTLY).toEqual(upTo(20));
  const picker = await connectDevice('picker@north', north.address);
  const job = { to: 'space:north', params: { n: 7 } };
  expect(await picker.space.take(job)).toBeDefined();
  await north.close();

  expect((await esperanto('restore', file, '--data', data)).stdout).toMatch(/^Restored north \(\d+ stored tuples/);
  const restored = await start('north', data, {
    listen: north.address,
    federation: '127.0.0.1:0',
    admin: '127.0.0.1:0',
  });
  const atRobot = await reader('robot@north', restored.address);
  await expect.poll(() => atRobot, PATIENTLY).toEqual(upTo(20));
  await picker.space.write({ to: 'till@north', params: { n: 20 } });
  await expect.poll(() => backlogOf(restored), PATIENTLY).toBeLessThanOrEqual(20);
  await expect.poll(() => atTill, PATIENTLY).toEqual(upTo(21));
  // The price of an older copy, which the manual states.
  expect(await picker.space.take(job)).toBeDefined();
});

test('a call that ran after the backup runs again only as redelivered, and a new call does not', async () => {
  const folder = scratchFolder();
  const [file, data, starts] = [join(folder, 'north.db'), join(folder, 'restored'), []];
  const work = async ({ address }) => {
    const till = await connectDevice('till@north', address);
    await till.space.subscribe({ to: till.id }, ({ params }, call) => starts.push([params.n, call.redelivered]));
    return till;
  };
  const north = await start('north', scratchFolder(), { adminToken: 'sesame' });
  await (await connectDevice('hub@north', north.address)).space.write({ to: 'till@north', params: { n: 1 } });
  await esperanto('backup', file, '--admin', north.admin, '--admin-token', 'sesame');
  const till = await work(north);
  await expect.poll(() => starts, PATIENTLY).toEqual([[1, false]]);
  await till.close();
  await north.close();

  await esperanto('restore', file, '--data', data);
  expect(readdirSync(data)).toEqual(['mediator.db']);
  const again = await work(await start('north', data));
  await again.space.write({ to: again.id, params: { n: 2 } }, { until: 'consumed' });
  await expect
    .poll(() => starts.slice(1).sort(), PATIENTLY)
    .toEqual([
      [1, true],
      [2, false],
    ]);
});

test('a snapshot stays as it began, while commits go on that would have rewritten it', async () => {
  const [folder, copy] = [scratchFolder(), scratchFolder()];
  const store = await open(folder);
  const before = rows('old', 50);
  await store.commit(batch({ puts: before }));
  const { bytes, content } = await store.snapshot();
  await expect(store.snapshot()).rejects.toThrow('Another backup is under way');
  await store.commit(batch({ deletes: before, puts: rows('new', 150) }));
  await store.commit(batch({ puts: rows('newer', 1) }));
  expect(statSync(join(folder, 'mediator.db-wal')).size).toBeGreaterThan(bytes);

  writeFileSync(join(copy, 'mediator.db'), await buffer(content));
  const page = await (await open(copy)).page(before[0], undefined, { count: 1_000, bytes: Infinity });
  expect(page.rows.map(({ id }) => id)).toEqual(before.map(({ id }) => id));

  // Checkpoints are back, so the database file alone catches up.
  await store.commit(batch({ puts: rows('last', 1) }));
  expect(readFileSync(join(folder, 'mediator.db')).includes('newer0')).toBe(true);
});

test('a snapshot gives way when the disk fills up, and does not pass for whole', async (context) => {
  const disk = smallDisk(context, 12);
  const store = await open(disk);
  await store.commit(batch({ puts: rows('old', 30) }));
  const { content } = await store.snapshot();
  fillDisk(join(disk, 'hog'));
  // New tuples would be refused before they reach the disk. Records are not, and need more of the log than there is.
  await store.commit(batch({ records: [{ table: 't', key: 'k', value: new Uint8Array(2_400_000) }] })).catch(() => {});
  await expect(buffer(content)).rejects.toThrow('The disk filled up');
});

test('a client that leaves, or only asks for the headers, does not stand in the way of the next', async () => {
  const { admin, address } = await start('north', scratchFolder());
  const hub = await connectDevice('hub@north', address);
  await hub.space.write({ to: 'robot@north', params: { load: new Uint8Array(8_000_000) } });
  const statusOf = async (method: string) => {
    const response = await fetch(`http://${admin}/backup`, { method });
    await response.body?.cancel();
    return response.status;
  };
  for (const method of ['GET', 'HEAD', 'GET']) await expect.poll(() => statusOf(method), PATIENTLY).toBe(200);
});

test('nothing is overwritten by accident, and nothing damaged is kept', async () => {
  silence();
  const [folder, data] = [scratchFolder(), scratchFolder()];
  const { admin } = await start('north', data);
  const file = join(folder, 'north.db');
  writeFileSync(file, '');
  await expect(backup(file, { admin })).rejects.toThrow('--force');
  await expect(restore(file, { data: folder })).rejects.toThrow(`${file} is damaged, or is not a backup`);
  await expect(backup(join(data, 'mediator.db'), { admin, force: true })).rejects.toThrow("a mediator's own store");
  await backup(file, { admin, force: true });
  expect(verifyBackup(file)).toEqual({ domain: 'north', tuples: 0 });
  await expect(restore(file, { data })).rejects.toThrow('holds a store');

  const whole = readFileSync(file);
  const broken = createServer((_, response) => {
    response.writeHead(200, { 'content-type': 'application/vnd.sqlite3', 'content-length': whole.length });
    response.write(whole.subarray(0, 5_000), () => response.destroy());
  }).listen(0, '127.0.0.1');
  onTestFinished(() => void broken.close());
  await once(broken, 'listening');
  await expect(backup(file, { admin: `127.0.0.1:${broken.address().port}`, force: true })).rejects.toThrow('broke off');
  expect(readFileSync(file).equals(whole)).toBe(true);

  flipBit(file, whole.lastIndexOf('north'));
  await expect(restore(file, { data: folder })).rejects.toMatchObject({ code: 'data_loss' });
  expect(readdirSync(folder)).toEqual(['north.db']);
});

test('in a realm, a backup needs a token even on loopback, and the command finds it', async () => {
  const { admin } = await start('north', scratchFolder(), { credentials: await (await testRealm()).mediator('north') });
  expect((await fetch(`http://${admin}/backup`)).status).toBe(401);
  const file = join(scratchFolder(), 'north.db');
  silence();
  await backup(file, { admin });
  expect(readFileSync(file).toString('latin1')).toMatch(/^SQLite format 3/);
});
