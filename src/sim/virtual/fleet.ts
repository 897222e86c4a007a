import type { Device } from '../../device/device.js';
import { openDevice } from '../../device/open.js';
import type { ConnectOptions } from '../../device/options.js';
import { Mediator } from '../../mediator/mediator.js';
import type { Logger } from '../../platform/log.js';
import type { LinkQuality } from '../link-quality.js';
import { seededRandom } from '../seeded-random.js';
import { DatagramNetwork } from './datagrams.js';
import { Disk } from './disk.js';
import { VirtualProcess, type Host } from './process.js';
import { VirtualStore } from './store.js';
import { StreamNetwork } from './streams.js';
import { Timeline } from './timeline.js';
import { Topology } from './topology.js';

export type MediatorLimits = Parameters<typeof Mediator.open>[0]['limits'];

export interface FleetOptions {
  readonly seed: number;
  readonly quality: (from: string, to: string) => LinkQuality;
  readonly logFor: (domain: string) => Logger;
}

interface Machine extends Host {
  readonly disk: Disk;
  readonly processes: VirtualProcess[];
  started: number;
}

const DEVICE_PORT = 7400;
const FEDERATION_PORT = 7401;
const WALL_ORIGIN_MS = Date.UTC(2030, 0, 1);
/** No two hosts agree on the time of day: each is off by up to this much, either way. */
const WALL_ERROR_MS = 600_000;

/** The real mediator and device code, on simulated hosts that are named after their domain or device. */
export class Fleet {
  readonly timeline = new Timeline();
  readonly topology: Topology;
  readonly #options: FleetOptions;
  readonly #datagrams: DatagramNetwork;
  readonly #streams: StreamNetwork;
  readonly #machines = new Map<string, Machine>();

  constructor(options: FleetOptions) {
    this.#options = options;
    this.topology = new Topology(options.quality);
    this.#datagrams = new DatagramNetwork(this.timeline, this.topology, seededRandom(options.seed, 'datagrams'));
    this.#streams = new StreamNetwork(this.timeline, this.topology, seededRandom(options.seed, 'streams'));
  }

  /** Where devices find a domain's mediator. */
  addressOf(domain: string): string {
    return `${this.#machine(domain).ip}:${DEVICE_PORT}`;
  }

  /** `join` names domains. The mediator finds its disk as its last process left it. */
  startMediator(domain: string, join: readonly string[], limits?: MediatorLimits): Promise<Mediator> {
    const process = this.#spawn(domain);
    return Mediator.open({
      domain,
      join: join.map((other) => this.#federationAddressOf(other)),
      limits,
      clock: process.clock,
      random: process.random,
      log: this.#options.logFor(domain),
      store: new VirtualStore(this.#machine(domain).disk, process),
      carrier: this.#datagrams.bind(process, DEVICE_PORT),
      linkCarrier: this.#streams.listen(process, this.#federationAddressOf(domain)),
    });
  }

  startDevice(options: ConnectOptions): Promise<Device> {
    const process = this.#spawn(options.id);
    const { clock, random } = process;
    return openDevice(options, { clock, random, network: this.#datagrams.viewFrom(process) });
  }

  /** Kills every process on a host, without warning. */
  crash(name: string): void {
    for (const process of this.#machine(name).processes.splice(0)) process.kill();
  }

  #federationAddressOf(domain: string): string {
    return `${this.#machine(domain).ip}:${FEDERATION_PORT}`;
  }

  #spawn(name: string): VirtualProcess {
    const machine = this.#machine(name);
    const random = seededRandom(this.#options.seed, `process ${name} ${machine.started++}`);
    const process = new VirtualProcess(this.timeline, machine, random);
    machine.processes.push(process);
    return process;
  }

  #machine(name: string): Machine {
    const known = this.#machines.get(name);
    if (known !== undefined) return known;
    const count = this.#machines.size;
    const wallError = 2 * seededRandom(this.#options.seed, `host ${name}`).fraction() - 1;
    const machine = {
      name,
      // Without a realm, only loopback addresses are served.
      ip: `127.${1 + Math.floor(count / 62_500)}.${Math.floor(count / 250) % 250}.${1 + (count % 250)}`,
      wallOriginMs: WALL_ORIGIN_MS + Math.round(wallError * WALL_ERROR_MS),
      disk: new Disk(),
      processes: [],
      started: 0,
    };
    this.#machines.set(name, machine);
    return machine;
  }
}
