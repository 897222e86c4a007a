import type { Device } from '../../../device/api/device.js';
import type { EventHandler } from '../../../device/api/events/publish-subscribe.js';
import { closable } from '../../../shared/base/closable.js';
import type { InterfaceDescriptor } from '../../../shared/protocol/interface.js';
import { listenerTopic, PUBLISHED } from '../../../shared/protocol/topics.js';
import { addressOf, type Reference } from '../../../shared/protocol/values/wire.js';
import { groupTopic, type WatchedCalls } from './watched-calls.js';
import { type Joining, WatchedRole, type Report } from './watched-role.js';

/** The same device, but for telling what its application does and sees. */
export function watchDevice(device: Device, calls: WatchedCalls, report: Report): Device {
  let subscriptions = 0;
  const newSubscriber = (concurrency: number | undefined, joining: Joining): WatchedRole =>
    new WatchedRole(`#${++subscriptions}`, concurrency, report, joining);

  function stub<Stub>(descriptor: InterfaceDescriptor, reference: Reference, defaults?: object): Stub;
  function stub(descriptor: InterfaceDescriptor, reference: Reference, defaults?: object): unknown {
    const made = device.stub(descriptor, reference, defaults);
    calls.watchStub(descriptor, made, String(addressOf(reference)));
    return made;
  }

  const watched: Device = {
    ...device,
    get status() {
      return device.status;
    },
    get traffic() {
      return device.traffic;
    },
    get replaced() {
      return device.replaced;
    },
    stub,
    async serve(descriptor, name, handlers, options) {
      const role = new WatchedRole(`${device.id}/${name}`, options?.concurrency, report, { service: options?.service });
      const watchedHandlers = isDescriptor(descriptor) ? role.watchHandlers(descriptor, handlers) : handlers;
      const server = await device.serve(descriptor, name, watchedHandlers, options);
      const groups = new Set(options?.groups?.map((group) => group.replace(/^(group:)?/, 'group:')));
      role.registered([...groups].flatMap((group) => interfacesOf(descriptor).map((name) => groupTopic(name, group))));
      calls.watchStub(descriptor, server.clients, server.address);
      const close = (): Promise<void> => {
        role.closed();
        return server.close();
      };
      return { ...server, ...closable(close) };
    },
    async listen(descriptor, server, handlers, options) {
      const terms = { topic: `${descriptor?.name} ${server}`, filter: options?.where, threshold: options?.threshold };
      const role = newSubscriber(options?.concurrency, { service: options?.service, terms });
      const watchedHandlers = isDescriptor(descriptor) ? role.watchHandlers(descriptor, handlers) : handlers;
      const subscription = await device.listen(descriptor, server, watchedHandlers, options);
      role.registered(
        interfacesOf(descriptor).map((name) => listenerTopic(name, server)),
        options?.where,
        options?.threshold,
      );
      return role.watchSubscription(subscription);
    },
    publish: (attributes, options) =>
      calls.promised({ style: 'notify', address: device.id, method: 'publish', options }, () =>
        device.publish(attributes, options),
      ),
    async subscribe(filter, handler, options) {
      const terms = { topic: PUBLISHED, filter, threshold: options?.threshold };
      const role = newSubscriber(options?.concurrency, { service: options?.service, terms });
      // A retained copy belongs to the subscription's past, and has neither an order nor a latency.
      const watchedHandler: EventHandler = (event, call) =>
        event.retained ? handler(event, call) : role.run(call, false, () => handler(event, call));
      const isHandler = typeof handler === 'function';
      const subscription = await device.subscribe(filter, isHandler ? watchedHandler : handler, options);
      role.registered(options?.keys === undefined ? [PUBLISHED] : [], filter, options?.threshold);
      return role.watchSubscription(subscription);
    },
    moveOut() {
      report({ kind: 'away', isAway: true });
      return device.moveOut();
    },
    async moveIn(mediator, options) {
      await device.moveIn(mediator, options);
      report({ kind: 'away', isAway: false });
    },
    ...closable((options?: { timeout?: number }) => {
      report({ kind: 'away', isAway: true });
      return device.close(options);
    }),
  };
  return watched;
}

function isDescriptor(descriptor: { readonly methods: unknown } | undefined): boolean {
  return descriptor?.methods instanceof Map;
}

/** The names under which an interface's methods travel. */
function interfacesOf({ methods }: InterfaceDescriptor): string[] {
  return [...new Set([...methods.values()].map(({ interfaceName }) => interfaceName))];
}
