import { parseFilter } from '../../match/language/filter.js';
import { checkThreshold } from '../../match/language/threshold.js';
import { MalformedError } from '../../platform/bytes.js';
import { EsperantoError } from '../../platform/errors.js';
import { isName } from '../../tuple/address.js';
import type { Subscription } from '../../tuple/gen/pdu_pb.js';
import { hashSecrets, MOST_KEYS } from '../../tuple/keys.js';
import { EVENT_LANE } from '../../tuple/route.js';
import type { Permit } from '../access/permit.js';
import type { Context } from '../context.js';
import type { SubscriptionChange } from '../dispatcher/directory.js';

const SUBSCRIPTION_ID = /^[^\s]{1,300}$/;
const LONGEST_TOPIC = 2048;

/** What one connection has asked to have delivered, and how much of that it is granted. */
export class Wishes {
  readonly lanes = new Set<string>();
  readonly granted = new Map<string, Subscription>();
  /** Denied after the device was told that they are in force. They come back if the policy changes again. */
  readonly #suspended = new Map<string, Subscription>();
  readonly #context: Context;

  constructor(context: Context) {
    this.#context = context;
  }

  /** Takes over the lanes and subscriptions, or says which limit they would exceed. */
  add(lanes: readonly string[], subscriptions: readonly Subscription[]): EsperantoError | undefined {
    const { limits, domain } = this.#context;
    if (!lanes.every((lane) => lane === '' || lane === EVENT_LANE || isName(lane)))
      throw new MalformedError('a peer has no valid name');
    if (
      !subscriptions.every(
        ({ id, topic, keys }) =>
          SUBSCRIPTION_ID.test(id) && topic.length <= LONGEST_TOPIC && (keys?.keys.length ?? 0) <= MOST_KEYS,
      )
    ) {
      throw new MalformedError('a subscription has no valid id or topic');
    }
    const counts = {
      peers: this.lanes.size + lanes.filter((lane) => !this.lanes.has(lane)).length,
      subscriptions:
        this.granted.size + this.#suspended.size + subscriptions.filter(({ id }) => !this.granted.has(id)).length,
    };
    for (const name of ['peers', 'subscriptions'] as const) {
      if (counts[name] <= limits[name]) continue;
      const message = `The mediator of ${domain} allows a device ${limits[name]} ${name}. Close some, or raise its limits.${name}.`;
      return new EsperantoError('resource_exhausted', message);
    }
    try {
      for (const { filter, threshold } of subscriptions) parseFilter(filter || 'true', checkThreshold(threshold));
    } catch (error) {
      if (error instanceof EsperantoError) return error;
      throw error;
    }
    for (const lane of lanes) this.lanes.add(lane);
    for (const subscription of subscriptions) {
      this.#suspended.delete(subscription.id);
      const keys = hashSecrets(subscription.keys, 'consumer');
      this.granted.set(subscription.id, { ...subscription, keys, withheld: false });
    }
    return undefined;
  }

  remove(lanes: readonly string[], subscriptionIds: readonly string[]): void {
    for (const lane of lanes) this.lanes.delete(lane);
    for (const id of subscriptionIds) {
      this.granted.delete(id);
      this.#suspended.delete(id);
    }
  }

  /** Suspends the subscriptions that the permit denies, telling why, and restores those that it allows. */
  review(permit: Permit | undefined, tell: (denial: EsperantoError) => void): SubscriptionChange {
    const subscribe = [...this.#suspended.values()].filter(
      (subscription) => permit?.toSubscribe(subscription) === undefined,
    );
    const unsubscribe: string[] = [];
    for (const [id, subscription] of this.granted) {
      const denial = permit?.toSubscribe(subscription);
      if (denial === undefined) continue;
      this.granted.delete(id);
      this.#suspended.set(id, subscription);
      unsubscribe.push(id);
      tell(denial);
    }
    for (const subscription of subscribe) {
      this.#suspended.delete(subscription.id);
      this.granted.set(subscription.id, subscription);
    }
    return { whole: false, subscribe, unsubscribe };
  }
}
