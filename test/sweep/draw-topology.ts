// Which mediators link to which, and the failures that make them find another way.
import { diameterOf, isConnected, joinsOf, linksOf, type Edge, type TiedDomain } from '../../tools/sim/graph.js';
import type { Dice } from './dice.js';
import { NOTICING_MS, type Fault } from './schedule.js';

export const DOMAINS = ['north', 'south', 'west', 'east', 'hill', 'port', 'mine'];

type Shape = (dice: Dice, count: number) => (readonly [number, number])[];

const later = (count: number): number[] => Array.from({ length: count - 1 }, (_, index) => index + 1);
const line: Shape = (_, count) => later(count).map((place) => [place, place - 1]);
const star: Shape = (_, count) => later(count).map((place) => [place, 0]);
const tree: Shape = (dice, count) => later(count).map((place) => [place, dice.between(0, place - 1)]);
const ring: Shape = (dice, count) => [...line(dice, count), [0, count - 1]];
const graph: Shape = (dice, count) => [...tree(dice, count), ...tree(dice, count).filter(() => dice.chance(0.7))];
const SHAPES = [line, star, tree, ring, ring, graph, graph];

/** Each joins all the earlier ones. */
export function plainMesh(domains: readonly string[]): TiedDomain[] {
  return domains.map((name, index) => ({ name, join: domains.slice(0, index), mesh: true, nat: false }));
}

/** The joins have one of the shapes. None, some or all of the mediators mesh, and some can only dial. */
export function drawTopology(dice: Dice): TiedDomain[] {
  const domains = DOMAINS.slice(0, dice.pick([3, 3, 4, 4, 5, 6, 7]));
  const joins = dice
    .pick(SHAPES)(dice, domains.length)
    .flatMap(([a, b]) => {
      const [up, down] = [
        [domains[a], domains[b]],
        [domains[b], domains[a]],
      ];
      return dice.pick([[up], [up], [down], [up, down]]);
    });
  const [meshShare, natShare] = [dice.pick([0, 0, 0, 0.5, 1]), dice.pick([0, 0.7])];
  return domains.map((name) => ({
    name,
    join: domains.filter((other) => joins.some(([from, to]) => from === name && to === other)),
    mesh: dice.chance(meshShare),
    nat: !joins.some(([, to]) => to === name) && dice.chance(natShare),
  }));
}

/** Breaks links, some for long enough that a call must go another way, and some for good. */
export function drawLinkFailures(
  dice: Dice,
  topology: readonly TiedDomain[],
  others: readonly Fault[],
  stormMs: number,
): Fault[] {
  const domains = topology.map(({ name }) => name);
  // A wiped mediator knows only whom it was told to join.
  const needed = others.some(({ kind, host }) => kind === 'wipe' && domains.includes(host)) ? joinsOf : linksOf;
  let kept = needed(topology);
  return Array.from({ length: dice.between(1, 3) }, (): Fault => {
    const link = dice.pick(linksOf(topology));
    const [host, other]: Edge = dice.chance(0.5) ? link : [link[1], link[0]];
    const atMs = dice.between(0, stormMs);
    const rest = kept.filter(([a, b]) => a !== link[0] || b !== link[1]);
    if (dice.chance(0.5) && isConnected(domains, rest)) {
      kept = rest;
      return { kind: 'sever', host, other, atMs, forMs: NOTICING_MS };
    }
    return { kind: dice.pick(['partition', 'block to']), host, other, atMs, forMs: dice.scale(500, 25_000) };
  });
}

/** A wait for an event's predecessor must fit into `causalWaitMs` on the longest path, as on a single link. */
export function perLink(delayMs: number, topology: readonly TiedDomain[]): number {
  return Math.ceil(delayMs / diameterOf(topology));
}
