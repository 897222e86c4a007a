import type { Timer } from '../../../shared/base/clock.js';
import { MultiMap } from '../../../shared/base/collections.js';
import { nearMiss } from '../../../shared/base/spelling.js';
import { dispatcherAddress, homeOf, serviceIn } from '../../../shared/protocol/address.js';
import { passageNote, REPLY_LANE } from '../../../shared/protocol/tuple.js';
import type { ControlSink } from '../../contracts.js';
import type { Destination } from '../../queues/mailbox.js';
import type { TupleManager } from '../../queues/tuple-manager.js';
import type { DeviceManager } from '../../routing/device-manager.js';
import { type Neighbours, trailOf } from '../../routing/neighbours.js';
import type { Routes } from '../../routing/routes.js';
import {
  Dispatcher,
  DISPATCHER_TABLES,
  type DispatcherContext,
  type DispatcherParts,
  type DispatcherRecords,
} from './dispatcher.js';
import { CALLS, type Member, type Roster } from './roster.js';

const UPKEEP_MS = 10_000;

interface ServicesParts {
  readonly devices: Pick<DeviceManager, 'livenessOf'>;
  readonly neighbours: Pick<Neighbours, 'policy'>;
  readonly roster: Roster;
  readonly routes: Pick<Routes, 'destinationOf'>;
  readonly tuples: TupleManager;
}

/** This domain's dispatchers, and what its devices are told of where to send their calls. */
export class Services {
  readonly #context: DispatcherContext;
  readonly #parts: ServicesParts;
  readonly #dispatchers = new Map<string, Dispatcher>();
  /** By service. */
  readonly #callers = new MultiMap<string, ControlSink>();
  /** The domain that each caller was last told for each service. */
  readonly #told = new Map<ControlSink, Map<string, string>>();
  readonly #changed = new Set<string>();
  #timer: Timer | undefined;

  constructor(context: DispatcherContext, parts: ServicesParts) {
    this.#context = context;
    this.#parts = parts;
    parts.roster.onChange = (service) => {
      // The directory is in mid-change now.
      if (this.#changed.size === 0) context.clock.soon(() => this.#actOnChanges());
      this.#changed.add(service);
    };
  }

  /** Before the mailboxes. */
  async restore(): Promise<void> {
    const { journal } = this.#context;
    const byAddress = new Map<string, DispatcherRecords>();
    for (const kind of ['jobs', 'streams', 'events'] as const) {
      for (const { key, value } of await journal.store.records(DISPATCHER_TABLES[kind])) {
        const address = key.slice(0, key.indexOf(' '));
        const records = byAddress.get(address) ?? { jobs: [], streams: [], events: [] };
        byAddress.set(address, records);
        records[kind].push({ key: key.slice(address.length + 1), value });
      }
    }
    for (const [address, records] of byAddress) this.#create(address, records);
  }

  /** Once all parts have been restored. */
  start(): void {
    this.#parts.roster.start();
    for (const dispatcher of this.#dispatchers.values()) dispatcher.resume();
    this.#keepUp();
  }

  /** For a mailbox of this domain. Its rows are written at once, since a restart finds the calls' order by them. */
  destinationOf(address: string): Destination {
    const dispatcher = this.#dispatchers.get(address) ?? this.#create(address);
    const wants = (lane: string): boolean => lane === REPLY_LANE || dispatcher.wantsCalls;
    return { sink: dispatcher.sink, isLocal: true, epoch: '', wants, storesAtOnce: true };
  }

  /** The domain whose dispatcher should have a call that is made here now. */
  domainFor(service: string): string {
    return this.#parts.roster.nearest(service, CALLS).domain;
  }

  /** Whether a call that is still in a dispatcher's mailbox has been given to no member. */
  isUnstarted(address: string, streamKey: string, seq: number): boolean {
    return this.#dispatchers.get(address)?.isUnstarted(streamKey, seq) === true;
  }

  hasMembers(service: string): boolean {
    const { roster } = this.#parts;
    return [...roster.membersOf(service)].some((member) => roster.domainOf(member) !== undefined);
  }

  /** A service that is known and may have been meant instead. */
  nearMissOf(service: string): string | undefined {
    const known = [...this.#parts.roster.services];
    return known.includes(service) ? undefined : nearMiss(service, known);
  }

  /** How many calls this domain's dispatcher has given the member, that it has not reported on. */
  loadOf(member: Member): number {
    return this.#dispatchers.get(dispatcherAddress(member.service, this.#context.domain))?.loadOf(member) ?? 0;
  }

  /** The device that the dispatcher at this address has given a call to. */
  memberWith(address: string, tupleId: string): string | undefined {
    return this.#dispatchers.get(address)?.memberWith(tupleId);
  }

  /** Tells a device where its calls to the service go, now and at each change. */
  advise(caller: ControlSink, service: string): void {
    const told = this.#told.get(caller) ?? new Map<string, string>();
    const domain = this.domainFor(service);
    this.#told.set(caller, told);
    if (told.get(service) === domain) return;
    caller.control({ case: 'dispatcher', value: { service, domain } });
    // Past the limit a device is still answered, and only misses the changes.
    if (!told.has(service) && told.size >= this.#context.limits.peers) return;
    told.set(service, domain);
    this.#callers.add(service, caller);
  }

  leave(caller: ControlSink): void {
    for (const service of this.#told.get(caller)?.keys() ?? []) this.#callers.delete(service, caller);
    this.#told.delete(caller);
  }

  close(): void {
    this.#timer?.cancel();
    this.#parts.roster.onChange = () => {};
    this.#changed.clear();
    for (const dispatcher of this.#dispatchers.values()) dispatcher.close();
  }

  #create(address: string, records?: DispatcherRecords): Dispatcher {
    const { devices, neighbours, roster, tuples } = this.#parts;
    const parts: DispatcherParts = {
      roster,
      tuples,
      livenessOf: (device, process) => devices.livenessOf(device, process),
      recalled: (answer) =>
        this.#parts.routes.destinationOf(answer.sender).sink?.control({ case: 'recallAnswer', value: answer }),
      mayGoTo: ({ tuple, note }, domain) =>
        !tuple.route.isEvent ||
        !neighbours.policy.hasFilters ||
        domain === homeOf(address) ||
        neighbours.policy.mayLeave(tuple, trailOf(tuple, passageNote(note.passed)), domain),
    };
    const dispatcher = new Dispatcher(this.#context, parts, serviceIn(address) ?? '', address, records);
    this.#dispatchers.set(address, dispatcher);
    return dispatcher;
  }

  #actOnChanges(): void {
    const changed = [...this.#changed];
    this.#changed.clear();
    for (const service of changed) {
      const address = dispatcherAddress(service, this.#context.domain);
      for (const caller of this.#callers.get(service)) this.advise(caller, service);
      this.#dispatchers.get(address)?.review();
      this.#parts.tuples.find(address)?.reroute();
    }
  }

  #keepUp(): void {
    const { roster, tuples } = this.#parts;
    roster.review((service) => this.#callers.get(service).size > 0);
    for (const [address, dispatcher] of this.#dispatchers) {
      dispatcher.tidy();
      if (!dispatcher.isIdle || tuples.find(address) !== undefined) continue;
      dispatcher.close();
      this.#dispatchers.delete(address);
    }
    this.#timer = this.#context.clock.after(UPKEEP_MS, () => this.#keepUp());
  }
}
