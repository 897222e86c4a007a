import { linksOf, neighboursOf, type TiedDomain } from '../../tools/sim/graph.js';
import type { LinkQuality } from '../../tools/sim/link-quality.js';
import { SOUND_DRIVE, type Drive } from '../../tools/sim/virtual/process.js';
import { EVERYONE } from '../../tools/sim/virtual/topology.js';
import { Dice } from './dice.js';
import { withBulk } from './draw-bulk.js';
import { withEvents } from './draw-events.js';
import { withKeepalives } from './keepalives.js';
import { withPrograms } from './program.js';
import { withRollouts } from './rollouts.js';
import { withService } from './services.js';
import { withFieldTroubles } from './draw-field.js';
import { withCallOptions } from './draw-options.js';
import { withPoison } from './draw-poison.js';
import { withGivingBack } from './giving-back.js';
import { withOverload } from './overload.js';
import { withPurge } from './purges.js';
import { withSlowMatching } from './slow-matching.js';
import { DOMAINS, drawLinkFailures, drawTopology, perLink, plainMesh } from './draw-topology.js';
import {
  LONG_MS,
  type Ambush,
  type CallPlan,
  type DevicePlan,
  type Fault,
  type Mishap,
  type Schedule,
  type Style,
} from './schedule.js';

const NAMES = ['ant', 'bee', 'cat', 'dog'];
const STYLES: readonly Style[] = ['reqres', 'reqres', 'oneway', 'oneway', 'oneway', 'group', 'notify', 'solres', 'put'];
const HOUR_MS = 3_600_000;

type Victim = 'device' | 'mediator' | 'link';
type Recipe = readonly [Victim, (dice: Dice, other: string, domains: readonly string[]) => Mishap];

const degrade = (changes: (dice: Dice) => Partial<LinkQuality>): Recipe => [
  'device',
  (dice) => ({ kind: 'degrade', other: EVERYONE, changes: changes(dice) }),
];
const onEither = (make: Recipe[1]): Recipe[] => [
  ['device', make],
  ['mediator', make],
];
const disk = (drive: (dice: Dice) => Partial<Drive>): Recipe[] =>
  onEither((dice) => ({ kind: 'disk', drive: { ...SOUND_DRIVE, ...drive(dice) } }));
const move: Recipe = ['device', (dice, _, domains) => ({ kind: 'move', through: [dice.pick(domains)], stayMs: 0 })];
const crashes = onEither(() => ({ kind: 'crash' }));

const RECIPES: readonly Recipe[] = [
  degrade((dice) => ({ loss: dice.between(5, 50) / 100, burst: dice.pick([1, 3, 10]) })),
  degrade((dice) => ({ duplicate: dice.between(10, 90) / 100, reorder: 0.1 })),
  degrade((dice) => ({ reorder: dice.between(10, 60) / 100, jitterMs: dice.scale(1, 100) })),
  degrade((dice) => ({ corrupt: dice.between(5, 40) / 100 })),
  degrade((dice) => ({ mtuBytes: dice.pick([600, 1_200, 1_280]) })),
  degrade(() => ({ udp: false })),
  degrade((dice) => ({ bytesPerSecond: dice.scale(4_000, 100_000) })),
  degrade((dice) => ({ delayMs: dice.scale(50, 750) })),
  ['link', (dice, other) => ({ kind: 'degrade', other, changes: { delayMs: dice.scale(50, 1_500) } })],
  ['link', (_, other) => ({ kind: 'partition', other })],
  ['link', (_, other) => ({ kind: 'block to', other })],
  ['link', () => ({ kind: 'isolate' })],
  ['device', (dice, other) => ({ kind: 'partition', other: dice.pick([other, EVERYONE]) })],
  ['device', (dice, other) => ({ kind: dice.pick(['block to', 'block from']), other: dice.pick([other, EVERYONE]) })],
  ['device', () => ({ kind: 'readdress' })],
  ['device', () => ({ kind: 'rebind' })],
  ['device', () => ({ kind: 'move out' })],
  ['device', () => ({ kind: 'close' })],
  move,
  move,
  [
    'device',
    (dice, _, domains) => {
      const first = dice.between(0, domains.length - 1);
      const round = [...domains.slice(first), ...domains.slice(0, first)];
      return { kind: 'move', through: [...round, ...round].slice(0, dice.between(3, 6)), stayMs: dice.scale(5, 300) };
    },
  ],
  ...crashes,
  ...crashes,
  ...onEither(() => ({ kind: 'power cut' })),
  ...onEither(() => ({ kind: 'wipe' })),
  ...onEither(() => ({ kind: 'reboot into 1970' })),
  ...onEither(() => ({ kind: 'suspend' })),
  ...onEither((dice) => ({ kind: 'throttle', periodMs: dice.pick([100, 1_000]) })),
  ...onEither((dice) => ({ kind: 'step clock', byMs: dice.pick([-1, 1]) * dice.scale(500, 48 * HOUR_MS) })),
  ...disk((dice) => (dice.chance(0.7) ? { isFull: true } : { isFailing: true })),
  ...disk((dice) => ({ delayMs: dice.scale(20, 1_500) })),
];

export function drawSchedule(seed: number): Schedule {
  const dice = new Dice(seed, 'events');
  const basis = dice.chance(0.5) ? withEvents(dice, drawBasis(seed, dice.chance(0.8) ? 3 : 2)) : drawBasis(seed, 2);
  const drawn = withRollouts(
    withService(withPrograms(withKeepalives(withBulk(withCallOptions(withFieldTroubles(basis)))))),
  );
  return withOverload(withPurge(withGivingBack(withPoison(withSlowMatching(drawn)))));
}

/** Swarm testing: each schedule has only some kinds of fault and call, so those few meet each other often. */
function drawBasis(seed: number, fewestDomains: number): Schedule {
  const dice = new Dice(seed, 'schedule');
  const mesh = plainMesh(DOMAINS.slice(0, dice.between(fewestDomains, 3)));
  // An even seed keeps the small mesh, in which the faults of a few hosts meet most often.
  const topologyDice = seed % 2 === 1 ? new Dice(seed, 'topology') : undefined;
  const topology = topologyDice === undefined ? mesh : drawTopology(topologyDice);
  const domains = topology.map(({ name }) => name);
  const hasHaven = dice.chance(topologyDice === undefined ? 0.12 : 0.3);
  const shelters = [0, 1].map(() => topologyDice?.pick(domains) ?? domains[0] ?? '');
  const isCramped = !hasHaven && dice.chance(0.2);
  const tiny = (name: string): Record<string, number> =>
    isCramped && dice.chance(0.5) ? { [name]: dice.between(1, 5) } : {};
  const stateShare = dice.pick([0, 0.5, 0.5, 1]);
  const devices = NAMES.slice(0, dice.between(3, 4)).map((name, index): DevicePlan => {
    const isSheltered = hasHaven && index < 2;
    const first = dice.pick(domains);
    return {
      id: `${name}@${dice.pick(domains)}`,
      domains: isSheltered
        ? shelters.slice(index, index + 1)
        : [first, ...domains.filter((domain) => domain !== first)],
      hasState: dice.chance(stateShare),
      concurrency: isSheltered ? 256 : dice.pick([1, 2, 256, 256]),
      limits: { ...tiny('outboxTuples'), ...tiny('inboxTuples') },
      subscriptions: [],
    };
  });
  const ids = devices.map(({ id }) => id);
  const haven = hasHaven ? [...new Set(shelters), ...ids.slice(0, 2)] : [];
  const stormMs = dice.scale(1_500, 12_000);
  const setting = { topology, domains, ids, haven, stormMs };
  const faults = drawFaults(dice, setting);
  if (topologyDice !== undefined) faults.push(...drawLinkFailures(topologyDice, topology, faults, stormMs));
  faults.sort((a, b) => a.atMs - b.atMs);
  return {
    seed,
    domains,
    topology,
    devices,
    access: { delayMs: dice.scale(1, 20), jitterMs: dice.pick([0, 2, 10]), loss: 0, duplicate: 0 },
    backbone: { delayMs: perLink(dice.scale(1, 80), topology), jitterMs: dice.pick([0, 5]), loss: 0, duplicate: 0 },
    detoursMs: {},
    limits: tiny('mailboxTuples'),
    haven,
    calmAtMs: Math.max(stormMs, ...faults.map(({ atMs, forMs }) => atMs + forMs)) + 1,
    calls: drawCalls(dice, setting, faults),
    faults,
    // Long enough for an acknowledgement to reach its device while the commit is under way.
    commitLagMs: dice.pick([0, 0, 30, 120]),
  };
}

interface Setting {
  readonly topology: readonly TiedDomain[];
  readonly domains: readonly string[];
  readonly ids: readonly string[];
  readonly haven: readonly string[];
  readonly stormMs: number;
}

function drawFaults(dice: Dice, { topology, domains, ids, haven, stormMs }: Setting): Fault[] {
  const recipes = dice.some(RECIPES, dice.pick([0.08, 0.15, 0.4]));
  const exposed = (hosts: readonly string[]): string[] => hosts.filter((host) => !haven.includes(host));
  const victims = { device: dice.some(exposed(ids), 0.7), mediator: exposed(domains), link: domains };
  const neighbours = neighboursOf(linksOf(topology));
  const faults: Fault[] = [];
  for (let left = dice.between(2, 12); left > 0; left--) {
    const [victim, make] = dice.pick(recipes);
    const host = dice.pick(victims[victim]);
    const mishap = make(dice, dice.pick(neighbours.get(host) ?? domains), domains);
    // Most bugs need a second fault while the first is still being dealt with.
    const earlier = faults.length > 0 && dice.chance(0.5) ? dice.pick(faults) : undefined;
    const nearMs = earlier && earlier.atMs + dice.pick([0, earlier.forMs]) + dice.scale(1, 500);
    const atMs = nearMs !== undefined && nearMs < 2 * stormMs ? nearMs : dice.between(0, stormMs);
    const forMs = mishap.kind === 'move' ? mishap.through.length * mishap.stayMs : dice.scale(20, 12_000);
    faults.push({ atMs, forMs, host, ...mishap });
  }
  return faults;
}

function drawCalls(dice: Dice, { domains, ids, haven, stormMs }: Setting, faults: readonly Fault[]): CallPlan[] {
  const styles = dice.some(STYLES, 0.5);
  const sometimes = (share: number): number => dice.pick([0, share]);
  const shares = {
    short: sometimes(0.4),
    cancel: sometimes(0.2),
    slow: sometimes(0.4),
    large: sometimes(0.15),
    key: sometimes(0.3),
  };
  const routes = Array.from({ length: dice.between(1, 4) }, (): readonly string[] => [dice.pick(ids), dice.pick(ids)]);
  if (haven.length > 0) routes.push(haven.slice(-2));
  const space = dice.pick(domains);
  const time = (): number => (dice.chance(shares.short) ? dice.scale(20, 8_000) : LONG_MS);

  const ambushShare = sometimes(0.12);
  const drawAmbush = (from: string, peer: string): Ambush => ({
    on: dice.pick(['outcome', 'outcome', 'start', 'end']),
    afterMs: dice.pick([0, 0, dice.scale(1, 100)]),
    kind: dice.pick(['crash', 'power cut']),
    hosts: dice
      .some([[from], [peer], dice.some(domains, 0.7)], 0.65)
      .flat()
      .filter((host) => !haven.includes(host)),
    forMs: dice.scale(20, 2_000),
  });

  const calls: Omit<CallPlan, 'n'>[] = [];
  for (let bursts = dice.between(4, 12); bursts > 0; bursts--) {
    const [from = '', peer = ''] = dice.pick(routes);
    const fault = dice.pick(faults);
    const edgeMs = fault.atMs + dice.pick([0, 0, fault.forMs]) + dice.pick([-1, -1, 1]) * dice.scale(1, 400);
    let atMs = dice.chance(0.7) ? Math.max(0, edgeMs) : dice.between(0, stormMs);
    for (let left = dice.between(1, 5); left > 0; left--, atMs += dice.pick([0, 0, 1, 10, 60])) {
      const drawn = dice.pick(styles);
      const style = drawn === 'put' && dice.chance(0.45) ? 'take' : drawn;
      const cancelAfterMs = dice.chance(shares.cancel) ? dice.scale(1, 3_000) : undefined;
      const ambush = dice.chance(ambushShare) ? drawAmbush(from, peer) : undefined;
      if (style === 'take') {
        const timeoutMs = dice.pick([0, 200, 3_000]);
        calls.push({
          atMs,
          from: dice.pick(ids),
          style,
          to: space,
          leaseMs: timeoutMs,
          timeoutMs,
          cancelAfterMs,
          ambush,
        });
        continue;
      }
      const to = style === 'put' ? space : style === 'reqres' || style === 'oneway' ? peer : '';
      const leaseMs = time();
      const terms: Pick<CallPlan, 'timeoutMs' | 'until'> =
        style === 'reqres'
          ? { timeoutMs: dice.chance(0.7) ? leaseMs : time() }
          : style === 'solres'
            ? { timeoutMs: Math.min(leaseMs, dice.scale(500, 20_000)) }
            : {
                timeoutMs: dice.chance(shares.short / 3) ? dice.scale(20, 8_000) : undefined,
                until: dice.pick(['queued', 'stored', 'stored', 'consumed']),
              };
      calls.push({
        atMs,
        from,
        style,
        to,
        leaseMs: style === 'solres' ? (terms.timeoutMs ?? leaseMs) : leaseMs,
        ...terms,
        hasKey: (style !== 'solres' && dice.chance(shares.key)) || undefined,
        cancelAfterMs,
        ambush,
        workMs: dice.chance(shares.slow) ? dice.scale(5, 1_500) : undefined,
        bytes: dice.chance(shares.large) ? dice.scale(800, 9_000) : undefined,
      });
    }
  }
  return calls.sort((a, b) => a.atMs - b.atMs).map((call, index) => ({ n: index + 1, ...call }));
}
