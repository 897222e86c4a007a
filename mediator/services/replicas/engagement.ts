import { create, type MessageInitShape, toBinary } from '@bufbuild/protobuf';
import { PRIORITIES } from '../../../shared/base/pipe.js';
import { AssignmentSchema, Kind, Outcome, Withdrawal } from '../../../shared/protocol/gen/pdu_pb.js';
import { LAST_WORD_SEQ } from '../../../shared/protocol/services.js';
import { encodeTuple, NO_BYTES, replyFields, Route, Tuple, tupleId } from '../../../shared/protocol/tuple.js';
import type { Needs } from '../../store/journal.js';
import type { TupleManager } from '../../queues/tuple-manager.js';
import type { Member } from './roster.js';

type Context = Needs<'clock' | 'journal'>;

/** An assignment that comes too late to start is still worth having, since its member then says so at once. */
const LEASE_BEYOND_START_MS = 60_000;

export type EngagementState =
  /** It takes assignments. */
  | 'open'
  /** It takes no more, and its member has yet to say which of them it has not started. */
  | 'ending'
  /** Those that it still has are running. */
  | 'ended';

/** One call in the hands of one member. */
export interface Assignment<Call> {
  readonly call: Call;
  readonly engagement: Engagement<Call>;
  readonly seq: number;
  readonly startWithinMs: number;
  /** `recording` is not yet on disk, and `ready` waits for a place at its member. `sent` is not known to have arrived. */
  state: 'recording' | 'ready' | 'sent' | 'arrived';
  /** When it was made, and from then on when it was sent. */
  sinceMs: number;
}

export function isUnsent<Call>({ state }: Assignment<Call>): boolean {
  return state === 'recording' || state === 'ready';
}

/** Its member starts it before this, or not at all. */
export function startByOf<Call>(assignment: Assignment<Call>): number {
  return isUnsent(assignment) ? -Infinity : assignment.sinceMs + assignment.startWithinMs;
}

export interface Offer {
  readonly tuple: Tuple;
  readonly expiresAtMs: number;
  readonly note: Uint8Array;
  readonly late: boolean;
}

/**
 * One stream of assignments from a dispatcher to a member, at one priority. The member starts them in order, so one
 * number says which it has not started. They travel through its mailbox like any call, and so follow it when it moves.
 */
export class Engagement<Call> {
  state: EngagementState = 'open';
  /** By seq, oldest first. */
  readonly assignments = new Map<number, Assignment<Call>>();
  lastSeq = 0;
  lastSentSeq = 0;
  lastSentAtMs = Infinity;
  askedAtMs = -Infinity;
  /** Since when its member has been out of reach while another could take over. */
  replaceableSinceMs: number | undefined;
  readonly #context: Context;
  readonly #tuples: Pick<TupleManager, 'deposit' | 'find'>;
  readonly #route: Route;
  /** By the operation, which the member's mediator holds against its policy. */
  readonly #routes = new Map<string, Route>();
  /** Its member remembers it at least until then, and for as long as it has a call of it. */
  #rememberedUntilMs = -Infinity;
  #lastQuestion = 0;

  constructor(
    context: Context,
    tuples: Pick<TupleManager, 'deposit' | 'find'>,
    from: string,
    readonly member: Pick<Member, 'device' | 'id' | 'process'>,
    readonly stream: string,
    readonly level: number,
  ) {
    this.#context = context;
    this.#tuples = tuples;
    this.#route = new Route({ kind: Kind.REQUEST, stream, from, to: member.device, priority: PRIORITIES[level] });
  }

  get takesMore(): boolean {
    return this.state === 'open' && (this.assignments.size > 0 || this.#rememberedUntilMs > this.#context.clock.now());
  }

  get nextToSend(): Assignment<Call> | undefined {
    const next = this.assignments.get(this.lastSentSeq + 1);
    return next?.state === 'ready' ? next : undefined;
  }

  /** `turnedDown` hears if it will never arrive. */
  send(assignment: Assignment<Call>, offer: Offer, turnedDown: () => void): void {
    const { tuple, expiresAtMs, note, late } = offer;
    const nowMs = this.#context.clock.now();
    const terms = { startWithinMs: assignment.startWithinMs, leaseLeftMs: expiresAtMs - nowMs, note, late };
    this.#rememberedUntilMs = Math.max(this.#rememberedUntilMs, expiresAtMs);
    this.lastSentAtMs = nowMs;
    [assignment.state, assignment.sinceMs, this.lastSentSeq] = ['sent', nowMs, assignment.seq];
    const fields = { route: this.#routeFor(tuple), seq: assignment.seq, body: tuple.bytes };
    this.#deposit(fields, terms, (outcome) => {
      if (outcome === Outcome.CONSUMED) assignment.state = 'arrived';
      else if (outcome !== Outcome.STORED) turnedDown();
    });
  }

  /** Tells a handler that may be running that its caller has cancelled. */
  withdraw({ seq }: Assignment<Call>): void {
    this.#deposit({ route: this.#route, seq, withdrawal: Withdrawal.SIGNAL, revision: 1 });
  }

  /** Asks the member to start no more of them, and to say how far it got. */
  ask(): void {
    const { clock, journal } = this.#context;
    this.askedAtMs = clock.now();
    this.#remove(this.#lastQuestion);
    this.#lastQuestion = LAST_WORD_SEQ + Math.ceil(journal.time.toStoreTime(clock.now()));
    this.#deposit({ route: this.#route, seq: this.#lastQuestion });
  }

  /** Takes what has not left out of the member's mailbox. */
  recall(assignment?: Assignment<Call>): void {
    this.#remove(assignment?.seq ?? this.#lastQuestion);
  }

  #remove(seq: number): void {
    const route = this.#route;
    if (seq > 0) this.#tuples.find(route.mailbox)?.lanes.get(route.laneKey)?.takeBack(tupleId({ route, seq }));
  }

  #routeFor({ route }: Tuple): Route {
    const operation = route.isEvent ? {} : { interface: route.interface, method: route.method };
    const key = `${operation.interface} ${operation.method} ${route.watched}`;
    const known = this.#routes.get(key) ?? new Route({ ...this.#route, ...operation, watched: route.watched });
    this.#routes.set(key, known);
    return known;
  }

  #deposit(
    fields: Pick<Tuple, 'route' | 'seq'> & Partial<Pick<Tuple, 'body' | 'withdrawal' | 'revision'>>,
    terms: Exclude<MessageInitShape<typeof AssignmentSchema>, { $typeName: string }> = {},
    answer: (outcome: Outcome) => void = () => {},
  ): void {
    const leaseMs = Math.ceil(Math.max(0, terms.startWithinMs ?? 0)) + LEASE_BEYOND_START_MS;
    const metadata = toBinary(AssignmentSchema, create(AssignmentSchema, { ...terms, member: this.member.id }));
    const bytes = encodeTuple({ ...replyFields(fields.route, fields.seq, leaseMs, NO_BYTES), ...fields, metadata });
    this.#tuples.deposit(this.member.device, new Tuple(bytes), this.#context.clock.now() + leaseMs, NO_BYTES, {
      answer,
    });
  }
}
