import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { describe, expect, onTestFinished, test } from 'vitest';
import { connect } from '../../device/index.js';
import { startMediator } from '../../mediator/index.js';
import { connectDevice } from '../support/devices.js';
import { startNode } from '../support/processes.js';
import { scratchFolder, silentSocket } from '../support/scratch.js';
import { eventsOf, outcomeOf, recorder, Shop, upTo } from './site.js';

async function open(state: string, options = {}) {
  const mediators = [(await silentSocket()).address];
  const device = await connect({ id: 'robot@north', mediators, state, wait: false, ...options });
  onTestFinished(() => device.close({ timeout: 0 }));
  return device;
}

/** The file of a robot that queued a tuple and closed, having never met a mediator. */
async function usedFile() {
  const state = join(scratchFolder(), 'robot.db');
  const robot = await open(state);
  await robot.space.write({ to: 'hub@north', params: { note: 'a needle in the file' } }, { until: 'queued' });
  await robot.close();
  return state;
}

function runSql(path: string, sql: string) {
  const database = new Database(path);
  database.exec(sql);
  database.close();
}

async function expectRefusedUntouched(state: string, code: string, message: RegExp, options = {}) {
  const before = readFileSync(state);
  expect(await outcomeOf(open(state, options))).toMatchObject({ code, message: expect.stringMatching(message) });
  expect(readFileSync(state).equals(before)).toBe(true);
}

test('queued calls and keyed outcomes outlive their process, in a folder made on demand', async () => {
  const north = await startMediator({ domain: 'north', listen: '127.0.0.1:0', data: scratchFolder() });
  onTestFinished(() => north.close());
  const { ran, handlers } = recorder();
  await (await connectDevice('hub@north', north.address)).serve(Shop, 'shop', handlers);
  const state = join(scratchFolder(), 'not', 'yet', 'robot.db');

  const first = await open(state);
  const expired = eventsOf(first, 'expired');
  await Promise.all(upTo(500).map((n) => first.stub(Shop, 'hub@north/shop').tell({ n }, { until: 'queued' })));
  const asked = outcomeOf(first.stub(Shop, 'hub@north/shop').ask({ n: 500 }, { key: 'order-1' }));
  await first.close();
  expect([(await asked).code, expired]).toEqual(['cancelled', []]);

  const second = await open(state, { mediators: [north.address] });
  expect(await second.stub(Shop, 'hub@north/shop').ask({ n: 500 }, { key: 'order-1' })).toBe(1_000);
  await second.close();

  const third = await open(state);
  expect(third.calls()).toMatchObject([{ key: 'order-1', method: 'ask', state: 'succeeded' }]);
  expect(await third.stub(Shop, 'hub@north/shop').ask({ n: 500 }, { key: 'order-1' })).toBe(1_000);
  expect(ran).toEqual(upTo(501));
});

describe('a file that cannot be used is named and left untouched', () => {
  test('not a database', async () => {
    const state = join(scratchFolder(), 'notes.txt');
    writeFileSync(state, 'Remember the milk.\n'.repeat(100));
    await expectRefusedUntouched(state, 'data_loss', /notes\.txt.* not a device's state file/);
  });

  test('one changed bit in a queued tuple', async () => {
    const state = await usedFile();
    const bytes = readFileSync(state);
    bytes[bytes.indexOf('needle')] ^= 1;
    writeFileSync(state, bytes);
    await expectRefusedUntouched(state, 'data_loss', /robot\.db.* is damaged/);
  });

  test('cut short', async () => {
    const state = await usedFile();
    writeFileSync(state, readFileSync(state).subarray(0, 5_000));
    await expectRefusedUntouched(state, 'data_loss', /is damaged/);
  });

  test('from a newer release', async () => {
    const state = await usedFile();
    runSql(state, 'DROP VIEW format; CREATE VIEW format AS SELECT 99 AS version; PRAGMA user_version = 99');
    await expectRefusedUntouched(state, 'failed_precondition', /format 99.*Upgrade/);
  });

  test("another program's database", async () => {
    const state = join(scratchFolder(), 'recipes.db');
    runSql(state, 'CREATE TABLE recipes (name TEXT)');
    await expectRefusedUntouched(state, 'failed_precondition', /is a database, but not a device's state file/);
  });

  test("another device's", async () => {
    const options = { id: 'drone@north' };
    await expectRefusedUntouched(await usedFile(), 'failed_precondition', /belongs to robot@north, not drone/, options);
  });
});

test('a folder in place of the file is explained', async () => {
  await expect(open(scratchFolder())).rejects.toMatchObject({
    code: 'unavailable',
    message: expect.stringContaining('Cannot'),
  });
});

test('a file that another process holds is refused, and a standby gets it when that process dies', async () => {
  const state = await usedFile();
  const holder = startNode(
    '-e',
    `const database = new (require('better-sqlite3'))(process.argv[1]);
     database.pragma('locking_mode = EXCLUSIVE');
     database.exec('BEGIN EXCLUSIVE; COMMIT');
     console.log('holding');
     setInterval(() => database, 1000);`,
    state,
  );
  await holder.firstLine();
  const refusal = await outcomeOf(open(state));
  expect(refusal).toMatchObject({ code: 'already_exists', message: expect.stringMatching(/in use.*takeover 'wait'/) });
  const standby = open(state, { takeover: 'wait' });
  await holder.stop('SIGKILL');
  expect((await standby).id).toBe('robot@north');
});

test('a connect that fails lets go of the file', async () => {
  const state = await usedFile();
  await expect(open(state, { wait: true, timeout: 50 })).rejects.toMatchObject({ code: 'unavailable' });
  expect((await open(state)).status.state).toBe('connecting');
});

test('a file of format 1 opens whole: its calls go once and in order, and its keys keep their outcomes', async () => {
  // Written by release 0.1.0 with leases of a century: three one-way calls, a request, an event and an answered key.
  const state = join(scratchFolder(), 'robot.db');
  copyFileSync(new URL('fixtures/state-file-1.db', import.meta.url), state);
  const limits = { leaseMs: Infinity };
  const north = await startMediator({ domain: 'north', listen: '127.0.0.1:0', data: scratchFolder(), limits });
  onTestFinished(() => north.close());
  const [hub, seen] = [await connectDevice('hub@north', north.address), []];
  const { ran, handlers } = recorder(({ n }, { metadata }) => (seen.push(metadata.trip), 2 * n));
  await hub.serve(Shop, 'shop', handlers);
  await hub.subscribe('true', ({ attributes }) => ran.push(`event ${attributes.n}`));

  const robot = await open(state, { mediators: [north.address] });
  const shop = robot.stub(Shop, 'hub@north/shop');
  const answers = [
    shop.ask({ n: 21 }, { key: 'answered' }),
    shop.ask({ n: 4 }, { key: 'pending' }),
    shop.ask({ n: 6 }),
  ];
  expect(await Promise.all(answers)).toEqual([42, 8, 12]);
  await expect.poll(() => ran).toContain('event 5');
  expect([ran.filter(Number), seen.filter(Boolean)]).toEqual([
    [1, 2, 3, 4, 6],
    ['t1', 't2', 't3'],
  ]);
  await robot.close();
  const database = new Database(state);
  onTestFinished(() => void database.close());
  expect(database.prepare(`SELECT count(*) FROM records WHERE "table" = 'written'`).pluck().get()).toBe(0);
});
