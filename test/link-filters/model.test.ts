import { expect, test } from 'vitest';
import { seededRandom } from '../../src/sim/seeded-random.js';
import { subscriber } from '../events/fleet.js';
import { site } from './site.js';

// Five, so that a ring has one shortest path between any two.
const DOMAINS = ['d0', 'd1', 'd2', 'd3', 'd4'];
const EVENTS = [0, 1, 2, 3].flatMap((level) => ['a', 'b', undefined].map((zone) => ({ level, ...(zone && { zone }) })));
/** Each filter, and what it means. */
const MEANINGS = {
  true: () => true,
  'level > 0': ({ level }) => level > 0,
  'level != 2': ({ level }) => level !== 2,
  'level <= 2': ({ level }) => level <= 2,
  'exists(zone)': ({ zone }) => zone !== undefined,
  'zone == "a" || level >= 2': ({ zone, level }) => zone === 'a' || level >= 2,
  'level == 0': ({ level }) => level === 0,
  'level == 2 && zone == "b"': ({ zone, level }) => level === 2 && zone === 'b',
  '!exists(zone)': ({ zone }) => zone === undefined,
};
const WISHES = Object.keys(MEANINGS);
const LINK_FILTERS = ['true', 'true', 'true', 'true', ...WISHES.slice(0, 6)];
const SEEDS = Number(process.env.LINK_FILTER_SEEDS ?? 1);

/** The domains, their links, and nothing of how mediators work. */
class Model {
  cut: [string, string] | undefined;
  readonly links: Record<string, Record<string, { export: string; import: string }>> = {};

  constructor(edges: [string, string][], pickFilter: () => string) {
    for (const [a, b] of edges.flatMap(([a, b]) => [[a, b] as const, [b, a] as const]))
      (this.links[a] ??= {})[b] = { export: pickFilter(), import: pickFilter() };
  }

  allows(from: string, to: string, event) {
    return MEANINGS[this.links[from][to].export](event) && MEANINGS[this.links[to][from].import](event);
  }

  reaches(from: string, to: string, event) {
    for (const paths = [[from]]; ;) {
      const path = paths.shift();
      const end = path.at(-1);
      if (end === to) return path.slice(1).every((domain, index) => this.allows(path[index], domain, event));
      for (const next of Object.keys(this.links[end]))
        if (!path.includes(next) && !(this.cut?.includes(end) && this.cut.includes(next))) paths.push([...path, next]);
    }
  }
}

const cases = ['line', 'ring'].flatMap((shape) => Array.from({ length: SEEDS }, (_, index) => [shape, index + 1]));

test.each(cases)(
  'on a %s, deliveries, wires and quench agree with the model (seed %i)',
  async (shape, seed: number) => {
    const random = seededRandom(seed, `link filters ${shape}`);
    const pick = (items) => items[Math.floor(random.fraction() * items.length)];
    const edges = DOMAINS.map((domain, index) => [domain, DOMAINS.at(index - 1)]).slice(shape === 'ring' ? 0 : 1);
    const model = new Model(edges, () => pick(LINK_FILTERS));
    const optionsOf = (domain: string) => {
      const join = edges.filter(([from]) => from === domain).map(([, to]) => to);
      return [domain, { mesh: false, join, links: model.links[domain] }];
    };
    const { world, mediators, bytes } = await site(Object.fromEntries(DOMAINS.map(optionsOf)), seed);
    await world.advance(3_000);

    const [publishers, readers, published] = [[], [], []];
    for (const domain of DOMAINS) {
      const device = await world.connect({ id: `sensor@${domain}` });
      publishers.push({ domain, device, quench: await device.quench(['level', 'zone'], () => {}) });
      const wish = pick(WISHES);
      const reader = await subscriber(world, `reader@${domain}`, wish, { name: 'log' });
      readers.push({ ...reader, wish, host: domain, backlog: undefined, expected: [] });
    }
    const wants = ({ wish, host }, from: string, event) => MEANINGS[wish](event) && model.reaches(from, host, event);
    const comeBack = async (reader, host: string) => {
      reader.expected.push(...(reader.backlog ?? []).filter((n) => model.reaches(reader.host, host, published[n])));
      await reader.device.moveIn(mediators[host].address);
      Object.assign(reader, { host, backlog: undefined });
    };
    const steps = [
      (reader) => comeBack(reader, pick(DOMAINS)),
      (reader) => comeBack(reader, pick(DOMAINS)),
      (reader) => ((reader.backlog ??= []), reader.device.moveOut()),
      (reader) => reader.backlog ?? reader.subscription.replace((reader.wish = pick(WISHES))),
      async () => {
        if (shape === 'line') await world.restart(pick(DOMAINS));
        else if (model.cut === undefined) world.partition(...(model.cut = pick(edges)));
        else [model.cut] = [undefined, world.heal()];
        await world.advance(12_000);
      },
    ];

    for (let round = 0; round < 12; round++) {
      await pick(steps)(pick(readers));
      await world.advance(500);
      for (const { domain, device, quench } of publishers) {
        const wanted = EVENTS.filter((event) => readers.some((reader) => wants(reader, domain, event)));
        expect(EVENTS.filter(quench.interest.wants), `quench at ${domain} in round ${round}`).toEqual(wanted);
        const event = pick(EVENTS);
        const n = published.push(event) - 1;
        await device.publish({ ...event, n, mark: `mark-${n}.` });
        for (const reader of readers) if (wants(reader, domain, event)) (reader.backlog ?? reader.expected).push(n);
      }
      await world.advance(500);
    }
    for (const reader of readers) await comeBack(reader, pick(DOMAINS));
    await world.advance(5_000);

    const sorted = (numbers: number[]) => numbers.toSorted((a, b) => a - b);
    expect(readers.map(({ heard }) => sorted(heard))).toEqual(readers.map(({ expected }) => sorted(expected)));
    const crossings = edges
      .flatMap(([a, b]) => [[a, b] as const, [b, a] as const])
      .flatMap(([from, to]) =>
        Array.from(
          bytes(from, to)
            .toString('latin1')
            .matchAll(/mark-(\d+)\./g),
          ([, n]) => ({ from, to, n }),
        ),
      );
    expect(crossings.length).toBeGreaterThan(0);
    expect(crossings.filter(({ from, to, n }) => !model.allows(from, to, published[n]))).toEqual([]);
  },
);
