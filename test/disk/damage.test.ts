import { cpSync, readFileSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { SqliteTables, STORE_FORMAT } from '../../mediator/store/sqlite-tables.js';
import { explainSqliteError, openDatabase } from '../../shared/node/sqlite.js';
import { ALL, batch, LANE, row } from '../store/store-suite.js';
import { connectDevice } from '../support/devices.js';
import { scratchFolder } from '../support/scratch.js';
import { flipBit, PATIENTLY, reader, start, upTo } from './site.js';

const ABSENT = 'robot@north';
const fileIn = (folder: string) => join(folder, 'mediator.db');
const logIn = (folder: string) => `${fileIn(folder)}-wal`;
const DAMAGED = { code: 'data_loss', message: expect.stringMatching(/mediator\.db.* is damaged/) };

/** The files as a crash would leave them. */
function copyOf(folder: string) {
  const copy = scratchFolder();
  cpSync(folder, copy, { recursive: true, filter: (path) => !path.endsWith('-reserve') });
  return copy;
}

/** Stores tuples with a commit each. Returns how long the log was as each was acknowledged. */
async function storeTuples(data: string, count: number) {
  const mediator = await start('north', data);
  const hub = await connectDevice('hub@north', mediator.address);
  const logBytes = [];
  for (const n of upTo(count)) {
    await hub.space.write({ to: ABSENT, params: { n, text: `tuple ${n}.` } });
    logBytes.push(statSync(logIn(data)).size);
  }
  const crashed = copyOf(data);
  await hub.close();
  await mediator.close();
  return { crashed, logBytes };
}

test.each(['truncated', 'zeroed'])('a log whose tail is %s heals, and keeps all before it', async (how) => {
  const { crashed, logBytes } = await storeTuples(scratchFolder(), 10);
  const tornAt = logBytes[6] + 100;
  if (how === 'truncated') truncateSync(logIn(crashed), tornAt);
  else writeFileSync(logIn(crashed), readFileSync(logIn(crashed)).fill(0, tornAt));

  const { address, errors } = await start('north', crashed);
  await (await connectDevice('till@north', address)).space.write({ to: ABSENT, params: { n: 'later' } });
  const received = await reader(ABSENT, address);
  await expect.poll(() => received, PATIENTLY).toEqual([...upTo(7), 'later']);
  expect(errors).toEqual([]);
});

test('a flipped bit in the midst of the log is not taken for a torn tail', async () => {
  const { crashed, logBytes } = await storeTuples(scratchFolder(), 10);
  // In the log's header, and in a frame's page number, salt and page.
  for (const at of [17, logBytes[3] + 3, logBytes[3] + 9, logBytes[3] + 2000]) {
    const data = copyOf(crashed);
    flipBit(logIn(data), at);
    const contents = () => [fileIn(data), logIn(data)].map((path) => readFileSync(path, 'base64'));
    const before = contents();
    await expect(start('north', data)).rejects.toMatchObject(DAMAGED);
    expect(contents()).toEqual(before);
  }
});

test.each(['tuple 5.', 'federation'])('a flipped bit in %j stops the start, and the file is kept', async (text) => {
  const data = scratchFolder();
  await storeTuples(data, 10);
  flipBit(fileIn(data), readFileSync(fileIn(data)).indexOf(text));
  const before = readFileSync(fileIn(data));
  await expect(start('north', data)).rejects.toMatchObject(DAMAGED);
  expect(readFileSync(fileIn(data)).equals(before)).toBe(true);
});

test('a row that is damaged while the mediator runs is reported, and not delivered or skipped', async () => {
  const data = scratchFolder();
  await storeTuples(data, 10);
  const { address, errors } = await start('north', data);
  const till = await connectDevice('till@north', address);
  // Pushes the row out of SQLite's cache.
  for (const bytes of [3_000, 3_000, 12_000_000]) {
    await till.space.write({ to: 'other@north', params: { load: new Uint8Array(bytes) } });
  }
  // A page that was split may keep a dead copy.
  const rotten = readFileSync(fileIn(data), 'latin1').replaceAll('tuple 5.', 'tuple 4.');
  writeFileSync(fileIn(data), rotten, { encoding: 'latin1', flag: 'r+' });

  const received = await reader(ABSENT, address);
  await expect.poll(() => errors[0], PATIENTLY).toMatchObject({ code: 'data_loss', cause: DAMAGED.message });
  await expect.poll(() => received, PATIENTLY).toEqual(upTo(5));
  await till.space.write({ to: 'other@north' });
});

test('whichever bit is flipped, the store is refused untouched or reads as before', () => {
  const path = fileIn(scratchFolder());
  function read() {
    const tables = new SqliteTables(openDatabase(path, STORE_FORMAT));
    try {
      return [tables.survey().lanes, tables.page(LANE, undefined, ALL), tables.records('t')];
    } catch (error) {
      throw explainSqliteError(error, path, STORE_FORMAT);
    } finally {
      tables.close();
    }
  }
  const tables = new SqliteTables(openDatabase(path, STORE_FORMAT));
  const records = upTo(20).map((n) => ({ table: 't', key: `${n}`, value: Buffer.from(`value ${n}`) }));
  tables.commit(batch({ puts: upTo(40).map((rank) => row(`id ${rank}`, { rank })), records }));
  tables.close();
  const [sound, expected] = [readFileSync(path), read()];

  const usedPlaces = upTo(sound.length).filter((at) => sound[at] !== 0);
  const flips = fc.sample(fc.tuple(fc.nat(usedPlaces.length - 1), fc.nat(7)), {
    seed: 1,
    numRuns: 400,
    unbiased: true,
  });
  let refusals = 0;
  for (const [place, bit] of flips) {
    writeFileSync(path, sound);
    flipBit(path, usedPlaces[place], bit);
    const before = readFileSync(path);
    let contents = expected;
    try {
      contents = read();
    } catch (error) {
      refusals++;
      expect(`${error.code}: ${error.message}`).toMatch(/^data_loss/);
      expect(readFileSync(path).equals(before)).toBe(true);
    }
    expect(contents).toEqual(expected);
  }
  expect(refusals).toBeGreaterThan(flips.length / 2);
});
