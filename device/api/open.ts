import type { Network } from '../../shared/transport/carrier.js';
import type { Clock } from '../../shared/base/clock.js';
import { parseMediatorAddress } from '../../shared/base/endpoint.js';
import { EsperantoError } from '../../shared/base/errors.js';
import type { Credentials } from '../../shared/base/identity.js';
import { checkOptionNames } from '../../shared/base/spelling.js';
import { type Random, randomName } from '../../shared/base/random.js';
import { Takeover } from '../../shared/protocol/gen/pdu_pb.js';
import type { RecordStore } from '../../shared/protocol/record-journal.js';
import type { Tap } from '../../shared/protocol/hop.js';
import { readParams } from '../../shared/protocol/values/params.js';
import { Attachment, forApplication } from '../core/attachment.js';
import type { Context } from '../core/context.js';
import { DeliveryLayer } from '../core/delivery-layer.js';
import type { Device } from './device.js';
import { Emitter } from '../core/emitter.js';
import { publish, subscribe } from './events/publish-subscribe.js';
import { quench } from './events/quench.js';
import { Interceptors } from './interceptors/interceptors.js';
import { listen, serve, stub } from './objects/roles.js';
import { checkSignal, checkTime } from '../core/option-checks.js';
import { checkConnectOptions, type ConnectOptions, type Settings } from '../core/options.js';
import { PresenceWatch } from './presence.js';
import { Shutdown } from './shutdown.js';
import { createTupleSpace } from './space/tuple-space.js';
import { StateFile } from '../core/state/state-file.js';

const STATE_RETRY_MS = 1_000;

/** The world that a device runs in: the real one, or the simulator's. */
export interface DeviceEnvironment {
  readonly clock: Clock;
  readonly random: Random;
  readonly network: Network;
  readonly tap?: Tap | undefined;
  /** Fails with `already_exists` while another process has the file. */
  openState?(path: string): Promise<RecordStore>;
  openCredentials?(path: string): Promise<Credentials>;
  /** Reads the values of plain tuples and events, in place of `readParams`. */
  readonly readParams?: Context['readParams'];
  /** For the shell tools, which do a few things that `Device` does not offer. */
  assembled?(layer: DeliveryLayer): void;
}

/** Puts a device together. It owns no socket, timer or database. */
export async function openDevice(options: ConnectOptions, environment: DeviceEnvironment): Promise<Device> {
  const { clock, random, network } = environment;
  const settings = await checkConnectOptions(
    options,
    (path) => environment.openCredentials?.(path) ?? Promise.reject(lacking('credentials')),
  );
  const { id, limits } = settings;
  const state = settings.state === undefined ? undefined : await openStateFile(settings.state, settings, environment);
  const emitter = new Emitter();
  const context: Context = {
    id,
    process: randomName(random),
    isInRealm: settings.credentials !== undefined,
    clock,
    random,
    limits,
    state,
    tap: environment.tap,
    readParams: environment.readParams ?? readParams,
    interceptors: settings.interceptors.length === 0 ? undefined : new Interceptors(id, settings.interceptors),
    emit: (name, event) => emitter.emit(name, event),
  };
  const layer: DeliveryLayer = new DeliveryLayer(context, () => attachment.offlineReason);
  environment.assembled?.(layer);
  const presence = new PresenceWatch(layer.registrations);
  const [space, searches] = createTupleSpace(layer);
  const attachment: Attachment = new Attachment(layer, settings, network, {
    sighted: (sightings) => presence.sighted(sightings),
    watchDenied: (denial) => presence.close(denial),
    dismissed: (cause) => void shutdown.now(cause.code, forApplication(cause)),
  });
  const shutdown = new Shutdown(layer, attachment, {
    ...searches,
    endWaiting() {
      searches.endWaiting();
      presence.close();
    },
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
    publish: (attributes, publishOptions = {}) => publish(layer, attributes, publishOptions),
    subscribe: (filter, handler, subscribeOptions = {}) => subscribe(layer, filter, handler, subscribeOptions),
    quench: (attributes, handler, keyOptions = {}) => quench(layer, attributes, handler, keyOptions),
    calls: () => layer.calls.kept.list(),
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
      const endpoint = mediator === undefined ? undefined : parseMediatorAddress(mediator, "The mediator's address");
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
    await attachment.whenAttached(settings.timeoutMs).catch(async (error: EsperantoError) => {
      await shutdown.now(error.code, error);
      throw error;
    });
  }
  clock.soon(() => emitter.release());
  return device;
}

async function openStateFile(
  path: string,
  { id, takeover, timeoutMs = Infinity }: Settings,
  environment: DeviceEnvironment,
): Promise<StateFile> {
  const { clock } = environment;
  if (environment.openState === undefined) throw lacking('state');
  for (const untilMs = clock.now() + timeoutMs; ;) {
    try {
      return await StateFile.open(await environment.openState(path), clock, id);
    } catch (error) {
      // A standby may share the file of the process that it stands by for.
      const isInUse = error instanceof EsperantoError && error.code === 'already_exists';
      if (!isInUse || takeover !== Takeover.WAIT || clock.now() >= untilMs) throw error;
      await new Promise<void>((resolve) => clock.after(STATE_RETRY_MS, resolve));
    }
  }
}

function timeoutOf(options: { timeout?: number } = {}, what: string): number | undefined {
  checkOptionNames(options, ['timeout'], what);
  return options.timeout === undefined ? undefined : checkTime(options.timeout, 'timeout', Infinity);
}

function lacking(option: string): EsperantoError {
  return new EsperantoError(
    'unimplemented',
    `A device cannot have the option "${option}" in this environment. Leave it out.`,
  );
}
