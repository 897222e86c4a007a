import assert from 'node:assert';
import { createHash } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import type { Device } from '../../device/api/device.js';
import type { PublishedEvent } from '../../device/api/events/publish-subscribe.js';
import { messageOf } from '../../shared/base/errors.js';
import type { Logger } from '../../shared/base/log.js';
import { toJson } from '../../shared/protocol/json/json-form.js';
import type { Config, Route } from './config.js';
import { RouteSender, RejectedFile } from './route-sender.js';
import type { Target } from './target.js';

const SUBSCRIPTION_NAME = 'forward';

export interface Host {
  readonly log: Logger;
  readonly signal: AbortSignal;
  /**
   * Each route is a device of its own. A device's events share one window, and are consumed only when all its
   * handlers have ended, so on a shared device one dead target would stall the others and make them repeat.
   * `prepare` runs before the welcome, which may bring word of dropped events.
   */
  connect(route: Route, prepare: (device: Device) => unknown): Promise<Device>;
  atEnd(step: () => unknown): void;
}

interface RunningRoute {
  start(): Promise<unknown>;
  close(): unknown;
}

/** Resolves once every route's subscription is in force. Targets and brokers may still be out of reach. */
export async function startRoutes({ routes, secrets, rejected: path }: Config, host: Host): Promise<void> {
  const { log } = host;
  const rejected = await RejectedFile.open(path);
  // Every route listens to it while it connects.
  setMaxListeners(0, host.signal);
  const opening = routes.map(async (route) => {
    const sender = new RouteSender({
      route: route.name,
      retry: route.retry,
      timeoutMs: route.timeout,
      rejected,
      secrets,
      log,
    });
    const device = await host.connect(route, (device) => logLosses(device, sender.log));
    return { device, sender, running: await openRoute(route, device, sender) };
  });
  // After a failure, no device may be left to connect behind the shutdown.
  await Promise.allSettled(opening);
  const opened = await Promise.all(opening);
  host.signal.throwIfAborted();
  host.atEnd(() =>
    Promise.all(
      opened.map(async ({ device, sender, running }) => {
        await sender.stop();
        await Promise.all([running.close(), device.close({ timeout: 0 })]);
      }),
    ),
  );
  await Promise.all(opened.map(({ running }) => running.start()));
}

function logLosses(device: Device, log: Logger): void {
  device.on('dropped', ({ reason, count }) => log.error({ reason, count }, 'Events were lost on their way here.'));
  device.on('handlerError', ({ id, error }) => log.error({ id, reason: messageOf(error) }, 'Cannot read an event.'));
}

async function openRoute(route: Route, device: Device, sender: RouteSender): Promise<RunningRoute> {
  if (route.fromMqtt === undefined) {
    const target = await openTarget(route, device.id, sender.log);
    return { start: () => subscribe(route, device, sender, target), close: () => target.close() };
  }
  const { FromMqtt } = await import('./mqtt/from-mqtt.js');
  const source = new FromMqtt(route.fromMqtt, route.lease, device, sender);
  return { start: async () => void source.run(), close: () => source.close() };
}

/** A library is loaded only if a route needs it. */
async function openTarget({ webhook, email, toMqtt }: Route, deviceId: string, log: Logger): Promise<Target> {
  if (webhook !== undefined) return new (await import('./webhook.js')).Webhook(webhook);
  if (email !== undefined) return new (await import('./email.js')).Email(email);
  assert(toMqtt !== undefined);
  return new (await import('./mqtt/to-mqtt.js')).ToMqtt(toMqtt, deviceId, log);
}

function subscribe(
  { name, filter, threshold, lease, service }: Route,
  device: Device,
  sender: RouteSender,
  target: Target,
): Promise<unknown> {
  assert(filter !== undefined);
  // An event that goes on to another member must keep its key.
  const owner = service === undefined ? device.id : `service:${service}/${name}`;
  const handle = async (event: PublishedEvent): Promise<void> => {
    const { id, from, attributes } = event;
    const key = createHash('sha256').update(`${owner} ${from} ${id}`).digest('hex').slice(0, 32);
    const isDone = await sender.deliver(
      () => target.prepare(event, key),
      () => ({ key, id, from, attributes: toJson(attributes) }),
    );
    // Returning or throwing would consume the event. A handler that never ends leaves it to the next run.
    if (!isDone) await new Promise(() => {});
  };
  // An event waits in its handler while the target is down, and is not to blame if the forwarder is killed meanwhile.
  const options = { name: SUBSCRIPTION_NAME, threshold, lease, service, concurrency: 1, maxAttempts: Infinity };
  return device.subscribe(filter, handle, options);
}
