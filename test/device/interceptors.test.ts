import { describe, expect, test } from 'vitest';
import { EsperantoError } from '../../device/index.js';
import { answersOf, eventsOf, outcomeOf, recorder, Shop, smallSite, upTo } from './site.js';

/** Each of the six styles once. Handlers note their `call.metadata`. */
async function useEveryStyle({ world, hub, robot, shop }, options = {}) {
  const seen = [];
  const note = (_, call) => seen.push(call.metadata);
  const { clients } = await hub.serve(Shop, 'shop', recorder(note).handlers);
  await robot.listen(Shop, '*', recorder(note).handlers);
  await robot.subscribe('true', (event) => seen.push(event.metadata));
  for (const to of ['robot@south', 'space:south']) await robot.space.subscribe({ to }, note);
  const consumed = { until: 'consumed', ...options };
  await shop.ask({ n: 1 }, options);
  await shop.tell({ n: 2 }, consumed);
  await clients.announce({ n: 3 }, consumed);
  await world.run(answersOf(clients.poll({ n: 4 }, options)));
  await hub.publish({ n: 5 }, consumed);
  await hub.space.write({ to: 'robot@south', params: { n: 6 } }, consumed);
  await hub.space.write({ to: 'space:south', params: { n: 7 } }, consumed);
  await world.advance(200);
  return seen;
}

describe('metadata', () => {
  const metadata = { tenant: '\uFEFFcafé 🙂\r\n', 'X-Empty': '', constructor: 'c' };

  test('reaches the handlers of every style exactly', async () => {
    const seen = await useEveryStyle(await smallSite(), { metadata: { ...metadata, unset: undefined } });
    expect(seen).toEqual(upTo(7).map(() => metadata));
  });

  test('survives a cancelled predecessor, power cuts on the way, a handover and retention', async () => {
    const { world, north, hub } = await smallSite();
    const cart = await world.connect({ id: 'cart@south', state: 'cart.db' });
    await cart.moveOut();
    const stop = new AbortController();
    const cancelled = cart.stub(Shop, 'hub@north/shop').tell({ n: 0 }, { signal: stop.signal });
    const options = { metadata, until: 'queued' };
    await cart.stub(Shop, 'hub@north/shop').tell({ n: 1 }, options);
    stop.abort();
    await outcomeOf(cancelled);
    await cart.publish({ n: 2 }, { ...options, retain: 'door' });
    await cart.space.write({ to: 'space:north', params: { n: 3 } }, options);
    world.powerCut('cart@south');
    await (await world.restart('cart@south')).moveIn(north.address);
    await world.advance(1_000);
    world.crash('cart@south');
    world.powerCut('north');
    await world.restart('north');
    await hub.moveIn((await (world.crash('south'), world.restart('south'))).address);

    const seen = [];
    await hub.serve(Shop, 'shop', recorder(({ n }, call) => (seen[n] = call.metadata)).handlers);
    await world.advance(5_000);
    await hub.subscribe('true', (event) => (seen[2] = event.retained && event.metadata));
    seen[3] = (await hub.space.take({ to: 'space:north' }, { timeout: 5_000 })).metadata;
    await world.advance(1_000);
    expect(seen).toEqual([undefined, metadata, metadata, metadata]);
  });

  test('is checked before anything is sent, and counts towards the outbox', async () => {
    const { robot, shop } = await smallSite({ limits: { outboxBytes: 16_000 } });
    const send = (given) => outcomeOf(shop.tell({ n: 1 }, { metadata: given, until: 'queued' }));
    const entries = (count: number) => Object.fromEntries(upTo(count).map((n) => [`k${n}`, '']));
    const misfits = [null, 'a=b', ['a'], new Map([['a', 'b']]), { a: 1 }, { a: '\ud800' }, { '': 'a' }, { 'a b': 'c' }];
    for (const misfit of [...misfits, JSON.parse('{"__proto__":"a"}'), { ['k'.repeat(129)]: '' }])
      expect(await send(misfit)).toMatchObject({ code: 'invalid_argument', mayHaveRun: false });
    for (const large of [entries(65), { a: 'é'.repeat(8_192) }])
      expect((await send(large)).message).toMatch(/limits are 64 and 16384/);
    await robot.moveOut();
    expect([await send(entries(64)), await send({ a: 'x'.repeat(16_383) })]).toEqual([undefined, undefined]);
    expect((await send({})).message).toMatch(/outbox is full/);
  });
});

describe('an interceptor', () => {
  const denial = new EsperantoError('permission_denied', 'Not you.', { mayHaveRun: true });
  const refuse = () => {
    throw denial;
  };

  test('sees both ends of every style, adds metadata and hears each outcome', async () => {
    const ended = { outgoing: [], incoming: [] };
    const interceptor = {
      outgoing(call) {
        call.setMetadata('style', call.style);
        return { ended: (outcome) => ended.outgoing.push({ ...call, outcome }) };
      },
      incoming: (call) => ({ ended: (outcome) => ended.incoming.push({ ...call, outcome }) }),
    };
    const seen = await useEveryStyle(await smallSite({ interceptors: [interceptor] }), { metadata: { own: '1' } });
    const styles = ['reqres', 'oneway', 'notify', 'solres', 'event', 'tuple', 'tuple'];
    expect(seen).toEqual(styles.map((style) => ({ own: '1', style })));
    expect(ended.incoming).toMatchObject(
      ended.outgoing.map(({ device: _, key: _key, setMetadata: _set, outcome: _outcome, ...same }) => same),
    );
    expect(ended.outgoing.map(({ from, to, source, method, args }) => [from, to, source, method, args.n])).toEqual([
      ['robot@south', 'hub@north/shop', '', 'ask', 1],
      ['robot@south', 'hub@north/shop', '', 'tell', 2],
      ['hub@north', '', 'hub@north/shop', 'announce', 3],
      ['hub@north', '', 'hub@north/shop', 'poll', 4],
      ['hub@north', '', '', '', 5],
      ['hub@north', 'robot@south', '', '', 6],
      ['hub@north', 'space:south', '', '', 7],
    ]);
    expect([ended.outgoing[0].outcome, ended.outgoing[3].outcome]).toMatchObject([
      { ok: true, value: 1 },
      { ok: true, value: { complete: true, answers: [{ from: 'robot@south', value: { answer: 4 } }] } },
    ]);
    expect(() => ended.outgoing[0].setMetadata('late', '')).toThrow(/too late/);
  });

  test.each(['outgoing', 'incoming'])('refuses an %s call, which has not run, and later ones go on', async (hook) => {
    const heard = [];
    const interceptors = [
      { [hook]: () => ({ ended: ({ ok }) => heard.push(ok) }) },
      { [hook]: ({ args }) => (args.n === 1 ? refuse() : undefined) },
    ];
    const { world, hub, shop } = await smallSite({ interceptors });
    const { ran, handlers } = recorder();
    await hub.serve(Shop, 'shop', handlers);
    const outcomes = await world.run(Promise.all(upTo(3).map((n) => outcomeOf(shop.ask({ n })))));
    expect(outcomes).toMatchObject([0, { code: 'permission_denied', message: 'Not you.', mayHaveRun: false }, 4]);
    expect([ran, heard.sort()]).toEqual([
      [0, 2],
      [false, true, true],
    ]);
  });

  test('cannot say of a call that may have run that it has not', async () => {
    const refusing = { outgoing: false, incoming: upTo(0) };
    const interceptor = {
      outgoing: () => (refusing.outgoing ? refuse() : undefined),
      incoming: () => (refusing.incoming.shift() ? refuse() : undefined),
    };
    const { world, hub, robot, shop } = await smallSite({ interceptors: [interceptor] });
    const { clients } = await hub.serve(Shop, 'shop', recorder(({ n }) => n || new Promise(() => {})).handlers);
    const uncertain = { code: 'permission_denied', mayHaveRun: true };

    await shop.ask({ n: 1 }, { key: 'order-1' });
    refusing.outgoing = true;
    expect(await outcomeOf(shop.ask({ n: 1 }, { key: 'order-1' }))).toMatchObject(uncertain);
    refusing.outgoing = false;

    for (const server of ['*', 'hub@north/shop']) await robot.listen(Shop, server, recorder().handlers);
    refusing.incoming = [1, 0];
    expect(await world.run(answersOf(clients.poll({ n: 1 })))).toMatchObject([{ error: uncertain }]);

    const interrupted = outcomeOf(shop.ask({ n: 0 }));
    await world.advance(500);
    world.crash('hub@north');
    refusing.incoming = [1];
    await (await world.restart('hub@north')).serve(Shop, 'shop', recorder().handlers);
    expect(await world.run(interrupted)).toMatchObject(uncertain);
  });

  test('that would wait, or that fails, refuses the call and never starts its handler late', async () => {
    const hooks = [
      () => Promise.reject(denial),
      () => ({ around: (run) => void Promise.resolve().then(run) }),
      () => JSON.parse('{'),
      () => ({ around: (run) => (run(), run()) }),
    ];
    const { world, hub, shop } = await smallSite({ interceptors: [{ incoming: ({ args }) => hooks[args.n]() }] });
    const failures = eventsOf(hub, 'handlerError');
    const { ran, handlers } = recorder();
    await hub.serve(Shop, 'shop', handlers);
    const outcomes = await world.run(Promise.all(upTo(4).map((n) => outcomeOf(shop.ask({ n })))));
    expect(outcomes).toMatchObject([...upTo(3).map(() => ({ code: 'internal', mayHaveRun: false })), 6]);
    expect([ran, failures.length]).toEqual([[3], 3]);

    for (const interceptors of [
      {},
      [null],
      [() => {}],
      [{ outgoin() {} }],
      [{ outgoing() {}, incomming() {} }],
      [{ incoming: 1 }],
      [{ async outgoing() {} }],
    ])
      expect((await outcomeOf(world.connect({ id: 'cart@north', interceptors }))).code).toBe('invalid_argument');
  });

  test('hears of a result that cannot be sent, a roll call that is left, and a refused event', async () => {
    const heard = [];
    const observe = (call) => ({ ended: (outcome) => heard.push([call.device, outcome.error?.code]) });
    const guard = { incoming: ({ style }) => (style === 'event' ? refuse() : undefined) };
    const { world, hub, shop } = await smallSite({ interceptors: [guard, { outgoing: observe, incoming: observe }] });
    const failures = eventsOf(hub, 'handlerError');
    const { clients } = await hub.serve(Shop, 'shop', recorder(() => 'no number').handlers);
    await outcomeOf(shop.ask({ n: 1 }));
    await clients.poll({ n: 1 })[Symbol.asyncIterator]().return();
    expect(heard).toEqual([
      ['hub@north', 'internal'],
      ['robot@south', 'internal'],
      ['hub@north', undefined],
    ]);
    await hub.subscribe('true', () => failures.push('ran'));
    await hub.publish({ n: 1 });
    await world.advance(100);
    expect(failures).toMatchObject([{ error: { code: 'permission_denied' } }]);
  });
});
