import { create, type MessageInitShape } from '@bufbuild/protobuf';
import { EsperantoError } from '../../platform/errors.js';
import { type Registered, type RegisterSchema, type Subscription, SubscriptionSchema } from '../../tuple/gen/pdu_pb.js';
import type { Sink } from '../../tuple/hop.js';

type Change = Exclude<MessageInitShape<typeof RegisterSchema>, { $typeName: string }>;
type Mediator = Pick<Sink<never>, 'control'>;

interface Pending {
  partsSeen: number;
  resolve(): void;
  reject(error: EsperantoError): void;
}

/** What the device wants delivered. Every greeting says it all again, so a mediator need only be told of changes. */
export class Registrations {
  /** How many things hold each lane open. */
  readonly #lanes = new Map<string, number>();
  readonly #subscriptions = new Map<string, Subscription>();
  readonly #pending = new Map<number, Pending>();
  #mediator: Mediator | undefined;
  #isWatching = false;
  #lastRequest = 0;

  /** Returns what the greeting has to say. Changes from now on follow it. */
  connect(mediator: Mediator): { lanes: string[]; subscriptions: Subscription[] } {
    this.#mediator = mediator;
    return { lanes: [...this.#lanes.keys()], subscriptions: [...this.#subscriptions.values()] };
  }

  /** What a greeting cannot say. */
  greeted(): void {
    if (this.#isWatching) this.#tell({ watch: true });
  }

  /** Nobody waits for a mediator that is gone: the next one hears everything in the greeting. */
  disconnect(): void {
    this.#mediator = undefined;
    for (const pending of this.#pending.values()) pending.resolve();
    this.#pending.clear();
  }

  /** Resolves once it is in force at every reachable mediator, and at once when offline. */
  add({
    lane,
    serve,
    subscriptions = [],
  }: {
    lane?: string;
    serve?: string;
    subscriptions?: readonly MessageInitShape<typeof SubscriptionSchema>[];
  }): Promise<void> {
    const subscribe = subscriptions.map((fields) => create(SubscriptionSchema, fields));
    for (const subscription of subscribe) this.#subscriptions.set(subscription.id, subscription);
    if (lane !== undefined) this.#lanes.set(lane, (this.#lanes.get(lane) ?? 0) + 1);
    return this.#ask({ open: lane === undefined ? [] : [lane], serve, subscribe });
  }

  remove({ lane, subscriptionIds = [] }: { lane?: string; subscriptionIds?: readonly string[] }): Promise<void> {
    for (const id of subscriptionIds) this.#subscriptions.delete(id);
    const holders = lane === undefined ? undefined : this.#lanes.get(lane);
    if (lane !== undefined && holders !== undefined) {
      if (holders > 1) this.#lanes.set(lane, holders - 1);
      else this.#lanes.delete(lane);
    }
    return this.#ask({ close: lane !== undefined && holders === 1 ? [lane] : [], unsubscribe: [...subscriptionIds] });
  }

  /** Resolves once what the mediator holds in the lane has arrived. */
  catchUp(lane: string): Promise<void> {
    return this.#ask({ open: [lane], catchUp: true });
  }

  /** Asks again for the tuples that were deferred. */
  reopen(lane: string): void {
    if (this.#lanes.has(lane) || lane.startsWith('$')) this.#tell({ open: [lane] });
  }

  /** Starting again makes the mediator list everyone again. */
  watch(isWatching: boolean): void {
    this.#isWatching = isWatching;
    this.#tell({ watch: isWatching });
  }

  closeLanes(): void {
    if (this.#lanes.size > 0) this.#tell({ close: [...this.#lanes.keys()] });
    this.#lanes.clear();
  }

  registered({ request, parts, failure }: Registered): void {
    const pending = this.#pending.get(request);
    if (pending === undefined || ++pending.partsSeen < parts) return;
    this.#pending.delete(request);
    if (failure === undefined) pending.resolve();
    else pending.reject(new EsperantoError(failure.code, failure.message));
  }

  #tell(change: Change): void {
    this.#mediator?.control({ case: 'register', value: change });
  }

  #ask(change: Change): Promise<void> {
    if (this.#mediator === undefined) return Promise.resolve();
    const request = ++this.#lastRequest;
    this.#tell({ ...change, request });
    return new Promise((resolve, reject) => this.#pending.set(request, { partsSeen: 0, resolve, reject }));
  }
}
