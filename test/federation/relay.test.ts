import fc from 'fast-check';
import { expect, test } from 'vitest';
import { tableOf } from '../../mediator/features/link-filters/settings.js';
import { CIRCUIT_WINDOW_BYTES } from '../../mediator/links/circuit.js';
import { EsperantoError } from '../../shared/base/errors.js';
import { Backbone } from './backbone.js';

/** `ab` has a join b. */
function graph(edges: string, optionsOf = (_domain: string): object => ({}), backbone = new Backbone()) {
  const pairs = edges.split(' ');
  const start = (domain: string, more = {}) => {
    const join = pairs.filter(([from]) => from === domain).map(([, to]) => `${to}:1`);
    return backbone.start(domain, { join, mesh: false, ...optionsOf(domain), ...more });
  };
  const nodes = Object.fromEntries([...new Set(pairs.join(''))].sort().map((domain) => [domain, start(domain)]));
  backbone.advance(3_000);
  const cut = ([one, other]: string) => backbone.cuts.add(`${one}:1>${other}:1`).add(`${other}:1>${one}:1`);
  return { backbone, nodes, start, cut };
}

test('a line of mediators links only neighbours, and carries messages of any size from end to end in order', () => {
  const { backbone, nodes } = graph('ba cb dc');
  const { a, d } = nodes;
  expect([a.via('b'), a.via('c'), a.via('d'), d.via('a')]).toEqual(['', 'b', 'b c', 'c b']);
  expect(new Set(backbone.dials.map(({ to }) => to))).toEqual(new Set(['a:1', 'b:1', 'c:1']));

  const large = Buffer.alloc(3 * CIRCUIT_WINDOW_BYTES, 'large');
  const pipe = a.pipes.get('d')!;
  for (const [channel, bytes] of [Buffer.from('first'), large, Buffer.alloc(0)].entries()) pipe.send(bytes, channel);
  backbone.advance(1_000);
  expect(d.inbox.map(({ bytes, channel }) => [bytes.length, channel])).toEqual([
    [5, 0],
    [large.length, 1],
    [0, 2],
  ]);
  expect(d.inbox[1].bytes.equals(large)).toBe(true);
  expect([pipe.queuedBytes, nodes.b.inbox, Math.round(pipe.rttMs)]).toEqual([0, [], 60]);
  expect(Object.values(nodes).flatMap((node) => node.complaints())).toEqual([]);
});

test('two mediators behind NAT reach each other through one that both can dial', () => {
  const backbone = new Backbone();
  backbone.hidden.add('a:1').add('b:1');
  const { nodes } = graph('ah bh', undefined, backbone);
  backbone.advance(20_000);
  expect([nodes.a.via('b'), backbone.dials.map(({ to }) => to)]).toEqual(['h', ['h:1', 'h:1']]);
});

test('a mesh does not dial a mediator outside it, and reaches it all the same', () => {
  const { backbone, nodes } = graph('ba ca xa', (domain) => ({ mesh: domain !== 'x' }));
  backbone.advance(20_000);
  expect([nodes.b.via('c'), nodes.b.via('x'), nodes.x.via('c')]).toEqual(['', 'a', 'a']);
  expect(backbone.dials.filter(({ to }) => to === 'x:1')).toEqual([]);
});

test('a mediator that restarts outside the mesh is soon left alone by those that it does not join', () => {
  const { backbone, nodes, start } = graph('ba ca', () => ({ mesh: true }));
  nodes.c.mesh.close();
  const c = start('c', { mesh: false, members: nodes.c.members });
  backbone.advance(5_000);
  const dials = backbone.dials.length;
  backbone.advance(20_000);
  expect([c.via('a'), c.via('b'), backbone.dials.length]).toEqual(['', 'a', dials]);
});

test('a mesh routes round a broken link and returns to it, and the domain is never away', () => {
  const { backbone, nodes, cut } = graph('ba ca', () => ({ mesh: true }));
  const { b, c } = nodes;
  cut('bc');
  backbone.advance(7_000);
  expect([b.via('c'), c.via('b')]).toEqual(['a', 'a']);
  backbone.cuts.clear();
  backbone.advance(6_000);
  expect([b.via('c'), c.via('b')]).toEqual(['', '']);
  expect([...b.causes, ...c.causes].map((cause) => cause?.code)).toEqual(Array(4).fill('rerouted'));
});

test('a ring goes the long way round while a relay is gone, and the short way when it is back', () => {
  const { backbone, nodes, start } = graph('ab bc cd de ea');
  const { a, b } = nodes;
  expect(a.via('c')).toBe('b');
  b.mesh.close();
  backbone.advance(500);
  expect([a.via('b'), a.via('c')]).toEqual(['down', 'e d']);
  start('b', { members: b.members });
  backbone.advance(5_000);
  expect([a.via('b'), a.via('c')]).toEqual(['', 'b']);
  expect(a.causes.map((cause) => cause?.code)).toEqual([undefined, 'rerouted', 'rerouted']);
});

test('when the only relay stops, those behind it are lost within moments', () => {
  const { backbone, nodes } = graph('ba cb dc');
  nodes.c.mesh.close();
  backbone.advance(200);
  expect([nodes.a.linked(), nodes.d.linked()]).toEqual([['b'], []]);
});

test('through a relay a higher level interrupts a lower one, and nothing overtakes control', () => {
  const { backbone, nodes } = graph('ah bh');
  const pipe = nodes.a.pipes.get('b')!;
  for (const [channel, size] of [
    [10, 3_000_000],
    [0, 2_000_000],
    [1, 10],
  ])
    pipe.send(Buffer.alloc(size), channel);
  backbone.advance(5_000);
  expect(nodes.b.inbox.map(({ channel }) => channel)).toEqual([0, 1, 10]);
});

test('a destination that takes nothing holds up one window at the relay, and nobody else', () => {
  const { backbone, nodes, cut } = graph('ah bh ch');
  const [toB, toC] = [nodes.a.pipes.get('b')!, nodes.a.pipes.get('c')!];
  cut('hb');
  backbone.bytes.clear();
  toB.send(Buffer.alloc(8 * CIRCUIT_WINDOW_BYTES), 0);
  toC.send(Buffer.from('hello'), 0);
  backbone.advance(1_000);
  expect(nodes.c.texts()).toEqual(['hello']);
  expect(toB.queuedBytes).toBeGreaterThanOrEqual(8 * CIRCUIT_WINDOW_BYTES);
  expect(backbone.bytes.get('a:1>h:1')).toBeLessThan(1.1 * CIRCUIT_WINDOW_BYTES);
});

test('a moment is translated never late and barely early through relays, whose clocks drift', () => {
  const rates = { a: 1.00009, b: 1, c: 1, d: 0.99991 };
  const { backbone, nodes } = graph('ba cb dc', (domain) => ({ rate: rates[domain] }));
  const { a, d } = nodes;
  for (let step = 0; step < 100; step++) {
    backbone.advance(3_100);
    for (const [from, to] of [
      [a, d],
      [d, a],
    ]) {
      const earlyMs = to.clock.now() - from.pipes.get(to.domain)!.toPeerTime(from.clock.now());
      expect(earlyMs).toBeGreaterThanOrEqual(29.9);
      expect(earlyMs).toBeLessThan(40);
    }
  }
});

test('a passage has the filters that the mediators on it have for one another, in each direction, and their tables', () => {
  const tableFor = (domain: string) => {
    const filters = (peer: string) => [peer, { import: `${domain}<${peer}`, export: `${domain}>${peer}` }];
    return tableOf(Object.fromEntries([...'abcx'].map(filters)), domain, 1);
  };
  const { nodes } = graph('ba cb', (domain) => ({ table: tableFor(domain) }));
  const [there, back] = [
    ['a>b', 'a>c', 'b<a', 'b>c', 'c<a', 'c<b'],
    ['a<b', 'a<c', 'b<c', 'b>a', 'c>a', 'c>b'],
  ];
  expect(nodes.a.passages.get('c')!.tables).toEqual([...'cb'].map(tableFor));
  expect(nodes.c.passages.get('a')!.tables).toEqual([...'ab'].map(tableFor));
  const filtersOf = ({ outbound, inbound }) => [outbound.toSorted(), inbound.toSorted()];
  expect(filtersOf(nodes.a.passages.get('c')!)).toEqual([there, back]);
  expect(filtersOf(nodes.c.passages.get('a')!)).toEqual([back, there]);
});

test('a retired domain is not reached, used as a relay or learnt again, even while others still link to it', () => {
  let retired = '';
  const refuses = (domain: string) =>
    domain === retired ? new EsperantoError('failed_precondition', 'Retired.') : undefined;
  const { backbone, nodes } = graph('ab bc cd ax xy yz zd', (domain) => (domain === 'a' ? { refuses } : {}));
  const { a } = nodes;
  expect(a.via('d')).toBe('b c');
  a.mesh.forget((retired = 'c'));
  backbone.advance(10_000);
  expect([a.via('c'), a.via('d'), a.mesh.domains.includes('c')]).toEqual(['down', 'x y z', false]);
});

test.each(['b', 'y'])('a second %s is refused also where the first is only reached by relay', (domain) => {
  const { backbone, nodes } = graph(`${domain}h mh`);
  const second = backbone.start(domain, { address: 'second:1', join: ['m:1'], mesh: false });
  backbone.advance(10_000);
  expect([second.history, nodes.m.via(domain), nodes.m.causes]).toEqual([[], 'h', []]);
  expect(second.complaints()).toMatchObject([{ code: 'already_exists' }]);
});

test.each(['a', 'z'])('a successor of %s replaces it while it is frozen, near and far, and keeps it out', (domain) => {
  const { backbone, nodes, start } = graph(`j${domain} kj`, (own) => ({ term: own === domain ? 1 : 0 }));
  const { j, k, [domain]: first } = nodes;
  first.powerOff();
  const second = start(domain, { address: 'second:1', term: 2, members: first.members });
  backbone.advance(500);
  expect([second.via('j'), second.via('k')]).toEqual(['', 'j']);
  const woken = start(domain, { term: 1, members: first.members });
  backbone.advance(10_000);
  for (const node of [j, k]) node.pipes.get(domain)!.send(Buffer.from(node.domain), 0);
  backbone.advance(100);
  expect([second.texts(), woken.history]).toEqual([['j', 'k'], []]);
});

test('a mediator behind NAT finds the standby that took over at an address which it was told of', () => {
  const backbone = new Backbone();
  backbone.hidden.add('n:1');
  const { nodes, start } = graph('nh', (domain) => ({ term: domain === 'h' ? 1 : 0 }), backbone);
  nodes.h.mesh.setAlternates(['standby:1']);
  backbone.advance(100);
  nodes.h.powerOff();
  nodes.n.powerOff();
  start('n', { members: nodes.n.members });
  const standby = start('h', { address: 'standby:1', term: 2, members: nodes.h.members });
  backbone.advance(1_000);
  expect(standby.linked()).toEqual(['n']);
});

test('whatever fails first on whatever graph, every pair ends up with a working pipe on a shortest path', () => {
  const names = 'abcdef';
  const index = fc.nat(names.length - 1);
  const step = fc.tuple(fc.constantFrom('cut', 'heal', 'restart', 'stop', 'drop'), index, index, fc.nat(7_000));
  const shape = fc.record({
    parents: fc.array(fc.nat(), { minLength: 5, maxLength: 5 }),
    extra: fc.array(fc.tuple(index, index), { maxLength: 3 }),
    meshes: fc.subarray([...names]),
  });
  const property = fc.property(
    fc.nat(),
    shape,
    fc.array(step, { maxLength: 8 }),
    (seed, { parents, extra, meshes }, steps) => {
      const backbone = Object.assign(new Backbone(seed), { jitterMs: 100 });
      const pairs = [...parents.map((parent, at) => [at + 1, parent % (at + 1)]), ...extra.filter(([x, y]) => x !== y)];
      const edges = pairs.map(([x, y]) => names[x] + names[y]);
      const { nodes, start, cut } = graph(edges.join(' '), (domain) => ({ mesh: meshes.includes(domain) }), backbone);
      for (const [action, one, other, waitMs] of steps) {
        const node = nodes[names[one]];
        if (action === 'cut') cut(names[one] + names[other]);
        else if (action === 'heal') backbone.cuts.clear();
        else if (action === 'drop') node.pipes.get(names[other])?.close();
        else {
          if (action === 'stop') node.mesh.close();
          node.powerOff();
          nodes[node.domain] = start(node.domain, { members: node.members });
        }
        backbone.advance(waitMs);
      }
      backbone.cuts.clear();
      backbone.advance(30_000);
      for (const node of Object.values(nodes))
        for (const pipe of node.pipes.values()) pipe.send(Buffer.from(node.domain), 0);
      backbone.advance(1_000);

      const adjacent = (x: string, y: string) =>
        edges.includes(x + y) || edges.includes(y + x) || (meshes.includes(x) && meshes.includes(y));
      for (const node of Object.values(nodes)) {
        expect(node.texts().sort().join('')).toBe(names.replace(node.domain, ''));
        const hops = new Map([[node.domain, 0]]);
        for (const [x, count] of hops)
          for (const y of names) if (!hops.has(y) && adjacent(x, y)) hops.set(y, count + 1);
        for (const [other, { via }] of node.passages) expect(via.length + 1).toBe(hops.get(other));
      }
    },
  );
  fc.assert(property, { seed: 1, numRuns: 12 });
});
