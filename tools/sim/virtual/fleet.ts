import type { Device } from '../../../device/api/device.js';
import type { Disk as FileDisk } from '../../../device/api/files/disk.js';
import { receivingOn } from '../../../device/api/files/file-receiver.js';
import { identify } from '../../../device/api/identify.js';
import { openDevice } from '../../../device/api/open.js';
import type { ConnectOptions } from '../../../device/api/options.js';
import type { DeviceParts } from '../../../device/api/parts.js';
import { RunningCall, type RunningHandlers } from '../../../device/core/handlers.js';
import { systemDisk } from '../../../device/node/disk.js';
import type { Policy } from '../../../mediator/sessions/permit.js';
import type { LinkTable, UsageTerms } from '../../../mediator/host/feature-exports.js';
import { Mediator } from '../../../mediator/host/mediator.js';
import type { Network } from '../../../shared/transport/carrier.js';
import { EsperantoError, quote } from '../../../shared/base/errors.js';
import type { Logger } from '../../../shared/base/log.js';
import { checkDeviceId } from '../../../shared/protocol/address.js';
import { changesForRestore, CLOCK_TABLE, type RecordStore } from '../../../shared/protocol/record-journal.js';
import type { Tap } from '../../../shared/protocol/hop.js';
import { tapWrites } from '../apps/watched-calls.js';
import type { Ties } from '../graph.js';
import type { LinkQuality } from '../link-quality.js';
import { seededRandom } from '../seeded-random.js';
import { DatagramNetwork } from './datagrams.js';
import { Disk } from './disk.js';
import { VirtualFiles } from './files.js';
import { type EvaluatorTerms, VirtualEvaluator } from './evaluator.js';
import { Invariants } from './invariants.js';
import { SOUND_DRIVE, VirtualProcess, type Drive, type Host } from './process.js';
import { VirtualStore } from './store.js';
import { StreamNetwork } from './streams.js';
import { Timeline } from './timeline.js';
import { Topology } from './topology.js';
import type { FleetWatcher } from './watcher.js';
import { WebSockets } from './websockets.js';

export type MediatorLimits = Parameters<typeof Mediator.open>[0]['limits'];

export interface FleetMediatorOptions extends Partial<Ties> {
  readonly limits?: MediatorLimits;
  readonly links?: LinkTable;
  readonly policy?: Policy | undefined;
  readonly usage?: UsageTerms | undefined;
  readonly matching?: EvaluatorTerms | undefined;
}

export interface FleetOptions {
  readonly seed: number;
  readonly quality: (from: string, to: string) => LinkQuality;
  readonly logFor: (domain: string) => Logger;
  readonly watcher?: FleetWatcher | undefined;
  /** Where a device finds and puts files, in place of the real disk. */
  readonly filesOf?: (id: string) => FileDisk;
}

interface Machine extends Host {
  /** By path. */
  readonly files: Map<string, Disk>;
  readonly lockedFiles: Set<string>;
  readonly processes: VirtualProcess[];
  started: number;
}

const DEVICE_PORT = 7400;
const FEDERATION_PORT = 7401;
const MEDIATOR_STORE = 'mediator.db';
const WALL_ORIGIN_MS = Date.UTC(2030, 0, 1);
/** No two hosts agree on the time of day: each is off by up to this much, either way. */
const WALL_ERROR_MS = 600_000;

/** The real mediator and device code, on simulated hosts that are named after their domain or device. */
export class Fleet {
  /** Of each device that is alive. */
  readonly #handlers = new Map<string, RunningHandlers>();
  readonly #invariants = new Invariants();
  readonly timeline = new Timeline(() => this.#invariants.check());
  readonly topology: Topology;
  readonly #options: FleetOptions;
  readonly #datagrams: DatagramNetwork;
  readonly #streams: StreamNetwork;
  readonly #webSockets: WebSockets;
  readonly #machines = new Map<string, Machine>();
  #addresses = 0;

  constructor(options: FleetOptions) {
    this.#options = options;
    this.topology = new Topology(options.quality);
    this.#datagrams = new DatagramNetwork(this.timeline, this.topology, seededRandom(options.seed, 'datagrams'));
    this.#streams = new StreamNetwork(this.timeline, this.topology, seededRandom(options.seed, 'streams'));
    this.#webSockets = new WebSockets(this.#streams);
  }

  /** Where devices find a domain's mediator. */
  addressOf(domain: string): string {
    return `${this.#machine(domain).ip}:${DEVICE_PORT}`;
  }

  /** The mediator finds its disk as its last process left it. */
  startMediator(domain: string, options: FleetMediatorOptions = {}): Promise<Mediator> {
    const { join = [], mesh, nat, keepaliveMs, links, policy, limits, usage } = options;
    const process = this.#spawn(domain);
    const disk = this.storeOf(domain);
    disk.watcher = this.#invariants.watcherOf(domain, disk, this.#options.watcher?.diskOf(domain));
    return Mediator.open({
      domain,
      join: join.map((other) => this.#federationAddressOf(other)),
      entrance: { address: this.addressOf(domain), url: '' },
      links,
      policy,
      mesh,
      keepaliveMs,
      limits,
      usage,
      clock: process.clock,
      random: process.random,
      log: this.#options.logFor(domain),
      store: new VirtualStore(disk, process),
      evaluator: new VirtualEvaluator(process, options.matching),
      carrier: this.#webSockets.serve(process, this.#datagrams.bind(process, DEVICE_PORT)),
      linkCarrier: this.#streams.listen(process, this.#federationAddressOf(domain), nat),
      tap: this.#options.watcher?.tapOn(domain),
      auditor: this.#invariants.auditorOn(domain, disk),
    });
  }

  startDevice(options: ConnectOptions, onWritten?: Tap['written']): Promise<Device> {
    const process = this.#spawn(checkDeviceId(options.id));
    const { clock, random } = process;
    const openState = async (path: string): Promise<RecordStore> => this.#openState(process, path);
    const network: Network = {
      ...this.#datagrams.viewFrom(process),
      openStream: (to, signal) => this.#webSockets.open(process, to, signal),
    };
    const tap = tapWrites(onWritten, this.#options.watcher?.tapOn(process.host.name));
    const auditor = this.#invariants.auditorOn(process.host.name);
    const disk = new VirtualFiles(this.#options.filesOf?.(process.host.name) ?? systemDisk, process, this.timeline);
    // Faults are aimed at a device's own mediators, so it has no others unless it asks for them.
    const environment = {
      clock,
      random,
      network,
      disk,
      identify,
      receiveFiles: receivingOn(disk),
      openState,
      tap,
      auditor,
      assembled: ({ handlers }: DeviceParts) => {
        this.#handlers.set(process.host.name, handlers);
        process.onDeath(() => this.#handlers.delete(process.host.name));
      },
    };
    return openDevice({ learnMediators: false, ...options }, environment);
  }

  /** The devices on which a handler is running on a call of `caller`. */
  devicesHandling(caller: string): string[] {
    const isCallers = (work: object): boolean => work instanceof RunningCall && work.from === caller;
    return [...this.#handlers].filter(([, { running }]) => [...running].some(isCallers)).map(([id]) => id);
  }

  /** The latest process started on a host, unless it has died. */
  processOn(name: string): VirtualProcess | undefined {
    return this.#machine(name).processes.at(-1);
  }

  /** What a mediator has made durable. */
  storeOf(domain: string): Disk {
    return this.#file(domain, MEDIATOR_STORE);
  }

  /** Kills every process on a host, without warning. */
  crash(name: string): void {
    for (const process of this.#machine(name).processes.splice(0)) process.kill('crash');
  }

  /** Like `crash`, but nothing unsynced survives, and the host is silent until a process is started on it. */
  cutPower(name: string): void {
    for (const process of this.#machine(name).processes.splice(0)) process.kill('power cut');
    this.topology.setPower(name, false);
  }

  /** Kills a host's processes, and empties its disk. */
  wipe(name: string): void {
    this.crash(name);
    this.#machine(name).files.clear();
  }

  /** What a host has made durable so far, by path. */
  snapshot(name: string): ReadonlyMap<string, Disk> {
    return new Map([...this.#machine(name).files].map(([path, file]) => [path, file.copy()]));
  }

  /** Kills a host's processes, and puts its files back as they were. A store is told so, as by `esperanto restore`. */
  restore(name: string, snapshot: ReadonlyMap<string, Disk>): void {
    this.wipe(name);
    const { files } = this.#machine(name);
    for (const [path, file] of snapshot) files.set(path, file.copy());
    const store = files.get(MEDIATOR_STORE);
    store?.commit({ deletes: [], puts: [], records: changesForRestore(store.records(CLOCK_TABLE)) });
  }

  setDrive(name: string, drive: Drive): void {
    this.#machine(name).drive = drive;
  }

  wallClockOf(name: string): number {
    return this.#machine(name).wallOriginMs + Math.floor(this.timeline.nowMs);
  }

  stepWallClock(name: string, byMs: number): void {
    this.#machine(name).wallOriginMs += Math.round(byMs);
  }

  suspend(name: string): void {
    for (const process of this.#machine(name).processes) process.suspend();
  }

  resume(name: string): void {
    for (const process of this.#machine(name).processes) process.resume();
  }

  /** Lets a host's timers ring only once in each period. 0 ends that. */
  throttle(name: string, periodMs: number): void {
    this.#machine(name).timerPeriodMs = Math.ceil(periodMs);
  }

  /** Gives a device another IP address. Its open sockets are of no more use. */
  readdress(id: string): void {
    const machine = this.#machine(id);
    this.#datagrams.unplug(machine);
    this.#webSockets.sever(machine);
    machine.ip = this.#nextIp();
  }

  /** A NAT forgets a device's mappings. Its datagrams come from new ports, and those to the old ones vanish. */
  rebind(id: string): void {
    this.#datagrams.rebind(this.#machine(id));
    this.#webSockets.sever(this.#machine(id));
  }

  #openState(process: VirtualProcess, path: string): RecordStore {
    const { name, lockedFiles } = this.#machine(process.host.name);
    if (lockedFiles.has(path)) {
      throw new EsperantoError(
        'already_exists',
        `${quote(path)} is in use. Give each process a state file of its own.`,
      );
    }
    const store = new VirtualStore(this.#file(name, path), process);
    if (process.alive) lockedFiles.add(path);
    const forget = process.onDeath(() => lockedFiles.delete(path));
    return {
      commit: (records) => store.commit({ deletes: [], puts: [], records }).then(() => {}),
      records: (table) => store.records(table),
      async close() {
        await store.close();
        if (forget()) lockedFiles.delete(path);
      },
    };
  }

  #file(name: string, path: string): Disk {
    const { files } = this.#machine(name);
    const file = files.get(path) ?? new Disk();
    files.set(path, file);
    return file;
  }

  /** Without a realm, only loopback addresses are served. */
  #nextIp(): string {
    const count = this.#addresses++;
    return `127.${1 + Math.floor(count / 62_500)}.${Math.floor(count / 250) % 250}.${1 + (count % 250)}`;
  }

  #federationAddressOf(domain: string): string {
    return `${this.#machine(domain).ip}:${FEDERATION_PORT}`;
  }

  #spawn(name: string): VirtualProcess {
    const machine = this.#machine(name);
    const random = seededRandom(this.#options.seed, `process ${name} ${machine.started++}`);
    const process = new VirtualProcess(this.timeline, machine, random);
    machine.processes.push(process);
    this.topology.setPower(name, true);
    return process;
  }

  #machine(name: string): Machine {
    const known = this.#machines.get(name);
    if (known !== undefined) return known;
    const wallError = 2 * seededRandom(this.#options.seed, `host ${name}`).fraction() - 1;
    const machine = {
      name,
      ip: this.#nextIp(),
      wallOriginMs: WALL_ORIGIN_MS + Math.round(wallError * WALL_ERROR_MS),
      drive: SOUND_DRIVE,
      timerPeriodMs: 0,
      files: new Map<string, Disk>(),
      lockedFiles: new Set<string>(),
      processes: [],
      started: 0,
    };
    this.#machines.set(name, machine);
    return machine;
  }
}
