import { create, toBinary } from '@bufbuild/protobuf';
import type { Timer } from '../../shared/base/clock.js';
import { ServiceTermsSchema } from '../../shared/protocol/gen/pdu_pb.js';
import { mergeNotes, Route } from '../../shared/protocol/tuple.js';
import type { Context } from './context.js';
import { CallQueue, type Outgoing, type QueueOwner } from './outbox-queue.js';

/** How long new calls wait for those at the former dispatcher to finish, and how soon that is tried again. */
const CHANGE_MS = { wait: 1_000, again: 30_000 } as const;

export interface ServiceQueueOwner extends QueueOwner {
  /** Where the present mediator says that calls to a service should go. It is asked, if it has not said. */
  dispatcherOf(address: string): string | undefined;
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
    const advised = this.#owner.dispatcherOf(this.name);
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
