import type { MessageInitShape } from '@bufbuild/protobuf';
import { EsperantoError } from '../../shared/base/errors.js';
import type {
  Interest,
  PeerAnswer,
  PeerQuestion,
  Quench,
  Registered,
  RegisterSchema,
  ServedPeer,
  Subscription,
} from '../../shared/protocol/gen/pdu_pb.js';
import type { Hop } from '../../shared/protocol/hop.js';
import { isNamed } from '../../shared/protocol/topics.js';

type Change = Exclude<MessageInitShape<typeof RegisterSchema>, { $typeName: string }>;
type Mediator = Pick<Hop<object>, 'control' | 'reopen'>;
type PeerQuery = Pick<PeerQuestion, 'interface' | 'methods' | 'after' | 'limit'>;
export type Served = Pick<ServedPeer, 'name' | 'interfaces' | 'outline'> & { readonly service?: string | undefined };

interface Question {
  readonly query: PeerQuery;
  resolve(answer: PeerAnswer): void;
  reject(error: EsperantoError): void;
}

interface Pending {
  /** The subscriptions that it deletes. */
  readonly settles: readonly string[];
  partsSeen: number;
  resolve(): void;
  reject(error: EsperantoError): void;
}

/** What the device wants delivered. Every greeting says it all again, so a mediator need only be told of changes. */
export class Registrations {
  /** How many things hold each lane open. */
  readonly #lanes = new Map<string, number>();
  readonly #served = new Map<string, Served>();
  /** Each mediator is asked them again, until one answers. */
  readonly #questions = new Map<number, Question>();
  readonly #subscriptions = new Map<string, Subscription>();
  /** Named subscriptions that some mediator is known to have had. */
  readonly #established = new Set<string>();
  /** Named subscriptions that were deleted, which no mediator has confirmed. A greeting's silence would keep them. */
  readonly #deleting = new Set<string>();
  readonly #quenches = new Map<string, { readonly quench: Quench; hear(interest: Interest): void }>();
  readonly #busyLanes = new Set<string>();
  readonly #pending = new Map<number, Pending>();
  #mediator: Mediator | undefined;
  #isWatching = false;
  #lastRequest = 0;
  #lastId = 0;

  constructor(private readonly process: string) {}

  get isAwaiting(): boolean {
    return this.#pending.size + this.#questions.size > 0;
  }

  /** For a subscription or quench. It names the process, so that the next one is not given what was meant for this one. */
  newId(): string {
    return `${this.process}.${++this.#lastId}`;
  }

  /** Returns what the greeting has to say. Changes from now on follow it. */
  connect(mediator: Mediator): { lanes: string[]; served: Served[]; subscriptions: Subscription[] } {
    this.#mediator = mediator;
    return {
      lanes: [...this.#lanes.keys()],
      served: [...this.#served.values()],
      subscriptions: [...this.#subscriptions.values()],
    };
  }

  /** What a greeting cannot say. */
  greeted(): void {
    if (this.#isWatching) this.#tell({ watch: true });
    if (this.#busyLanes.size > 0) this.#tell({ busy: [...this.#busyLanes] });
    for (const { quench } of this.#quenches.values()) this.#tell({ quench });
    for (const [request, { query }] of this.#questions) this.#inquire(request, query);
    if (this.#deleting.size > 0) this.#ask({ unsubscribe: [...this.#deleting] }).catch(() => {});
  }

  /** Given the named subscriptions that the mediator did not know, returns whether any of them had been in force. */
  welcomed(unknown: readonly string[]): boolean {
    const hasLapsed = unknown.some((id) => this.#established.has(id));
    for (const id of this.#subscriptions.keys()) if (isNamed(id)) this.#established.add(id);
    return hasLapsed;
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
    served,
    subscriptions,
  }: {
    lane?: string;
    served?: Served;
    subscriptions: readonly Subscription[];
  }): Promise<void> {
    for (const subscription of subscriptions) {
      this.#subscriptions.set(subscription.id, subscription);
      this.#deleting.delete(subscription.id);
      if (this.#mediator !== undefined && isNamed(subscription.id)) this.#established.add(subscription.id);
    }
    if (lane !== undefined) this.#lanes.set(lane, (this.#lanes.get(lane) ?? 0) + 1);
    if (served !== undefined) this.#served.set(served.name, served);
    return this.#ask({ open: lane === undefined ? [] : [lane], served, subscribe: [...subscriptions] });
  }

  remove({
    lane,
    served,
    unsubscribe,
    detach = [],
  }: {
    lane?: string;
    served?: Served;
    unsubscribe: string[];
    detach?: string[];
  }): Promise<void> {
    for (const id of [...unsubscribe, ...detach]) {
      this.#subscriptions.delete(id);
      this.#established.delete(id);
    }
    for (const id of unsubscribe.filter(isNamed)) this.#deleting.add(id);
    const holders = lane === undefined ? undefined : this.#lanes.get(lane);
    if (lane !== undefined && holders !== undefined) {
      if (holders > 1) this.#lanes.set(lane, holders - 1);
      else this.#lanes.delete(lane);
    }
    if (served !== undefined) this.#served.delete(served.name);
    const close = lane !== undefined && holders === 1 ? [lane] : [];
    return this.#ask({ close, unserved: served?.name, unsubscribe, detach });
  }

  /** Resolves behind the first news of what is wanted. */
  addQuench(quench: Quench, hear: (interest: Interest) => void): Promise<void> {
    this.#quenches.set(quench.id, { quench, hear });
    return this.#ask({ quench });
  }

  removeQuench(id: string): Promise<void> {
    return this.#quenches.delete(id) ? this.#ask({ unquench: id }) : Promise.resolve();
  }

  interest(interest: Interest): void {
    this.#quenches.get(interest.quench)?.hear(interest);
  }

  /** Resolves once what the mediator holds in the lane has arrived. */
  catchUp(lane: string): Promise<void> {
    return this.#ask({ open: [lane], catchUp: true });
  }

  /** Asks again for the tuples that were deferred. */
  reopen(lane: string): void {
    if (this.#lanes.has(lane)) this.#mediator?.reopen(lane);
  }

  /** Lets the mediator tell callers that their calls wait for the peer's handlers. */
  setBusy(lane: string, isBusy: boolean): void {
    if (isBusy) this.#busyLanes.add(lane);
    else this.#busyLanes.delete(lane);
    this.#tell(isBusy ? { busy: [lane] } : { notBusy: [lane] });
  }

  /** Starting again makes the mediator list everyone again. */
  watch(isWatching: boolean): void {
    this.#isWatching = isWatching;
    this.#tell({ watch: isWatching });
  }

  closeLanes(): void {
    if (this.#lanes.size > 0) this.#tell({ close: [...this.#lanes.keys()] });
    this.#lanes.clear();
    this.#served.clear();
  }

  /** `fail` ends the wait for the answer. */
  findPeers(query: PeerQuery): { answer: Promise<PeerAnswer>; fail(error: EsperantoError): void } {
    const request = ++this.#lastRequest;
    const answer = new Promise<PeerAnswer>((resolve, reject) =>
      this.#questions.set(request, { query, resolve, reject }),
    );
    this.#inquire(request, query);
    return { answer, fail: (error) => this.#takeQuestion(request)?.reject(error) };
  }

  peersFound(answer: PeerAnswer): void {
    this.#takeQuestion(answer.request)?.resolve(answer);
  }

  failQuestions(cause: EsperantoError): void {
    for (const request of this.#questions.keys()) this.#takeQuestion(request)?.reject(cause);
  }

  registered({ request, parts, failure }: Registered): void {
    const pending = this.#pending.get(request);
    if (pending === undefined || ++pending.partsSeen < parts) return;
    this.#pending.delete(request);
    for (const id of pending.settles) this.#deleting.delete(id);
    if (failure === undefined) pending.resolve();
    else pending.reject(new EsperantoError(failure.code, failure.message));
  }

  #takeQuestion(request: number): Question | undefined {
    const question = this.#questions.get(request);
    this.#questions.delete(request);
    return question;
  }

  #inquire(request: number, query: PeerQuery): void {
    this.#mediator?.control({ case: 'peerQuestion', value: { ...query, request } });
  }

  #tell(change: Change): void {
    this.#mediator?.control({ case: 'register', value: change });
  }

  #ask(change: Change): Promise<void> {
    if (this.#mediator === undefined) return Promise.resolve();
    const request = ++this.#lastRequest;
    this.#tell({ ...change, request });
    return new Promise((resolve, reject) =>
      this.#pending.set(request, { settles: change.unsubscribe ?? [], partsSeen: 0, resolve, reject }),
    );
  }
}
