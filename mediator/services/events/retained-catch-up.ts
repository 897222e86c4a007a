import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { Alarm } from '../../../shared/base/clock.js';
import { type Filter, writeWithThreshold } from '../../../shared/match/language/filter.js';
import { FilterIndex } from '../../../shared/match/tree/filter-index.js';
import { dispatcherAddress } from '../../../shared/protocol/address.js';
import { keysAgree } from '../../../shared/protocol/event-header.js';
import type { Subscription } from '../../../shared/protocol/gen/pdu_pb.js';
import { CatchUpRecordSchema } from '../../../shared/protocol/gen/records_pb.js';
import { subscriptionNote } from '../../../shared/protocol/tuple.js';
import type { TupleManager } from '../../queues/tuple-manager.js';
import type { Routes } from '../../routing/routes.js';
import type { Needs } from '../../store/journal.js';
import type { Evaluator } from '../matching/evaluator.js';
import { type Filtered, Judgement } from '../matching/judgement.js';
import { poolOf } from '../replicas/roster.js';
import type { Causality } from './causality.js';
import type { Held, RetainedEvents } from './retained.js';
import { filterOf } from './subscribers.js';

type Context = Needs<'domain' | 'clock' | 'journal'>;

const TABLE = 'catch-ups';
const COST_NS = { event: 6_000, copy: 40_000, copiedByte: 1 } as const;
const BETWEEN_SLICES_MS = 1;
/** A pass gives way while a subscriber has this many copies that are neither consumed nor stored. */
const UNSAFE_COPIES = 1_024;
/** It leaves the rest of the mediator's memory to what is published now. */
const MEMORY_LOAD = 0.5;

interface CatchUpParts {
  readonly causality: Pick<Causality, 'count'>;
  readonly evaluator: Evaluator;
  readonly retained: RetainedEvents;
  readonly routes: Pick<Routes, 'hostOf'>;
  readonly tuples: TupleManager;
}

/** A subscription that has yet to get the retained events. */
interface Newcomer extends Filtered {
  readonly key: string;
  readonly device: string;
  readonly subscription: Subscription;
  /** Of the events published here. Later ones reach it as they are published. */
  readonly count: number;
  /** Its copies are named after this, so those that a restart makes again are known as duplicates. */
  readonly since: number;
  readonly group: Group;
  isRecorded: boolean;
}

/** Those that share a pass over the retained events of their topic. */
class Group {
  readonly all = new Set<Newcomer>();
  readonly unfiltered = new Set<Newcomer>();
  readonly filtered = new FilterIndex<Newcomer>();
}

/** Each step is the time that it took by estimate, or what it waits for. */
type Steps = Generator<number | Promise<void>, void>;

interface Topic {
  /** Those that came after the present pass began. */
  next: Group;
  passes: Steps | undefined;
}

/** Gives new subscriptions the retained events, a slice at a time. However many wait, each event is read once for all. */
export class RetainedCatchUp {
  readonly #context: Context;
  readonly #parts: CatchUpParts;
  readonly #newcomers = new Map<string, Newcomer>();
  readonly #topics = new Map<string, Topic>();
  /** In the order of their turns. */
  readonly #ready = new Set<Topic>();
  readonly #alarm: Alarm;
  #spentNs = 0;
  #isClosed = false;

  constructor(context: Context, parts: CatchUpParts) {
    this.#context = context;
    this.#parts = parts;
    this.#alarm = new Alarm(context.clock, () => {
      this.#spentNs = 0;
      this.#work();
    });
  }

  /** Begins again what the last process left unfinished. */
  async restore(isInForce: (device: string, subscription: Subscription) => boolean): Promise<void> {
    const { journal } = this.#context;
    for (const { key, value } of await journal.store.records(TABLE)) {
      const { device, subscription, count, since } = fromBinary(CatchUpRecordSchema, value);
      const newcomer =
        subscription && isInForce(device, subscription) && this.#enter(device, subscription, count, since);
      if (newcomer) newcomer.isRecorded = true;
      else journal.record(TABLE, key, () => undefined);
    }
    this.#work();
  }

  /** In the turn that stores the subscription, so that a crash cannot keep that and forget this. */
  add(device: string, subscription: Subscription): void {
    const { clock, journal } = this.#context;
    const newcomer = this.#enter(
      device,
      subscription,
      this.#parts.causality.count,
      journal.time.toStoreTime(clock.now()),
    );
    if (newcomer === undefined) return;
    // A pass that takes many slices is worth a moment's wait for others to share it.
    const isLong =
      this.#parts.retained.heldFor(subscription.topic).size * COST_NS.event > this.#parts.evaluator.sliceNs;
    if (isLong) this.#alarm.ringBy(clock.now() + BETWEEN_SLICES_MS);
    else this.#work();
    if (!this.#newcomers.has(newcomer.key)) return;
    newcomer.isRecorded = true;
    journal.record(TABLE, newcomer.key, () => toBinary(CatchUpRecordSchema, create(CatchUpRecordSchema, newcomer)));
  }

  delete(device: string, subscription: Subscription): void {
    const newcomer = this.#newcomers.size === 0 ? undefined : this.#newcomers.get(keyOf(device, subscription));
    if (newcomer === undefined) return;
    if (!newcomer.group.unfiltered.delete(newcomer)) newcomer.group.filtered.remove(newcomer);
    this.#finish(newcomer);
  }

  close(): void {
    this.#isClosed = true;
    this.#alarm.cancel();
  }

  #enter(device: string, subscription: Subscription, count: number, since: number): Newcomer | undefined {
    const name = subscription.topic;
    const filter: Filter | undefined =
      this.#parts.retained.heldFor(name).size === 0 ? undefined : filterOf(subscription);
    if (filter === undefined) return undefined;
    const topic = this.#topics.get(name) ?? { next: new Group(), passes: undefined };
    const [key, group, written] = [keyOf(device, subscription), topic.next, writeWithThreshold(filter)];
    const newcomer = { key, device, subscription, count, since, group, written, isRecorded: false };
    this.#newcomers.set(key, newcomer);
    group.all.add(newcomer);
    if (subscription.filter === '') group.unfiltered.add(newcomer);
    else group.filtered.add(newcomer, filter);
    if (topic.passes === undefined) {
      topic.passes = this.#passes(name, topic);
      this.#topics.set(name, topic);
      this.#ready.add(topic);
    }
    return newcomer;
  }

  #finish(newcomer: Newcomer): void {
    newcomer.group.all.delete(newcomer);
    this.#newcomers.delete(newcomer.key);
    if (newcomer.isRecorded) this.#context.journal.record(TABLE, newcomer.key, () => undefined);
  }

  #work(): void {
    if (this.#isClosed) return;
    const { sliceNs } = this.#parts.evaluator;
    for (const topic of this.#ready) {
      if (this.#spentNs >= sliceNs) break;
      this.#ready.delete(topic);
      this.#advance(topic, sliceNs);
    }
    if (this.#spentNs > 0) this.#alarm.ringBy(this.#context.clock.now() + BETWEEN_SLICES_MS);
  }

  #advance(topic: Topic, sliceNs: number): void {
    while (this.#spentNs < sliceNs) {
      const step = topic.passes?.next().value;
      if (step === undefined) return;
      if (typeof step === 'number') this.#spentNs += step;
      else
        return void step.then(() => {
          this.#ready.add(topic);
          this.#work();
        });
    }
    this.#ready.add(topic);
  }

  *#passes(name: string, topic: Topic): Steps {
    while (topic.next.all.size > 0) {
      const group = topic.next;
      topic.next = new Group();
      for (const held of [...this.#parts.retained.heldFor(name).keys()]) {
        if (group.all.size === 0) break;
        yield* this.#offer(held, group);
      }
      for (const newcomer of group.all) this.#finish(newcomer);
    }
    this.#topics.delete(name);
  }

  *#offer(held: Held, { unfiltered, filtered }: Group): Steps {
    const judgement = new Judgement(this.#parts.evaluator, held.tuple.body);
    let matches = filtered.size === 0 ? undefined : judgement.search(filtered);
    while (judgement.isOpen) {
      yield judgement.spentNs;
      yield judgement.settle();
      matches = judgement.search(filtered);
    }
    for (const newcomer of unfiltered) yield* this.#give(held, newcomer, 1);
    for (const newcomer of matches?.found ?? [])
      yield* this.#give(held, newcomer, matches?.degrees?.get(newcomer) ?? 1);
    yield COST_NS.event + judgement.spentNs;
  }

  *#give(held: Held, newcomer: Newcomer, degree: number): Steps {
    const { clock, domain, journal } = this.#context;
    const { causality, retained, routes, tuples } = this.#parts;
    const { device, subscription, count, since, group } = newcomer;
    const { service, topic } = subscription;
    const { origin } = held.tuple.event;
    const cameLive = origin?.domain === domain && origin.count > count && origin.count <= causality.count;
    if (cameLive || !group.all.has(newcomer) || !keysAgree(held.keys, subscription.keys)) return;
    const id = service === '' ? subscription.id : poolOf(subscription);
    const copy = retained.copyOf(held, topic, `${id} ${since}`);
    if (copy === undefined) return;
    const { tuple, expiresAtMs } = copy;
    const mailbox = service === '' ? device : dispatcherAddress(service, routes.hostOf(device));
    tuples.deposit(mailbox, tuple, expiresAtMs, subscriptionNote(id, degree), { answer: () => {} });
    // Nobody would send a call again, so it is stored no later than the catch-up is said to be over.
    const lane = tuples.lane(mailbox, tuple.route.laneKey);
    const entry = tuple.route.interface === '' ? undefined : lane.entries.of(tuple);
    if (entry !== undefined) lane.store(entry);
    const isAhead = (): boolean =>
      (lane.entries.unstoredCount > UNSAFE_COPIES && journal.lackOfRoom === undefined) ||
      tuples.isBusy(tuple.route.level, MEMORY_LOAD);
    yield COST_NS.copy + COST_NS.copiedByte * tuple.bytes.length;
    while (isAhead()) yield new Promise((resume) => clock.after(BETWEEN_SLICES_MS, resume));
  }
}

/** The members of a service have one catch-up between them. */
function keyOf(device: string, subscription: Subscription): string {
  return subscription.service === '' ? `${device} ${subscription.id}` : poolOf(subscription);
}
