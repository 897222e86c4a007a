import { Alarm, type Clock } from '../../../shared/base/clock.js';
import { writeWithThreshold } from '../../../shared/match/language/filter.js';
import { concerns } from '../../../shared/match/language/interest.js';
import { hashSecrets, keysAgree } from '../../../shared/protocol/event-header.js';
import type { Quench, Subscription } from '../../../shared/protocol/gen/pdu_pb.js';
import { PUBLISHED } from '../../../shared/protocol/topics.js';
import type { ControlSink, Narrowing } from '../../contracts.js';
import { SLICE_NS } from '../matching/evaluator.js';
import { filterOf, type Subscribers } from './subscribers.js';

const FILTER_CHARACTERS_PER_PDU = 64 * 1024;
/** What counting a subscription costs, by estimate. */
const COST_NS = { subscription: 5_000, character: 500 } as const;
const BETWEEN_SLICES_MS = 1;

type Producer = ControlSink;

interface Quencher {
  readonly producer: Producer;
  readonly quench: Quench;
  /** How many subscriptions have each filter. The producer learns the filters, and not whose they are. */
  readonly filters: Map<string, number>;
  /** The filters that came or went since it was last told. */
  readonly changed: Set<string>;
  isFirstDue: boolean;
}

/** A new quencher's way through the subscriptions that are there already. */
interface Survey {
  readonly rest: Iterator<[Subscription, { readonly device: string }], unknown>;
  /** A subscription may come, go or move before the survey gets to it. */
  readonly counted: Set<Subscription>;
  readonly whenOver: (() => void)[];
}

/** Tells producers what is wanted of them, in any domain. */
export class Quenchers {
  readonly #clock: Clock;
  readonly #subscribers: Subscribers;
  readonly #byProducer = new Map<Producer, Map<string, Quencher>>();
  /** In the order of their turns. */
  readonly #surveys = new Map<Quencher, Survey>();
  readonly #alarm: Alarm;
  readonly #due = new Set<Quencher>();
  /** What each device's subscriptions were narrowed by when they were counted. */
  readonly #narrowings = new Map<string, Narrowing>();

  constructor(clock: Clock, subscribers: Subscribers) {
    this.#clock = clock;
    this.#subscribers = subscribers;
    this.#alarm = new Alarm(clock, () => {
      const [next] = this.#surveys;
      if (next !== undefined) this.#advance(...next);
    });
  }

  countOf(producer: Producer): number {
    return this.#byProducer.get(producer)?.size ?? 0;
  }

  add(producer: Producer, given: Quench): void {
    this.delete(producer, [given.id]);
    const quench = { ...given, keys: hashSecrets(given.keys, 'producer') };
    const quencher = {
      producer,
      quench,
      filters: new Map<string, number>(),
      changed: new Set<string>(),
      isFirstDue: true,
    };
    this.#byProducer.set(
      producer,
      (this.#byProducer.get(producer) ?? new Map<string, Quencher>()).set(quench.id, quencher),
    );
    const rest = this.#subscribers.all()[Symbol.iterator]();
    const survey = { rest, counted: new Set<Subscription>(), whenOver: [] };
    this.#surveys.set(quencher, survey);
    this.#advance(quencher, survey);
  }

  /** Calls back once the producer has been sent the first news for its quench, or will get none. */
  whenTold(producer: Producer, id: string, callback: () => void): void {
    const quencher = this.#byProducer.get(producer)?.get(id);
    const survey = quencher && this.#surveys.get(quencher);
    if (survey === undefined) callback();
    else survey.whenOver.push(callback);
  }

  /** Without ids, all of the producer's. */
  delete(producer: Producer, ids?: readonly string[]): void {
    const quenchers = this.#byProducer.get(producer);
    for (const [id, quencher] of quenchers ?? []) {
      if (ids?.includes(id) === false) continue;
      quenchers?.delete(id);
      this.#endSurvey(quencher)?.forEach((callback) => callback());
    }
    if (quenchers?.size === 0) this.#byProducer.delete(producer);
  }

  close(): void {
    this.#alarm.cancel();
  }

  /** The link filters between here and a device change when it moves, and when the path to its host does. */
  setNarrowing(device: string, narrowing: Narrowing | undefined, subscriptionsOf: () => readonly Subscription[]): void {
    if (narrowing === this.#narrowings.get(device)) return;
    const subscriptions = subscriptionsOf();
    for (const subscription of subscriptions) this.subscriptionChanged(device, subscription, -1);
    if (narrowing === undefined) this.#narrowings.delete(device);
    else this.#narrowings.set(device, narrowing);
    for (const subscription of subscriptions) this.subscriptionChanged(device, subscription, 1);
  }

  subscriptionChanged(device: string, subscription: Subscription, by: 1 | -1): void {
    if (this.#byProducer.size === 0) return;
    this.#count(
      [...this.#byProducer.values()].flatMap((quenchers) => [...quenchers.values()]),
      device,
      subscription,
      by,
    );
  }

  #advance(quencher: Quencher, survey: Survey): void {
    let step = survey.rest.next();
    for (let spentNs = 0; step.done !== true; step = survey.rest.next()) {
      const [subscription, { device }] = step.value;
      if (!survey.counted.has(subscription)) this.#count([quencher], device, subscription, 1);
      spentNs += COST_NS.subscription + COST_NS.character * subscription.filter.length;
      if (spentNs >= SLICE_NS) break;
    }
    const callbacks = this.#endSurvey(quencher);
    if (step.done === true) {
      this.#tell(quencher);
      callbacks?.forEach((callback) => callback());
    } else this.#surveys.set(quencher, survey);
    if (this.#surveys.size > 0) this.#alarm.ringBy(this.#clock.now() + BETWEEN_SLICES_MS);
  }

  /** Returns those that wait for it. */
  #endSurvey(quencher: Quencher): (() => void)[] | undefined {
    const survey = this.#surveys.get(quencher);
    this.#surveys.delete(quencher);
    return survey?.whenOver;
  }

  #count(quenchers: readonly Quencher[], device: string, subscription: Subscription, by: 1 | -1): void {
    const filter = subscription.topic === PUBLISHED && !subscription.withheld ? filterOf(subscription) : undefined;
    const narrowing = this.#narrowings.get(device);
    if (filter === undefined || narrowing?.excludes(filter) === true) return;
    const text = writeWithThreshold(narrowing?.narrow(filter) ?? filter);
    for (const quencher of quenchers) {
      const { quench, filters, changed } = quencher;
      if (!keysAgree(quench.keys, subscription.keys) || !concerns(filter, quench.attributes)) continue;
      const counted = this.#surveys.get(quencher)?.counted;
      if (by > 0) counted?.add(subscription);
      else if (counted?.delete(subscription) === false) continue;
      const count = (filters.get(text) ?? 0) + by;
      if (count > 0) filters.set(text, count);
      else filters.delete(text);
      if (count !== (by > 0 ? 1 : 0)) continue;
      // A filter that goes and comes back within one turn is no news.
      if (!changed.delete(text)) changed.add(text);
      if (counted !== undefined) continue;
      if (this.#due.size === 0) this.#clock.soon(() => [...this.#due].forEach((due) => this.#tell(due)));
      this.#due.add(quencher);
    }
  }

  #tell(quencher: Quencher): void {
    const { producer, quench, filters, changed } = quencher;
    this.#due.delete(quencher);
    if (changed.size === 0 && !quencher.isFirstDue) return;
    let [added, removed, characters] = [new Array<string>(), new Array<string>(), 0];
    const send = (more: boolean): void => {
      producer.control({
        case: 'interest',
        value: { quench: quench.id, fresh: quencher.isFirstDue, added, removed, more },
      });
      [added, removed, characters, quencher.isFirstDue] = [[], [], 0, false];
    };
    for (const text of changed) {
      if (characters > FILTER_CHARACTERS_PER_PDU) send(true);
      (filters.has(text) ? added : removed).push(text);
      characters += text.length;
    }
    changed.clear();
    send(false);
  }
}
