import type { Closable } from '../../shared/base/closable.js';
import type { InterfaceDescriptor } from '../../shared/protocol/interface.js';
import type { Params } from '../../shared/protocol/values/params.js';
import type { Reference } from '../../shared/protocol/values/wire.js';
import type { DeviceTraffic } from '../core/attachment.js';
import type { DeviceEvents, DeviceStatus, OutboxEntry } from '../core/events.js';
import type { KeptCall } from '../core/kept-calls.js';
import type { StubOptions } from './call-options.js';
import type { KeyOptions } from './events/event-keys.js';
import type { EventHandler, PublishOptions } from './events/publish-subscribe.js';
import type { Interest, Quench } from './events/quench.js';
import type { SubscribeOptions, Subscription } from './events/subscription.js';
import type { FileHandler, FileServer, ReceiveFilesOptions } from './files/file-receiver.js';
import type { SendFileOptions } from './files/file-sender.js';
import type { SentFile } from './files/outgoing-file.js';
import type { FindPeersOptions, FoundPeers } from './find-peers.js';
import type { Cancellation, OutboxOptions, ResultOptions } from './own-calls.js';
import type { FleetOptions, GroupStub } from './fleet.js';
import type { DevicePresence, WatchDevicesOptions } from './presence.js';
import type { QosOptions } from './qos/qos-watches.js';
import type { QosVerdict } from './qos/verdict.js';
import type { ListenOptions, ServeOptions, Server } from './roles.js';
import type { TupleSpace } from './space/tuple-space.js';

/** One process's presence in the fleet. `connect` makes it. */
export interface Device extends Closable {
  readonly id: string;
  readonly status: DeviceStatus;
  readonly traffic: DeviceTraffic;
  readonly space: TupleSpace;
  /** How many of its writes a newer one has replaced in its outbox. */
  readonly replaced: number;

  /** Implements an interface as the peer `name` of this device. */
  serve<SkelS, StubS>(
    descriptor: InterfaceDescriptor<unknown, SkelS, StubS>,
    name: string,
    handlers: NoInfer<SkelS>,
    options?: ServeOptions,
  ): Promise<Server<StubS>>;

  /** Something to call every member of a group with. Its calls can be retained, and can name who has run them. */
  stub<StubC>(
    descriptor: InterfaceDescriptor<StubC>,
    group: `group:${string}`,
    defaults?: FleetOptions,
  ): GroupStub<StubC>;
  /** Something to call a peer, a group or a service with. Making it sends nothing. `defaults` are options for all its calls. */
  stub<StubC>(
    descriptor: InterfaceDescriptor<StubC>,
    reference: Reference<NoInfer<StubC>>,
    defaults?: StubOptions,
  ): StubC;

  /** Handles a server's `notify` and `solres` calls. `'*'` hears every server of the interface. */
  listen<SkelC>(
    descriptor: InterfaceDescriptor<unknown, unknown, unknown, SkelC>,
    server: string,
    handlers: NoInfer<SkelC>,
    options?: ListenOptions,
  ): Promise<Subscription>;

  /** Sends an event to every subscription that it matches, in any domain. */
  publish(attributes: Params, options?: PublishOptions): Promise<void>;

  /** Handles the events that match a filter, such as `unit == "shelf" && id > 100`. */
  subscribe(filter: string, handler: EventHandler, options?: SubscribeOptions): Promise<Subscription>;

  /** Tells a producer what subscribers want of some attributes: at once, and then at each change. */
  quench(
    attributes: readonly string[],
    handler: (interest: Interest) => unknown,
    options?: KeyOptions,
  ): Promise<Quench>;

  /**
   * Sends a file of any size to a peer that receives files, and goes on where it stopped after any break. Resolves when
   * the receiver's handler has had it, or, if the receiver is away, when the mediators have stored all of it.
   */
  sendFile(address: NonNullable<Reference>, file: string | Blob, options?: SendFileOptions): Promise<SentFile>;

  /** Puts the files that are sent to the peer `name` in a directory, and hands each over once its checksum has held. Not in a browser. */
  receiveFiles(name: string, options: ReceiveFilesOptions, handler: FileHandler): Promise<FileServer>;

  /** The calls that were given keys, pending or not, also those of earlier processes with this state file. */
  calls(): KeptCall[];

  /** Every call and write that has not finished, oldest first, also those of earlier processes with this state file. */
  outbox(options?: OutboxOptions): OutboxEntry[];

  /** Takes a call back, wherever it waits, even if it has resolved. If its handler is running, that gets its signal. */
  cancel(idOrKey: string): Promise<Cancellation>;

  /** Waits for the outcome of the call with this key, as making it again would. The signal cancels the call. */
  result(key: string, options?: ResultOptions): Promise<unknown>;

  /** Asks every domain who serves the interface, or one that inherits it. */
  findPeers(descriptor: InterfaceDescriptor, options?: FindPeersOptions): Promise<FoundPeers>;

  /** Yields who is where, then each change, until the loop is left, the signal fires or the device closes. */
  watchDevices(options?: WatchDevicesOptions): AsyncIterableIterator<DevicePresence>;

  /** Yields whether the path to a device, or to the device of a peer, keeps within bounds: at first, then at each change. */
  watchQos(address: string, options?: QosOptions): AsyncIterableIterator<QosVerdict>;

  /** Leaves the network until `moveIn`. Writes queue, and tuples for this device wait. */
  moveOut(): Promise<void>;

  /**
   * Comes back through the mediator at `HOST:PORT` or a URL, through one found by `'mdns'`, or through any known one.
   * While connected it is a handover. Rejects with `unavailable` after the timeout (10 s), though the device goes on trying.
   */
  moveIn(mediator?: string, options?: { timeout?: number }): Promise<void>;

  on<Name extends keyof DeviceEvents>(name: Name, listener: (event: DeviceEvents[Name]) => unknown): this;
  off<Name extends keyof DeviceEvents>(name: Name, listener: (event: DeviceEvents[Name]) => unknown): this;

  /** Lets running handlers and pending calls finish and writes get safe, for at most the timeout (5 s), then ends. */
  close(options?: { timeout?: number }): Promise<void>;
}
