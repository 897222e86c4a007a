import { Alarm } from '../../../shared/base/clock.js';
import { Kind, Outcome } from '../../../shared/protocol/gen/pdu_pb.js';
import type { Delivery } from '../../../shared/protocol/intake.js';
import { encodeTuple, type Failure, NO_BYTES, replyFields, type Route, Tuple } from '../../../shared/protocol/tuple.js';
import type { Needs } from '../../store/journal.js';
import type { TupleManager } from '../../queues/tuple-manager.js';

const RETRY_MS = 1_000;
/** As a device counts the revisions of its progress. */
const PROGRESS_STEP_MS = 50;

/** Answers callers in the service's name, so that a caller believes nobody but the dispatcher that it called. */
export class Replies {
  readonly #context: Needs<'clock'>;
  readonly #tuples: Pick<TupleManager, 'deposit'>;
  readonly #from: string;
  readonly #routes = new WeakMap<Route, Route>();
  readonly #turnedDown: (() => void)[] = [];
  readonly #retryAlarm: Alarm;

  constructor(context: Needs<'clock'>, tuples: Pick<TupleManager, 'deposit'>, from: string) {
    this.#context = context;
    this.#tuples = tuples;
    this.#from = from;
    this.#retryAlarm = new Alarm(context.clock, () => this.#turnedDown.splice(0).forEach((retry) => retry()));
  }

  /** Calls back once the reply is with its caller or on a disk, or nobody waits for it. */
  send(call: Delivery, body: Uint8Array, failure: Failure | undefined, whenSafe: () => void): void {
    const { route, seq } = call.tuple;
    const leaseMs = this.#waitOf(call);
    if (leaseMs <= 0) return whenSafe();
    const replyRoute = this.#routes.get(route) ?? route.replyFrom(this.#from);
    this.#routes.set(route, replyRoute);
    const reply = new Tuple(encodeTuple(replyFields(replyRoute, seq, leaseMs, body, failure)));
    this.#tuples.deposit(route.from, reply, this.#context.clock.now() + leaseMs, NO_BYTES, {
      answer: (outcome) => {
        if (outcome !== Outcome.BUSY && outcome !== Outcome.FULL) return whenSafe();
        this.#turnedDown.push(() => this.send(call, body, failure, whenSafe));
        this.#retryAlarm.ringBy(this.#context.clock.now() + RETRY_MS);
      },
    });
  }

  /** Its revision is the call's age, so that it goes on rising at another member. */
  progress(call: Delivery, body: Uint8Array): void {
    const { tuple, expiresAtMs } = call;
    const [leaseMs, nowMs] = [this.#waitOf(call), this.#context.clock.now()];
    if (leaseMs <= 0) return;
    const revision = Math.min(Math.ceil((2 * (nowMs - expiresAtMs + tuple.leaseMs)) / PROGRESS_STEP_MS), 2 ** 31 - 1);
    const fields = replyFields(tuple.route.replyFrom(this.#from, 'progress'), tuple.seq, leaseMs, body);
    const report = new Tuple(encodeTuple({ ...fields, revision }));
    this.#tuples.deposit(tuple.route.from, report, nowMs + leaseMs, NO_BYTES, { answer: () => {} });
  }

  close(): void {
    this.#retryAlarm.cancel();
  }

  /** How much longer its caller waits. */
  #waitOf({ tuple, expiresAtMs }: Delivery): number {
    const deadlineMs = tuple.route.kind === Kind.ONEWAY ? expiresAtMs : expiresAtMs - tuple.leaseMs + tuple.timeoutMs;
    return Math.ceil(deadlineMs - this.#context.clock.now());
  }
}
