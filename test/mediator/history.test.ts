import { expect, test } from 'vitest';
import { DEFAULT_LIMITS } from '../../mediator/contracts.js';
import { History } from '../../mediator/features/inspect/history.js';
import { DAY_MS } from '../../shared/base/duration.js';
import { MIB } from '../../shared/base/limits.js';
import { Timeline } from '../../tools/sim/virtual/timeline.js';

const ROUTES = { hostOf: () => 'north', causeOfWait: () => 'offline' };

/** A history in virtual time, whose journal commits at once. */
function scene() {
  const timeline = new Timeline();
  const clock = {
    now: () => timeline.nowMs,
    wall: () => timeline.nowMs,
    after: (delayMs, ring) => timeline.after(delayMs, ring),
  };
  const records = new Map<string, Uint8Array>();
  const journal = {
    lackOfRoom: undefined as Error | undefined,
    record(table, key, encode) {
      const value = encode();
      if (value === undefined) records.delete(`${table} ${key}`);
      else records.set(`${table} ${key}`, value);
    },
  };
  const history = new History({ clock, journal, limits: DEFAULT_LIMITS });
  const lose = (mailbox: string, message = '') => {
    const place = { mailbox, lane: 'desk', streamKey: 'van#abc#', seq: 1 };
    history.note({ ...place, fate: 'refused', remark: { code: 'full', message }, progress: 'unknown' }, ROUTES);
  };
  return { timeline, records, journal, history, lose };
}

test('the store keeps only the latest losses, however many and however wordy they are', () => {
  const { records, history, lose } = scene();
  for (let n = 1; n <= 1_500; n++) lose(`hub-${n}@north`);
  expect([records.size, [...history.losses.log][0].mailbox]).toEqual([1_000, 'hub-501@north']);
  expect(history.losses.log.isTrimmed).toBe(true);
  for (let n = 1; n <= 1_000; n++) lose(`hub-${n}@south`, '語'.repeat(5_000));
  expect([...records.values()].reduce((sum, { length }) => sum + length, 0)).toBeLessThan(MIB);
  expect([...history.losses.log].at(-1).mailbox).toBe('hub-1000@south');
});

test('losses and handovers leave the store after a week, though nothing else happens', async () => {
  const { timeline, records, history, lose } = scene();
  lose('hub@north');
  history.noteHandover({ device: 'van@north', from: 'north', to: 'south', atMs: 0, backlog: 0 });
  await timeline.advance(6.9 * DAY_MS);
  expect(records.size).toBe(2);
  await timeline.advance(0.2 * DAY_MS);
  expect([records.size, ...history.losses.log, ...history.handovers]).toEqual([0]);
});

test('a full store is given no record until it has room', async () => {
  const { timeline, records, journal, history, lose } = scene();
  journal.lackOfRoom = new Error('The disk is full.');
  lose('hub@north');
  await timeline.advance(60_000);
  expect([records.size, [...history.losses.log].length]).toEqual([0, 1]);
  journal.lackOfRoom = undefined;
  await timeline.advance(60_000);
  expect(records.size).toBe(1);
});
