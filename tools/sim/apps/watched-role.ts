import { checkConcurrency } from '../../../device/api/call-options.js';
import type { Subscription } from '../../../device/api/events/subscription.js';
import { type Call, DEFAULT_CONCURRENCY, RunningCall } from '../../../device/core/handlers.js';
import { closable } from '../../../shared/base/closable.js';
import { messageOf } from '../../../shared/base/errors.js';
import { DeclaredException, type InterfaceDescriptor } from '../../../shared/protocol/interface.js';
import type { Share, Sighting } from '../check/trace.js';
import { isAnswered } from '../plan.js';
import type { AppSighting } from './translator.js';

export type Report = (sighting: Sighting | AppSighting) => void;

/** Subscriptions share their events only if they have the same terms. A peer has none. */
export interface Joining {
  readonly service: string | undefined;
  readonly terms?: {
    readonly topic: string;
    readonly filter: string | undefined;
    readonly threshold: number | undefined;
  };
}

/** Reports the handlers that one served peer or subscription starts, and the times when it could start one. */
export class WatchedRole {
  readonly #role: string;
  readonly #report: Report;
  readonly #concurrency: number;
  #joining: Joining;
  #topics: readonly string[] = [];
  #threshold: number | undefined;
  #isRegistered = false;
  #isOpen = false;
  #running = 0;
  /** The ids of the calls that wait for another attempt. They keep their places, and their next starts are no repeats. */
  readonly #givenBack = new Set<string>();

  constructor(role: string, concurrency: number | undefined, report: Report, joining: Joining) {
    this.#joining = joining;
    this.#role = role;
    this.#concurrency = checkConcurrency(concurrency) ?? DEFAULT_CONCURRENCY;
    this.#report = report;
  }

  registered(topics: readonly string[], filter?: string, threshold?: number): void {
    [this.#topics, this.#threshold, this.#isRegistered] = [topics, threshold, true];
    this.#report({ kind: 'app role', role: this.#role, topics, filter, threshold, share: this.#share });
    this.#update();
  }

  closed(): void {
    this.#isRegistered = false;
    this.#report({ kind: 'app role', role: this.#role, topics: [], filter: undefined });
    this.#update();
  }

  /** What is no handler is left as it is, for the device to refuse. */
  watchHandlers<Handlers>(descriptor: InterfaceDescriptor, handlers: Handlers): Handlers {
    if (typeof handlers !== 'object' || handlers === null) return handlers;
    const watched = { ...handlers };
    for (const { name, kind } of descriptor.methods.values()) {
      const handler: unknown = Reflect.get(handlers, name);
      if (typeof handler !== 'function' || handler === Reflect.get(Object.prototype, name)) continue;
      const value = (args: unknown, call: Call): unknown =>
        // A retained copy belongs to the role's past, and has neither an order nor a latency.
        call.retained
          ? handler.call(handlers, args, call)
          : this.run(call, isAnswered(kind), () => handler.call(handlers, args, call));
      Reflect.defineProperty(watched, name, { value });
    }
    return watched;
  }

  watchSubscription(subscription: Subscription): Subscription {
    const afterClosing = (end: () => Promise<void>) => (): Promise<void> => {
      this.closed();
      return end();
    };
    return {
      replace: async (filter) => {
        this.closed();
        await subscription.replace(filter);
        const { service, terms } = this.#joining;
        this.#joining = { service, terms: terms && { ...terms, filter } };
        this.registered(this.#topics, filter, this.#threshold);
      },
      ...closable(afterClosing(() => subscription.close())),
      unsubscribe: afterClosing(() => subscription.unsubscribe()),
    };
  }

  run(call: Call, isAwaited: boolean, handle: () => unknown): unknown {
    const { id, from, late, redelivered } = call;
    const seen = { id, from, late, redelivered, role: this.#role, share: this.#share };
    const finished = (): void => {
      if (isAwaited) this.#report({ kind: 'app finished', ...seen });
      if (call instanceof RunningCall && call.retryAfterMs !== undefined) this.#givenBack.add(id);
      this.#update();
    };
    const threw = (thrown: unknown): void => {
      if (!(thrown instanceof DeclaredException))
        this.#report({ kind: 'app threw', id, from, message: messageOf(thrown) });
    };
    if (!(this.#givenBack.delete(id) && redelivered)) this.#report({ kind: 'app started', ...seen });
    let result: unknown;
    try {
      result = handle();
    } catch (thrown) {
      threw(thrown);
      throw thrown;
    } finally {
      if (!(result instanceof Promise)) finished();
    }
    if (!(result instanceof Promise)) return result;
    result.catch(threw);
    this.#running++;
    this.#update();
    return result.finally(() => {
      this.#running--;
      finished();
    });
  }

  get #share(): Share | undefined {
    const { service: name, terms } = this.#joining;
    if (name === undefined) return undefined;
    const service = name.replace(/^(service:)?/, 'service:');
    return { service, role: terms === undefined ? service : JSON.stringify(terms) };
  }

  #update(): void {
    const isOpen = this.#isRegistered && this.#running + this.#givenBack.size < this.#concurrency;
    if (isOpen !== this.#isOpen)
      this.#report({ kind: 'role', role: this.#role, isOpen: (this.#isOpen = isOpen), share: this.#share });
  }
}
