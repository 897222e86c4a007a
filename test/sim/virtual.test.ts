import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import type { LinkStream } from '../../mediator/links/links.js';
import { DEFAULT_ACCESS } from '../../tools/sim/link-quality.js';
import { seededRandom } from '../../tools/sim/seeded-random.js';
import { DatagramNetwork } from '../../tools/sim/virtual/datagrams.js';
import { Disk } from '../../tools/sim/virtual/disk.js';
import { SOUND_DRIVE, VirtualProcess } from '../../tools/sim/virtual/process.js';
import { VirtualStore } from '../../tools/sim/virtual/store.js';
import { StreamNetwork } from '../../tools/sim/virtual/streams.js';
import { Timeline } from '../../tools/sim/virtual/timeline.js';
import { Topology } from '../../tools/sim/virtual/topology.js';
import { ALL, batch, LANE, row, testStore } from '../store/store-suite.js';

function scene(quality = {}, seed = 1) {
  const timeline = new Timeline();
  const topology = new Topology(() => ({ ...DEFAULT_ACCESS, ...quality }));
  const spawn = (name: string, ip: string) =>
    new VirtualProcess(
      timeline,
      { name, ip, wallOriginMs: 0, drive: SOUND_DRIVE, timerPeriodMs: 0 },
      seededRandom(seed, name),
    );
  const [a, b] = [spawn('a', '127.1.0.1'), spawn('b', '127.1.0.2')];
  const random = seededRandom(seed, 'network');
  const [datagrams, streams] = [
    new DatagramNetwork(timeline, topology, random),
    new StreamNetwork(timeline, topology, random),
  ];
  return { timeline, topology, a, b, datagrams, streams };
}

describe('virtual time', () => {
  test('rings timers by time and then by age, and never a cancelled one', () =>
    fc.assert(
      fc.asyncProperty(fc.array(fc.tuple(fc.nat(20), fc.boolean()), { maxLength: 80, size: 'max' }), async (timers) => {
        const timeline = new Timeline();
        const rung: number[] = [];
        const set = timers.map(([delayMs], index) => timeline.after(delayMs, () => rung.push(index)));
        timers.forEach(([, cancelled], index) => cancelled && set[index].cancel());
        await timeline.advance(20);
        const kept = [...timers.keys()].filter((index) => !timers[index][1]);
        expect(rung).toEqual(kept.sort((x, y) => timers[x][0] - timers[y][0]));
      }),
      { seed: 1 },
    ));

  test('lets a chain of promises of any length finish before the next event', async () => {
    const timeline = new Timeline();
    const seen: string[] = [];
    timeline.after(1, async () => {
      for (let hop = 0; hop < 1000; hop++) await null;
      seen.push('chain');
    });
    timeline.after(1, () => seen.push('next'));
    await timeline.advance(1);
    expect(seen).toEqual(['chain', 'next']);
  });

  test('hands what an event throws to whoever is waiting', async () => {
    const timeline = new Timeline();
    timeline.after(5, () => JSON.parse('{'));
    await expect(timeline.advance(10)).rejects.toThrow(SyntaxError);
  });

  test('gives each process its own origin, and silences one that crashes', async () => {
    const { timeline, a, b } = scene();
    const rung: string[] = [];
    for (const process of [a, b]) process.clock.after(5, () => rung.push(process.host.name));
    a.kill('crash');
    await timeline.advance(5);
    expect(rung).toEqual(['b']);
    expect(a.clock.now()).not.toBe(b.clock.now());
  });
});

describe('virtual datagrams', () => {
  test('are lost, repeated and reordered as the link says, and vanish above the MTU', async () => {
    const { timeline, datagrams, a, b } = scene({ loss: 0.2, duplicate: 0.1, jitterMs: 5 });
    const [from, to] = [datagrams.bind(a, 1), datagrams.bind(b, 2)];
    const lengths: number[] = [];
    to.receive = (datagram) => lengths.push(datagram.length);
    for (let length = 473; length < 1600; length++) from.send(new Uint8Array(length), to.local);
    await timeline.advance(10);
    expect(new Set(lengths).size / 1000).toBeCloseTo(0.8, 1);
    expect(lengths.length / new Set(lengths).size).toBeCloseTo(1.1, 1);
    expect(lengths).not.toEqual(lengths.toSorted((x, y) => x - y));
    expect(Math.max(...lengths)).toBeLessThanOrEqual(1472);
  });

  async function arrivals(quality: object, count: number) {
    const { timeline, datagrams, a, b } = scene(quality);
    const [from, to] = [datagrams.bind(a, 1), datagrams.bind(b, 2)];
    const arrived: { n: number; atMs: number }[] = [];
    to.receive = (datagram) => arrived.push({ n: Buffer.from(datagram).readUInt32BE(), atMs: timeline.nowMs });
    for (let n = 0; n < count; n++) from.send(new Uint8Array(Uint32Array.of(n).buffer).reverse(), to.local);
    await timeline.advance(1_000);
    return arrived;
  }

  test('are lost in bursts of the given length, at the given rate', async () => {
    const arrived = await arrivals({ loss: 0.2, burst: 5 }, 20_000);
    const gaps = arrived.filter(({ n }, index) => index > 0 && n > arrived[index - 1].n + 1).length;
    expect(arrived.length / 20_000).toBeCloseTo(0.8, 1);
    expect((20_000 - arrived.length) / gaps).toBeCloseTo(5, 0);
  });

  test('are damaged, held back, or too large for the path', async () => {
    const damaged = (await arrivals({ corrupt: 0.3 }, 2_000)).filter(({ n }, index) => n !== index);
    const held = (await arrivals({ reorder: 0.3 }, 2_000)).filter(({ atMs }) => atMs > 2);
    for (const some of [damaged, held]) expect(some.length / 2_000).toBeCloseTo(0.3, 1);
    expect(await arrivals({ mtuBytes: 3 }, 10)).toEqual([]);
  });

  test('queue for a narrow link, until the queue is full', async () => {
    const arrived = await arrivals({ bytesPerSecond: 100 }, 10);
    expect(arrived.map(({ atMs }) => atMs)).toEqual([42, 82, 122]);
  });

  test('tell of a closed port, but not across a partition', async () => {
    const { timeline, topology, datagrams, a, b } = scene();
    const target = datagrams.bind(b, 2).local;
    b.kill('crash');
    const socket = await datagrams.viewFrom(a).open(target);
    let refusals = 0;
    socket.unreachable = () => refusals++;
    socket.send(new Uint8Array(1), target);
    await timeline.advance(10);
    topology.cut('a', 'b');
    socket.send(new Uint8Array(1), target);
    await timeline.advance(10);
    expect(refusals).toBe(1);
  });
});

describe('virtual streams', () => {
  function linked() {
    const world = scene({ jitterMs: 5 });
    const heard: unknown[] = [];
    const read = (stream: LinkStream) => {
      stream.reader = { frame: ([first]) => heard.push(first), closed: (cause) => heard.push(cause?.code ?? 'closed') };
      return stream;
    };
    world.streams.listen(world.b, 'b:1').accept = read;
    const dialler = world.streams.listen(world.a, 'a:1');
    return { ...world, heard, dial: () => read(dialler.dial('b:1')) };
  }

  test('stall in a partition and resume in order', async () => {
    const { timeline, topology, heard, dial } = linked();
    const stream = dial();
    topology.cut('a', 'b');
    for (const n of [1, 2, 3, 4]) stream.send(Uint8Array.of(n));
    stream.close();
    await timeline.advance(60_000);
    expect(heard).toEqual([]);
    topology.heal();
    await timeline.advance(10);
    expect(heard).toEqual([1, 2, 3, 4, 'closed']);
  });

  test('are reset by a crash, and refused afterwards', async () => {
    const { timeline, b, heard, dial } = linked();
    dial();
    await timeline.advance(20);
    b.kill('crash');
    dial();
    await timeline.advance(20);
    expect(heard).toEqual(['unavailable', 'unavailable']);
  });
});

describe('the virtual store', () => {
  testStore(() => {
    const { timeline, a } = scene();
    const disk = new Disk();
    const ticking = setInterval(() => void timeline.advance(100), 0);
    onTestFinished(() => clearInterval(ticking));
    return () => new VirtualStore(disk, a);
  });

  test('may or may not land the commit that a crash interrupts, but never a later one', async () => {
    const outcomes = new Set<string>();
    for (let seed = 0; seed < 20; seed++) {
      const { timeline, a } = scene({}, seed);
      const disk = new Disk();
      const store = new VirtualStore(disk, a);
      await timeline.run(store.commit(batch({ puts: [row('a')] })), 100);
      for (const id of ['b', 'c']) void store.commit(batch({ puts: [row(id)] }));
      a.kill('crash');
      await timeline.advance(100);
      outcomes.add(disk.page(LANE, undefined, ALL).rows.reduce((ids, { id }) => ids + id, ''));
    }
    expect([...outcomes].sort()).toEqual(['a', 'ab']);
  });

  test('pages through a lane of many blocks in order', () => {
    const disk = new Disk();
    const ranks = Array.from({ length: 5003 }, (_, index) => (index * 1237) % 5003);
    disk.commit(batch({ puts: ranks.map((rank) => row(`t${rank}`, { rank })) }));
    disk.commit(batch({ deletes: ranks.filter((rank) => rank < 2000).map((rank) => row(`t${rank}`)) }));
    const read: number[] = [];
    for (let page = disk.page(LANE, undefined, { ...ALL, count: 700 }); page.rows.length > 0;) {
      read.push(...page.rows.map(({ rank }) => rank));
      page = disk.page(LANE, page.rows.at(-1), { ...ALL, count: 700 });
    }
    expect(read).toEqual(Array.from({ length: 3003 }, (_, index) => 2000 + index));
  });
});
