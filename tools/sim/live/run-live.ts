import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { formatEndpoint } from '../../../shared/base/endpoint.js';
import { EsperantoError, messageOf } from '../../../shared/base/errors.js';
import { systemClock } from '../../../shared/node/platform.js';
import type { DeviceObservation } from '../apps/translator.js';
import { Checker } from '../check/checker.js';
import type { Verdict } from '../check/verdict.js';
import type { TiedDomain, Ties } from '../graph.js';
import { DEFAULT_ACCESS, type LinkQuality } from '../link-quality.js';
import { backboneOf, type DeviceWork, workOfDevices, type Plan } from '../plan.js';
import {
  runSchedule,
  meshingMs,
  type RunOptions,
  setFirstLinks,
  type FaultControls,
  observerFor,
} from '../run/schedule.js';
import { seededRandom } from '../seeded-random.js';
import { Child, type ChildObserver } from './child.js';
import { machineNowMs, type Ports, type Routes } from './messages.js';
import { startTcpRelay, type TcpRelay } from './tcp-relay.js';
import { startUdpRelay, type UdpRelay } from './udp-relay.js';

const ANY_PORT = { host: '127.0.0.1', port: 0 };

/** A domain's mediator as a real process, which comes back on the same ports and data after each crash. */
class Site {
  readonly domain: string;
  readonly ties: Ties;
  /** The relay through which it dials each other domain. Filled in between `listen` and `mediate`. */
  readonly routes = new Map<string, string>();
  ports: Ports = { devices: ANY_PORT, links: ANY_PORT };
  readonly #data: string;
  readonly #observer: ChildObserver;
  #child: Child | undefined;
  #gone = Promise.resolve();
  #crashes = 0;

  constructor({ name, join, mesh, nat, keepaliveMs }: TiedDomain, data: string, observer: ChildObserver) {
    this.domain = name;
    this.ties = { join, mesh, nat, keepaliveMs };
    this.#data = data;
    this.#observer = observer;
  }

  async listen(): Promise<void> {
    this.#child = new Child('mediator-child', `the mediator ${this.domain}`, this.#observer);
    this.ports = (await this.#child.order({ kind: 'listen', data: this.#data, ports: this.ports })) ?? this.ports;
  }

  async mediate(): Promise<void> {
    await this.#child?.order({ kind: 'mediate', domain: this.domain, ties: this.ties, routes: this.routes });
  }

  crash(): Promise<void> {
    this.#crashes++;
    this.#gone = this.#child?.kill() ?? this.#gone;
    this.#child = undefined;
    return this.#gone;
  }

  async restart(): Promise<void> {
    const crashes = this.#crashes;
    await this.#gone;
    if (crashes === this.#crashes) await this.listen();
    if (crashes === this.#crashes) await this.mediate();
  }
}

const MOST_DOMAINS = 16;
const MOST_DEVICES = 200;
/** Devices share this many processes. */
const DEVICE_PROCESSES = 3;
/** On a busy machine a process may be kept waiting this long. */
const TOLERANCE_MS = 1_000;
/** Stray copies may still be about at the end, and must not start anything. */
const LINGER_MS = 500;
/** How long a stopped run waits for the last news of its processes, one of which may be dead or stuck. */
const LAST_NEWS_MS = 2_000;

/** Plays a plan in real time, on loopback. Everything that it starts has ended by the time it settles. */
export async function runLive(
  plan: Plan,
  { signal, ...options }: RunOptions & { readonly signal?: AbortSignal } = {},
): Promise<Verdict> {
  if (plan.domains.length > MOST_DOMAINS || plan.devices.length > MOST_DEVICES) {
    throw new EsperantoError(
      'invalid_argument',
      `A live run takes at most ${MOST_DOMAINS} domains and ${MOST_DEVICES} devices. Use fewer, or virtual time.`,
    );
  }
  if (needsVirtualTime(plan)) {
    throw new EsperantoError(
      'invalid_argument',
      'A live run has only delay, jitter, loss, duplicates, bandwidth and plain outages. Remove the other faults, or leave out --live.',
    );
  }
  const run = new LiveRun(plan, options);
  const cancel = (): void => run.fail(new EsperantoError('cancelled', 'The run was interrupted.'));
  signal?.addEventListener('abort', cancel);
  const data = await mkdtemp(join(tmpdir(), 'esperanto-sim-'));
  try {
    return await run.play(data);
  } finally {
    signal?.removeEventListener('abort', cancel);
    await run.close();
    await rm(data, { recursive: true, force: true });
  }
}

function needsVirtualTime({ faults, outages, domains, devices }: Plan): boolean {
  const links = [
    ...domains.map(({ access }) => access),
    ...devices.flatMap(({ stays }) => stays.flatMap(({ link }) => link ?? [])),
  ];
  return (
    faults.length > 0 ||
    outages.some((outage) => outage.kind === 'mediator' && (outage.by ?? 'crash') !== 'crash') ||
    links.some((link) =>
      Object.keys(link).some((key) => !(key in DEFAULT_ACCESS) && key !== 'bytesPerSecond' && key !== 'bufferMs'),
    )
  );
}

class LiveRun implements FaultControls, ChildObserver {
  readonly #plan: Plan;
  readonly #observeDevice: (seen: DeviceObservation) => void;
  readonly #checker: Checker;
  readonly #sites = new Map<string, Site>();
  readonly #troupes: Child[] = [];
  /** By the names of who dials and who is dialled. */
  readonly #relays = new Map<string, UdpRelay | TcpRelay>();
  readonly #waits = new Set<(cause: unknown) => void>();
  readonly #onStopped: RunOptions['onStopped'];
  #failure: { readonly cause: unknown; readonly atMs: number } | undefined;
  #isClosed = false;
  #beganAtMs = Infinity;

  constructor(plan: Plan, options: RunOptions) {
    this.#plan = plan;
    this.#checker = new Checker(plan, options.onFinding);
    this.#onStopped = options.onStopped;
    this.#observeDevice = observerFor(plan, this.#checker, options);
  }

  async play(data: string): Promise<Verdict> {
    await this.#startMediators(data);
    await this.#startDevices();
    const beganAtMs = (this.#beganAtMs = machineNowMs());
    let flushed: Promise<unknown> | undefined;
    const flush = (): Promise<unknown> =>
      (flushed ??= Promise.all(this.#troupes.map((child) => child.order({ kind: 'flush' }))));
    const begun = Promise.all(this.#troupes.map((child) => child.order({ kind: 'begin', beganAtMs })));
    try {
      await this.#all([begun]);
      await runSchedule(this.#plan, this, this.#checker);
      await this.#sleep(LINGER_MS);
      const endMs = this.now();
      await this.#all([flush()]);
      return this.#checker.verdict(endMs, TOLERANCE_MS);
    } catch (thrown) {
      const { atMs } = (this.#failure ??= { cause: thrown, atMs: this.now() });
      await Promise.race([begun.then(flush), setTimeout(LAST_NEWS_MS, undefined, { ref: false })]);
      this.#isClosed = true;
      this.#onStopped?.(this.#checker.verdict(atMs, TOLERANCE_MS, messageOf(thrown)));
      throw thrown;
    }
  }

  async close(): Promise<void> {
    // What the processes see while they are being killed is no part of the run.
    this.#isClosed = true;
    const sites = [...this.#sites.values()];
    await Promise.all([...this.#troupes.map((child) => child.kill()), ...sites.map((site) => site.crash())]);
    await Promise.all([...this.#relays.values()].map((relay) => relay.close()));
  }

  observe(seen: DeviceObservation): void {
    // The processes go on after a failure. Cutting them all off at one moment keeps no effect without its cause.
    const isInTime = seen.atMs <= (this.#failure?.atMs ?? Infinity) || seen.kind === 'traffic';
    if (isInTime && !this.#isClosed) this.#observeDevice(seen);
  }

  fail(cause: unknown): void {
    this.#failure ??= { cause, atMs: this.now() };
    for (const reject of this.#waits) reject(cause);
  }

  now(): number {
    return Math.max(0, machineNowMs() - this.#beganAtMs);
  }

  until(atMs: number): Promise<void> {
    return this.#sleep(atMs - this.now());
  }

  setAccess(from: string, to: string, works: boolean): void {
    this.#relays.get(`${from} ${to}`)?.[works ? 'restore' : 'cut']();
  }

  setLink(device: string, domain: string, link: LinkQuality | undefined): void {
    const relay = this.#relays.get(`${device} ${domain}`);
    const usual = this.#plan.domains.find(({ name }) => name === domain)?.access;
    if (relay !== undefined && 'change' in relay) relay.change(link ?? usual ?? {});
  }

  setBackbone(domain: string, other: string, works: boolean): void {
    this.setAccess(domain, other, works);
    this.setAccess(other, domain, works);
  }

  setMediator(domain: string, works: boolean): void {
    this.#sites
      .get(domain)
      ?.[works ? 'restart' : 'crash']()
      .catch((cause) => this.fail(cause));
  }

  async #startMediators(data: string): Promise<void> {
    const plan = this.#plan;
    // Folders are numbered, because two names may be one to the file system.
    const sites = plan.domains.map((domain, index) => new Site(domain, join(data, `${index}`), this));
    for (const site of sites) this.#sites.set(site.domain, site);
    await this.#all(sites.map((site) => site.listen()));
    for (const from of sites) {
      for (const to of sites.filter((site) => site !== from)) {
        const key = `${from.domain} ${to.domain}`;
        const ends = plan.domains.filter(({ name }) => name === from.domain || name === to.domain);
        const relay = await startTcpRelay(
          to.ports.links,
          backboneOf(plan.backbone, ends),
          seededRandom(plan.seed, key),
        );
        // The way in through a NAT is cut for good, under a name that no outage's end restores.
        this.#relays.set(to.ties.nat ? `${key} nat` : key, relay);
        if (to.ties.nat) relay.cut();
        from.routes.set(to.domain, relay.address);
      }
    }
    await this.#all(sites.map((site) => site.mediate()));
    await this.#sleep(meshingMs(plan));
  }

  async #startDevices(): Promise<void> {
    const assignments: { work: DeviceWork; routes: Routes }[] = [];
    for (const work of workOfDevices(this.#plan))
      assignments.push({ work, routes: await this.#startAccessRelays(work) });
    setFirstLinks(this.#plan, this);
    const prepared = assignments.slice(0, DEVICE_PROCESSES).map(({ work }, place) => {
      const child = new Child('devices-child', `the device ${work.id}`, this);
      this.#troupes.push(child);
      return child.order({
        kind: 'prepare',
        devices: assignments.filter((_, index) => index % DEVICE_PROCESSES === place),
      });
    });
    await this.#all(prepared);
  }

  async #startAccessRelays({ id, stays }: DeviceWork): Promise<Routes> {
    const routes = new Map<string, string>();
    for (const { name, access } of this.#plan.domains) {
      const site = this.#sites.get(name);
      if (site === undefined || !stays.some(({ domain }) => domain === name)) continue;
      const key = `${id} ${name}`;
      const seed = seededRandom(this.#plan.seed, key).fraction();
      const relay = await startUdpRelay({ ...access, target: formatEndpoint(site.ports.devices), seed });
      this.#relays.set(key, relay);
      routes.set(name, relay.address);
    }
    return routes;
  }

  async #sleep(delayMs: number): Promise<void> {
    let cancel = (): void => {};
    const rung = new Promise<void>((resolve) => {
      const timer = systemClock.after(delayMs, resolve);
      cancel = () => timer.cancel();
    });
    await this.#all([rung]).finally(cancel);
  }

  /** Waits for all of them, unless the run fails first. */
  #all(promises: readonly Promise<unknown>[]): Promise<unknown> {
    return new Promise((resolve, reject) => {
      this.#waits.add(reject);
      Promise.all(promises)
        .finally(() => this.#waits.delete(reject))
        .then(resolve, reject);
      if (this.#failure !== undefined) this.fail(this.#failure.cause);
    });
  }
}
