import type { EsperantoError } from '../../shared/base/errors.js';

export interface DeviceStatus {
  /** The set is open: a later release may add to it. */
  readonly state: 'connecting' | 'connected' | 'offline' | 'closed' | (string & {});
  /** The domain whose mediator the device is connected to. */
  readonly domain: string | undefined;
  /** The round trip to that mediator, in milliseconds. */
  readonly rtt: number | undefined;
  /** Why it is not connected. Once closed: `closed`, `superseded`, `revoked`, or the code of the error that closed it. */
  readonly reason: string | undefined;
}

/** A tuple of this device's that could not be run, or is not known to have been consumed within its lease or stored before the close. */
export interface ExpiredTuple {
  readonly id: string;
  readonly key: string | undefined;
  /** Empty for a notification. */
  readonly to: string;
  /** Empty for a plain tuple. */
  readonly method: string;
  readonly error: EsperantoError;
}

/** Events that were meant for this device and will never reach it. */
export interface DroppedEvents {
  /**
   * `overflow`: its mailbox was full. `restarted`: they were for subscriptions that ended with an earlier process.
   * `forgotten`: it was away so long that its subscriptions had lapsed.
   */
  readonly reason: 'overflow' | 'restarted' | 'forgotten' | (string & {});
  /** How many, if that is known. */
  readonly count: number | undefined;
}

/** A handler threw something that its method does not declare, or a one-way call could not be handled. */
export interface HandlerFailure {
  readonly id: string;
  readonly from: string;
  readonly method: string;
  readonly error: unknown;
}

export interface DeviceEvents {
  /** The policy suspended a subscription that had been made, or that was made while offline. */
  denied: EsperantoError;
  status: DeviceStatus;
  expired: ExpiredTuple;
  dropped: DroppedEvents;
  handlerError: HandlerFailure;
}
