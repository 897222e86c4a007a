import type { Clock } from '../../../shared/base/clock.js';
import { writeWithThreshold } from '../../../shared/match/language/filter.js';
import { concerns } from '../../../shared/match/language/interest.js';
import { hashSecrets, keysAgree } from '../../../shared/protocol/event-header.js';
import type { Quench, Subscription } from '../../../shared/protocol/gen/pdu_pb.js';
import { PUBLISHED } from '../../../shared/protocol/topics.js';
import type { ControlSink, Narrowing } from '../../contracts.js';
import { filterOf, type Subscribers } from './subscribers.js';

const FILTER_CHARACTERS_PER_PDU = 64 * 1024;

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

/** Tells producers what is wanted of them, in any domain. */
export class Quenchers {
  readonly #clock: Clock;
  readonly #subscribers: Subscribers;
  readonly #byProducer = new Map<Producer, Map<string, Quencher>>();
  readonly #due = new Set<Quencher>();
  /** What each device's subscriptions were narrowed by when they were counted. */
  readonly #narrowings = new Map<string, Narrowing>();

  constructor(clock: Clock, subscribers: Subscribers) {
    this.#clock = clock;
    this.#subscribers = subscribers;
  }

  countOf(producer: Producer): number {
    return this.#byProducer.get(producer)?.size ?? 0;
  }

  add(producer: Producer, given: Quench): void {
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
    for (const [subscription, { device }] of this.#subscribers.all()) this.#count([quencher], device, subscription, 1);
    this.#tell(quencher);
  }

  /** Without ids, all of the producer's. */
  delete(producer: Producer, ids?: readonly string[]): void {
    for (const id of ids ?? []) this.#byProducer.get(producer)?.delete(id);
    if (ids === undefined || this.countOf(producer) === 0) this.#byProducer.delete(producer);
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

  #count(quenchers: readonly Quencher[], device: string, subscription: Subscription, by: 1 | -1): void {
    const filter = subscription.topic === PUBLISHED && !subscription.withheld ? filterOf(subscription) : undefined;
    const narrowing = this.#narrowings.get(device);
    if (filter === undefined || narrowing?.excludes(filter) === true) return;
    const text = writeWithThreshold(narrowing?.narrow(filter) ?? filter);
    for (const quencher of quenchers) {
      const { quench, filters, changed } = quencher;
      if (!keysAgree(quench.keys, subscription.keys) || !concerns(filter, quench.attributes)) continue;
      const count = (filters.get(text) ?? 0) + by;
      if (count > 0) filters.set(text, count);
      else filters.delete(text);
      if (count !== (by > 0 ? 1 : 0)) continue;
      // A filter that goes and comes back within one turn is no news.
      if (!changed.delete(text)) changed.add(text);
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
