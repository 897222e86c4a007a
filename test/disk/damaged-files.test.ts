import { existsSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { openStateFile } from '../../tools/correlate/state.js';
import { CREATE_RECORDS, openSqliteState } from '../../device/node/sqlite-state.js';
import { SqliteTables, STORE_FORMAT } from '../../mediator/store/sqlite-tables.js';
import { openDatabase } from '../../shared/node/sqlite.js';
import { batch } from '../store/store-suite.js';
import { scratchFolder } from '../support/scratch.js';
import { flipBit, upTo } from './site.js';

const FLIPS = Number(process.env.DISK_FLIPS ?? 60);
const FRAME_BYTES = 24 + 4096;
/** The header's write and read versions, schema format, text encoding, `user_version` and `application_id`. */
const HEADER_BITS = [18, 19, 47, 59, 63, 71].flatMap((at) => [0, 1, 2].map((bit) => 8 * at + bit));

type Files = Record<string, Buffer>;

const filesIn = (folder: string): Files =>
  Object.fromEntries(readdirSync(folder).map((name) => [name, readFileSync(join(folder, name))]));

function openStore(path: string) {
  const tables = new SqliteTables(openDatabase(path, STORE_FORMAT));
  return {
    commit: (records) => tables.commit(batch({ records })),
    records: (table: string) => tables.records(table),
    close: () => tables.close(),
  };
}

describe.each([
  ["a device's state file", openSqliteState],
  ["a correlator's state file", openStateFile],
  ["a mediator's store", openStore],
])('%s', (_, open) => {
  const keys = upTo(200).map((n) => `${1_000 + n}`);

  /** The files after two commits: as a crash would leave them, and once closed. */
  async function written() {
    const folder = scratchFolder();
    await open(join(folder, 'file.db')).close();
    const file = open(join(folder, 'file.db'));
    for (const some of [keys.slice(0, 20), keys.slice(20)]) {
      await file.commit(some.map((key) => ({ table: 'outbox', key, value: Buffer.from(key.repeat(10)) })));
    }
    const crashed = filesIn(folder);
    await file.close();
    return { crashed, closed: filesIn(folder) };
  }

  /** Opening the files gives every record, or else an error's code with nothing changed. */
  async function outcomeOf(files: Files, folder = scratchFolder()) {
    for (const name of readdirSync(folder)) rmSync(join(folder, name));
    for (const [name, bytes] of Object.entries(files)) writeFileSync(join(folder, name), bytes);
    let file;
    try {
      file = open(join(folder, 'file.db'));
    } catch (error) {
      const after = filesIn(folder);
      expect(Object.keys(after).sort()).toEqual(Object.keys(files).sort());
      expect(Object.keys(files).filter((name) => !after[name].equals(files[name]))).toEqual([]);
      return error.code;
    }
    const found = (await file.records('outbox')).map(({ key, value }) => value.toString() === key.repeat(10) && key);
    await file.close();
    return found.join() === keys.join() ? 'whole' : `${found.length} records`;
  }

  async function outcomesOfFlips(files: Files, name: string, bits: number[]) {
    const [outcomes, folder] = [new Set<string>(), scratchFolder()];
    for (const bit of bits) {
      const flipped = Buffer.from(files[name]);
      flipped[bit >> 3] ^= 1 << (bit & 7);
      outcomes.add(await outcomeOf({ ...files, [name]: flipped }, folder));
    }
    return [...outcomes].sort();
  }
  const anyBitsOf = ({ length }: Buffer) =>
    fc.sample(fc.nat(8 * length - 1), { seed: 1, numRuns: FLIPS, unbiased: true });

  test('with a flipped bit is refused untouched, or has every record', async () => {
    const { closed } = await written();
    const bytes = closed['file.db'];
    const countsOfCells = upTo(bytes.length / 4096).map((page) => 8 * (page * 4096 + 4));
    const inSchema = ['checksum', 'STRICT', 'value BLOB'].map((word) => 8 * bytes.indexOf(word));
    const bits = [...HEADER_BITS, ...countsOfCells, ...inSchema, ...anyBitsOf(bytes)];
    expect(await outcomesOfFlips(closed, 'file.db', bits)).toEqual(['data_loss', 'whole']);
  });

  test('with a flipped bit in its log is refused untouched, also when that is in the last commit', async () => {
    const { crashed } = await written();
    const log = crashed['file.db-wal'];
    const inLastFrame = [3, 7, 9, 15, 16, 23, 24, FRAME_BYTES - 1].map((at) => 8 * (log.length - FRAME_BYTES + at));
    expect(await outcomeOf(crashed)).toBe('whole');
    expect(await outcomesOfFlips(crashed, 'file.db-wal', [...inLastFrame, ...anyBitsOf(log)])).toEqual(['data_loss']);
  });

  test('whose last commit was torn keeps the one before, but a log that has lost its first sector is refused', async () => {
    const { crashed } = await written();
    const zeroed = (from: number, to: number) => Buffer.from(crashed['file.db-wal']).fill(0, from, to);
    const { length } = crashed['file.db-wal'];
    for (const end of [length, length - FRAME_BYTES]) {
      expect(await outcomeOf({ ...crashed, 'file.db-wal': zeroed(end - 512, end) })).toBe('20 records');
    }
    expect(await outcomeOf({ ...crashed, 'file.db-wal': zeroed(0, 512) })).toBe('data_loss');
  });

  test('that was cut to nothing, or is gone from beside its log, is not taken for new', async () => {
    const { crashed, closed } = await written();
    for (const files of [closed, crashed]) {
      for (const bytes of [0, 1]) {
        expect(await outcomeOf({ ...files, 'file.db': files['file.db'].subarray(0, bytes) })).toBe('data_loss');
      }
    }
    expect(await outcomeOf({ 'file.db-wal': crashed['file.db-wal'] })).toBe('data_loss');
  });

  test('whose making was interrupted is made again', async () => {
    const folder = scratchFolder();
    expect(await outcomeOf({ 'file.db': Buffer.alloc(0), 'file.db-new': Buffer.alloc(0) }, folder)).toBe('0 records');
    expect(existsSync(join(folder, 'file.db-new'))).toBe(false);
  });
});

test("a device's state file is not mistaken for a correlator's that is damaged", async () => {
  const path = join(scratchFolder(), 'robot.db');
  await openSqliteState(path).close();
  expect(() => openStateFile(path)).toThrow("is a database, but not a correlator's state file");
});

test('the log of a file behind a symbolic link is checked too', async () => {
  const [source, folder] = [scratchFolder(), scratchFolder()];
  const file = openSqliteState(join(source, 'robot.db'));
  await file.commit([{ table: 'outbox', key: 'k', value: Buffer.from('v') }]);
  for (const [name, bytes] of Object.entries(filesIn(source))) writeFileSync(join(folder, name), bytes);
  await file.close();
  flipBit(join(folder, 'robot.db-wal'), 100);
  symlinkSync(join(folder, 'robot.db'), join(source, 'link.db'));
  expect(() => openSqliteState(join(source, 'link.db'))).toThrow(/robot\.db-wal.* is damaged/);
});

describe('when a later format has the same tables', () => {
  const first = { what: 'a list', applicationId: 7, migrations: [CREATE_RECORDS], whenInUse: 'Wait.' };
  const second = { ...first, migrations: [CREATE_RECORDS, ''] };

  test('an older file is checked before it is migrated', async () => {
    const path = join(scratchFolder(), 'list.db');
    const file = openSqliteState(path, first);
    await file.commit([{ table: 't', key: 'k', value: Buffer.from('needle') }]);
    await file.close();
    flipBit(path, readFileSync(path).indexOf('needle'));
    const before = readFileSync(path);
    expect(() => openSqliteState(path, second)).toThrow('is damaged');
    expect(readFileSync(path).equals(before)).toBe(true);
  });

  test('a newer file is not taken for a damaged one', async () => {
    const path = join(scratchFolder(), 'list.db');
    await openSqliteState(path, first).close();
    await openSqliteState(path, second).close();
    await openSqliteState(path, second).close();
    expect(() => openSqliteState(path, first)).toThrow('Upgrade');
  });
});
