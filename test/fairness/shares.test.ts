import { expect, onTestFinished, test, vi } from 'vitest';
import { Lane } from '../../mediator/queues/lane.js';
import { KnownRows } from '../../mediator/queues/known-rows.js';
import { fleetOf } from '../dead-letters/supervised.js';
import { recorder, Shop, upTo } from '../device/site.js';

const LIMIT = 40;

async function scene(limits) {
  const fleet = await fleetOf({ limits });
  /** Writes until it is refused, and resolves to how many were taken. */
  async function flood(device, write, most = Infinity) {
    for (let n = 0; n < most; n++) {
      const refusal = await fleet.run(
        write(device, n).then(
          () => undefined,
          (error) => error,
        ),
      );
      if (refusal === undefined) continue;
      expect(refusal.code).toBe('resource_exhausted');
      return n;
    }
    return most;
  }
  return { ...fleet, flood };
}

const tell = (address: string) => (device, n) => device.stub(Shop, address).tell({ n });

test.each([
  ['a mailbox', { mailboxTuples: LIMIT }, 'north', tell('hub@north/shop')],
  ['a mailbox in another domain', { mailboxTuples: LIMIT }, 'south', tell('hub@north/shop')],
  ["a service's mailbox", { mailboxTuples: LIMIT }, 'north', tell('service:shop')],
  ['the queues', { queues: LIMIT }, 'north', (device, n) => tell(`hub@north/${device.id[0]}${n}`)(device, n)],
  [
    'the shared space',
    { spaceTuples: LIMIT },
    'north',
    (device, n) => device.space.write({ to: 'space:north', params: { n } }),
  ],
  [
    'the retained events',
    { retainedEvents: LIMIT },
    'north',
    (device, n) => device.publish({ n }, { retain: `${device.id} ${n}` }),
  ],
])('when one sender has filled %s, others get in, up to a quarter more', async (_, limits, domain, write) => {
  const { connect, flood } = await scene(limits);
  const taken = [];
  for (const name of 'abcdefgh') taken.push(await flood(await connect(`${name}@${domain}`), write));
  expect(taken[0]).toBe(LIMIT);
  expect(taken[1]).toBeGreaterThanOrEqual(LIMIT / 8);
  expect(taken[2]).toBeGreaterThan(0);
  expect(taken.reduce((sum, count) => sum + count)).toBe(1.25 * LIMIT);
});

test('when one sender has filled the store, others get in, and it stays within its limit', async () => {
  const storeBytes = 2 ** 20;
  const { fleet, connect, flood } = await scene({ storeBytes });
  const params = { data: new Uint8Array(10_000) };
  const write = (device) => device.space.write({ to: `away-${device.id}/jobs`, params });
  const taken = [];
  for (const name of 'abc') taken.push(await flood(await connect(`${name}@north`), write));
  expect(taken.map((count) => count > 4)).toEqual([true, true, true]);
  expect([taken[0] >= 80, fleet.storeOf('north').bytes <= storeBytes]).toEqual([true, true]);
});

test('every call that a full mailbox took runs, in the order of its sender, after a crash too', async () => {
  const { fleet, start, connect, run, advance, flood } = await scene({ mailboxTuples: LIMIT });
  const [filler, other, third] = [await connect('a@north'), await connect('b@south'), await connect('c@south')];
  const taken = [await flood(filler, tell('hub@north/shop')), await flood(other, tell('hub@north/shop'), 2)];
  fleet.crash('north');
  await start('north');
  await advance(10_000);
  taken.push(await flood(third, tell('hub@north/shop'), 2));
  const ran = { 'a@north': [], 'b@south': [], 'c@south': [] };
  const hub = await connect('hub@north');
  await run(hub.serve(Shop, 'shop', recorder(({ n }, { from }) => ran[from].push(n)).handlers));
  await advance(10_000);
  expect([taken, Object.values(ran)]).toEqual([[LIMIT, 2, 2], taken.map(upTo)]);
});

test('a light sender goes on getting in for as long as a flood keeps a slow receiver full', async () => {
  const { supervise, connect, advance, flood } = await scene({ mailboxTuples: LIMIT });
  await supervise('hub@north', ({ device, sleep }) =>
    device.serve(Shop, 'shop', recorder(() => sleep(500)).handlers, { concurrency: 1 }),
  );
  const [filler, light] = [await connect('filler@north'), await connect('light@north')];
  for (const _ of upTo(30)) {
    await flood(filler, tell('hub@north/shop'));
    expect(await flood(light, tell('hub@north/shop'), 1)).toBe(1);
    await advance(10_000);
  }
});

test("one publisher's flood does not cost an absent subscriber another's events", async () => {
  const { connect, run, advance, robot } = await scene({ mailboxTuples: LIMIT });
  const [hub, other, got] = [await connect('hub@north'), await connect('other@north'), []];
  await run(hub.subscribe('n >= 0', ({ attributes }) => void got.push(attributes.n)));
  await run(hub.moveOut());
  for (const n of upTo(2 * LIMIT)) await run(robot.publish({ n }));
  await advance(1_000);
  await run(other.publish({ n: 1_000 }));
  await run(hub.moveIn());
  await advance(2_000);
  expect(got.toSorted((a, b) => a - b)).toEqual([...upTo(LIMIT), 1_000]);
});

test('calls that wait for many unserved peers are asked after at a fixed rate, and none looks at the others', async () => {
  const { connect, run, advance } = await scene({});
  const [sender, peers] = [await connect('sender@north'), 1_000];
  await connect('hub@north');
  const [counts, inquiries] = [vi.spyOn(Lane.prototype, 'count', 'get'), vi.spyOn(KnownRows.prototype, 'lacking')];
  onTestFinished(() => [counts, inquiries].forEach((spy) => spy.mockRestore()));
  await run(Promise.all(upTo(peers).map((n) => tell(`hub@north/peer-${n}`)(sender, n))));
  expect(counts.mock.calls.length).toBeLessThan(50 * peers);
  for (const _ of upTo(60)) {
    const before = inquiries.mock.calls.length;
    await advance(1_000);
    expect(inquiries.mock.calls.length - before).toBeLessThanOrEqual(50);
  }
  expect(new Set(inquiries.mock.contexts).size).toBe(peers);
});
