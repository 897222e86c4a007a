// A subscription that cannot match under the link filters of a path crosses it as a bare id. The id lets the mediators
// there hand the device's events over, and keep its named subscriptions alive if it moves to them.
import { create } from '@bufbuild/protobuf';
import { type Announce, type Subscription, SubscriptionSchema } from '../../../shared/protocol/gen/pdu_pb.js';
import type { PathFilter } from './path-filter.js';
import { filterOf } from '../../services/events/subscribers.js';

/** The announcement without the subscriptions that any one of the sieves rules out. */
export function withhold(announce: Announce, sieves: readonly PathFilter[]): Announce {
  if (sieves.length === 0) return announce;
  const subscribe = announce.subscribe.map((subscription) => {
    const filter = filterOf(subscription);
    if (filter === undefined || !sieves.some((sieve) => sieve.excludes(filter))) return subscription;
    return create(SubscriptionSchema, { id: subscription.id, leaseMs: subscription.leaseMs, withheld: true });
  });
  return { ...announce, subscribe };
}

export function isWithheld({ withheld }: Subscription): boolean {
  return withheld;
}
