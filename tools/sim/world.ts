import type { Device } from '../../device/api/device.js';
import type { ConnectOptions } from '../../device/api/options.js';
import type {
  DeadLetterAdmin,
  DrainOptions,
  DrainReport,
  RetirementResult,
  RetireOptions,
} from '../../mediator/index.js';
import {
  checkLinks,
  type LinkTable,
  parseUsageQuery,
  type UsageRow,
  settleUsage,
  type UsageOptions,
} from '../../mediator/host/feature-exports.js';
import type { Mediator } from '../../mediator/host/mediator.js';
import { checkKeepalive, KEEPALIVE_MS } from '../../shared/base/keepalive.js';
import { EsperantoError, invalid, quote } from '../../shared/base/errors.js';
import { checkLogger, silentLogger, type Logger } from '../../shared/base/log.js';
import { checkDeviceId, checkName, homeOf } from '../../shared/protocol/address.js';
import { DEFAULT_ACCESS, DEFAULT_BACKBONE } from './link-quality.js';
import { explainTimeout, hold, type HoldOptions, type Work } from './real-work.js';
import { DrivingPromise, selfDriving, type Drive } from './self-driving.js';
import { Fleet, type MediatorLimits } from './virtual/fleet.js';
import { EVERYONE } from './virtual/topology.js';
import {
  checkDisk,
  checkFlag,
  checkLink,
  checkStep,
  checkTime,
  type WorldDisk,
  type WorldLink,
} from './world-options.js';

export interface WorldOptions {
  /** The same seed and the same steps give the same run. 1 unless given. */
  readonly seed?: number;
  /** The links between devices and mediators. */
  readonly access?: WorldLink;
  /** The links between mediators. */
  readonly backbone?: Pick<WorldLink, 'delay' | 'jitter' | 'bandwidth'>;
  /** How much virtual time one `await` may take before it fails. Two hours unless given. */
  readonly limit?: number;
  /** Receives the mediators' logs, with the domain and the virtual time among the fields. */
  readonly log?: Logger;
}

/** Accounting is off unless `usage` is true. */
export interface WorldMediatorOptions extends UsageOptions {
  readonly domain: string;
  /** The domains to join. All the earlier ones that are not behind a NAT, unless given. */
  readonly join?: readonly string[];
  /** With false, it links only to those that it joins and those that join it, as with `--no-mesh`. */
  readonly mesh?: boolean;
  /** With true, it can dial other mediators, and they cannot dial it. Devices still reach it. */
  readonly nat?: boolean;
  /** How long its idle links may stay silent, as for `startMediator`. */
  readonly keepalive?: number | string;
  /** The events that may cross its links, as for `startMediator`. */
  readonly links?: LinkTable;
  readonly limits?: MediatorLimits;
}

/** Stays valid across `crash` and `restart`. */
export interface WorldMediator {
  readonly domain: string;
  /** What `mediators` and `moveIn` take. */
  readonly address: string;
  /** The counters of its latest process. */
  counters(): ReturnType<Mediator['counters']>;
  /** What `esperanto usage` would export. Awaiting it moves virtual time. */
  usage(): Promise<UsageRow[]>;
  /** Those of the whole federation, as for `esperanto dead`. Awaiting any of its methods moves virtual time. */
  readonly deadLetters: DeadLetterAdmin;
  /** Hands its devices and their tuples to other mediators. Awaiting it moves virtual time. */
  drain(options?: DrainOptions): Promise<DrainReport>;
  cancelDrain(): void;
  /** Retires a domain for good, as `esperanto retire` would through this mediator. Awaiting it moves virtual time. */
  retire(domain: string, options?: RetireOptions): Promise<RetirementResult>;
}

/** Stands for a copy of one host's disk. */
export interface WorldSnapshot {
  readonly name: string;
  /** The virtual time at which it was taken. */
  readonly at: number;
}

/** As for `connect`, but `mediators` defaults to the device's home and `learnMediators` to false. */
export type WorldConnectOptions = Omit<ConnectOptions, 'mediators' | 'credentials'> &
  Partial<Pick<ConnectOptions, 'mediators'>> & { id: string };

/** Far beyond any default timeout, and short enough that a wait for what never comes ends soon. */
const DEFAULT_LIMIT_MS = 2 * 3_600_000;

/** A fleet in virtual time. Mediators go by their domain's name and devices by their id. */
export class World {
  readonly #fleet: Fleet;
  readonly #limitMs: number;
  readonly #domains: string[] = [];
  readonly #dialable: string[] = [];
  /** How to start each mediator and device again. */
  readonly #starters = new Map<string, () => Promise<WorldMediator | Device>>();
  readonly #snapshots = new WeakMap<WorldSnapshot, ReturnType<Fleet['snapshot']>>();
  readonly #drive: Drive = (promise) => this.#fleet.timeline.run(promise, this.#limitMs);

  constructor({ seed = 1, access, backbone, limit = DEFAULT_LIMIT_MS, log }: WorldOptions) {
    if (!Number.isSafeInteger(seed)) throw invalid(`The seed is ${quote(seed)}. Give a whole number.`);
    if (log !== undefined) checkLogger(log);
    const accessQuality = { ...DEFAULT_ACCESS, ...checkLink(access ?? {}, 'access') };
    const backboneQuality = { ...DEFAULT_BACKBONE, ...checkLink(backbone ?? {}, 'backbone') };
    this.#limitMs = checkTime(limit, 'limit');
    this.#fleet = new Fleet({
      seed,
      quality: (from, to) => (from.includes('@') || to.includes('@') ? accessQuality : backboneQuality),
      logFor: (domain) => (log === undefined ? silentLogger : stamped(log, () => ({ domain, at: this.now }))),
    });
  }

  /** Virtual milliseconds since the world began. */
  get now(): number {
    return this.#fleet.timeline.nowMs;
  }

  /** Starts a domain's mediator. */
  mediator(options: string | WorldMediatorOptions): Promise<WorldMediator> {
    return this.#awaitable(async () => {
      const given = typeof options === 'object' ? options : { domain: options };
      const { domain, join = [...this.#dialable], mesh = true, nat = false, limits } = given;
      if (this.#starters.has(checkName(domain, 'The domain'))) {
        throw new EsperantoError(
          'already_exists',
          `This world already has ${quote(domain)}. Use restart after a crash.`,
        );
      }
      for (const other of join) checkName(other, 'A domain to join');
      const setup = {
        join,
        mesh: checkFlag(mesh, 'mesh'),
        nat: checkFlag(nat, 'nat'),
        keepaliveMs: checkKeepalive(given.keepalive ?? KEEPALIVE_MS.ofLinks, 'keepalive'),
        links: checkLinks(given.links),
        limits,
        usage: settleUsage({ ...given, usage: given.usage ?? false }),
      };
      let latest: Mediator;
      const handle: WorldMediator = {
        domain,
        address: this.#fleet.addressOf(domain),
        counters: () => latest.counters(),
        usage: () => this.#awaitable(() => usageOf(latest)),
        deadLetters: {
          list: (query) => this.#awaitable(() => latest.deadLetters.list(query)),
          retry: (order) => this.#awaitable(() => latest.deadLetters.retry(order)),
          purge: (order) => this.#awaitable(() => latest.deadLetters.purge(order)),
          purgeAddress: (address) => this.#awaitable(() => latest.deadLetters.purgeAddress(address)),
        },
        drain: (drainOptions?: DrainOptions) => this.#awaitable(() => latest.drain.run(drainOptions)),
        cancelDrain: () => latest.drain.cancel(),
        retire: (other: string, how?: RetireOptions) => this.#awaitable(() => latest.retiring.retire(other, how)),
      };
      const start = async (): Promise<WorldMediator> => {
        latest = await this.#fleet.startMediator(domain, setup);
        return handle;
      };
      this.#domains.push(domain);
      if (!nat) this.#dialable.push(domain);
      this.#starters.set(domain, start);
      return start();
    });
  }

  /** Starts a device. Awaiting any promise that comes from it moves virtual time until that promise settles. */
  connect(options: WorldConnectOptions): Promise<Device> {
    return this.#awaitable(async () => {
      const id = checkDeviceId(options.id);
      const mediators = options.mediators ?? [this.#homeAddressOf(id)];
      const wrap = selfDriving(this.#drive, (error) => explainTimeout(error, () => this.#fleet.devicesHandling(id)));
      const start = async (): Promise<Device> => wrap(await this.#fleet.startDevice({ ...options, mediators }));
      this.#starters.set(id, start);
      return start();
    });
  }

  /** Lets `ms` of virtual time pass. */
  async advance(ms: number): Promise<void> {
    await this.#fleet.timeline.advance(checkTime(ms, 'The time to advance'));
  }

  /** Moves virtual time until a promise of your own settles, such as one that a handler resolves. */
  async run<T>(work: PromiseLike<T> | (() => PromiseLike<T>), { limit = this.#limitMs } = {}): Promise<T> {
    checkTime(limit, 'limit');
    return this.#fleet.timeline.run(Promise.resolve(typeof work === 'function' ? work() : work), limit);
  }

  /** Keeps virtual time still until some work outside the world has ended, such as a file read or a query. */
  hold<T>(work: Work<T>, options: HoldOptions = {}): Promise<T> {
    return hold(this.#fleet.timeline, work, options);
  }

  /** Silently drops all that passes between `a` and `b`, or between `a` and everyone. */
  partition(a: string, b?: string): void {
    this.#fleet.topology.cut(this.#known(a), b === undefined ? EVERYONE : this.#known(b));
  }

  /** Silently drops all that goes from `from` to `to`, and nothing that comes back. Either may be `'*'`, for everyone. */
  block(from: string, to: string): void {
    for (const name of [from, to]) if (name !== EVERYONE) this.#known(name);
    this.#fleet.topology.block(from, to);
  }

  /** Cuts a mediator off from the other mediators, or every mediator from every other. Devices still reach them. */
  isolate(domain?: string): void {
    if (domain !== undefined && !this.#domains.includes(this.#known(domain))) {
      throw invalid(`${quote(domain)} is a device. Give isolate a domain, or use partition.`);
    }
    for (const one of domain === undefined ? this.#domains : [domain]) {
      for (const other of this.#domains) if (other !== one) this.#fleet.topology.cut(one, other);
    }
  }

  /** Changes all the links of `a`, or the one between `a` and `b`, both ways. Replaces what was said of them before. */
  degrade(a: string, link: WorldLink): void;
  degrade(a: string, b: string, link: WorldLink): void;
  degrade(a: string, b: string | WorldLink, link?: WorldLink): void {
    const [other, changes] = typeof b === 'string' ? [this.#known(b), link] : [EVERYONE, b];
    this.#fleet.topology.degrade(this.#known(a), other, checkLink(changes, 'degrade'));
  }

  /** Undoes `partition`, `block`, `isolate` and `degrade`: between `a` and `b`, wherever they named `a`, or everywhere. */
  heal(a?: string, b?: string): void {
    this.#fleet.topology.heal(a === undefined ? a : this.#known(a), b === undefined ? b : this.#known(b));
  }

  /** Gives a device another IP address. The sockets that it has open go dead. */
  readdress(id: string): void {
    this.#fleet.readdress(this.#knownDevice(id));
  }

  /** Makes a NAT in front of a device forget it: its datagrams come from new ports, and the old ones lead nowhere. */
  rebind(id: string): void {
    this.#fleet.rebind(this.#knownDevice(id));
  }

  /** Kills a mediator or device without warning. Its disk survives. */
  crash(name: string): void {
    this.#fleet.crash(this.#known(name));
  }

  /** Like `crash`, but a write that was not yet synced is gone, and the host answers nothing until `restart`. */
  powerCut(name: string): void {
    this.#fleet.cutPower(this.#known(name));
  }

  /** Crashes a mediator or device, and empties its disk. */
  wipe(name: string): void {
    this.#fleet.wipe(this.#known(name));
  }

  /** Copies the disk of a mediator or device as it is now, whether or not that is running. */
  snapshot(name: string): WorldSnapshot {
    const snapshot = { name: this.#known(name), at: this.now };
    this.#snapshots.set(snapshot, this.#fleet.snapshot(name));
    return snapshot;
  }

  /** Crashes a mediator or device, and puts its disk back as it was in a snapshot. */
  restore(name: string, snapshot: WorldSnapshot): void {
    const files = this.#snapshots.get(snapshot);
    if (files === undefined || snapshot.name !== name)
      throw invalid(`This is no snapshot of ${quote(name)}. Give what this world's snapshot(${quote(name)}) returned.`);
    this.#fleet.restore(name, files);
  }

  /** Says how a host's disk behaves from now on, also after a restart. With no faults it is sound again. */
  disk(name: string, faults: WorldDisk = {}): void {
    this.#fleet.setDrive(this.#known(name), checkDisk(faults));
  }

  /** Moves a host's wall clock by some milliseconds, either way, or to a date. Its monotonic clock is not touched. */
  stepClock(name: string, step: number | Date): void {
    this.#fleet.stepWallClock(name, checkStep(step, this.#fleet.wallClockOf(this.#known(name))));
  }

  /** Freezes a mediator or device. Its clocks run on, and what is sent to it waits in its sockets. */
  suspend(name: string): void {
    this.#fleet.suspend(this.#known(name));
  }

  resume(name: string): void {
    this.#fleet.resume(this.#known(name));
  }

  /** Lets a host's timers ring only once every `period` milliseconds. 0 ends that. */
  throttle(name: string, period: number): void {
    this.#fleet.throttle(this.#known(name), checkTime(period, 'The period'));
  }

  /** Starts a mediator or device again as it was first started, crashing it first if it is still running. */
  restart(id: `${string}@${string}`): Promise<Device>;
  restart(name: string): Promise<WorldMediator | Device>;
  restart(name: string): Promise<WorldMediator | Device> {
    return this.#awaitable(async () => {
      this.crash(name);
      return this.#starterOf(name)();
    });
  }

  /** Stops everything at once. What is still awaited never settles, as when a process ends. */
  close(): void {
    for (const name of this.#starters.keys()) this.#fleet.crash(name);
    this.#fleet.timeline.abandon(new EsperantoError('failed_precondition', 'This world is closed. Create another.'));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.close();
  }

  #awaitable<T>(start: () => Promise<T>): Promise<T> {
    return new DrivingPromise(start(), this.#drive);
  }

  #homeAddressOf(id: string): string {
    const home = homeOf(id);
    if (this.#domains.includes(home)) return this.#fleet.addressOf(home);
    throw invalid(`The home of ${id} has no mediator. Call world.mediator(${quote(home)}) first, or give mediators.`);
  }

  #known(name: string): string {
    this.#starterOf(name);
    return name;
  }

  #knownDevice(id: string): string {
    if (!this.#domains.includes(this.#known(id))) return id;
    throw invalid(`${quote(id)} is a mediator, whose address is fixed. Give a device's id.`);
  }

  #starterOf(name: string): () => Promise<WorldMediator | Device> {
    const start = this.#starters.get(name);
    if (start !== undefined) return start;
    const some = [...this.#starters.keys()].slice(0, 8).join(', ');
    throw new EsperantoError(
      'not_found',
      `This world has no mediator or device named ${quote(name)}. Give a domain's name or a device's id` +
        (some === '' ? '.' : `, such as ${some}.`),
    );
  }
}

/** Makes an empty world, in which the real device and mediator code runs on a virtual clock, network and disk. */
export function createWorld(options: WorldOptions = {}): World {
  return new World(options);
}

async function usageOf(mediator: Mediator): Promise<UsageRow[]> {
  const periods: UsageRow[][] = [];
  for await (const rows of await mediator.usage(parseUsageQuery(undefined, undefined, []))) periods.push(rows);
  return periods.flat();
}

function stamped(log: Logger, stamp: () => Record<string, unknown>): Logger {
  const at =
    (level: keyof Logger): Logger['info'] =>
    (fields, message) =>
      log[level]({ ...stamp(), ...fields }, message);
  return { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') };
}
