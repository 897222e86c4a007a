import type { MethodKind } from '../../../shared/protocol/interface.js';
import type { Metadata } from '../../../shared/protocol/metadata.js';
import type { Call } from '../../core/call.js';

/** `event` is for `publish` and `subscribe`, `tuple` for those of `device.space`. A later release may add to the set. */
export type CallStyle = MethodKind | 'event' | 'tuple' | (string & {});

/** What an interceptor is told of a call in either direction. */
export interface CallDescription {
  readonly style: CallStyle;
  /** The scoped name of the interface that declares the method. Both are empty for an event or a tuple. */
  readonly interface: string;
  readonly method: string;
  /** The id of the device on which the interceptor runs. */
  readonly device: string;
  /** The sending device's id. */
  readonly from: string;
  /** The peer, device, group or space that is addressed. Empty for `notify`, `solres` and events. */
  readonly to: string;
  /** For `notify` and `solres`, the address of the server that sends it. Otherwise empty. */
  readonly source: string;
  /** The method's arguments, the event's attributes or the tuple's params. */
  readonly args: unknown;
  readonly metadata: Metadata;
}

export interface OutgoingCall extends CallDescription {
  /** What the handler sees as `call.id`. A call gets it when it is written, right after the `outgoing` hooks. */
  readonly id: string | undefined;
  readonly key: string | undefined;
  /** Adds or replaces an entry. Throws, and changes nothing, if that breaks a limit or the call has been written. */
  setMetadata(key: string, value: string): void;
}

export interface IncomingCall extends CallDescription, Call {}

export type CallOutcome =
  { readonly ok: true; readonly value: unknown } | { readonly ok: false; readonly error: unknown };

export interface CallObserver {
  /** Called once, when the call has ended. Nothing waits for it, and it cannot change the outcome. */
  ended?(outcome: CallOutcome): unknown;
}

export interface HandlerObserver extends CallObserver {
  /** Sets the context that the handler runs in, as `AsyncLocalStorage.run` does. It must call `run` before it returns. */
  around?(run: () => void): void;
}

/** Both hooks are synchronous, so they cannot change the order of calls. Throwing an `EsperantoError` refuses the call. */
export interface Interceptor {
  /** Runs just before a call is written. */
  outgoing?(call: OutgoingCall): CallObserver | void;
  /** Runs just before a handler starts. */
  incoming?(call: IncomingCall): HandlerObserver | void;
}
