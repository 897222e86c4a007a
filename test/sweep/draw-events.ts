// Adds published events to a schedule, and the things that put them out of order: detours, moves and restarts.
import { linksOf, neighboursOf } from '../../tools/sim/graph.js';
import { EVERYONE } from '../../tools/sim/virtual/topology.js';
import type { Dice } from './dice.js';
import { perLink } from './draw-topology.js';
import {
  isEvent,
  LONG_MS,
  wants,
  type CallPlan,
  type Content,
  type DevicePlan,
  type Fault,
  type Schedule,
  type SubscriptionPlan,
} from './schedule.js';

const COLOURS = ['red', 'green', 'blue'];
const LARGEST_SIZE = 9;
/** A wait for a predecessor takes a few trips over the backbone, and these must fit well into `causalWaitMs`. */
const LONGEST_DETOUR_MS = 200;

export function withEvents(dice: Dice, basis: Schedule): Schedule {
  const { domains, topology, haven, calmAtMs } = basis;
  const isRoamingOnly = dice.chance(0.45);
  const namedShare = dice.pick([0, 0.5]);
  const devices = basis.devices.map((device, index): DevicePlan => {
    const first = index % domains.length;
    return {
      ...device,
      domains: haven.includes(device.id) ? device.domains : [...domains.slice(first), ...domains.slice(0, first)],
      limits: isRoamingOnly ? {} : device.limits,
      subscriptions: ['first', 'second']
        .slice(0, dice.between(1, 2))
        .map((label) => drawSubscription(dice, label, namedShare)),
    };
  });
  const exposed = devices.filter(({ id }) => !haven.includes(id));
  const neighbours = neighboursOf(linksOf(topology));
  const stormMs = Math.min(calmAtMs, 8_000);
  const faults = [
    ...drawRoaming(dice, exposed, domains, stormMs),
    ...(isRoamingOnly
      ? []
      : [...basis.faults, ...drawRestarts(dice, exposed, stormMs), ...drawCuts(dice, neighbours, stormMs)]),
  ].sort((a, b) => a.atMs - b.atMs);
  const calls = isRoamingOnly
    ? basis.calls.filter(isEvent).map((call) => ({ ...call, ambush: undefined }))
    : basis.calls;
  const ways = domains.flatMap((from) => (neighbours.get(from) ?? []).map((to) => `${from}>${to}`));
  return {
    ...basis,
    devices,
    detoursMs: Object.fromEntries(
      dice.some(ways, 0.35).map((way) => [way, perLink(dice.between(20, LONGEST_DETOUR_MS), topology)]),
    ),
    limits: { ...(isRoamingOnly ? {} : basis.limits), ...(dice.chance(0.3) ? { causalWaitMs: Infinity } : {}) },
    calmAtMs: Math.max(...faults.map(({ atMs, forMs }) => atMs + forMs)) + 1,
    calls: [...calls, ...drawChains(dice, devices, faults, basis.calls.length + 1)].sort((a, b) => a.atMs - b.atMs),
    faults,
  };
}

function drawSubscription(dice: Dice, label: string, namedShare: number): SubscriptionPlan {
  return {
    label,
    colours: dice.some(COLOURS, 0.65),
    leastSize: dice.pick([0, 0, 3]),
    isNamed: dice.chance(namedShare),
  };
}

function drawRoaming(dice: Dice, devices: readonly DevicePlan[], domains: readonly string[], stormMs: number): Fault[] {
  return Array.from({ length: dice.between(2, 8) }, (): Fault => {
    const when = { host: dice.pick(devices).id, atMs: dice.between(0, stormMs), forMs: dice.scale(20, 4_000) };
    if (dice.chance(0.2)) return { ...when, kind: 'move out' };
    if (dice.chance(0.15)) {
      const changes = { loss: dice.between(5, 40) / 100, burst: dice.pick([1, 3]) };
      return { ...when, kind: 'degrade', other: EVERYONE, changes };
    }
    const through = Array.from({ length: dice.pick([1, 1, 2, 4]) }, () => dice.pick(domains));
    const stayMs = dice.scale(5, 500);
    return { ...when, kind: 'move', through, stayMs, forMs: through.length * stayMs };
  });
}

function drawRestarts(dice: Dice, devices: readonly DevicePlan[], stormMs: number): Fault[] {
  return devices
    .filter(({ subscriptions }) => subscriptions.some(({ isNamed }) => isNamed) && dice.chance(0.5))
    .map(({ id }) => ({
      kind: dice.pick(['crash', 'close']),
      host: id,
      atMs: dice.between(0, stormMs),
      forMs: dice.scale(20, 4_000),
    }));
}

/** An event may get round a broken link by way of a reaction to it, and so outwait `causalWaitMs`. */
function drawCuts(dice: Dice, neighbours: ReadonlyMap<string, readonly string[]>, stormMs: number): Fault[] {
  if (dice.chance(0.5)) return [];
  const host = dice.pick([...neighbours.keys()]);
  const other = dice.pick(neighbours.get(host) ?? []);
  return [
    {
      kind: dice.pick(['partition', 'block to']),
      host,
      other,
      atMs: dice.between(0, stormMs),
      forMs: dice.scale(500, 10_000),
    },
  ];
}

/** Each chain begins near a fault with a few events of one device. Others answer the last, and are answered in turn. */
function drawChains(dice: Dice, devices: readonly DevicePlan[], faults: readonly Fault[], firstN: number): CallPlan[] {
  const calls: CallPlan[] = [];
  const slowShare = dice.pick([0, 0.3]);
  const publish = (from: string, atMs: number, reactsTo?: number): CallPlan => {
    const content: Content = { colour: dice.pick(COLOURS), size: dice.between(0, LARGEST_SIZE) };
    const call: CallPlan = {
      n: firstN + calls.length,
      atMs,
      from,
      style: 'publish',
      to: '',
      leaseMs: LONG_MS,
      until: dice.pick(['queued', 'stored', 'stored']),
      workMs: dice.chance(slowShare) ? dice.scale(5, 500) : undefined,
      content,
      reactsTo,
    };
    calls.push(call);
    return call;
  };
  for (let chains = dice.between(3, 8); chains > 0; chains--) {
    const fault = dice.pick(faults);
    const from = fault.host.includes('@') && dice.chance(0.35) ? fault.host : dice.pick(devices).id;
    const edgeMs = fault.atMs + dice.pick([0, 0, fault.forMs]) + dice.pick([-1, -1, 1]) * dice.scale(1, 400);
    let last = publish(from, Math.max(0, edgeMs));
    for (let left = dice.between(0, 2); left > 0; left--) last = publish(from, last.atMs + dice.pick([0, 10, 60, 200]));
    for (let left = dice.between(1, 4); left > 0; left--) {
      const cause = last;
      const hearers = devices.filter(
        ({ id, subscriptions }) => id !== cause.from && subscriptions.some((one) => wants(one, cause)),
      );
      if (hearers.length > 0) last = publish(dice.pick(hearers).id, cause.atMs, cause.n);
    }
  }
  return calls;
}
