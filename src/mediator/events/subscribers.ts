import { MultiMap } from '../../platform/multi-map.js';
import type { Subscription } from '../../tuple/gen/pdu_pb.js';
import { mergeNotes, subscriptionNote } from '../../tuple/note.js';
import { topicsOf } from '../../tuple/topics.js';
import type { Tuple } from '../../tuple/tuple.js';

interface Subscriber {
  readonly device: string;
  /** A `Note` that names the subscription. Notes merge by being put end to end. */
  readonly note: Uint8Array;
}

/** The subscriptions of every device in every domain. An event is matched once, where it is published. */
export class Subscribers {
  readonly #byTopic = new MultiMap<string, Subscriber>();
  readonly #bySubscription = new Map<Subscription, Subscriber>();

  get size(): number {
    return this.#bySubscription.size;
  }

  add(device: string, subscription: Subscription): void {
    const note = subscriptionNote(subscription.id);
    const subscriber = { device, note };
    this.#bySubscription.set(subscription, subscriber);
    this.#byTopic.add(subscription.topic, subscriber);
  }

  delete(subscription: Subscription): void {
    const subscriber = this.#bySubscription.get(subscription);
    this.#bySubscription.delete(subscription);
    if (subscriber !== undefined) this.#byTopic.delete(subscription.topic, subscriber);
  }

  /** The devices that get the event, each with a note of the subscriptions that it matched. */
  match({ route }: Tuple): Map<string, Uint8Array> {
    const audience = new Map<string, Uint8Array>();
    for (const topic of topicsOf(route)) {
      for (const { device, note } of this.#byTopic.get(topic)) {
        audience.set(device, mergeNotes(audience.get(device), note));
      }
    }
    return audience;
  }
}
