import { expect, test } from 'vitest';
import { seededRandom } from '../../tools/sim/seeded-random.js';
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
const LINK_FILTERS = [...Array(14).fill(undefined), ...Array(6).fill('true'), ...WISHES.slice(1, 6)];
const SEEDS = Number(process.env.LINK_FILTER_SEEDS ?? 1);

/** The domains, their links and filters, and nothing of how mediators work. */
class Model {
  cut: [string, string] | undefined;
  readonly edges: [string, string][];
  readonly links: Record<string, Record<string, { export?: string; import?: string }>> = {};

  /** Each domain names some of the others, linked or not, and may have filters for the rest. */
  constructor(edges: [string, string][], pick) {
    this.edges = edges;
    for (const domain of DOMAINS) {
      const names = [...DOMAINS, '*'].filter((name) => name !== domain);
      const filters = names.map((name) => [name, { export: pick(LINK_FILTERS), import: pick(LINK_FILTERS) }]);
      this.links[domain] = Object.fromEntries(filters);
    }
  }

  allows(from: string, to: string, event) {
    const meaning = (owner: string, direction: string, other: string) =>
      MEANINGS[this.links[owner][other][direction] ?? this.links[owner]['*'][direction] ?? 'true'];
    return from === to || (meaning(from, 'export', to)(event) && meaning(to, 'import', from)(event));
  }

  /** The trail of a copy once it has gone on to `to`, or undefined if it may not. */
  carry(trail: string[], to: string, event) {
    const all = [...trail, ...this.#path(trail.at(-1), to).slice(1)];
    const mayEnter = (domain: string, place: number) =>
      place < trail.length || all.slice(0, place).every((from) => this.allows(from, domain, event));
    return all.every(mayEnter) ? all : undefined;
  }

  #path(from: string, to: string) {
    const links = this.edges.filter((edge) => edge !== this.cut);
    for (const paths = [[from]]; ;) {
      const path = paths.shift();
      if (path.at(-1) === to) return path;
      for (const next of links.filter((edge) => edge.includes(path.at(-1))).flat())
        if (!path.includes(next)) paths.push([...path, next]);
    }
  }
}

async function federation(shape: string, seed: number) {
  const random = seededRandom(seed, `link filters ${shape}`);
  const pick = (items) => items[Math.floor(random.fraction() * items.length)];
  const edges =
    shape === 'mesh'
      ? DOMAINS.flatMap((domain, index) => DOMAINS.slice(0, index).map((other) => [domain, other]))
      : DOMAINS.map((domain, index) => [domain, DOMAINS.at(index - 1)]).slice(shape === 'ring' ? 0 : 1);
  const model = new Model(edges, pick);
  const optionsOf = (domain: string) => {
    const join = edges.filter(([from]) => from === domain).map(([, to]) => to);
    return [domain, { mesh: false, join, links: model.links[domain] }];
  };
  const { world, mediators, bytes } = await site(Object.fromEntries(DOMAINS.map(optionsOf)), seed);
  await world.advance(3_000);

  /** Each time that an event was on a wire, in either direction. */
  const crossings = () =>
    edges
      .flatMap(([a, b]) => [[a, b] as const, [b, a] as const])
      .flatMap(([from, to]) =>
        Array.from(
          bytes(from, to)
            .toString('latin1')
            .matchAll(/mark-(\d+)\./g),
          ([, n]) => ({ from, to, n }),
        ),
      );
  /** Takes a reader's named subscription, with its backlog, to a host, and leaves it there unopened. */
  const visit = async ({ id }, host: string) =>
    (await world.connect({ id, mediators: [mediators[host].address] })).close();
  /** Opens it in a new process, and notes where each event is heard. */
  const open = async (reader, host: string) => {
    const device = await world.connect({ id: reader.id, mediators: [mediators[host].address] });
    const note = ({ attributes: { n } }) => void reader.heard.push({ n, at: device.status.domain });
    Object.assign(reader, { device, subscription: await device.subscribe(reader.wish, note, { name: 'log' }) });
  };
  return { world, mediators, model, pick, crossings, visit, open };
}

const seeds = Array.from({ length: SEEDS }, (_, index) => index + 1);
const cases = (...shapes: string[]) => shapes.flatMap((shape) => seeds.map((seed) => [shape, seed]));

test.each(cases('line', 'ring'))(
  'on a %s, deliveries, wires and quench agree with the model (seed %i)',
  async (shape, seed: number) => {
    const { world, mediators, model, pick, crossings, visit, open } = await federation(shape, seed);
    const [publishers, readers, published] = [[], [], []];
    for (const domain of DOMAINS) {
      const device = await world.connect({ id: `sensor@${domain}` });
      publishers.push({ domain, device, quench: await device.quench(['level', 'zone'], () => {}) });
      readers.push({ id: `reader@${domain}`, wish: pick(WISHES), host: domain, heard: [], expected: [] });
      await open(readers.at(-1), domain);
    }
    const trailTo = ({ wish, host }, from: string, event) =>
      MEANINGS[wish](event) ? model.carry([from], host, event) : undefined;
    const handOn = (reader, host: string) => {
      const copies = reader.backlog?.map(({ n, trail }) => ({
        n,
        trail: model.carry(trail, host, published[n].event),
      }));
      Object.assign(reader, { host, backlog: copies?.filter(({ trail }) => trail) });
    };
    const leave = async (reader) => {
      if (reader.backlog === undefined) await reader.device.close();
      reader.backlog ??= [];
    };
    const comeBack = async (reader, host: string) => {
      handOn(reader, host);
      await (reader.backlog === undefined ? reader.device.moveIn(mediators[host].address) : open(reader, host));
      reader.expected.push(...(reader.backlog ?? []).map(({ n }) => n));
      reader.backlog = undefined;
    };
    const passThrough = async (reader) => {
      await leave(reader);
      handOn(reader, pick(DOMAINS));
      await visit(reader, reader.host);
    };
    const steps = [
      (reader) => comeBack(reader, pick(DOMAINS)),
      leave,
      passThrough,
      passThrough,
      (reader) => reader.backlog ?? reader.subscription.replace((reader.wish = pick(WISHES))),
      async () => {
        if (shape === 'line') await world.restart(pick(DOMAINS));
        else if (model.cut === undefined) world.partition(...(model.cut = pick(model.edges)));
        else [model.cut] = [undefined, world.heal()];
        await world.advance(12_000);
      },
    ];

    for (let round = 0; round < 16; round++) {
      await pick(steps)(pick(readers));
      await world.advance(500);
      for (const { domain, device, quench } of publishers) {
        const wanted = EVENTS.filter((event) => readers.some((reader) => trailTo(reader, domain, event)));
        expect(EVENTS.filter(quench.interest.wants), `quench at ${domain} in round ${round}`).toEqual(wanted);
        const event = pick(EVENTS);
        const n = published.push({ domain, event }) - 1;
        await device.publish({ ...event, n, mark: `mark-${n}.` });
        for (const reader of readers) {
          const trail = trailTo(reader, domain, event);
          if (trail && reader.backlog) reader.backlog.push({ n, trail });
          else if (trail) reader.expected.push(n);
        }
      }
      await world.advance(500);
    }
    for (const reader of readers) await comeBack(reader, pick(DOMAINS));
    await world.advance(5_000);

    const sorted = (numbers: number[]) => numbers.toSorted((a, b) => a - b);
    expect(readers.map(({ heard }) => sorted(heard.map(({ n }) => n)))).toEqual(
      readers.map(({ expected }) => sorted(expected)),
    );
    expectGuarded(model, published, crossings());
  },
);

test.each(cases('mesh'))(
  'in a %s whose links fail, mediators restart and readers move at any moment, no event gets past a filter (seed %i)',
  async (shape, seed: number) => {
    const { world, mediators, model, pick, crossings, visit, open } = await federation(shape, seed);
    const [sensors, readers, published] = [[], [], []];
    for (const domain of DOMAINS) {
      sensors.push(await world.connect({ id: `sensor@${domain}` }));
      readers.push({ id: `reader@${domain}`, wish: 'true', heard: [] });
      await open(readers.at(-1), domain);
    }
    // The links of one line stay, so that there is always some way round.
    const spare = model.edges.filter(([a, b]) => DOMAINS.indexOf(a) - DOMAINS.indexOf(b) > 1);
    const steps = [
      () => world.partition(...pick(spare)),
      () => world.partition(...pick(spare)),
      () => world.heal(...pick(spare)),
      () => world.restart(pick(DOMAINS)),
      (reader) => reader.device?.moveIn(mediators[pick(DOMAINS)].address),
      async (reader) => {
        await reader.device?.close();
        reader.device = undefined;
        await visit(reader, pick(DOMAINS));
      },
      (reader) => reader.device ?? open(reader, pick(DOMAINS)),
    ];
    for (let round = 0; round < 30; round++) {
      await pick(steps)(pick(readers));
      for (const sensor of sensors.filter(({ status }) => status.state === 'connected')) {
        const event = pick(EVENTS);
        const n = published.push({ domain: sensor.status.domain, event }) - 1;
        await sensor.publish({ ...event, n, mark: `mark-${n}.` }, pick([{}, {}, { retain: `key-${n}` }]));
      }
      await world.advance(pick([0, 20, 500, 7_000]));
    }
    for (const reader of readers) await (reader.device ?? open(reader, pick(DOMAINS)));
    await world.advance(12_000);

    const hearings = readers.flatMap(({ heard }) => heard);
    expect(hearings.some(({ n, at }) => published[n].domain !== at)).toBe(true);
    expectGuarded(model, published, crossings());
  },
);

/** No event was on a wire that its sender's filters close to it, nor on one to a domain that its origin's do. */
function expectGuarded(model: Model, published, crossings) {
  const isAllowed = ({ from, to, n }) =>
    [from, published[n].domain].every((domain) => model.allows(domain, to, published[n].event));
  expect(crossings.length).toBeGreaterThan(0);
  expect(crossings.filter((crossing) => !isAllowed(crossing))).toEqual([]);
}
