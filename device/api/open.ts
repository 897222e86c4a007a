import { closable } from '../../shared/base/closable.js';
import type { Clock } from '../../shared/base/clock.js';
import { parseMediatorAddress } from '../../shared/base/endpoint.js';
import { EsperantoError } from '../../shared/base/errors.js';
import { type Random, randomName } from '../../shared/base/random.js';
import { checkOptionNames } from '../../shared/base/spelling.js';
import { checkDeviceId } from '../../shared/protocol/address.js';
import { Takeover } from '../../shared/protocol/gen/pdu_pb.js';
import type { Tap } from '../../shared/protocol/hop.js';
import type { RecordStore } from '../../shared/protocol/record-journal.js';
import type { Auditor } from '../../shared/protocol/scheduler.js';
import { decodeLabels, encodeLabels } from '../../shared/protocol/labels.js';
import { readParams } from '../../shared/protocol/values/params.js';
import type { Network } from '../../shared/transport/carrier.js';
import { Attachment, forApplication, type Proof } from '../core/attachment.js';
import type { Context } from '../core/context.js';
import { Emitter } from '../core/events.js';
import { RunningHandlers } from '../core/handlers.js';
import { Inbox } from '../core/inbox.js';
import { KnownMethods } from '../core/known-methods.js';
import { Operations } from '../core/operations.js';
import { Outbox } from '../core/outbox.js';
import { Registrations } from '../core/registrations.js';
import { StateFile } from '../core/state-file.js';
import { checkSignal, checkTime } from './call-options.js';
import { Calls } from './calls.js';
import type { Device } from './device.js';
import { publish, subscribe } from './events/publish-subscribe.js';
import { quench } from './events/quench.js';
import type { Sources } from './files/disk.js';
import type { FileReceiver, FileReceiving } from './files/file-receiver.js';
import { FileSender } from './files/file-sender.js';
import { findPeers } from './find-peers.js';
import type { identify } from './identify.js';
import { Interceptors } from './interceptors.js';
import { checkConnectOptions, type ConnectOptions, type Settings } from './options.js';
import { OwnCalls } from './own-calls.js';
import type { DeviceParts } from './parts.js';
import { PresenceWatch } from './presence.js';
import { QosWatches } from './qos/qos-watches.js';
import { listen, serve, stubMaker } from './roles.js';
import { Shutdown } from './shutdown.js';
import { createTupleSpace } from './space/tuple-space.js';

const STATE_RETRY_MS = 1_000;

/** Who opens a state, and what it does if another process has that open. */
export interface StateClaim {
  readonly device: string;
  readonly takeover: Takeover;
  readonly timeoutMs: number;
  /** Such a state is for its owner alone. */
  readonly holdsKey: boolean;
}

/** The world that a device runs in: the real one, or the simulator's. */
export interface DeviceEnvironment {
  readonly clock: Clock;
  readonly random: Random;
  /** Called only for a device with credentials, so a platform may put off loading it. */
  readonly identify: typeof identify;
  readonly network: Network;
  readonly disk: Sources;
  readonly receiveFiles: FileReceiving;
  readonly tap?: Tap | undefined;
  readonly auditor?: Auditor | undefined;
  /** Fails with `already_exists` while another process has the file, unless it can be taken from that one. */
  openState?(path: string, claim: StateClaim): Promise<RecordStore>;
  /** Reads the values of plain tuples and events, in place of `readParams`. */
  readonly readParams?: DeviceParts['readParams'];
  /** For the shell tools, which do a few things that `Device` does not offer. */
  assembled?(parts: DeviceParts): void;
}

/** Puts a device together. It owns no socket, timer or database. */
export async function openDevice(options: ConnectOptions, environment: DeviceEnvironment): Promise<Device> {
  const { clock, random, network, disk } = environment;
  const given = checkConnectOptions(options);
  const proof: Proof & { readonly id: string } =
    options.credentials === undefined
      ? { id: checkDeviceId(options.id) }
      : await environment.identify(options, given, environment);
  const settings = { ...given, ...proof };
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
    keepaliveMs: settings.keepaliveMs,
    state,
    tap: environment.tap,
    auditor: environment.auditor,
    methods: new KnownMethods(environment.readParams ?? readParams),
    outboxListeners: emitter.listenersOf('outbox'),
    emit: (name, event) => emitter.emit(name, event),
  };
  const interceptors = settings.interceptors.length === 0 ? undefined : new Interceptors(id, settings.interceptors);
  const outbox = new Outbox(context);
  const operations: Operations = new Operations(context, outbox, () => attachment.offlineReason);
  const registrations = new Registrations(context.process);
  const inbox = new Inbox(context, operations, (lane) => registrations.reopen(lane));
  const calls = new Calls(operations, interceptors);
  const parts: DeviceParts = {
    context,
    outbox,
    operations,
    calls,
    inbox,
    handlers: new RunningHandlers(context, inbox, () => operations.size),
    registrations,
    interceptors,
    readParams: environment.readParams ?? readParams,
  };
  if (state !== undefined) calls.resume(outbox.restore(state));
  state?.journal.keepAnchored(() => outbox.size > 0);
  environment.assembled?.(parts);
  const presence = new PresenceWatch(registrations);
  const own = new OwnCalls(parts);
  const qos = new QosWatches(context);
  const [space, searches] = createTupleSpace(parts);
  const dismiss = (cause: EsperantoError): void => void shutdown.now(cause.code, forApplication(cause));
  const attachment: Attachment = new Attachment(parts, settings, network, {
    sighted: (sightings) => presence.sighted(sightings),
    watchDenied: (denial) => presence.close(denial),
    qos,
    dismissed: dismiss,
  });
  const files = new FileSender(parts, disk, () => attachment.status.domain);
  const receivers = new Map<string, FileReceiver>();
  files.resume();
  const shutdown = new Shutdown(parts, attachment, {
    abandon(cause) {
      searches.abandon();
      registrations.failQuestions(cause);
      files.close(cause);
      for (const receiver of receivers.values()) receiver.close();
    },
    endWaiting() {
      searches.endWaiting();
      files.endWaiting();
      presence.close();
      qos.close();
    },
  });
  void state?.lost?.then(dismiss);

  const device: Device = {
    id,
    space,
    get status() {
      return attachment.status;
    },
    get traffic() {
      return attachment.traffic;
    },
    serve: (descriptor, name, handlers, serveOptions = {}) => serve(parts, descriptor, name, handlers, serveOptions),
    stub: stubMaker(parts),
    listen: (descriptor, server, handlers, listenOptions = {}) =>
      listen(parts, descriptor, server, handlers, listenOptions),
    publish: (attributes, publishOptions = {}) => publish(parts, attributes, publishOptions),
    subscribe: (filter, handler, subscribeOptions = {}) => subscribe(parts, filter, handler, subscribeOptions),
    quench: (attributes, handler, keyOptions = {}) => quench(parts, attributes, handler, keyOptions),
    sendFile: (address, file, sendOptions = {}) => files.send(address, file, sendOptions),
    receiveFiles: (name, where, handler) => environment.receiveFiles({ parts, receivers }, name, where, handler),
    get replaced() {
      return outbox.slots.replacedCount;
    },
    calls: () => own.keyed(),
    outbox: (outboxOptions = {}) => own.list(outboxOptions),
    cancel: (idOrKey) => own.cancel(idOrKey),
    result: (key, resultOptions = {}) => own.result(key, resultOptions),
    findPeers: (descriptor, findOptions = {}) => findPeers(parts, descriptor, findOptions),
    watchDevices(watchOptions = {}) {
      operations.checkOpen();
      checkOptionNames(watchOptions, ['signal', 'labels'], 'watchDevices');
      return presence.watch(checkSignal(watchOptions.signal), decodeLabels(encodeLabels(watchOptions.labels)));
    },
    watchQos(address, qosOptions) {
      operations.checkOpen();
      return qos.watch(address, qosOptions);
    },
    async moveOut() {
      operations.checkOpen();
      attachment.moveOut();
    },
    async moveIn(mediator, moveOptions) {
      operations.checkOpen();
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
    ...closable(async (closeOptions?: { timeout?: number }) => shutdown.gracefully(timeoutOf(closeOptions, 'close'))),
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
  { id, renewal, takeover, timeoutMs = Infinity }: Settings & Proof & { readonly id: string },
  environment: DeviceEnvironment,
): Promise<StateFile> {
  const { clock } = environment;
  if (environment.openState === undefined) throw lacking('state');
  const claim = { device: id, takeover, timeoutMs, holdsKey: renewal !== undefined };
  for (const untilMs = clock.now() + timeoutMs; ;) {
    try {
      return await StateFile.open(await environment.openState(path, claim), clock, id);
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
