import { randomBytes } from 'node:crypto';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import {
  type Batch,
  EXPIRY_BYTES,
  LETTER_TUPLES_TABLE,
  type Store,
  type TupleRow,
} from '../../mediator/store/store.js';

/** Makes an empty place for a store. What it returns opens the store there, again after each close. */
export type StoreFactory = () => () => Store | Promise<Store>;

export const LANE = { mailbox: 'robot@north', lane: 'arm' };
export const ALL = { count: 1_000_000, bytes: 2 ** 40 };

export const row = (id: string, changes: Partial<TupleRow> = {}): TupleRow => ({
  ...LANE,
  id,
  rank: 1,
  revision: 1,
  expiresAt: 1_000,
  tuple: Buffer.from(id),
  note: Buffer.alloc(0),
  ...changes,
});
export const batch = (parts: Partial<Batch>): Batch => ({ deletes: [], puts: [], records: [], ...parts });

const text = (bytes: Uint8Array) => Buffer.from(bytes).toString('latin1');
const plain = (rows: readonly TupleRow[]) => rows.map((r) => ({ ...r, tuple: text(r.tuple), note: text(r.note) }));
const ids = (rows: readonly { id: string }[]) => rows.map(({ id }) => id);

/** What every `Store` must do. */
export function testStore(factory: StoreFactory) {
  async function open(opener = factory()) {
    const store = await opener();
    onTestFinished(() => store.close());
    return store;
  }

  test('near its limit a store knows how much it holds, also after a delete', async () => {
    const store = await open(factory());
    await store.limitTo(1_000_000);
    await store.commit(batch({ puts: [row('large', { tuple: randomBytes(850_000) })] }));
    expect(store.bytes).toBeGreaterThanOrEqual(850_000);
    await store.commit(batch({ deletes: [row('large')] }));
    expect(store.bytes).toBeLessThan(200_000);
  });

  test('at its limit a store takes no tuples, but does all else, and takes them again once it has room', async () => {
    const opener = factory();
    const first = await open(opener);
    await first.limitTo(1_000_000);
    const [tuple, value] = [randomBytes(600_000), randomBytes(600_000)];
    await first.commit(batch({ puts: [row('large', { tuple })] }));
    expect(first.lackOfRoom).toBeUndefined();
    await first.commit(batch({ records: [{ table: 't', key: 'k', value }] }));
    const full = { code: 'resource_exhausted', message: expect.stringContaining('limits.storeBytes') };
    expect(first.lackOfRoom).toMatchObject(full);
    await first.close();

    const store = await open(opener);
    await store.limitTo(1_000_000);
    await expect(store.commit(batch({ puts: [row('more')] }))).rejects.toMatchObject(full);
    await store.commit(batch({ records: [{ table: 't', key: 'small', value: Buffer.from('v') }] }));
    await store.commit(batch({ deletes: [row('large')] }));
    expect(store.lackOfRoom).toBeUndefined();
    expect(await store.commit(batch({ puts: [row('more')] }))).toMatchObject([{ count: 1 }]);
  });

  test('a new store is empty', async () => {
    const store = await open();
    expect(await store.survey()).toEqual({ lanes: [], highestRank: 0 });
    expect(await store.page(LANE, undefined, ALL)).toEqual({ rows: [], last: true });
    expect(await store.expired(1e15, 10)).toEqual([]);
    expect([await store.tuple(row('a')), await store.record('t', 'k')]).toEqual([undefined, undefined]);
    expect(await store.records('marks')).toEqual([]);
  });

  test('what was accepted before a close is there after it, exactly', async () => {
    const opener = factory();
    const before = await open(opener);
    const lane = { mailbox: `röbot'"; --@北`, lane: '\u{1f916}' };
    const slab = Uint8Array.from({ length: 300_000 }, (_, index) => index % 251);
    const puts = [
      row('a', { ...lane, rank: 0, revision: 0, tuple: new Uint8Array(), expiresAt: 0.25 }),
      row('b', {
        ...lane,
        rank: 2 ** 53 - 1,
        revision: 2 ** 53 - 1,
        tuple: slab.subarray(9),
        note: slab.subarray(0, 3),
      }),
    ];
    const committed = before.commit(batch({ puts, records: [{ table: 't', key: '', value: new Uint8Array() }] }));
    await before.close();
    await committed;
    await expect(before.survey()).rejects.toMatchObject({ code: 'unavailable' });

    const after = await open(opener);
    expect(plain((await after.page(lane, undefined, ALL)).rows)).toEqual(plain(puts));
    expect(await after.survey()).toEqual({ lanes: [{ ...lane, count: 2, bytes: 299_991 }], highestRank: 2 ** 53 - 1 });
    expect((await after.records('t')).map(({ key, value }) => [key, value.length])).toEqual([['', 0]]);
  });

  test('pages follow rank, then id, and end at either limit', async () => {
    const store = await open();
    const puts = [row('aa', { rank: 10 }), row('bb', { rank: 9 }), row('BB', { rank: 9 }), row('zz', { rank: 2 })];
    await store.commit(batch({ puts: [...puts, row('other', { lane: 'leg' })] }));
    const page = async (after: TupleRow | undefined, limits = {}) => {
      const { rows, last } = await store.page(LANE, after, { ...ALL, ...limits });
      return [ids(rows).join(), last];
    };
    expect(await page(undefined, { count: 4 })).toEqual(['zz,BB,bb,aa', true]);
    expect(await page(undefined, { count: 2 })).toEqual(['zz,BB', false]);
    expect(await page(undefined, { bytes: 1 })).toEqual(['zz', false]);
    expect(await page(undefined, { bytes: 4 })).toEqual(['zz,BB', false]);
    expect(await page(puts[2], { bytes: 3 })).toEqual(['bb,aa', true]);
    expect(await page(row('gone', { rank: 9 }))).toEqual(['aa', true]);
  });

  test('only a higher revision replaces a row, unless the same batch deletes it', async () => {
    const store = await open();
    const stored = async () => plain((await store.page(LANE, undefined, ALL)).rows);
    const newer = row('a', { revision: 3, rank: 7, expiresAt: 5, tuple: Buffer.from('new'), note: Buffer.from('n') });
    await store.commit(batch({ puts: [row('a', { revision: 2 }), newer, row('a', { revision: 3 }), row('a')] }));
    expect(await stored()).toEqual(plain([newer]));

    const totals = await store.commit(batch({ deletes: [row('a')], puts: [row('a')] }));
    expect([await stored(), totals]).toEqual([plain([row('a')]), [{ ...LANE, count: 1, bytes: 1 }]]);
  });

  test('an emptied lane leaves the survey, but its highest rank stays', async () => {
    const opener = factory();
    const store = await open(opener);
    await store.commit(batch({ puts: [row('a', { rank: 42 })] }));
    const totals = await store.commit(batch({ deletes: [row('a'), row('a'), row('b', { lane: 'unknown' })] }));
    expect(totals).toHaveLength(2);
    for (const lane of ['arm', 'unknown']) expect(totals).toContainEqual({ ...LANE, lane, count: 0, bytes: 0 });
    await store.close();
    expect(await (await open(opener)).survey()).toEqual({ lanes: [], highestRank: 42 });
  });

  test('rows expire earliest first, up to the limit and the very moment', async () => {
    const store = await open();
    const puts = [30, 10, 31, 20].map((expiresAt) => row(`${expiresAt}`, { expiresAt }));
    await store.commit(batch({ puts }));
    const removed = await store.expired(30, 2);
    expect(removed.map((expired) => ({ ...expired, tuple: text(expired.tuple) }))).toEqual(
      [10, 20].map((expiresAt) => ({ ...LANE, id: `${expiresAt}`, expiresAt, tuple: `${expiresAt}` })),
    );
    expect(await store.commit(batch({ deletes: removed }))).toEqual([{ ...LANE, count: 2, bytes: 4 }]);
    expect(ids(await store.expired(30, 2))).toEqual(['30']);
  });

  test('large rows expire a few at a time', async () => {
    const store = await open();
    const tuple = Buffer.alloc(EXPIRY_BYTES / 2);
    await store.commit(batch({ puts: [1, 2, 3].map((expiresAt) => row(`${expiresAt}`, { expiresAt, tuple })) }));
    expect(ids(await store.expired(3, 10))).toEqual(['1', '2']);
  });

  test('one row and one record can be read by their keys', async () => {
    const store = await open();
    const records = ['t', LETTER_TUPLES_TABLE].map((table) => ({ table, key: 'ké', value: Buffer.from(table) }));
    await store.commit(batch({ puts: [row('a'), row('b')], records }));
    expect(text(await store.tuple(row('b')))).toBe('b');
    for (const { table } of records) expect(text(await store.record(table, 'ké'))).toBe(table);
  });

  test('dead letters do not count against the limit, also after a restart, and are taken at it', async () => {
    const opener = factory();
    const first = await open(opener);
    const letters = (name: string) =>
      [1, 2, 3].map((n) => ({ table: LETTER_TUPLES_TABLE, key: name + n, value: randomBytes(600_000) }));
    await first.limitTo(1_000_000);
    await first.commit(batch({ records: letters('a') }));
    expect(first.lackOfRoom).toBeUndefined();
    await first.close();

    const store = await open(opener);
    await store.limitTo(1_000_000);
    await store.commit(batch({ puts: [row('large', { tuple: randomBytes(1_100_000) })] }));
    await store.commit(batch({ records: letters('b') }));
    await store.commit(batch({ records: letters('a').map((letter) => ({ ...letter, value: undefined })) }));
    expect(store.lackOfRoom).toMatchObject({ code: 'resource_exhausted' });
    await store.commit(batch({ deletes: [row('large')] }));
    expect(store.lackOfRoom).toBeUndefined();
  });

  test('records are replaced and deleted within their table, and sort by UTF-8', async () => {
    const store = await open();
    const set = (key: string, value?: string, table = 't') => ({
      table,
      key,
      value: value ? Buffer.from(value) : undefined,
    });
    await store.commit(batch({ records: [set('\u{10000}', '1'), set('\uff5e', '2'), set('a', '3'), set('b', '4')] }));
    await store.commit(batch({ records: [set('a', '5'), set('b'), set('absent'), set('a', '6', 'other')] }));
    const records = await store.records('t');
    expect(records.map(({ key, value }) => key + text(value))).toEqual(['a5', '\uff5e2', '\u{10000}1']);
  });

  test("a record's key may be long, and hold any character", async () => {
    const store = await open();
    const key = `\0\\x${randomBytes(8_000).toString('base64')}`;
    await store.commit(batch({ records: [{ table: 't', key, value: Buffer.from('v') }] }));
    expect(await store.records('t')).toMatchObject([{ key }]);
  });

  test('a batch that fails part of the way changes nothing, and the store carries on', async () => {
    const store = await open();
    await store.commit(batch({ puts: [row('kept')] }));
    const broken = batch({ deletes: [row('kept')], puts: [row('new', { lane: 'leg' }), row('bad', { rank: 0.5 })] });
    await expect(store.commit(broken)).rejects.toMatchObject({ code: 'unavailable' });
    expect((await store.survey()).lanes).toEqual([{ ...LANE, count: 1, bytes: 4 }]);
    expect((await store.page(LANE, undefined, ALL)).rows).toMatchObject([{ id: 'kept' }]);
  });

  test('operations take effect and settle in the order of their calls', async () => {
    const store = await open();
    const settled: number[] = [];
    const calls = [
      store.commit(batch({ puts: [row('a')] })),
      store.page(LANE, undefined, ALL),
      store.commit(batch({ deletes: [row('a')] })),
      store.survey(),
      store.records('t'),
      store.close(),
    ];
    await Promise.all(calls.map((call, index) => call.then(() => settled.push(index))));
    expect(settled).toEqual([0, 1, 2, 3, 4, 5]);
    expect([await calls[1], await calls[3]]).toMatchObject([{ rows: [{ id: 'a' }] }, { lanes: [] }]);
  });

  test('after any batches and expiries, rows and totals are those of a plain list', async () => {
    const store = await open();
    const anyRow = fc
      .tuple(fc.constantFrom('x', 'y'), fc.constantFrom('a', 'b', 'c'), fc.nat(3), fc.nat(3), fc.nat(9), fc.nat(9))
      .map(([lane, id, rank, revision, expiresAt, size]) =>
        row(id, { lane, rank, revision, expiresAt, tuple: Buffer.alloc(size) }),
      );
    const rows = fc.array(anyRow, { maxLength: 5 });
    const same = (a: TupleRow) => (b: TupleRow) => a.lane === b.lane && a.id === b.id;
    let model: TupleRow[] = [];
    for (const [deletes, puts, now] of fc.sample(fc.tuple(rows, rows, fc.nat(4)), { seed: 1, numRuns: 100 })) {
      model = model.filter((kept) => !deletes.some(same(kept)));
      for (const put of puts) {
        if (put.revision > (model.find(same(put))?.revision ?? -1))
          model = [...model.filter((r) => !same(put)(r)), put];
      }
      model = model
        .filter(({ expiresAt }) => expiresAt > now)
        .sort((a, b) => a.rank - b.rank || (a.id < b.id ? -1 : 1));
      const [, expired] = await Promise.all([store.commit(batch({ deletes, puts })), store.expired(now, 100)]);
      await store.commit(batch({ deletes: expired }));

      const { lanes } = await store.survey();
      for (const lane of ['x', 'y']) {
        const expected = model.filter((kept) => kept.lane === lane);
        const bytes = expected.reduce((sum, { tuple }) => sum + tuple.length, 0);
        expect(plain((await store.page({ ...LANE, lane }, undefined, ALL)).rows)).toEqual(plain(expected));
        expect(lanes.filter((totals) => totals.lane === lane)).toEqual(
          expected.length > 0 ? [{ ...LANE, lane, count: expected.length, bytes }] : [],
        );
      }
    }
  });
}
