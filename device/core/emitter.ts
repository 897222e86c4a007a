import { platform } from '#platform';
import { invalid, messageOf, quote } from '../../shared/base/errors.js';
import type { DeviceEvents } from './events.js';
import { checkHandler } from './option-checks.js';

export type DeviceListener<Name extends keyof DeviceEvents> = (event: DeviceEvents[Name]) => unknown;

/** Calls the application's listeners, never from inside the protocol's own work and never letting them break it. */
export class Emitter {
  readonly #listeners: { [Name in keyof DeviceEvents]: Set<DeviceListener<Name>> } = {
    status: new Set(),
    denied: new Set(),
    expired: new Set(),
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

export function warn(what: string, error: unknown): void {
  // The message may hold what a caller sent, so it is quoted, and the detail has only the frames.
  const frames = error instanceof Error ? error.stack?.match(/^ {4}at .*$/gm)?.join('\n') : undefined;
  platform.warn(`${what}: ${quote(messageOf(error))}`, frames);
}
