import { copyFileSync, readdirSync, readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { expect, onTestFinished, test } from 'vitest';
import { DiskReserve } from '../../mediator/store/sqlite-disk-space.js';
import { openSqliteStore } from '../../mediator/store/sqlite-store.js';
import { explainSqliteError, openDatabase } from '../../shared/node/sqlite.js';
import { startNode } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';
import { expectReleasedStoreWhole, RELEASED_STORE } from './released-suite.js';
import { testStore } from './store-suite.js';

testStore(() => {
  const folder = join(scratchFolder(), 'made', 'on demand');
  return () => openSqliteStore(folder);
});

test('a store of format 1 opens whole', async () => {
  const data = scratchFolder();
  copyFileSync(RELEASED_STORE.sqlite, join(data, 'mediator.db'));
  await expectReleasedStoreWhole({ data });
});

async function open(folder: string) {
  const store = await openSqliteStore(folder);
  onTestFinished(() => store.close());
  return store;
}

const refusal = (code: string, cause: string) => ({ code, message: expect.stringContaining(cause) });

test('a folder serves one process at a time, and a killed one leaves its commits and no lock', async () => {
  const folder = scratchFolder();
  const program = `import { openSqliteStore } from './dist/mediator/store/sqlite-store.js';
    const store = await openSqliteStore(process.argv[1]);
    await store.commit({ deletes: [], puts: [], records: [{ table: 't', key: 'kept', value: Buffer.alloc(1) }] });
    console.log('committed');`;
  const first = startNode('--input-type=module', '--eval', program, folder);
  await first.firstLine();
  await expect(open(folder)).rejects.toMatchObject(refusal('failed_precondition', 'Another mediator'));

  await first.stop('SIGKILL');
  expect(await (await open(folder)).records('t')).toMatchObject([{ key: 'kept' }]);
  await expect(open(folder)).rejects.toMatchObject(refusal('failed_precondition', 'Another mediator'));
});

const OURS = 'PRAGMA application_id = 0x4553504d';

test.each([
  ['newer', `PRAGMA journal_mode = WAL; ${OURS}; PRAGMA user_version = 99`, 'failed_precondition', 'Upgrade'],
  ['foreign', 'CREATE TABLE recipes (name)', 'failed_precondition', "not a mediator's store"],
  ['damaged', undefined, 'data_loss', 'damaged'],
])('a %s file is reported and left untouched', async (_, script, code, cause) => {
  const folder = scratchFolder();
  const path = join(folder, 'mediator.db');
  if (script === undefined) writeFileSync(path, 'not a database '.repeat(100));
  else new Database(path).exec(script).close();
  const before = readFileSync(path);

  await expect(open(folder)).rejects.toMatchObject(refusal(code, cause));
  expect(readFileSync(path).equals(before)).toBe(true);
  expect(readdirSync(folder)).toEqual(['mediator.db']);
});

const FORMAT = { what: 'a list', applicationId: 7, migrations: ['CREATE TABLE items (name)'], whenInUse: 'Wait.' };
const withMigration = (script: string) => ({ ...FORMAT, migrations: [...FORMAT.migrations, script] });

test('a newer file that crashed with commits in its log is left untouched too', () => {
  const [source, path] = [join(scratchFolder(), 'list.db'), join(scratchFolder(), 'list.db')];
  const newer = openDatabase(source, withMigration('CREATE TABLE more (name)'));
  for (const suffix of ['', '-wal']) copyFileSync(source + suffix, path + suffix);
  newer.close();
  const contents = () => ['', '-wal'].map((suffix) => readFileSync(path + suffix, 'base64'));
  const before = contents();

  expect(() => openDatabase(path, FORMAT)).toThrow('Upgrade');
  expect(contents()).toEqual(before);
});

test('an older file is migrated whole or not at all, and every open is fully synchronous', () => {
  const path = join(scratchFolder(), 'list.db');
  openDatabase(path, FORMAT).exec("INSERT INTO items VALUES ('milk')").close();
  expect(() => openDatabase(path, withMigration('DELETE FROM items; nonsense'))).toThrow('syntax error');

  const database = openDatabase(path, withMigration('ALTER TABLE items ADD count DEFAULT 1'));
  onTestFinished(() => void database.close());
  expect(database.prepare('SELECT * FROM items').all()).toEqual([{ name: 'milk', count: 1 }]);
  const settings = ['user_version', 'journal_mode', 'synchronous', 'fullfsync'];
  expect(settings.map((name) => database.pragma(name, { simple: true }))).toEqual([2, 'wal', 2, 1]);
});

test('a backup does not read the bytes at 1 GiB that SQLite locks, which Windows forbids', () => {
  const path = join(scratchFolder(), 'list.db');
  const database = openDatabase(path, FORMAT);
  const room = new DiskReserve(database, path);
  onTestFinished(() => room.close());
  database.close();
  const from = 2 ** 30 - 100;
  truncateSync(path, from);
  writeFileSync(path, Buffer.alloc(1_000, 1), { flag: 'a' });

  let copy = Buffer.alloc(0);
  while (copy.length < 1_000) copy = Buffer.concat([copy, room.read(from + copy.length, 1_000 - copy.length)]);
  expect(copy).toEqual(Buffer.alloc(1_000, 1).fill(0, 100, 612));
});

test('a binary of SQLite that cannot be loaded is named with its remedy, and no file is made', async () => {
  const folder = scratchFolder();
  const program = `import { openSqliteState } from './dist/device/node/sqlite-state.js';
    try { openSqliteState(process.argv[1]); } catch ({ code, message }) { console.log(code, message); }`;
  const { stdout } = await startNode('--no-addons', '--input-type=module', '-e', program, join(folder, 'a.db')).exited;
  expect(stdout).toMatch(/^failed_precondition Cannot load SQLite.*npm rebuild better-sqlite3.*\n$/);
  expect(readdirSync(folder)).toEqual([]);
});

test('running out of room is resource_exhausted', async () => {
  const database = openDatabase(join(scratchFolder(), 'list.db'), FORMAT);
  onTestFinished(() => void database.close());
  database.pragma('max_page_count = 2');
  const error = await (async () => database.exec('INSERT INTO items VALUES (zeroblob(100000))'))().catch((e) => e);
  expect(explainSqliteError(error, 'list.db', FORMAT)).toMatchObject(refusal('resource_exhausted', 'is full'));
});
