import { type Closable, closable } from '../../../shared/base/closable.js';
import { invalid } from '../../../shared/base/errors.js';
import { checkThreshold, parseFilter } from '../../../shared/match/language/filter.js';
import { checkName } from '../../../shared/protocol/address.js';
import type { HandlerOptions } from '../../core/handlers.js';
import type { Registration, SubscriptionTerms } from '../../core/registration.js';
import { checkMembership, checkTime } from '../call-options.js';
import type { DeviceParts } from '../parts.js';
import { checkKeys, KEY_OPTIONS, type KeyOptions } from './event-keys.js';

type Parts = Pick<DeviceParts, 'context' | 'operations'>;

const DEFAULT_NAMED_LEASE_MS = 24 * 3_600_000;

export interface SubscribeOptions extends KeyOptions, HandlerOptions {
  /** Makes the subscription outlive the process, and hold its events until it is registered again under this name. */
  name?: string;
  /** How long a named subscription lasts while no connected process has it, in milliseconds. One day. */
  lease?: number;
  /** Shares the events with the like subscriptions of the service's other members. Each goes to one of them. */
  service?: string;
  /** The least degree that matches, from 0 to 1. By default any degree above 0 does. */
  threshold?: number;
}

export interface Subscription extends Closable {
  /** Changes the filter, and keeps the threshold. Each event is matched by the old one or by the new. */
  replace(filter: string): Promise<void>;
  /** Stops the handler. A named subscription goes on collecting events; any other ends. */
  close(): Promise<void>;
  /** Ends the subscription, named or not, and drops its backlog. */
  unsubscribe(): Promise<void>;
}

export const SUBSCRIBE_OPTIONS = [
  'name',
  'lease',
  'service',
  'concurrency',
  'maxAttempts',
  'threshold',
  ...KEY_OPTIONS,
];

export function checkSubscriptionTerms({ context: { limits } }: Parts, options: SubscribeOptions): SubscriptionTerms {
  const { name, lease } = options;
  const keys = checkKeys(options, 'consumer');
  const threshold = checkThreshold(options.threshold);
  const membership = checkMembership(options);
  if (name === undefined && lease !== undefined)
    throw invalid('Only a named subscription has a lease. Give a name too, or neither.');
  if (name === undefined) return { keys, threshold, membership };
  const leaseMs = checkTime(lease ?? Math.min(DEFAULT_NAMED_LEASE_MS, limits.leaseMs), 'lease', limits.leaseMs);
  return { keys, threshold, membership, name: checkName(name, "The subscription's name"), leaseMs };
}

/** `check` throws if a filter will not do, and otherwise returns its text. */
export function subscriptionOf(
  parts: Parts,
  registration: Registration,
  check = (filter: string): string => parseFilter(filter).text,
): Subscription {
  return {
    async replace(filter) {
      parts.operations.checkOpen();
      await registration.replace(check(filter));
    },
    ...closable(() => registration.close()),
    async unsubscribe() {
      parts.operations.checkOpen();
      await registration.unsubscribe();
    },
  };
}
