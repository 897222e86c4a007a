import { type Filter, parseFilter, writeWithThreshold } from '../../../shared/match/language/filter.js';
import { FilterIndex } from '../../../shared/match/tree/filter-index.js';
import type { Keys, Subscription } from '../../../shared/protocol/gen/pdu_pb.js';
import { keysAgree } from '../../../shared/protocol/event-header.js';
import { DOUBTFUL, mergeNotes, subscriptionNote, type Tuple } from '../../../shared/protocol/tuple.js';
import { topicsOf } from '../../../shared/protocol/topics.js';
import { unlessRefused } from '../matching/evaluator.js';
import type { Filtered, Judgement } from '../matching/judgement.js';
import type { MatchedPools, ServiceMatches } from '../replicas/event-shares.js';
import { poolOf } from '../replicas/roster.js';

interface Subscriber extends Filtered {
  readonly device: string;
  readonly id: string;
  /** For a match of degree 1. */
  readonly note: Uint8Array;
  readonly keys: Keys | undefined;
  readonly sinceMs: number;
  /** Empty unless its events go to a service. */
  readonly service: string;
  readonly pool: string;
}

interface Topic {
  readonly unfiltered: Set<Subscriber>;
  filtered: FilterIndex<Subscriber> | undefined;
}

/** The subscriptions of every device in every domain. An event is matched once, where it is published. */
export class Subscribers {
  readonly #topics = new Map<string, Topic>();
  readonly #bySubscription = new Map<Subscription, Subscriber>();

  get size(): number {
    return this.#bySubscription.size;
  }

  all(): Iterable<[Subscription, Pick<Subscriber, 'device'>]> {
    return this.#bySubscription;
  }

  /** Those that have a member, like `group:vans`. */
  get groups(): string[] {
    return [...this.#topics.keys()].filter((topic) => topic.startsWith('group:'));
  }

  add(device: string, subscription: Subscription, sinceMs: number): void {
    const { id, filter, threshold, keys, service } = subscription;
    const pool = service === '' ? '' : poolOf(subscription);
    const written = writeWithThreshold({ text: filter, threshold });
    const subscriber = { written, device, id, note: subscriptionNote(id), keys, sinceMs, service, pool };
    const topic = this.#topics.get(subscription.topic) ?? { unfiltered: new Set<Subscriber>(), filtered: undefined };
    this.#topics.set(subscription.topic, topic);
    this.#bySubscription.set(subscription, subscriber);
    if (filter === '') topic.unfiltered.add(subscriber);
    else unlessRefused(() => (topic.filtered ??= new FilterIndex()).add(subscriber, parseFilter(filter, threshold)));
  }

  delete(subscription: Subscription): void {
    const [subscriber, topic] = [this.#bySubscription.get(subscription), this.#topics.get(subscription.topic)];
    this.#bySubscription.delete(subscription);
    if (subscriber === undefined || topic === undefined) return;
    if (!topic.unfiltered.delete(subscriber)) topic.filtered?.remove(subscriber);
    if (topic.unfiltered.size + (topic.filtered?.size ?? 0) === 0) this.#topics.delete(subscription.topic);
  }

  /**
   * The devices that get the event, each with a note of the subscriptions that it matched. Those made after
   * `firstSentAtMs` missed an earlier copy. Those of services are added to `services` instead. Neither is complete
   * if the judgement is left open.
   */
  match(
    tuple: Tuple,
    keys: Keys | undefined,
    firstSentAtMs: number,
    services: ServiceMatches,
    judgement: Judgement,
  ): Map<string, Uint8Array> {
    const audience = new Map<string, Uint8Array>();
    const include = (subscribers: Iterable<Subscriber>, degrees?: ReadonlyMap<Subscriber, number>): void => {
      for (const subscriber of subscribers) {
        const { device, id, keys: theirs, sinceMs } = subscriber;
        if (!keysAgree(keys, theirs)) continue;
        const degree = degrees?.get(subscriber);
        if (subscriber.service !== '') {
          const { service, pool } = subscriber;
          const pools: MatchedPools = services.get(service) ?? new Map<string, never>();
          services.set(service, pools.set(pool, { degree: degree ?? 1, device }));
          continue;
        }
        const note = degree === undefined ? subscriber.note : subscriptionNote(id, degree);
        audience.set(
          device,
          mergeNotes(audience.get(device), sinceMs >= firstSentAtMs ? mergeNotes(note, DOUBTFUL) : note),
        );
      }
    };
    for (const name of topicsOf(tuple.route)) {
      const topic = this.#topics.get(name);
      include(topic?.unfiltered ?? []);
      const matches = topic?.filtered?.size ? judgement.search(topic.filtered) : undefined;
      if (matches !== undefined) include(matches.found, matches.degrees);
    }
    return audience;
  }
}

/** Undefined for a filter that only a newer mediator understands, which matches nothing here. */
export function filterOf({ filter, threshold }: { filter: string; threshold?: number }): Filter | undefined {
  return unlessRefused(() => parseFilter(filter || 'true', threshold));
}
