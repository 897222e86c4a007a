import { expect, test } from 'vitest';
import { fleetOf } from '../dead-letters/supervised.js';
import { Files, outcomeOf, Shop, upTo } from '../device/site.js';
import { depot, numbersOf } from './rig.js';

test('a one-way call whose member throws is a dead letter, and its retry goes to whichever member is there', async () => {
  const { world, east, shop, member, starts } = await depot();
  const faulty = await member('old@south', { work: () => Promise.reject(new Error('no database')) });
  faulty.device.on('handlerError', () => {});
  await shop.tell({ n: 1 }, { until: 'consumed', affinity: 'order-1' });
  await faulty.device.close();
  const { items } = await east.deadLetters.list({ address: 'service:shop' });
  expect(items).toMatchObject([{ from: 'van@north', to: 'service:shop', cause: 'handler_threw' }]);

  const retried = [];
  await member('new@east', { work: (_, call) => void retried.push(call.retryOf) });
  world.crash('van@north');
  await east.deadLetters.retry({ all: true });
  await world.advance(1_000);
  expect(starts.at(-1)).toMatchObject({ n: 1, by: 'new@east', from: 'van@north', redelivered: false });
  expect(retried).toEqual([starts[0].id]);
  expect((await east.deadLetters.list({})).items.filter(({ retriedAs }) => !retriedAs)).toEqual([]);
});

test('a call to a mistyped service expires into a letter that never ran, and can be sent to the right one', async () => {
  const { world, north, van, member, starts } = await depot();
  await member('a@south');
  await van.stub(Shop, 'service:shoop').tell({ n: 1 }, { lease: 5_000 });
  await world.advance(10_000);
  expect((await north.deadLetters.list({})).items).toMatchObject([{ cause: 'expired', mayHaveRun: false }]);
  await north.deadLetters.retry({ all: true, to: 'service:shop' });
  await world.advance(1_000);
  expect(numbersOf(starts)).toEqual([1]);
});

test('a call that expires in a state file before it has a dispatcher is reported, and can be retried', async () => {
  const { world, north, van, shop, member, starts } = await depot({ vanOptions: { state: 'van.db' } });
  await member('a@south');
  await van.moveOut();
  await shop.tell({ n: 1 }, { lease: 5_000, until: 'queued' });
  await world.advance(10_000);
  await van.moveIn();
  await world.advance(1_000);
  expect((await north.deadLetters.list({})).items).toMatchObject([{ cause: 'expired_at_sender', to: 'service:shop' }]);
  await north.deadLetters.retry({ all: true });
  await world.advance(1_000);
  expect(numbersOf(starts)).toEqual([1]);
});

test('a request that its member cannot run is answered, and leaves no letter', async () => {
  const { north, van, member } = await depot();
  await member('a@north');
  const call = van.stub(Files, 'service:shop').resize({ data: new Uint8Array(), size: 1 });
  await expect(call).rejects.toMatchObject({ code: 'unimplemented' });
  expect((await north.deadLetters.list({})).items).toEqual([]);
});

test.each([5, 2])('only the call that kills members is set aside, after %i deaths', async (maxAttempts) => {
  const { supervise, robot, advance, letters, run } = await fleetOf();
  const finished = [];
  const members = [];
  for (const id of ['a@north', 'b@north']) {
    const program = ({ device, die, sleep }) => {
      const work = async ({ n }) => {
        await sleep(n === 3 ? 20 : 50);
        return n === 3 ? die() : finished.push(n);
      };
      return device.serve(Shop, 'shop', { tell: work, ask: work }, { service: 'shop', maxAttempts });
    };
    members.push(await supervise(id, program));
  }
  const shop = robot.stub(Shop, 'service:shop');
  const calls = upTo(8).map((n) => outcomeOf(shop.tell({ n }, { until: 'consumed' })));
  expect((await run(Promise.all(calls))).map((error) => error?.code)).toEqual(
    upTo(8).map((n) => (n === 3 ? 'aborted' : undefined)),
  );
  await advance(1_000);
  expect(finished).toEqual([0, 1, 2, 4, 5, 6, 7]);
  expect(await letters()).toMatchObject([{ n: 3, cause: 'max_attempts', attempts: maxAttempts }]);
  expect(members[0].deaths + members[1].deaths).toBe(maxAttempts);
});

test('an event that kills members is counted against the service, and those behind it go on', async () => {
  const { supervise, robot, advance, lostEvents } = await fleetOf();
  const heard = [];
  await supervise('a@north', ({ device, die }) =>
    device.subscribe('true', ({ attributes: { n } }) => (n === 1 ? die() : heard.push(n)), {
      service: 'audit',
      name: 'audit',
      concurrency: 1,
    }),
  );
  for (const n of [1, 2]) void robot.publish({ n });
  await advance(120_000);
  expect(heard).toEqual([2]);
  expect(lostEvents()).toMatchObject([{ subscriber: 'service:audit@north', setAside: 1 }]);
});
