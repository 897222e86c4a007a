import { platform } from '#platform';
import { type EsperantoError, invalid, messageOf, quote, withoutPrivateKeys } from '../../shared/base/errors.js';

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
  /** Undefined for a file. */
  readonly args: Record<string, unknown> | undefined;
  readonly error: EsperantoError;
}

/** A call or write of this device's that has not finished. */
export interface OutboxEntry {
  /** The `call.id` that its handler sees. */
  readonly id: string;
  readonly key: string | undefined;
  /** Empty for an event or a notification. */
  readonly to: string;
  /** Empty for an event or a plain tuple. */
  readonly method: string;
  readonly args: Record<string, unknown>;
  /** Milliseconds since it was made. */
  readonly age: number;
  /** `queued` is only on this device. `stored` would survive its loss. */
  readonly stage: 'queued' | 'stored';
}

/** A call has entered the outbox, has been stored, or has left. */
export interface OutboxChange extends Omit<OutboxEntry, 'stage'> {
  readonly stage: OutboxEntry['stage'] | 'finished';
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
  outbox: OutboxChange;
  dropped: DroppedEvents;
  handlerError: HandlerFailure;
}

export type DeviceListener<Name extends keyof DeviceEvents> = (event: DeviceEvents[Name]) => unknown;

/** Calls the application's listeners, never from inside the protocol's own work and never letting them break it. */
export class Emitter {
  readonly #listeners: { [Name in keyof DeviceEvents]: Set<DeviceListener<Name>> } = {
    status: new Set(),
    denied: new Set(),
    expired: new Set(),
    outbox: new Set(),
    dropped: new Set(),
    handlerError: new Set(),
  };

  /** What happens while connecting, such as the expiry of an earlier process's tuples, waits for its listeners. */
  #held: (() => void)[] | undefined = [];

  release(): void {
    const held = this.#held ?? [];
    this.#held = undefined;
    for (const emit of held) emit();
  }

  listenersOf<Name extends keyof DeviceEvents>(name: Name): Set<DeviceListener<Name>> {
    if (Object.hasOwn(this.#listeners, name)) return this.#listeners[name];
    throw invalid(`A device has no event ${quote(name)}. Its events are ${Object.keys(this.#listeners).join(', ')}.`);
  }

  add<Name extends keyof DeviceEvents>(name: Name, listener: DeviceListener<Name>): void {
    checkHandler(listener, `the event ${quote(name)}`);
    this.listenersOf(name).add(listener);
  }

  emit<Name extends keyof DeviceEvents>(name: Name, event: DeviceEvents[Name]): void {
    if (this.#held !== undefined && name !== 'status') return void this.#held.push(() => this.emit(name, event));
    const listeners = this.listenersOf(name);
    if (listeners.size === 0 && 'error' in event && name === 'handlerError') {
      warn(`The handler of ${event.method || 'a tuple'} failed, and nothing listens for "handlerError"`, event.error);
    }
    for (const listener of listeners) {
      Promise.resolve()
        .then(() => listener(event))
        .catch((error: unknown) => warn(`A listener for "${name}" failed`, error));
    }
  }
}

const LONGEST_WARNING = 500;

export function warn(what: string, error: unknown): void {
  // The message may hold what a caller sent, so it is quoted, and the detail has only the frames.
  const frames = error instanceof Error ? error.stack?.match(/^ {4}at .*$/gm)?.join('\n') : undefined;
  platform.warn(`${what}: ${JSON.stringify(withoutPrivateKeys(messageOf(error).slice(0, LONGEST_WARNING)))}`, frames);
}

export function checkHandler(handler: unknown, what: string): void {
  if (typeof handler !== 'function') throw invalid(`The handler of ${what} is ${quote(handler)}. Give a function.`);
}
