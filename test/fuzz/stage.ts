import assert from 'node:assert/strict';
import { openDevice } from '../../device/api/open.js';
import { systemDisk } from '../../device/node/disk.js';
import { Mediator } from '../../mediator/host/mediator.js';
import { ConnectionManager } from '../../shared/transport/connection-manager.js';
import { silentLogger } from '../../shared/base/log.js';
import { DEFAULT_ACCESS } from '../../tools/sim/link-quality.js';
import { seededRandom } from '../../tools/sim/seeded-random.js';
import { DatagramNetwork } from '../../tools/sim/virtual/datagrams.js';
import { Disk } from '../../tools/sim/virtual/disk.js';
import { SOUND_DRIVE, VirtualProcess } from '../../tools/sim/virtual/process.js';
import { VirtualEvaluator } from '../../tools/sim/virtual/evaluator.js';
import { VirtualStore } from '../../tools/sim/virtual/store.js';
import { StreamNetwork } from '../../tools/sim/virtual/streams.js';
import { Timeline } from '../../tools/sim/virtual/timeline.js';
import { Topology } from '../../tools/sim/virtual/topology.js';
import { handlers, Shop } from './capture.js';
import { Mutator } from './mutate.js';

export const NORTH = { host: '127.1.0.1', port: 7400 };
export const NORTH_LINKS = '127.1.0.1:7401';
export const LEASE_MS = 60_000;
export const deaf = { message() {}, closed() {} };

/** A real mediator on the virtual clock and network. What would be an uncaught exception goes to `failed`. */
export async function openStage(seed: number, name: string, failed: (error: unknown) => void) {
  const random = seededRandom(seed, name);
  const timeline = new (class extends Timeline {
    override after(delayMs: number, run: () => void) {
      return super.after(delayMs, () => {
        try {
          run();
        } catch (error) {
          failed(error);
        }
      });
    }
  })();
  const topology = new Topology(() => ({ ...DEFAULT_ACCESS, delayMs: 0.25, jitterMs: 0, loss: 0, duplicate: 0 }));
  const datagrams = new DatagramNetwork(timeline, topology, random);
  const streams = new StreamNetwork(timeline, topology, random);
  const spawn = (name: string, ip: string) =>
    new VirtualProcess(timeline, { name, ip, wallOriginMs: 2e12, drive: SOUND_DRIVE, timerPeriodMs: 0 }, random);
  const [north, rogue, healthy] = [spawn('north', NORTH.host), spawn('rogue', '127.1.0.2'), spawn('ok', '127.1.0.3')];
  const run = <T>(promise: Promise<T>) => timeline.run(promise, 120_000);
  const carrier = datagrams.bind(north, NORTH.port);
  const linkCarrier = streams.listen(north, NORTH_LINKS);
  const store = new VirtualStore(new Disk(), north);
  const setup = {
    domain: 'north',
    join: [],
    limits: { leaseMs: LEASE_MS },
    random,
    log: silentLogger,
    store,
    evaluator: new VirtualEvaluator(north),
    carrier,
    linkCarrier,
  };
  await run(Mediator.open({ ...setup, clock: north.clock }));

  const connect = (id: string, options = {}, network = datagrams.viewFrom(healthy)) =>
    run(
      openDevice(
        { id, mediators: [`${NORTH.host}:${NORTH.port}`], ...options },
        { clock: healthy.clock, random, network, disk: systemDisk },
      ),
    );
  let checks = 0;
  return {
    ...{ timeline, datagrams, streams, spawn, rogue, healthy, carrier, run, connect, mutator: new Mutator(random) },
    async until(done: () => unknown) {
      for (let waitMs = 1; !done(); waitMs *= 2) {
        assert(waitMs < 200_000, `Still waiting for ${done}`);
        await timeline.advance(waitMs);
      }
    },
    /** A connection to the mediator that is not made again once it has closed. */
    dial: (network = datagrams.viewFrom(rogue)) =>
      run(
        new Promise<import('../../shared/transport/connection.js').Connection>((resolve) => {
          const manager = new ConnectionManager({
            ...{ clock: rogue.clock, random, network, mediators: [NORTH] },
            connected: (connection) => resolve(Object.assign(connection, { reader: deaf })),
            disconnected: () => manager.close(),
          });
        }),
      ),
    /** Two devices that nobody has named before connect, and one calls the other. */
    async checkServed() {
      const [server, client] = [await connect(`server-${++checks}@north`), await connect(`client-${checks}@north`)];
      await run(server.serve(Shop, 'shop', handlers));
      assert.equal(await run(client.stub(Shop, `${server.id}/shop`).ask({ n: checks }, { timeout: 30_000 })), checks);
      await run(Promise.all([server.close(), client.close()]));
    },
  };
}
