// TypeScript 6 loads no `@types` package unless it is asked to, and the declarations mention `Buffer`.
/// <reference types="node" preserve="true" />
export { connect } from './device/connect.js';
export type { Call } from './device/delivery/call.js';
export type { CallOptions, WriteOptions } from './device/delivery/call-options.js';
export type { KeptCall } from './device/delivery/kept-calls.js';
export type { Device } from './device/device.js';
export type { DeviceEvents, DeviceStatus, DroppedEvents, ExpiredTuple, HandlerFailure } from './device/events.js';
export { type EventKey, type KeyOptions, publicKey } from './device/events/event-keys.js';
export type { PublishedEvent, PublishOptions } from './device/events/publish-subscribe.js';
export type { Interest, Quench, WantedRange } from './device/events/quench.js';
export type { SubscribeOptions, Subscription } from './device/events/subscription.js';
export type {
  CallDescription,
  CallObserver,
  CallOutcome,
  CallStyle,
  HandlerObserver,
  IncomingCall,
  Interceptor,
  OutgoingCall,
} from './device/interceptors/types.js';
export type { DeviceLimits } from './device/limits.js';
export type { ListenOptions, ServeOptions, Server } from './device/objects/roles.js';
export type { Answer, RollCall, RollCallSummary } from './device/objects/roll-call.js';
export type { ConnectOptions } from './device/options.js';
export type { DevicePresence } from './device/presence.js';
export type { TupleSpace } from './device/space/tuple-space.js';
export type { Claim, ClaimOptions, SearchOptions, SpaceTuple, TupleSubscription } from './device/space/tuple-types.js';
export { filter } from './match/language/filter.js';
export { type Interval, interval } from './match/language/interval.js';
export { type ErrorCode, EsperantoError } from './platform/errors.js';
export type { Metadata } from './tuple/metadata.js';
export { formal, type Template } from './tuple/templates/template.js';
export { type Params, Typed, typed, type Value } from './tuple/values/params.js';

// For generated code.
export { DeclaredException, defineInterface, type InterfaceDescriptor } from './tuple/interface.js';
export { type Reference, type StructType, type TypeCode, wire, type WireType } from './tuple/values/wire.js';
