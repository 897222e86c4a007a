import { create, toBinary } from '@bufbuild/protobuf';
import type { Timer } from '../../shared/base/clock.js';
import { type Dispatcher, ServiceTermsSchema } from '../../shared/protocol/gen/pdu_pb.js';
import { mergeNotes, Route } from '../../shared/protocol/tuple.js';
import type { Context } from './context.js';
import { CallQueue, type OutboxQueue, type Outgoing, type QueueOwner } from './outbox-queue.js';

/** How long new calls wait for those at the former dispatcher to finish, and how soon that is tried again. */
const CHANGE_MS = { wait: 1_000, again: 30_000 } as const;

export interface ServiceQueueOwner extends QueueOwner {
  readonly dispatchers: Dispatchers;
  queues(): Iterable<OutboxQueue>;
}

/** Where the present mediator says that the calls to each service should go. */
export class Dispatchers {
  readonly #owner: ServiceQueueOwner;
  /** By address. Undefined while the mediator is being asked. */
  readonly #domains = new Map<string, string | undefined>();

  constructor(owner: ServiceQueueOwner) {
    this.#owner = owner;
  }

  /** The mediator is asked, if it has not said. */
  domainOf(address: string): string | undefined {
    const { connection } = this.#owner;
    if (connection !== undefined && !this.#domains.has(address)) {
      this.#domains.set(address, undefined);
      connection.sink.control({ case: 'register', value: { services: [address.slice('service:'.length)] } });
    }
    return this.#domains.get(address);
  }

  advised({ service, domain }: Dispatcher): void {
    this.#domains.set(`service:${service}`, domain);
    for (const queue of this.#owner.queues()) if (queue instanceof ServiceQueue) queue.takeTurn();
  }

  forget(): void {
    this.#domains.clear();
  }
}

/**
 * The calls of one priority for one service. Only one domain's dispatcher may ever see a call, or two would run it. So
 * each is bound to a domain for good before it is first sent, and none is bound elsewhere while one before it is unfinished.
 */
export class ServiceQueue extends CallQueue {
  readonly #context: Context;
  readonly #owner: ServiceQueueOwner;
  readonly #register: (route: Route) => void;
  readonly #boundRoutes = new WeakMap<Route, Route>();
  /** Bound, but a restart would not know it yet. */
  readonly #unrecorded = new Set<Outgoing>();
  #firstUnbound: Outgoing | undefined;
  #changeBeganAtMs = -Infinity;
  #timer: Timer | undefined;

  constructor(
    context: Context,
    owner: ServiceQueueOwner,
    { stream, to, level }: Pick<Route, 'stream' | 'to' | 'level'>,
    register: (route: Route) => void,
  ) {
    super(owner, stream, to, level);
    this.#context = context;
    this.#owner = owner;
    this.#register = register;
  }

  override append(tuple: Outgoing): void {
    super.append(tuple);
    if (tuple.route.isUnbound) this.#firstUnbound ??= tuple;
  }

  override remove(tuple: Outgoing): void {
    if (this.#firstUnbound === tuple) this.#firstUnbound = tuple.next;
    super.remove(tuple);
  }

  override takeTurn(): void {
    const first = this.#firstUnbound;
    const domain = first && this.#domainFor(first);
    if (domain !== undefined) this.#bindAll(domain);
    super.takeTurn();
  }

  override disconnect(): void {
    this.#timer?.cancel();
    this.#changeBeganAtMs = -Infinity;
    super.disconnect();
  }

  protected override isReady(tuple: Outgoing): boolean {
    return super.isReady(tuple) && !tuple.route.isUnbound && !this.#unrecorded.has(tuple);
  }

  #domainFor({ previous }: Outgoing): string | undefined {
    const { clock } = this.#context;
    const advised = this.#owner.dispatchers.domainOf(this.name);
    const former = previous?.route.domain ?? advised;
    if (advised === undefined || former === advised) return advised;
    if (clock.now() - this.#changeBeganAtMs > CHANGE_MS.again) {
      this.#changeBeganAtMs = clock.now();
      this.#timer = clock.after(CHANGE_MS.wait, () => {
        this.#timer = undefined;
        this.takeTurn();
      });
    }
    return this.#timer === undefined ? former : undefined;
  }

  #bindAll(domain: string): void {
    const { clock, state } = this.#context;
    const bound: Outgoing[] = [];
    for (let tuple = this.#firstUnbound; tuple !== undefined; tuple = tuple.next) {
      const boundAfterMs = Math.floor(clock.now() - tuple.expiresAtMs + tuple.leaseMs);
      tuple.route = this.#boundRoute(tuple.route, domain);
      if (boundAfterMs > 0) {
        const age = toBinary(ServiceTermsSchema, create(ServiceTermsSchema, { boundAfterMs }));
        tuple.serviceTerms = mergeNotes(tuple.serviceTerms, age);
      }
      bound.push(tuple);
    }
    this.#firstUnbound = undefined;
    if (state === undefined) return;
    for (const tuple of bound) {
      this.#unrecorded.add(tuple);
      state.save(tuple);
    }
    state.journal.afterCommit(() => {
      for (const tuple of bound) this.#unrecorded.delete(tuple);
      this.takeTurn();
    });
  }

  #boundRoute(unbound: Route, domain: string): Route {
    let route = this.#boundRoutes.get(unbound);
    if (route?.domain !== domain) {
      this.#boundRoutes.set(unbound, (route = new Route({ ...unbound, domain })));
      this.#register(route);
    }
    return route;
  }
}
