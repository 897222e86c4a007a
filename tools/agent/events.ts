import { randomUUID } from 'node:crypto';
import { checkConcurrency } from '../../device/api/call-options.js';
import type { KeyOptions } from '../../device/api/events/event-keys.js';
import type { Interest } from '../../device/api/events/quench.js';
import type { Subscription } from '../../device/api/events/subscription.js';
import { DEFAULT_CONCURRENCY } from '../../device/core/handlers.js';
import { AsyncQueue } from '../../device/api/async-queue.js';
import { EsperantoError, quote } from '../../shared/base/errors.js';
import { checkName } from '../../shared/protocol/address.js';
import { AgentService, type EventKey } from '../../shared/protocol/gen/agent_pb.js';
import { type AgentContext, release, subscriptionOptions, write } from './context.js';
import { Feed, StreamNames } from './feed.js';
import { WRITE_TERMS } from './metadata.js';
import { offeringTo } from './offers.js';
import { given, pour, type Route, streaming, unary, whenAborted } from './rpc.js';
import { messageOfValue, messagesOf, paramsOf } from './values.js';

export function eventRoutes(context: AgentContext): Route[] {
  const { device, receipts } = context;
  const { publish, subscribe, replaceFilter, unsubscribe, quench } = AgentService.method;
  const subscriptions = new Map<string, Subscription>();
  const names = new StreamNames();
  return [
    unary(
      publish,
      ({ attributes, retain, ...keys }, rpc) =>
        write(context, rpc, (options) =>
          device.publish(paramsOf(attributes), { ...options, ...keyOptions(keys, 'producer'), retain: given(retain) }),
        ),
      WRITE_TERMS,
    ),

    streaming(subscribe, (request, rpc, out) =>
      names.hold(request.name, rpc.abandoned, async (ending) => {
        const { filter, autoAcknowledge } = request;
        const concurrency = checkConcurrency(given(request.concurrency)) ?? DEFAULT_CONCURRENCY;
        const feed = new Feed(receipts, out, ending, { concurrency, autoAcknowledge, rpc });
        const subscription = await device.subscribe(
          filter,
          ({ attributes, from: sender, age: ageMs, ...event }, call) => {
            const fields = { ...event, sender, ageMs, attributes: messagesOf(attributes) };
            return feed.offer(call, (receipt) => ({ kind: { case: 'event', value: { ...fields, receipt } } }));
          },
          { ...offeringTo(feed), ...keyOptions(request, 'consumer'), ...subscriptionOptions(request), concurrency },
        );
        const id = randomUUID();
        subscriptions.set(id, subscription);
        await feed.run({ kind: { case: 'subscribed', value: id } }, () => {
          subscriptions.delete(id);
          return release(context, subscription);
        });
      }),
    ),

    unary(replaceFilter, async ({ subscription: id, filter }) => {
      const subscription = subscriptions.get(id);
      if (subscription !== undefined) return subscription.replace(filter);
      throw new EsperantoError(
        'not_found',
        `No open stream began with the subscription ${quote(id)}. Subscribe again.`,
      );
    }),

    unary(unsubscribe, ({ name }, { abandoned }) =>
      names.hold(checkName(name, "The subscription's name"), abandoned, async () => {
        await (await device.subscribe('true', () => {}, { name })).unsubscribe();
      }),
    ),

    streaming(quench, async ({ attributes, ...keys }, rpc, out) => {
      const changes = new AsyncQueue<Interest>(() => {});
      const keepLatest = (interest: Interest): void => {
        changes.filter(() => false);
        changes.push(interest);
      };
      const watch = await device.quench(attributes, keepLatest, keyOptions(keys, 'producer'));
      void whenAborted(rpc.abandoned).then(() => changes.end());
      try {
        await pour(changes, rpc, out, (interest) => {
          const entries = attributes.map((name) => {
            const values = interest.values(name).flatMap((value) => messageOfValue(value) ?? []);
            return [name, { values, ranges: interest.ranges(name), any: interest.any(name) }] as const;
          });
          return { wanted: interest.wanted, attributes: Object.fromEntries(entries) };
        });
      } finally {
        await release(context, watch);
      }
    }),
  ];
}

/** A side's own part is a secret of any bytes, and the other's is the text of a public key. */
function keyOptions(
  { keys, allowInsecure }: { readonly keys: readonly EventKey[]; readonly allowInsecure: boolean },
  side: 'producer' | 'consumer',
): KeyOptions {
  const partOf = (key: EventKey, part: typeof side): string | Uint8Array | undefined =>
    key[part].length === 0 ? undefined : part === side ? key[part] : Buffer.from(key[part]).toString();
  const parts = keys.map((key) => ({ producer: partOf(key, 'producer'), consumer: partOf(key, 'consumer') }));
  return { keys: parts.length === 0 ? undefined : parts, allowInsecure };
}
