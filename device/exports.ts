// What the package exports on every platform, besides `connect`.
export type { Call } from './core/handlers.js';
export type { CallOptions, WriteOptions } from './api/call-options.js';
export type { KeptCall } from './core/kept-calls.js';
export type { CredentialsCallback, CredentialsRequest } from './core/renewal.js';
export type { Device } from './api/device.js';
export type { DeviceEvents, DeviceStatus, DroppedEvents, ExpiredTuple, HandlerFailure } from './core/events.js';
export { type EventKey, type KeyOptions, publicKey } from './api/events/event-keys.js';
export type { PublishedEvent, PublishOptions } from './api/events/publish-subscribe.js';
export type { Interest, Quench, WantedRange } from './api/events/quench.js';
export type { SubscribeOptions, Subscription } from './api/events/subscription.js';
export type { FleetMethod, FleetOptions, GroupStub } from './api/fleet.js';
export { type Rollout, RolloutError, type RolloutProgress } from './core/rollout.js';
export type { FindPeersOptions, FoundPeer, FoundPeers } from './api/find-peers.js';
export type { FileCall, FileServer, ReceivedFile, ReceiveFilesOptions } from './api/files/file-receiver.js';
export type { SendFileOptions } from './api/files/file-sender.js';
export type { FileProgress, SentFile } from './api/files/outgoing-file.js';
export type {
  CallDescription,
  CallObserver,
  CallOutcome,
  CallStyle,
  HandlerObserver,
  IncomingCall,
  Interceptor,
  OutgoingCall,
} from './api/interceptors.js';
export type { DeviceLimits } from './core/context.js';
export type { ListenOptions, ServeOptions, Server } from './api/roles.js';
export type { Answer, RollCall, RollCallSummary } from './api/roll-call.js';
export type { ConnectOptions } from './api/options.js';
export type { DevicePresence, WatchDevicesOptions } from './api/presence.js';
export type { QosOptions } from './api/qos/qos-watches.js';
export type { QosVerdict } from './api/qos/verdict.js';
export type { TupleSpace } from './api/space/tuple-space.js';
export type { Claim, ClaimOptions, SearchOptions, SpaceTuple, TupleSubscription } from './api/space/tuple-types.js';
export { filter } from '../shared/match/language/filter.js';
export { type Interval, interval } from '../shared/match/language/interval.js';
export { type ErrorCode, EsperantoError } from '../shared/base/errors.js';
export type { Priority } from '../shared/base/pipe.js';
export type { Metadata } from '../shared/protocol/metadata.js';
export { formal, type Template } from '../shared/protocol/templates/template.js';
export { type Params, Typed, typed, type Value } from '../shared/protocol/values/params.js';

// For generated code.
export { DeclaredException, defineInterface, type InterfaceDescriptor } from '../shared/protocol/interface.js';
export { type Reference, type StructType, type TypeCode, wire, type WireType } from '../shared/protocol/values/wire.js';
export type { DeviceTraffic } from './core/attachment.js';
export type { StubOptions } from './api/call-options.js';
export type { Cancellation, OutboxOptions } from './api/own-calls.js';
export type { OutboxChange, OutboxEntry } from './core/events.js';
