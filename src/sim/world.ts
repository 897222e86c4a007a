import type { Device } from '../device/device.js';
import type { ConnectOptions } from '../device/options.js';
import type { Mediator } from '../mediator/mediator.js';
import { EsperantoError, quote } from '../platform/errors.js';
import { silentLogger, type Logger } from '../platform/log.js';
import { checkDeviceId, checkName, homeOf } from '../tuple/address.js';
import { DEFAULT_ACCESS, DEFAULT_BACKBONE, type LinkQuality } from './link-quality.js';
import { DrivingPromise, selfDriving, type Drive } from './self-driving.js';
import { Fleet, type MediatorLimits } from './virtual/fleet.js';
import { EVERYONE } from './virtual/topology.js';

/** Times are milliseconds, one way. */
export interface WorldLink {
  readonly delay?: number;
  /** Up to this much is added to each delay at random, which also reorders datagrams. */
  readonly jitter?: number;
  /** The share of datagrams lost, from 0 to 1. */
  readonly loss?: number;
  /** The share of datagrams that arrive twice, from 0 to 1. */
  readonly duplicate?: number;
}

export interface WorldOptions {
  /** The same seed and the same steps give the same run. 1 unless given. */
  readonly seed?: number;
  /** The links between devices and mediators. */
  readonly access?: WorldLink;
  /** The links between mediators. */
  readonly backbone?: Pick<WorldLink, 'delay' | 'jitter'>;
  /** How much virtual time one `await` may take before it fails. Two hours unless given. */
  readonly limit?: number;
  /** Receives the mediators' logs, with the domain and the virtual time among the fields. */
  readonly log?: Logger;
}

export interface WorldMediatorOptions {
  readonly domain: string;
  /** The domains to join. All the earlier ones unless given. */
  readonly join?: readonly string[];
  readonly limits?: MediatorLimits;
}

/** Stays valid across `crash` and `restart`. */
export interface WorldMediator {
  readonly domain: string;
  /** What `mediators` and `moveIn` take. */
  readonly address: string;
  /** The counters of its latest process. */
  counters(): ReturnType<Mediator['counters']>;
}

/** As for `connect`, but `mediators` defaults to the device's home. */
export type WorldConnectOptions = Omit<ConnectOptions, 'mediators'> & Partial<Pick<ConnectOptions, 'mediators'>>;

/** Twice the default lease, so that any call with default options ends by itself first. */
const DEFAULT_LIMIT_MS = 2 * 3_600_000;
const LONGEST_TIME_MS = 2 ** 40;

/** A fleet in virtual time. Mediators go by their domain's name and devices by their id. */
export class World {
  readonly #fleet: Fleet;
  readonly #limitMs: number;
  readonly #domains: string[] = [];
  /** How to start each mediator and device again. */
  readonly #starters = new Map<string, () => Promise<WorldMediator | Device>>();
  readonly #drive: Drive = (promise) => this.#fleet.timeline.run(promise, this.#limitMs);
  readonly #wrap = selfDriving(this.#drive);

  constructor({ seed = 1, access, backbone, limit = DEFAULT_LIMIT_MS, log }: WorldOptions) {
    if (!Number.isSafeInteger(seed)) throw invalid(`The seed is ${quote(seed)}. Give a whole number.`);
    const accessQuality = qualityOf(access, DEFAULT_ACCESS, 'access');
    const backboneQuality = qualityOf(backbone, DEFAULT_BACKBONE, 'backbone');
    this.#limitMs = checkNumber(limit, 'limit', LONGEST_TIME_MS);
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
      const { domain, join = [...this.#domains], limits } = typeof options === 'object' ? options : { domain: options };
      if (this.#starters.has(checkName(domain, 'The domain'))) {
        throw new EsperantoError(
          'already_exists',
          `This world already has ${quote(domain)}. Use restart after a crash.`,
        );
      }
      for (const other of join) checkName(other, 'A domain to join');
      let latest: Mediator;
      const handle = { domain, address: this.#fleet.addressOf(domain), counters: () => latest.counters() };
      const start = async (): Promise<WorldMediator> => {
        latest = await this.#fleet.startMediator(domain, join, limits);
        return handle;
      };
      this.#domains.push(domain);
      this.#starters.set(domain, start);
      return start();
    });
  }

  /** Starts a device. Awaiting any promise that comes from it moves virtual time until that promise settles. */
  connect(options: WorldConnectOptions): Promise<Device> {
    return this.#awaitable(async () => {
      const id = checkDeviceId(options.id);
      const mediators = options.mediators ?? [this.#homeAddressOf(id)];
      const start = async (): Promise<Device> => this.#wrap(await this.#fleet.startDevice({ ...options, mediators }));
      this.#starters.set(id, start);
      return start();
    });
  }

  /** Lets `ms` of virtual time pass. */
  async advance(ms: number): Promise<void> {
    await this.#fleet.timeline.advance(checkNumber(ms, 'The time to advance', LONGEST_TIME_MS));
  }

  /** Moves virtual time until a promise of your own settles, such as one that a handler resolves. */
  async run<T>(work: PromiseLike<T> | (() => PromiseLike<T>), { limit = this.#limitMs } = {}): Promise<T> {
    checkNumber(limit, 'limit', LONGEST_TIME_MS);
    return this.#fleet.timeline.run(Promise.resolve(typeof work === 'function' ? work() : work), limit);
  }

  /** Silently drops all that passes between `a` and `b`, or between `a` and everyone. */
  partition(a: string, b?: string): void {
    this.#fleet.topology.cut(this.#known(a), b === undefined ? EVERYONE : this.#known(b));
  }

  /** Undoes `partition(a, b)`, or every partition that named `a`, or all of them. */
  heal(a?: string, b?: string): void {
    this.#fleet.topology.heal(a === undefined ? a : this.#known(a), b === undefined ? b : this.#known(b));
  }

  /** Kills a mediator or device without warning. A mediator's disk survives. */
  crash(name: string): void {
    this.#fleet.crash(this.#known(name));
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

function invalid(message: string): EsperantoError {
  return new EsperantoError('invalid_argument', message);
}

function checkNumber(value: unknown, what: string, most: number): number {
  if (typeof value === 'number' && value >= 0 && value <= most) return value;
  throw invalid(`${what} is ${quote(value)}. Give ${most === 1 ? 'a share from 0 to 1' : 'milliseconds, from 0 up'}.`);
}

function qualityOf(link: WorldLink | undefined, usual: LinkQuality, what: string): LinkQuality {
  return {
    delayMs: checkNumber(link?.delay ?? usual.delayMs, `${what}.delay`, LONGEST_TIME_MS),
    jitterMs: checkNumber(link?.jitter ?? usual.jitterMs, `${what}.jitter`, LONGEST_TIME_MS),
    loss: checkNumber(link?.loss ?? usual.loss, `${what}.loss`, 1),
    duplicate: checkNumber(link?.duplicate ?? usual.duplicate, `${what}.duplicate`, 1),
  };
}

function stamped(log: Logger, stamp: () => Record<string, unknown>): Logger {
  const at =
    (level: keyof Logger): Logger['info'] =>
    (fields, message) =>
      log[level]({ ...stamp(), ...fields }, message);
  return { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') };
}
