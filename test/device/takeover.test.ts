import { describe, expect, test } from 'vitest';
import { eventsOf, gate, openShop, outcomeOf, recorder, Shop, site } from './site.js';

describe.each([
  ['the same mediator', 'north'],
  ['another mediator', 'south'],
])('a second process with the id, at %s', (_, where) => {
  async function rivals(options = {}) {
    const scene = await openShop(options);
    const start = (more) => scene.world.connect({ id: 'hub@north', mediators: [scene[where].address], ...more });
    return { ...scene, start };
  }

  test('replaces the first, which closes for good, and is offered its unfinished call', async () => {
    let first;
    const { world, hub, shop, start } = await rivals({ work: (_, call) => ((first = call), gate().opened) });
    const answer = outcomeOf(shop.ask({ n: 1 }));
    const pending = outcomeOf(hub.stub(Shop, 'ghost@north/shop').ask({ n: 0 }));
    await world.advance(500);
    const second = await start({});
    const calls = [];
    await second.serve(Shop, 'shop', recorder((_, call) => (calls.push(call), 7)).handlers);
    expect(await answer).toBe(7);
    expect(calls.map(({ id, redelivered }) => [id, redelivered])).toEqual([[first.id, true]]);
    expect([(await pending).code, first.signal.aborted]).toEqual(['aborted', true]);
    await world.advance(60_000);
    expect([hub.status, second.status]).toMatchObject([
      { state: 'closed', reason: 'superseded' },
      { state: 'connected' },
    ]);
  });

  test("with 'fail', is refused and disturbs nothing", async () => {
    const { world, hub, shop, start } = await rivals();
    const statuses = eventsOf(hub, 'status');
    const error = await outcomeOf(start({ takeover: 'fail' }));
    expect(error).toMatchObject({ code: 'already_exists', message: expect.stringContaining('in domain north') });
    await world.advance(20_000);
    expect([await shop.ask({ n: 1 }), statuses]).toEqual([2, []]);
    await hub.close();
    await world.advance(100);
    expect((await start({ takeover: 'fail' })).status.state).toBe('connected');
  });

  test("with 'wait', stands by through the first one's handovers, and serves once it has closed", async () => {
    const { world, hub, east, north, shop, ran, start } = await rivals();
    const standby = await start({ takeover: 'wait', wait: false });
    const spare = recorder();
    await standby.serve(Shop, 'shop', spare.handlers);
    for (const [n, next] of [east, north].entries()) {
      await world.advance(60_000);
      await hub.moveIn(next.address);
      await shop.ask({ n });
    }
    expect(standby.status).toMatchObject({ state: 'connecting', reason: 'standby' });
    await hub.close();
    await shop.ask({ n: 2 }, { timeout: 1_000 });
    expect([ran, spare.ran]).toEqual([[0, 1], [2]]);
  });

  test("with 'wait', takes over from one that has lost the network, which then stays out", async () => {
    const { world, hub, start } = await rivals();
    const standby = outcomeOf(start({ takeover: 'wait' }));
    await world.advance(60_000);
    await hub.moveOut();
    const second = await standby;
    await outcomeOf(hub.moveIn());
    await world.advance(20_000);
    expect([hub.status.reason, second.status.state]).toEqual(['superseded', 'connected']);
  });

  test("with 'wait' and a timeout, gives up and says why", async () => {
    const { start } = await rivals();
    expect(await outcomeOf(start({ takeover: 'wait', timeout: 20_000 }))).toMatchObject({
      code: 'deadline_exceeded',
      message: expect.stringContaining('still connected as hub@north after 20s'),
    });
  });
});

test('of two standbys at two mediators, exactly one ends up with the id', async () => {
  const { world, hub, south, east } = await site();
  const standbys = [];
  for (const { address } of [south, east])
    standbys.push(await world.connect({ id: hub.id, mediators: [address], takeover: 'wait', wait: false }));
  await world.advance(5_000);
  await hub.close();
  await world.advance(60_000);
  expect(standbys.map(({ status }) => status.reason ?? status.state).sort()).toEqual(['connected', 'standby']);
});
