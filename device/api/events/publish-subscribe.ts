import { invalid, quote } from '../../../shared/base/errors.js';
import { checkOptionNames } from '../../../shared/base/spelling.js';
import { parseFilter } from '../../../shared/match/language/filter.js';
import { NO_HEADER } from '../../../shared/protocol/event-header.js';
import { Kind } from '../../../shared/protocol/gen/pdu_pb.js';
import type { Delivery } from '../../../shared/protocol/intake.js';
import { PUBLISHED } from '../../../shared/protocol/topics.js';
import { encodeBody } from '../../../shared/protocol/values/codec.js';
import { type Params, writeParams } from '../../../shared/protocol/values/params.js';
import { checkHandler } from '../../core/events.js';
import type { Call, Job, TakeBack } from '../../core/handlers.js';
import type { Addressing } from '../../core/outbox.js';
import { type IsNews, register } from '../../core/registration.js';
import { checkConcurrency, checkRetain, checkWriteOptions, type WriteOptions } from '../call-options.js';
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

export interface PublishOptions extends WriteOptions, KeyOptions {
  /** The latest event published under this key also reaches later subscribers, for its lease. */
  retain?: string;
}

export interface PublishedEvent extends Omit<Call, 'signal' | 'progress' | 'retryOf'> {
  readonly attributes: Params;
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
    return [
      EVERYONE,
      body,
      { ...terms, event: { ...NO_HEADER, retain: checkRetain(options.retain), keys: checkKeys(options, 'producer') } },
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
  const job: Job = (delivery, call) => {
    const { tuple } = delivery;
    const { id, from, roles, key, priority, age, metadata, late, redelivered, degree, retained, retryAfter } = call;
    return invokePlain(
      parts,
      { style: 'event', to: '', call, delivery },
      () => parts.readParams(tuple.body),
      (attributes) => {
        const event = {
          attributes,
          id,
          from,
          roles,
          key,
          priority,
          metadata,
          late,
          redelivered,
          degree,
          retained,
          age,
          retryAfter,
        };
        // So that an event can still be cloned, or posted to a worker.
        return handler(Object.defineProperty(event, 'retryAfter', { enumerable: false }), call);
      },
    );
  };
  const consumer = {
    take: (delivery: Delivery, degree: number, isNews?: IsNews) =>
      runner.push(delivery, isNews ? (_, call) => (isNews() ? job(delivery, call) : undefined) : job, degree),
    stop: (takeBack: TakeBack) => runner.stop(takeBack),
  };
  return subscriptionOf(
    parts,
    await register(parts, { ...checkSubscriptionTerms(parts, options), topics: [PUBLISHED], filter: text, consumer }),
  );
}
