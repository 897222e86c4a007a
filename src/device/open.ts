import type { Network } from '../ncsocks/carrier.js';
import type { Clock } from '../platform/clock.js';
import { parseEndpoint } from '../platform/endpoint.js';
import { EsperantoError } from '../platform/errors.js';
import { type Random, randomName } from '../platform/random.js';
import { SUPERSEDED } from '../tuple/batch.js';
import { Attachment } from './attachment.js';
import type { Context } from './context.js';
import { DeliveryLayer } from './delivery/delivery-layer.js';
import type { Device } from './device.js';
import { Emitter } from './emitter.js';
import { listen, serve, stub } from './objects/roles.js';
import { checkOptionNames, checkSignal, checkTime } from './option-checks.js';
import { checkConnectOptions, type ConnectOptions } from './options.js';
import { PresenceWatch } from './presence.js';
import { Shutdown } from './shutdown.js';
import { createTupleSpace } from './space/tuple-space.js';

/** The world that a device runs in: the real one, or the simulator's. */
export interface DeviceEnvironment {
  readonly clock: Clock;
  readonly random: Random;
  readonly network: Network;
}

/** Puts a device together. It owns no socket, timer or database. */
export async function openDevice(
  options: ConnectOptions,
  { clock, random, network }: DeviceEnvironment,
): Promise<Device> {
  const settings = checkConnectOptions(options);
  const { id, limits } = settings;
  const emitter = new Emitter();
  const context: Context = {
    id,
    process: randomName(random),
    clock,
    random,
    limits,
    emit: (name, event) => emitter.emit(name, event),
  };
  const layer: DeliveryLayer = new DeliveryLayer(context, () => attachment.offlineReason);
  const presence = new PresenceWatch(layer.registrations);
  const [space, endSearches] = createTupleSpace(layer);
  const attachment: Attachment = new Attachment(layer, settings, network, {
    sighted: (sightings) => presence.sighted(sightings),
    dismissed: (cause) =>
      shutdown.now(cause.code, cause.code === SUPERSEDED ? new EsperantoError('aborted', cause.message) : cause),
  });
  const shutdown = new Shutdown(layer, attachment, () => {
    endSearches();
    presence.close();
  });

  const device: Device = {
    id,
    space,
    get status() {
      return attachment.status;
    },
    serve: (descriptor, name, handlers, serveOptions = {}) => serve(layer, descriptor, name, handlers, serveOptions),
    stub: (descriptor, address) => stub(layer, descriptor, address),
    listen: (descriptor, server, handlers, listenOptions = {}) =>
      listen(layer, descriptor, server, handlers, listenOptions),
    watchDevices(watchOptions = {}) {
      layer.operations.checkOpen();
      checkOptionNames(watchOptions, ['signal'], 'watchDevices');
      return presence.watch(checkSignal(watchOptions.signal));
    },
    async moveOut() {
      layer.operations.checkOpen();
      attachment.moveOut();
    },
    async moveIn(mediator, moveOptions) {
      layer.operations.checkOpen();
      const endpoint = mediator === undefined ? undefined : parseEndpoint(mediator, "The mediator's address");
      return attachment.moveIn(endpoint, timeoutOf(moveOptions, 'moveIn'));
    },
    on(name, listener) {
      emitter.add(name, listener);
      return this;
    },
    off(name, listener) {
      emitter.listenersOf(name).delete(listener);
      return this;
    },
    close: async (closeOptions) => shutdown.gracefully(timeoutOf(closeOptions, 'close')),
  };

  if (settings.wait) {
    await attachment.whenAttached(settings.timeoutMs).catch((error: EsperantoError) => {
      shutdown.now(error.code, error);
      throw error;
    });
  }
  return device;
}

function timeoutOf(options: { timeout?: number } = {}, what: string): number | undefined {
  checkOptionNames(options, ['timeout'], what);
  return options.timeout === undefined ? undefined : checkTime(options.timeout, 'timeout', Infinity);
}
