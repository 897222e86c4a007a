// A subscription that cannot match under the link filters of a path crosses it as a bare id. The id lets the mediators
// there hand the device's events over, and keep its named subscriptions alive if it moves to them.
import { create } from '@bufbuild/protobuf';
import { type Announce, type Subscription, SubscriptionSchema } from '../../tuple/gen/pdu_pb.js';
import type { Sieve } from '../events/sieve.js';
import { filterOf } from '../events/subscribers.js';

/** The announcement as a mediator may hear it whose events reach us through `inbound`. */
export function withhold(announce: Announce, inbound: Sieve | undefined): Announce {
  if (inbound === undefined) return announce;
  const subscribe = announce.subscribe.map((subscription) => {
    const filter = filterOf(subscription);
    if (filter === undefined || !inbound.excludes(filter)) return subscription;
    return create(SubscriptionSchema, { id: subscription.id, leaseMs: subscription.leaseMs, withheld: true });
  });
  return { ...announce, subscribe };
}

export function isWithheld({ withheld }: Subscription): boolean {
  return withheld;
}
