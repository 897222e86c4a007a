import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Backbone, linkedPair } from './backbone.js';

test('a newcomer names any one mediator, and all link to all', () => {
  const { backbone, north, south } = linkedPair();
  const east = backbone.start('east', { join: [south.address] });
  expect(east.mesh.joined).toBe(false);
  backbone.advance(500);

  expect([north, south, east].map((node) => node.linked().join())).toEqual(['east,south', 'east,north', 'north,south']);
  expect(east.mesh.joined).toBe(true);
  expect([...east.mesh.domains].sort()).toEqual(['north', 'south']);
  expect(north.members).toContainEqual(expect.objectContaining({ domain: 'east', address: east.address }));
  expect([north, south, east].flatMap((node) => node.complaints())).toEqual([]);
});

test('mediators that all dial each other at once get one pipe a pair, and then stop dialling', () => {
  for (let seed = 0; seed < 30; seed++) {
    const backbone = new Backbone(seed);
    backbone.jitterMs = 10 * seed;
    const domains = ['a', 'b', 'c', 'd'];
    const nodes = domains.map((domain) => backbone.start(domain, { join: domains.map((other) => `${other}:1`) }));
    backbone.advance(5_000);
    const dials = backbone.dials.length;
    backbone.advance(20_000);

    for (const node of nodes) {
      expect(node.history.sort()).toEqual(domains.filter((d) => d !== node.domain).map((d) => `linked ${d}`));
      expect(node.mesh.joined).toBe(true);
    }
    expect(backbone.dials).toHaveLength(dials);
  }
});

test('a mediator that starts before the one it joins keeps trying, at least every 3 s, and warns once', () => {
  const backbone = new Backbone();
  const south = backbone.start('south', { join: ['north:1'] });
  backbone.advance(60_000);
  const gaps = backbone.dials.slice(1).map(({ atMs }, index) => atMs - backbone.dials[index].atMs);
  expect(Math.max(...gaps)).toBeLessThanOrEqual(3_000);
  expect(Math.min(...gaps.slice(6))).toBeGreaterThanOrEqual(1_500);
  expect(south.mesh.joined).toBe(false);
  expect(south.complaints()).toMatchObject([{ address: 'north:1', cause: 'Nothing listens at north:1.' }]);

  backbone.start('north');
  backbone.advance(3_100);
  expect(south.linked()).toEqual(['north']);
  expect(south.mesh.joined).toBe(true);
});

test('an outage of the mediator that was joined is one warning', () => {
  const { backbone, north, south } = linkedPair();
  north.mesh.close();
  backbone.advance(30_000);
  expect(south.complaints()).toMatchObject([{ peer: 'north', message: expect.stringContaining('Cannot reach') }]);
});

test('a mediator that restarts alone still knows the federation that it joined', () => {
  const { backbone, north, south } = linkedPair();
  north.powerOff();
  south.powerOff();
  const { mesh } = backbone.start('south', { join: [north.address], members: south.members });
  expect([mesh.joined, mesh.domains]).toEqual([true, ['north']]);
});

test.each(['north', 'south'] as const)('%s restarts after a power cut, and its old pipe closes first', (domain) => {
  const pair = linkedPair();
  const [before, other] = domain === 'north' ? [pair.north, pair.south] : [pair.south, pair.north];
  before.powerOff();
  const after = pair.backbone.start(domain, { members: before.members });
  pair.backbone.advance(500);

  expect(other.history).toEqual([`linked ${domain}`, `closed ${domain}`, `linked ${domain}`]);
  expect(after.linked()).toEqual([other.domain]);
});

test('two mediators that both come back at new addresses find each other through a third', () => {
  const { backbone, north, south } = linkedPair();
  const east = backbone.start('east', { join: [north.address] });
  backbone.advance(500);
  south.powerOff();
  east.powerOff();
  const newSouth = backbone.start('south', { address: 'south:2', members: south.members });
  const newEast = backbone.start('east', { address: 'east:2', members: east.members });
  backbone.advance(12_000);

  expect(newSouth.linked()).toEqual(['east', 'north']);
  expect(newEast.members).toContainEqual(expect.objectContaining({ domain: 'south', address: 'south:2' }));
  expect(north.members.map(({ address }) => address).sort()).toEqual(['east:2', 'south:2']);
});

test("a stranger that takes over a member's address is not drawn into the federation", () => {
  const { backbone, north, south } = linkedPair();
  south.mesh.close();
  const stranger = backbone.start('west', { address: south.address });
  backbone.advance(10_000);
  expect([north.mesh.domains, stranger.mesh.domains]).toEqual([['south'], []]);
});

test('joining oneself is reported once and given up', () => {
  const backbone = new Backbone();
  const north = backbone.start('north', { join: ['north:1'] });
  backbone.advance(30_000);
  expect(north.complaints()).toMatchObject([{ message: expect.stringContaining('cannot join itself') }]);
  expect([north.history, backbone.dials.length, north.mesh.joined]).toEqual([[], 1, true]);
});

test.each([
  ['south', 'north'],
  ['north', 'south'],
  ['north', 'north'],
] as const)('a second %s that joins through %s is refused until the first stops', (domain, through) => {
  const pair = linkedPair();
  const second = pair.backbone.start(domain, { address: 'second:1', join: [pair[through].address] });
  pair.backbone.advance(30_000);

  const refusal = { code: 'already_exists', cause: expect.stringMatching(/both claim the domain .+ --domain/) };
  expect(second.complaints()).toMatchObject([refusal]);
  expect(pair[through].complaints()).toMatchObject([refusal]);
  expect([second.history, second.mesh.joined]).toEqual([[], false]);
  expect([pair.north.history, pair.south.history]).toEqual([['linked south'], ['linked north']]);

  pair[domain].mesh.close();
  pair.backbone.advance(4_000);
  expect(second.linked()).toEqual(domain === through ? [] : [through]);
});

test('a second mediator that gives the address of the first, as behind another NAT, is told so when it keeps on', () => {
  const { backbone, north, south } = linkedPair();
  const second = backbone.start('south', { address: south.address, join: [north.address] });
  backbone.advance(1_000);
  expect(north.complaints()).toEqual([]);
  backbone.advance(6_000);
  expect(north.complaints()).toMatchObject([{ code: 'already_exists' }]);
  expect(second.history).toEqual([]);
});

test.each([[['north:1>south:1']], [['south:1>north:1']], [['north:1>south:1', 'south:1>north:1']]])(
  'both ends notice in about 5 s when %s is silent, and link again when it heals',
  (cuts) => {
    const { backbone, north, south } = linkedPair();
    for (const cut of cuts) backbone.cuts.add(cut);
    backbone.advance(4_000);
    expect([north.linked(), south.linked()]).toEqual([['south'], ['north']]);
    backbone.advance(2_100);
    expect([north.causes, south.causes]).toMatchObject([[{ code: 'unavailable' }], [{ code: 'unavailable' }]]);
    expect(north.mesh.domains).toEqual(['south']);

    backbone.advance(30_000);
    backbone.cuts.clear();
    backbone.advance(5_500);
    expect([north.linked(), south.linked()]).toEqual([['south'], ['north']]);
  },
);

test('closing tells the others at once and leaves no timer', () => {
  const { backbone, north, south, down } = linkedPair();
  const east = backbone.start('east', { join: [north.address, 'nobody:1'] });
  backbone.advance(15);
  down.send(Buffer.from('last words'), 0);
  north.mesh.close();
  backbone.advance(10);
  expect([north.causes, south.causes, south.texts()]).toEqual([[undefined], [undefined], ['last words']]);

  south.mesh.close();
  east.mesh.close();
  expect(backbone.events.filter(({ isTimer }) => isTimer)).toEqual([]);
  backbone.advance(100);
  expect(backbone.events).toEqual([]);
});

test('whatever restarts and cuts come first, every pair ends up with one working pipe', () => {
  const index = fc.nat(2);
  const step = fc.tuple(fc.constantFrom('cut', 'heal', 'restart', 'move', 'drop'), index, index, fc.nat(7_000));
  const property = fc.property(fc.nat(), fc.array(step, { maxLength: 12 }), (seed, steps) => {
    const backbone = new Backbone(seed);
    backbone.jitterMs = 200;
    const nodes = ['a', 'b', 'c'].map((domain) => backbone.start(domain, { join: ['a:1'] }));
    backbone.advance(3_000);
    for (const [turn, [action, one, other, waitMs]] of steps.entries()) {
      const { domain, address, members, pipes, powerOff } = nodes[one];
      if (action === 'cut') backbone.cuts.add(`${address}>${nodes[other].address}`);
      else if (action === 'heal') backbone.cuts.clear();
      else if (action === 'drop') pipes.get(nodes[other].domain)?.close();
      else {
        powerOff();
        // One mediator has to stay where it is, or nobody could find anybody.
        const moves = action === 'move' && domain !== 'a';
        nodes[one] = backbone.start(domain, { address: moves ? `${domain}:${turn + 2}` : address, members });
      }
      backbone.advance(waitMs);
    }
    backbone.cuts.clear();
    backbone.advance(30_000);
    for (const node of nodes) for (const pipe of node.pipes.values()) pipe.send(Buffer.from(node.domain), 0);
    backbone.advance(500);
    expect(nodes.map((node) => node.texts().sort().join(''))).toEqual(['bc', 'ac', 'ab']);
  });
  fc.assert(property, { seed: 1, numRuns: 100 });
});
