import { DEAD_CAUSES } from '../../mediator/api-views.js';
import type { Policy } from '../../mediator/sessions/permit.js';
import type { Mediator } from '../../mediator/host/mediator.js';
import { settleUsage } from '../../mediator/features/usage/formats.js';
import { EsperantoError, messageOf } from '../../shared/base/errors.js';
import type { Logger } from '../../shared/base/log.js';
import type { Edge } from '../../tools/sim/graph.js';
import { Fleet } from '../../tools/sim/virtual/fleet.js';
import { hinder } from '../../tools/sim/virtual/hinder.js';
import { Application } from './application.js';
import { hadBadDisk } from './allowed-losses.js';
import { FileStories } from './files.js';
import { History, show, type Life } from './history.js';
import { STRICT, type DevicePlan, type Fault, type Schedule } from './schedule.js';
import { RolloutStories } from './rollouts.js';
import { ServiceStories } from './services.js';
import { idOfRow, Trails } from './trail.js';

/** How soon a supervisor tries again to start a process that could not start. */
const RESTART_MS = 1_000;
const RESPAWN_MS = 150;
/** Accounting adds commits and questions between mediators, so both ways need sweeping. */
const ACCOUNTING_EVERY = 3;
const NOTHING_RESTRICTED: Policy = { allows: (_roles, _action, subject) => !subject.endsWith('Restricted') };

/** A schedule's mediators and devices, and the faults that befall them. */
export class Hosts {
  readonly fleet: Fleet;
  readonly history: History;
  readonly files: FileStories;
  readonly service: ServiceStories;
  readonly rollouts: RolloutStories;
  readonly trails = new Trails(() => this.history);
  readonly applications = new Map<string, Application>();
  readonly mediators = new Map<string, Mediator>();
  /** Virtual time at the schedule's time 0. */
  originMs = 0;
  readonly #schedule: Schedule;
  /** For each host, how many faults are keeping it down. */
  readonly #outages = new Map<string, number>();
  /** The mediator's process that last took each device in. */
  readonly #attachedTo = new Map<unknown, Life | undefined>();
  readonly #severed: Edge[] = [];
  /** By host and time. */
  readonly #images = new Map<string, ReturnType<Fleet['snapshot']>>();
  /** How far each host's wall clock was ahead of virtual time before anything was done to it. */
  readonly #rightDatesMs = new Map<string, number>();

  constructor(schedule: Schedule) {
    const { seed, access, backbone, detoursMs } = schedule;
    this.#schedule = schedule;
    this.fleet = new Fleet({
      seed,
      quality: (from, to) =>
        from.includes('@') || to.includes('@')
          ? access
          : { ...backbone, delayMs: backbone.delayMs + (detoursMs[`${from}>${to}`] ?? 0) },
      logFor: (domain) => this.#logFor(domain),
      watcher: this.trails,
      filesOf: (id) => this.files.diskOf(id),
    });
    this.history = new History(schedule, () => this.fleet.timeline.nowMs - this.originMs);
    this.files = new FileStories(this.history);
    this.service = new ServiceStories(this.history);
    this.rollouts = new RolloutStories(this.history);
  }

  /** Every device is connected, and every mediator reaches every other. */
  get areWell(): boolean {
    const { devices, domains } = this.#schedule;
    return (
      devices.every(({ id }) => this.#isConnected(id)) &&
      domains.every((domain) => this.mediators.get(domain)?.counters().links === domains.length - 1)
    );
  }

  boot(host: string): void {
    if ((this.#outages.get(host) ?? 0) > 0 || this.fleet.processOn(host) !== undefined) return;
    const life = this.history.born(host);
    const plan = this.#schedule.devices.find(({ id }) => id === host);
    for (const row of this.#storedAt(host)) life.stored.add(idOfRow(row));
    if (!this.#rightDatesMs.has(host))
      this.#rightDatesMs.set(host, this.fleet.wallClockOf(host) - this.fleet.timeline.nowMs);
    (plan === undefined ? this.#startMediator(host) : this.#startDevice(plan, life)).catch((error: unknown) => {
      if (life.diedAtMs !== undefined) return;
      const what = `cannot start: ${messageOf(error)}`;
      if (error instanceof EsperantoError && hadBadDisk(this.history, host, this.history.now()))
        this.history.tell(life.name, what);
      else this.history.breach('exception', `${life.name} ${what}`);
      this.#kill(host, () => this.fleet.crash(host));
      this.fleet.timeline.after(RESTART_MS, () => this.boot(host));
    });
  }

  takeImage(host: string, atMs: number): void {
    this.history.tell(host, 'has its disk copied');
    this.#images.set(`${host} ${atMs}`, this.fleet.snapshot(host));
  }

  suffer(fault: Fault): void {
    const { host, kind, forMs } = fault;
    this.history.tell(host, `FAULT ${kind} ${show({ ...fault, host: '', kind: '', atMs: '' })}`);
    this.history.faults.push(fault);
    const undo = this.#inflict(fault);
    if (undo === undefined) return;
    this.fleet.timeline.after(forMs, () => {
      this.history.tell(host, `fault ends: ${kind}`);
      undo();
      for (const link of this.#severed) this.fleet.topology.cut(...link);
    });
  }

  /** A handler kills the process that it runs in, which a supervisor starts again. */
  killFromWithin(host: string, isProgram: boolean): void {
    const fault: Fault = {
      kind: isProgram ? 'program dies' : 'crash',
      host,
      atMs: this.history.now(),
      forMs: RESPAWN_MS,
    };
    this.history.killings.add(fault);
    this.suffer(fault);
  }

  /** Notes which calls have dead letters just now. */
  readLetters(): void {
    for (const made of this.history.calls.values()) made.causesOfDeath = [];
    for (const { heldLetters } of this.mediators.values()) {
      for (const { route, seq, record } of heldLetters.all()) {
        const cause = DEAD_CAUSES.find((known) => known === record.cause);
        if (cause !== undefined) this.history.byId.get(`${route.stream}.${seq}`)?.causesOfDeath.push(cause);
      }
    }
  }

  #inflict(fault: Fault): (() => void) | undefined {
    const [{ fleet }, { host }] = [this, fault];
    switch (fault.kind) {
      case 'isolate': {
        const others = this.#schedule.domains.filter((other) => other !== host);
        const ends = others.map((other) => hinder(fleet, host, { kind: 'partition', other }));
        return () => ends.forEach((end) => end?.());
      }
      case 'sever':
        this.#severed.push([host, fault.other]);
        return void fleet.topology.cut(host, fault.other);
      case 'move out':
        this.#act(host, ({ device }) => device.moveOut());
        return () => this.#act(host, ({ device }) => device.moveIn());
      case 'move':
        return void fault.through.forEach((domain, index) =>
          fleet.timeline.after(index * fault.stayMs, () =>
            this.#act(host, ({ device }) => device.moveIn(fleet.addressOf(domain))),
          ),
        );
      case 'program dies':
        return void this.#act(host, async ({ programs }) => programs.forEach((program) => program.die(fault.forMs)));
      case 'crash':
        return this.#outage(host, () => fleet.crash(host));
      case 'power cut':
        return this.#outage(host, () => fleet.cutPower(host));
      case 'wipe':
        return this.#outage(host, () => this.#replaceDisk(host, -Infinity, new Map()));
      case 'restore': {
        const image = this.#images.get(`${host} ${fault.imageAtMs}`) ?? new Map();
        return this.#outage(host, () => this.#replaceDisk(host, image.size === 0 ? -Infinity : fault.imageAtMs, image));
      }
      case 'reboot with the date':
        return this.#outage(host, () => {
          fleet.cutPower(host);
          fleet.stepWallClock(
            host,
            (this.#rightDatesMs.get(host) ?? 0) + fleet.timeline.nowMs - fleet.wallClockOf(host),
          );
        });
      case 'reboot into 1970':
        fleet.stepWallClock(host, -fleet.wallClockOf(host));
        return this.#outage(host, () => fleet.cutPower(host));
      case 'close':
        this.#act(host, ({ device, life }) => {
          life.diedAtMs = this.history.now();
          return device.close({ timeout: fault.forMs / 4 });
        });
        // What has not closed by then is killed, as by a supervisor.
        return () => this.#outage(host, () => fleet.crash(host))();
      default:
        return hinder(fleet, host, fault);
    }
  }

  /** A device takes a while to notice that the process which welcomed it is gone. */
  #isConnected(id: string): boolean {
    const { isReady = false, life } = this.applications.get(id) ?? {};
    const mediator = this.history.livesOf(life?.domains.at(-1) ?? '').at(-1);
    if (isReady && (mediator?.bornAtMs ?? Infinity) <= (life?.welcomedAtMs ?? -Infinity)) return true;
    // One that moves to its own mediator's next process before it has missed the last has no change of status to tell.
    const isAttached = mediator !== undefined && this.#attachedTo.get(id) === mediator;
    return isReady && isAttached && this.applications.get(id)?.device.status.state === 'connected';
  }

  #replaceDisk(host: string, backToMs: number, image: ReturnType<Fleet['snapshot']>): void {
    this.fleet.crash(host);
    const before = this.#storedAt(host);
    this.fleet.restore(host, image);
    const kept = new Set(this.#storedAt(host));
    const stored = new Set(before.filter((row) => !kept.has(row)).map(idOfRow));
    this.history.wipes.push({ host, atMs: this.history.now(), backToMs, stored });
  }

  #storedAt(host: string): string[] {
    if (!this.#schedule.domains.includes(host)) return [];
    const store = this.fleet.storeOf(host);
    const all = { count: Infinity, bytes: Infinity };
    return store
      .survey()
      .lanes.flatMap((lane) => store.page(lane, undefined, all).rows.map(({ mailbox, id }) => `${mailbox} ${id}`));
  }

  /** A move may well fail, and the device then goes on trying. */
  #act(id: string, action: (application: Application) => Promise<void>): void {
    const application = this.applications.get(id);
    application?.act(() => {
      action(application).catch((error: unknown) => {
        if (!(error instanceof EsperantoError)) this.history.breach('exception', `${id} threw ${String(error)}`);
      });
    });
  }

  #outage(host: string, kill: () => void): () => void {
    const count = (change: number): unknown => this.#outages.set(host, (this.#outages.get(host) ?? 0) + change);
    count(1);
    this.#kill(host, kill);
    return () => {
      count(-1);
      this.boot(host);
    };
  }

  #kill(host: string, kill: () => void): void {
    for (const life of this.history.livesOf(host)) life.diedAtMs ??= this.history.now();
    this.applications.delete(host);
    this.mediators.delete(host);
    kill();
  }

  async #startMediator(domain: string): Promise<void> {
    const { topology, strict, seed, matching } = this.#schedule;
    const about = strict?.domain === domain ? strict.about : undefined;
    const limits = {
      ...this.#schedule.limits,
      ...(about === 'lease' && { leaseMs: STRICT.leaseMs }),
      ...(about === 'size' && { tupleBytes: STRICT.tupleBytes }),
    };
    const policy = about === 'policy' ? NOTHING_RESTRICTED : undefined;
    const usage = settleUsage({ usage: seed % ACCOUNTING_EVERY === 0 });
    const ties = topology.find(({ name }) => name === domain);
    this.mediators.set(domain, await this.fleet.startMediator(domain, { ...ties, limits, policy, usage, matching }));
  }

  async #startDevice(plan: DevicePlan, life: Life): Promise<void> {
    const { id, limits, hasState } = plan;
    const mediators = plan.domains.map((domain) => this.fleet.addressOf(domain));
    const starting = this.fleet.startDevice({
      id,
      mediators,
      limits,
      keepalive: plan.keepaliveMs,
      wait: false,
      state: hasState ? 'state.db' : undefined,
    });
    const process = this.fleet.processOn(id);
    const device = await starting;
    if (process?.alive !== true) return;
    const application = new Application(this, plan, life, process, device);
    this.applications.set(id, application);
    const actor = { device, life, process };
    await Promise.all([
      application.start(),
      this.files.start(actor),
      this.service.start(actor),
      this.rollouts.start(actor),
    ]);
  }

  #logFor(domain: string): Logger {
    // The next pipe would start afresh, and so hide the bug.
    const debug: Logger['debug'] = ({ peer, cause }) => {
      if (peer !== undefined && /broke the protocol|is malformed/.test(String(cause)))
        this.history.breach('exception', `${domain} and ${String(peer)} misunderstand each other: ${String(cause)}`);
    };
    const tell: Logger['info'] = (fields, message) => {
      debug(fields, message);
      if (message === 'A device attached.') this.#attachedTo.set(fields.device, this.history.livesOf(domain).at(-1));
      this.history.tell(domain, `logs: ${message} ${show(fields)}`);
    };
    const error: Logger['error'] = (fields, message) =>
      hadBadDisk(this.history, domain, this.history.now()) && /disk/.test(String(fields.cause))
        ? tell(fields, message)
        : this.history.breach('exception', `${domain} logs an error: ${message} ${show(fields)}`);
    return { debug, info: tell, warn: tell, error };
  }
}
