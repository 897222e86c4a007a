import { describe, expect, test } from 'vitest';
import { depot } from '../services/rig.js';
import { answersOf, eventsOf, gate, outcomeOf, recorder, Shop, smallSite } from './site.js';

const ONE = { concurrency: 1 };
const STATE = { state: 'state.db' };

/** Handlers that give everything back until the database is up. Each run is noted as `N` or `N again`. */
function outage(delayMs = 1_000) {
  const db = { isUp: false, runs: [], saved: [] };
  const handle = ({ n }, call) => {
    db.runs.push(`${n}${call.redelivered ? ' again' : ''}`);
    if (db.isUp) db.saved.push(n);
    else call.retryAfter(delayMs);
  };
  return Object.assign(db, { handle, handlers: recorder(handle).handlers });
}

describe.each([
  ['without a state file', {}],
  ['with a state file', STATE],
])('%s', (_, options) => {
  test('a call comes again, marked, while those behind it and its sender wait', async () => {
    const { world, north, hub, shop } = await smallSite(options);
    const db = outage();
    await hub.serve(Shop, 'shop', db.handlers, { ...ONE, maxAttempts: 1 });
    const consumed = shop.tell({ n: 1 }, { until: 'consumed' }).finally(() => db.runs.push('consumed'));
    await shop.tell({ n: 2 });
    await world.advance(2_500);
    expect(db.runs).toEqual(['1', '1 again', '1 again']);
    db.isUp = true;
    await consumed;
    expect(db.runs.slice(3)).toEqual(['1 again', '2', 'consumed']);
    expect((await north.deadLetters.list({})).items).toEqual([]);
  });

  test.each(['crash', 'close', 'handover', 'serving again'])('a %s during the wait loses nothing', async (trouble) => {
    const { world, hub, shop } = await smallSite(options);
    const db = outage(20_000);
    const server = await hub.serve(Shop, 'shop', db.handlers, ONE);
    for (const n of [1, 2]) await shop.tell({ n });
    await world.advance(1_000);
    const before = world.now;
    if (trouble === 'close') await hub.close();
    if (trouble === 'serving again') await server.close();
    expect(world.now - before).toBeLessThan(500);
    db.isUp = true;
    if (trouble === 'handover') await hub.moveIn((await world.mediator('east')).address);
    else
      await (trouble === 'serving again' ? hub : await world.restart('hub@north')).serve(
        Shop,
        'shop',
        db.handlers,
        ONE,
      );
    await world.advance(60_000);
    expect(db.runs.slice(0, 2)).toEqual(['1', '1 again']);
    expect(db.saved).toEqual([1, 2]);
  });

  test('crashes during the wait are not deaths in the call', async () => {
    const { world, hub, shop } = await smallSite(options);
    const db = outage(20_000);
    const serving = { ...ONE, maxAttempts: 2 };
    await hub.serve(Shop, 'shop', db.handlers, serving);
    await shop.tell({ n: 1 });
    for (let crashes = 1; crashes <= 5; crashes++) {
      await world.advance(2_000);
      db.isUp = crashes === 5;
      await (await world.restart('hub@north')).serve(Shop, 'shop', db.handlers, serving);
    }
    await world.advance(2_000);
    expect(db.saved).toEqual([1]);
  });

  test('a named subscription gets its event again, also after a restart, and another gets it once', async () => {
    const { world, hub, robot } = await smallSite(options);
    const [db, others] = [outage(), []];
    const subscribe = (device) =>
      device.subscribe('n > 0', (event) => db.handle(event.attributes, event), { ...ONE, name: 'log' });
    await subscribe(hub);
    await hub.subscribe('n > 0', ({ attributes, redelivered }) => void others.push([attributes.n, redelivered]));
    for (const n of [1, 2]) await robot.publish({ n }, { retain: `unit-${n}` });
    await world.advance(1_500);
    expect(db.runs).toEqual(['1', '1 again']);
    expect(others).toEqual([
      [1, false],
      [2, false],
    ]);
    db.isUp = true;
    await subscribe(await world.restart('hub@north'));
    await world.advance(5_000);
    expect([db.runs[2], db.saved]).toEqual(['1 again', [1, 2]]);
  });

  test('at the end of its lease a call is a dead letter that may have run, and the next starts', async () => {
    const { world, north, hub, shop } = await smallSite(options);
    const db = outage(3_600_000);
    await hub.serve(Shop, 'shop', db.handlers, ONE);
    await shop.tell({ n: 1 }, { lease: 5_000 });
    await world.advance(100);
    const waiting = outcomeOf(shop.tell({ n: 2 }, { lease: 8_000, until: 'consumed' }));
    expect(await waiting).toMatchObject({ code: 'deadline_exceeded', mayHaveRun: true });
    await world.advance(10_000);
    expect(db.runs).toEqual(['1', '2']);
    const { items } = await north.deadLetters.list({});
    expect(items.map(({ cause, mayHaveRun }) => [cause, mayHaveRun])).toEqual([
      ['expired', true],
      ['expired', true],
    ]);
  });
});

test('an event whose lease ends is counted', async () => {
  const { world, north, hub, robot } = await smallSite();
  await hub.subscribe('true', (event) => event.retryAfter(1_000 * structuredClone(event).attributes.n));
  await robot.publish({ n: 1 }, { lease: 5_000 });
  await world.advance(10_000);
  expect(north.counters().expired).toBe(1);
});

test('notifications and group calls come again, and their roll-out waits for the run that succeeds', async () => {
  const { world, hub, robot } = await smallSite();
  const db = outage();
  const server = await hub.serve(Shop, 'shop', db.handlers, { groups: ['all'] });
  await robot.listen(Shop, 'hub@north/shop', db.handlers);
  await world.advance(1_000);
  const settled = [];
  const calls = [
    server.clients.announce({ n: 1 }, { until: 'consumed' }),
    robot.stub(Shop, 'group:all').tell({ n: 2 }, { until: 'consumed' }),
  ].map((call) => call.finally(() => settled.push(db.isUp)));
  await server.clients.announce({ n: 3 });
  await world.advance(2_500);
  db.isUp = true;
  await Promise.all(calls);
  await world.advance(1_000);
  expect([settled, db.saved.sort()]).toEqual([
    [true, true],
    [1, 2, 3],
  ]);
});

test('cancelling or replacing a call ends its wait, and urgent calls never wait for it', async () => {
  const { world, hub, robot, shop } = await smallSite();
  const db = outage(3_600_000);
  await hub.serve(Shop, 'shop', db.handlers, ONE);
  await shop.tell({ n: 1 }, { key: 'first' });
  await shop.tell({ n: 2 }, { replace: 'position' });
  await shop.tell({ n: 9 }, { priority: 'urgent' });
  await world.advance(1_000);
  expect(db.runs).toEqual(['1', '9']);
  expect(await robot.cancel('first')).toEqual({ mayHaveRun: true });
  await world.advance(1_000);
  db.isUp = true;
  await shop.tell({ n: 3 }, { replace: 'position', until: 'consumed' });
  expect(db.runs).toEqual(['1', '9', '2', '3']);
});

test('a handler may give back and throw, which is reported and makes no letter', async () => {
  const { world, north, hub, robot, shop } = await smallSite();
  const errors = eventsOf(hub, 'handlerError');
  const work = async (_, { redelivered, retryAfter, signal }) => {
    if (redelivered || signal.aborted) return;
    retryAfter(0);
    throw new Error('The database is down.');
  };
  await hub.serve(Shop, 'shop', recorder(work).handlers);
  await hub.space.subscribe({ to: 'hub@north' }, work);
  await shop.tell({ n: 1 }, { until: 'consumed' });
  await robot.space.write({ to: 'hub@north', params: { n: 2 } }, { until: 'consumed' });
  await world.advance(1_000);
  expect([errors.length, (await north.deadLetters.list({})).items]).toEqual([2, []]);
});

test('what a handler gives back after its subscription was closed goes to the next of that name', async () => {
  const { world, hub, robot } = await smallSite();
  const [{ opened, open }, db] = [gate(), outage()];
  const first = await hub.subscribe('true', (event) => opened.then(() => event.retryAfter(10)), { name: 'log' });
  await robot.publish({ n: 1 });
  await world.advance(1_000);
  await first.close();
  db.isUp = true;
  await hub.subscribe('true', (event) => db.handle(event.attributes, event), { name: 'log' });
  open();
  await world.advance(1_000);
  expect(db.runs).toEqual(['1 again']);
});

test('a request, a roll call, a shared space, a bad time and a late call are refused with a remedy', async () => {
  const { world, hub, robot, shop } = await smallSite();
  const errors = eventsOf(hub, 'handlerError');
  robot.on('handlerError', () => {});
  let kept;
  const { handlers } = recorder(({ n }, call) =>
    n === 0 ? void (kept = call) : call.retryAfter([5, -1, NaN, '5s'][n - 1]),
  );
  const server = await hub.serve(Shop, 'shop', handlers);
  await robot.listen(Shop, 'hub@north/shop', handlers);
  await expect(shop.ask({ n: 1 })).rejects.toThrow('retryAfter is for one-way calls and events. Throw');
  expect(await answersOf(server.clients.poll({ n: 1 }))).toMatchObject([{ error: { code: 'failed_precondition' } }]);
  for (const n of [2, 3, 4, 0]) await shop.tell({ n }, { until: 'consumed' });
  expect(errors.filter(({ error }) => error.message.includes('Give milliseconds, 0 or more'))).toHaveLength(3);
  expect(() => kept.retryAfter(5)).toThrow('after the handler had ended');
  await hub.space.subscribe({ to: 'space:north' }, (_, call) => call.retryAfter(5));
  await robot.space.write({ to: 'space:north', params: {} });
  await world.advance(1_000);
  expect(errors.at(-1).error.message).toContain('Use claim');
});

describe('at a service', () => {
  const storyOf = (starts) => starts.map(({ n, redelivered }) => `${n}${redelivered ? ' again' : ''}`);

  test('a call comes again in order, more often than maxAttempts', async () => {
    const { world, shop, starts, member } = await depot();
    const work = (n, call) => (n === 2 && starts.length < 6 ? (call.retryAfter(5_000), 0) : 0);
    await member('a@north', { work, ...ONE, maxAttempts: 2 });
    await member('b@north', { work, ...ONE, maxAttempts: 2 });
    const before = world.now;
    await Promise.all([1, 2, 3, 4].map((n) => shop.tell({ n }, { until: 'consumed' })));
    expect(storyOf(starts)).toEqual(['1', '2', '2 again', '2 again', '2 again', '2 again', '3', '4']);
    expect((world.now - before) / 20_000).toBeCloseTo(1, 1);
  });

  test.each(['device', 'server'])('a member that closes its %s leaves the call to another at once', async (what) => {
    const { world, shop, starts, member } = await depot();
    const first = await member('a@north', { work: (_, call) => call.retryAfter(3_600_000), maxAttempts: 1 });
    await shop.tell({ n: 1 });
    await world.advance(1_000);
    await member('b@north', { maxAttempts: 1 });
    await first[what].close();
    await world.advance(1_000);
    expect(storyOf(starts)).toEqual(['1', '1 again']);
  });

  test('a cancelled or replaced call does not come again, and an expired one is a letter', async () => {
    const { world, north, van, shop, starts, member } = await depot();
    await member('a@north', { work: (n, call) => void (n !== 3 && call.retryAfter(2_000)), ...ONE });
    await shop.tell({ n: 1 }, { key: 'first' });
    await world.advance(500);
    await van.cancel('first');
    await shop.tell({ n: 2 }, { replace: 'position' });
    await world.advance(500);
    await shop.tell({ n: 3 }, { replace: 'position', until: 'consumed' });
    await shop.tell({ n: 4 }, { lease: 3_000 });
    await world.advance(10_000);
    expect(storyOf(starts)).toEqual(['1', '2', '3', '4', '4 again']);
    expect((await north.deadLetters.list({})).items).toMatchObject([{ cause: 'expired', mayHaveRun: true }]);
  });
});
