import { invalid, quote } from '../../../shared/base/errors.js';
import { checkOptionNames } from '../../../shared/base/spelling.js';
import { parseFilter } from '../../../shared/match/language/filter.js';
import { LONGEST_RETAIN_KEY, NO_HEADER } from '../../../shared/protocol/event-header.js';
import { Kind } from '../../../shared/protocol/gen/pdu_pb.js';
import type { Delivery } from '../../../shared/protocol/intake.js';
import { shorten } from '../../../shared/protocol/templates/candidate.js';
import { PUBLISHED } from '../../../shared/protocol/topics.js';
import type { Tuple } from '../../../shared/protocol/tuple.js';
import { encodeBody } from '../../../shared/protocol/values/codec.js';
import { type Params, writeParams } from '../../../shared/protocol/values/params.js';
import { checkHandler } from '../../core/events.js';
import type { Call, Job } from '../../core/handlers.js';
import type { Addressing } from '../../core/outbox.js';
import { register } from '../../core/registration.js';
import { checkConcurrency, checkWriteOptions, type WriteOptions } from '../call-options.js';
import type { DeviceParts } from '../parts.js';
import { invokePlain } from '../plain-handler.js';
import { checkKeys, KEY_OPTIONS, type KeyOptions } from './event-keys.js';
import {
  checkSubscriptionTerms,
  SUBSCRIBE_OPTIONS,
  type SubscribeOptions,
  type Subscription,
  subscriptionOf,
} from './subscription.js';

const EVERYONE: Addressing = { kind: Kind.EVENT, to: '' };
/** Past this many, a subscription forgets which retain keys it has had, and may get a retained event that is stale. */
const REMEMBERED_RETAIN_KEYS = 100_000;

export interface PublishOptions extends WriteOptions, KeyOptions {
  /** The latest event published under this key also reaches later subscribers, for its lease. */
  retain?: string;
}

export interface PublishedEvent extends Omit<Call, 'signal' | 'progress' | 'retryOf'> {
  readonly attributes: Params;
  /** It was published before the subscription was made. */
  readonly retained: boolean;
}

export type EventHandler = (event: PublishedEvent, call: Call) => unknown;

export function publish({ calls, context }: DeviceParts, attributes: Params, options: PublishOptions): Promise<void> {
  return calls.write('event', () => {
    if (typeof attributes === 'string') {
      const remedy = /^\s*[<{[]/.test(attributes)
        ? "Make attributes of a document with fromXml or fromJson, from 'esperanto-broker/documents'."
        : "Events have no topic. Give only attributes, like { unit: 'shelf' }.";
      throw invalid(`publish was given the text ${quote(attributes)}. ${remedy}`);
    }
    const body = encodeBody((writer) => writeParams(writer, attributes));
    const reserved = Object.keys(attributes).find((name) => name.startsWith('$'));
    if (reserved !== undefined)
      throw invalid(`The attribute ${quote(reserved)} starts with "$", which is reserved. Rename it.`);
    const terms = checkWriteOptions(options, { name: 'publish' }, context.limits.leaseMs, ['retain', ...KEY_OPTIONS]);
    const { retain } = options;
    if (
      retain !== undefined &&
      !(typeof retain === 'string' && retain !== '' && retain.length <= LONGEST_RETAIN_KEY && retain.isWellFormed())
    ) {
      throw invalid(`retain is ${quote(retain)}. Give a key of 1 to ${LONGEST_RETAIN_KEY} characters, like 'door-4'.`);
    }
    return [
      EVERYONE,
      body,
      { ...terms, event: { ...NO_HEADER, retain: retain ?? '', keys: checkKeys(options, 'producer') } },
      attributes,
    ];
  });
}

export async function subscribe(
  parts: DeviceParts,
  filter: string,
  handler: EventHandler,
  options: SubscribeOptions,
): Promise<Subscription> {
  const { text } = parseFilter(filter);
  checkHandler(handler, 'subscribe');
  checkOptionNames(options, SUBSCRIBE_OPTIONS, 'subscribe');
  const runner = parts.handlers.starterFor(options, checkConcurrency(options.concurrency));
  const isNews = retentionFilter();
  const job: Job = (delivery, call) => {
    const { tuple } = delivery;
    if (!isNews(tuple, call.id)) return undefined;
    const { id, from, key, priority, age, metadata, late, redelivered, degree } = call;
    const retained = tuple.event.retainedId !== '';
    return invokePlain(
      parts,
      { style: 'event', to: '', call, delivery },
      () => parts.readParams(tuple.body),
      (attributes) =>
        handler({ attributes, id, from, key, priority, metadata, late, redelivered, degree, retained, age }, call),
    );
  };
  const consumer = {
    take: (delivery: Delivery, degree: number) => runner.push(delivery, job, degree),
    stop: () => runner.stop(),
  };
  return subscriptionOf(
    parts,
    await register(parts, { ...checkSubscriptionTerms(parts, options), topics: [PUBLISHED], filter: text, consumer }),
  );
}

/** A retained event comes by a path of its own. This keeps it from repeating, or undoing, one that came live. */
function retentionFilter(): (tuple: Tuple, id: string) => boolean {
  const latest = new Map<string, { readonly id: string; readonly stamp: number }>();
  return ({ event: { retain, retainedId }, stamp }, id) => {
    if (retain === '') return true;
    const key = shorten(retain);
    const known = latest.get(key);
    if (known !== undefined && (known.id === id || (retainedId !== '' && stamp <= known.stamp))) return false;
    if (latest.size >= REMEMBERED_RETAIN_KEYS) latest.clear();
    latest.set(key, { id, stamp });
    return true;
  };
}
