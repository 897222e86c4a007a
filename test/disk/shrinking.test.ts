import { statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { openSqliteState } from '../../device/node/sqlite-state.js';
import { connect } from '../../device/index.js';
import { SqliteTables, STORE_FORMAT } from '../../mediator/store/sqlite-tables.js';
import { openDatabase } from '../../shared/node/sqlite.js';
import { batch, row } from '../store/store-suite.js';
import { scratchFolder } from '../support/scratch.js';
import { PATIENTLY, reader, start, upTo } from './site.js';

const CALLS = Number(process.env.DISK_BACKLOG ?? 200);
const load = new Uint8Array(50_000).fill(7);

const sizeOf = (path: string) => statSync(path).size + (statSync(`${path}-wal`, { throwIfNoEntry: false })?.size ?? 0);

test('once a backlog has drained, the store and the state file give their room back while they run', async () => {
  const [data, state] = [scratchFolder(), join(scratchFolder(), 'van.db')];
  const { address } = await start('north', data);
  const van = await connect({ id: 'van@north', mediators: [address], state });
  onTestFinished(() => van.close());
  await Promise.all(upTo(CALLS).map((n) => van.space.write({ to: 'hub@north', params: { n, load } })));
  const sizes = () => [join(data, 'mediator.db'), state].map(sizeOf);
  expect(Math.min(...sizes())).toBeGreaterThan(CALLS * load.length);

  const received = await reader('hub@north', address);
  await expect.poll(() => received.length, PATIENTLY).toBe(CALLS);
  await expect.poll(() => Math.max(...sizes()), PATIENTLY).toBeLessThan(2_000_000);
  expect(received).toEqual(upTo(CALLS));
});

test('a program that closes at once gives room back too, and keeps what lay at the end of the file', async () => {
  const path = join(scratchFolder(), 'van.db');
  const records = upTo(100).map((n) => ({ table: 'outbox', key: `${100 + n}`, value: load }));
  const first = openSqliteState(path);
  await first.commit(records);
  await first.commit(records.slice(0, -2).map((record) => ({ ...record, value: undefined })));
  const before = statSync(path).size;
  vi.spyOn(performance, 'now').mockReturnValue(0);
  await first.close();
  expect(sizeOf(path)).toBeLessThan(before / 10);

  const second = openSqliteState(path);
  onTestFinished(() => second.close());
  expect(await second.records('outbox')).toMatchObject([{ key: '198' }, { key: '199' }]);
});

test('a store does not shrink under a backup, and does so afterwards, a step at a time', () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const [path, copy] = [join(scratchFolder(), 'mediator.db'), join(scratchFolder(), 'mediator.db')];
  const database = openDatabase(path, STORE_FORMAT);
  const tables = new SqliteTables(database);
  onTestFinished(() => tables.close());
  const rows = upTo(100).map((n) => row(`${n}`, { tuple: load }));
  tables.commit(batch({ puts: rows }));
  const bytes = tables.snapshots.begin();
  tables.commit(batch({ deletes: rows }));
  vi.advanceTimersByTime(10_000);
  const pieces = [];
  while (pieces.at(-1)?.length !== 0) pieces.push(tables.snapshots.read());
  tables.snapshots.end();
  writeFileSync(copy, Buffer.concat(pieces));
  const restored = new SqliteTables(openDatabase(copy, STORE_FORMAT));
  onTestFinished(() => restored.close());
  expect(restored.survey().lanes).toMatchObject([{ count: 100 }]);

  vi.advanceTimersToNextTimer();
  expect(bytes - 4096 * database.pragma('page_count', { simple: true })).toBeLessThan(bytes / 4);
  vi.runAllTimers();
  expect(sizeOf(path)).toBeLessThan(bytes / 10);
});
