import { expect, test } from 'vitest';
import { Backbone } from './backbone.js';

const HOUR_MS = 3_600_000;

/** A ship behind a NAT, with a long keepalive, that joins a hub with the default. */
function voyage(ship = 'ship', keepaliveMs = 60_000) {
  const backbone = new Backbone();
  const hub = backbone.start('hub', { mesh: false });
  backbone.hidden.add(`${ship}:1`);
  const node = backbone.start(ship, { mesh: false, join: [hub.address], keepaliveMs });
  backbone.advance(5_000);
  const cut = () => backbone.cuts.add(`${ship}:1>hub:1`).add(`hub:1>${ship}:1`);
  const bytes = () => backbone.bytes.get(`${ship}:1>hub:1`) + backbone.bytes.get(`hub:1>${ship}:1`);
  return { backbone, hub, ship: node, cut, bytes };
}

test.each(['ark', 'ship'])('an idle link to %s carries one ping and one pong in each keepalive', (name) => {
  const { backbone, ship, bytes } = voyage(name);
  const before = bytes();
  backbone.advance(HOUR_MS);
  expect((bytes() - before) / (11 + 20)).toBeCloseTo(60, -0.5);
  expect(ship.history).toEqual(['linked hub']);
});

test('the clock readings of relayed paths cross it no more often', () => {
  const { backbone, hub, ship, bytes } = voyage('ship', 600_000);
  backbone.start('farm', { mesh: false, join: [hub.address] });
  backbone.advance(10_000);
  const before = bytes();
  backbone.advance(HOUR_MS);
  expect(ship.via('farm')).toBe('hub');
  expect(bytes() - before).toBeLessThan(6 * 300);
});

test('a dead link is noticed within 6 s of a message, and within a keepalive and 8 s without one', () => {
  const { backbone, hub, ship, cut } = voyage();
  cut();
  ship.pipes.get('hub').send(Buffer.from('ahoy'), 0);
  backbone.advance(6_000);
  expect([ship.linked(), hub.linked()]).toEqual([[], ['ship']]);
  backbone.advance(57_000);
  expect(hub.linked()).toEqual([]);
});

test.each(['ark', 'ship'])('%s, which has lost its link, need not wait for the other end to ping', (name) => {
  const { backbone, ship, cut } = voyage(name, 1_800_000);
  cut();
  ship.pipes.get('hub').send(Buffer.from('ahoy'), 0);
  backbone.advance(3_000);
  backbone.cuts.clear();
  backbone.advance(20_000);
  expect(ship.history).toEqual(['linked hub', 'closed hub', 'linked hub']);
});
