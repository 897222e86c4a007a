import { platform } from '#platform';
import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import type { Timer } from '../../../shared/base/clock.js';
import { invalid, quote } from '../../../shared/base/errors.js';
import { MIB } from '../../../shared/base/limits.js';
import { isService, serviceIn, tryParseAddress } from '../../../shared/protocol/address.js';
import {
  type LetterRetry,
  LetterRetrySchema,
  type RetryOrder,
  type RetryOutcome,
  RetryOutcomeSchema,
} from '../../../shared/protocol/gen/letters_pb.js';
import { Kind, Outcome, ServiceTermsSchema } from '../../../shared/protocol/gen/pdu_pb.js';
import type { Remark } from '../../../shared/protocol/hop.js';
import { NO_BYTES, NO_PREDECESSORS, publicId, Route, type Tuple } from '../../../shared/protocol/tuple.js';
import type { RetryView } from '../../api-views.js';
import type { Needs } from '../../store/journal.js';
import { type DeadLetters, isBeingRetried, type Letter, type Standing } from '../../queues/dead-letters.js';
import { isDenial } from '../../queues/lane.js';
import type { TupleManager } from '../../queues/tuple-manager.js';
import type { AccessControl } from '../../sessions/access-control.js';
import { Permit } from '../../sessions/permit.js';

type Context = Needs<'domain' | 'clock' | 'log' | 'limits' | 'counts' | 'journal'>;

/** A call whose own lease was seconds would otherwise die again before its operator has looked. */
const LEAST_LEASE_MS = 3_600_000;
const STREAM_BYTES = 12;
/** Of tuples that are read into memory at one time. */
const STEP_BYTES = 8 * MIB;
const BUSY_MS = 250;

export interface RetrierParts {
  readonly access: Pick<AccessControl, 'policy' | 'isRevoked'>;
  readonly deadLetters: DeadLetters;
  readonly tuples: Pick<TupleManager, 'deposit'>;
  standingOf(sender: string): Standing | undefined;
  /** Where a new call to the service would go. */
  domainOfService(name: string): string;
}

/** Throws unless it is an address that one receiver has. */
export function checkAddress(to: unknown): string {
  const kind = tryParseAddress(to)?.kind;
  if (typeof to === 'string' && (kind === 'device' || kind === 'space' || isService(to))) return to;
  throw invalid(`to is ${quote(to)}. Give an address like hub@north/dispatch, service:dispatch or space:north.`);
}

/**
 * Sends letters again, each as a new call from its first sender. The order is committed before the call is sent, and is
 * carried out again after a crash. The call's id follows from the letter's, so its receiver takes any further copy for
 * a duplicate, also one from another mediator that held a letter of the same call.
 */
export class Retrier {
  readonly #context: Context;
  readonly #parts: RetrierParts;
  readonly #isLeaving: (letter: Letter) => boolean;
  readonly #retried: (letter: Letter) => void;
  readonly #timers = new Set<Timer>();

  constructor(
    context: Context,
    parts: RetrierParts,
    hooks: { isLeaving(letter: Letter): boolean; retried(letter: Letter): void },
  ) {
    this.#context = context;
    this.#parts = parts;
    this.#isLeaving = (letter) => hooks.isLeaving(letter);
    this.#retried = (letter) => hooks.retried(letter);
  }

  /** Carries out the orders that were under way when the mediator stopped. */
  async resume(): Promise<void> {
    const { deadLetters } = this.#parts;
    for (const letter of [...deadLetters.all()].filter(isBeingRetried)) {
      const [tuple, { retry }] = [await deadLetters.tupleOf(letter), letter.record];
      if (retry === undefined) continue;
      // The values go once a mailbox has the call. A full disk takes that deletion, and not the record of why.
      if (tuple === undefined) deadLetters.update(letter, { retry: { ...retry, accepted: true }, tupleBytes: 0 });
      else void this.#send(letter, tuple, retry, 'resumed');
    }
  }

  async carryOut({ calls, to }: RetryOrder): Promise<RetryOutcome[]> {
    const { deadLetters } = this.#parts;
    const outcomes: RetryOutcome[] = [];
    let step: [Letter | undefined, Tuple | undefined][] = [];
    let bytes = 0;
    for (const [index, { streamKey, seq }] of calls.entries()) {
      const letter = deadLetters.find(streamKey, seq);
      step.push([letter, letter && (await deadLetters.tupleOf(letter))]);
      bytes += letter?.record.tupleBytes ?? 0;
      if (bytes < STEP_BYTES && index < calls.length - 1) continue;
      outcomes.push(...(await Promise.all(step.map(([one, tuple]) => this.#retry(one, tuple, to)))));
      [step, bytes] = [[], 0];
    }
    return outcomes;
  }

  close(): void {
    for (const timer of this.#timers) timer.cancel();
  }

  async #retry(letter: Letter | undefined, tuple: Tuple | undefined, correction: string): Promise<RetryOutcome> {
    const { clock, domain, journal } = this.#context;
    const { deadLetters } = this.#parts;
    if (letter === undefined || !deadLetters.has(letter) || this.#isLeaving(letter))
      return failed(`${domain} holds it no longer. If it is still listed, try again.`);
    if (letter.record.retry !== undefined) return outcomeOf('already_sent', letter.record.retry);
    if (tuple === undefined) return failed('Its values were not kept, so it cannot be sent again.');
    const to = correction || letter.route.to;
    const hindrance = journal.failure?.message ?? this.#objectionTo(letter, to);
    if (hindrance !== undefined) return failed(hindrance);
    const expiresAt = journal.time.toStoreTime(clock.now() + this.#leaseOf(tuple));
    const service = serviceIn(to);
    const retry = create(LetterRetrySchema, {
      id: `${streamOf(letter)}.1`,
      to,
      wallMs: clock.wall(),
      expiresAt,
      domain: service && this.#parts.domainOfService(service),
    });
    deadLetters.update(letter, { retry });
    if (await this.#saved()) return this.#send(letter, tuple, retry, 'new');
    deadLetters.update(letter, { retry: undefined });
    return failed(`The disk of ${domain} is full, so the retry cannot be put on record. Free some space.`);
  }

  #objectionTo(letter: Letter, to: string): string | undefined {
    const { access } = this.#parts;
    const { from, method } = letter.route;
    const isForService = serviceIn(to) !== undefined;
    if (method !== '' && !to.includes('/') && !isForService)
      return `It is a call of ${method}, and ${to} names no peer. Give an address like hub@north/dispatch.`;
    if (method === '' && isForService) return `It is a plain tuple, and ${to} takes only calls.`;
    const { roles, serial } = this.#parts.standingOf(from) ?? letter.record;
    if (access.isRevoked(serial))
      return `The credentials of ${from} have been revoked, so nothing is sent in its name.`;
    const permit = access.policy && new Permit(this.#context, access.policy, { name: from, roles });
    return permit?.toSend(this.#routeOf(letter, to))?.message;
  }

  async #send(letter: Letter, original: Tuple, retry: LetterRetry, turn: 'new' | 'resumed'): Promise<RetryOutcome> {
    const { counts, journal } = this.#context;
    const { deadLetters } = this.#parts;
    const tuple = this.#callFor(letter, original, retry);
    const expiresAtMs = journal.time.fromStoreTime(retry.expiresAt);
    const [outcome, remark] = await this.#deposit(tuple, expiresAtMs, turn);
    if (outcome === Outcome.REFUSED || outcome === Outcome.FULL || isDenial(outcome, remark)) {
      deadLetters.update(letter, { retry: undefined });
      await this.#saved();
      return failed(remark?.message ?? 'Its receiver refused it.');
    }
    if (outcome === Outcome.EXPIRED) {
      const reason = 'Its lease ran out before a mailbox had it.';
      deadLetters.keep({ cause: 'expired', reason, route: tuple.route, seq: 1, tuple, expiresAtMs, progress: 'sent' });
    }
    counts.deadLettersRetried++;
    // The new call has the values now, and leaves a letter of its own if it dies too.
    deadLetters.update(letter, { retry: { ...retry, accepted: true }, tupleBytes: 0 });
    await this.#saved();
    this.#retried(letter);
    // "Busy" says only that it is on its way.
    const isHeldUp = outcome === Outcome.STORED && remark !== undefined && remark.code !== 'busy';
    return { ...outcomeOf('sent', retry), reason: isHeldUp ? remark.message : '' };
  }

  #deposit(tuple: Tuple, expiresAtMs: number, turn: 'new' | 'resumed'): Promise<[Outcome, Remark | undefined]> {
    return new Promise((resolve) => {
      const offer = (): void =>
        this.#parts.tuples.deposit(tuple.route.mailbox, tuple, expiresAtMs, NO_BYTES, { answer });
      const answer = (outcome: Outcome, remark?: Remark): void => {
        const { clock } = this.#context;
        // A copy from before the crash may be on its way, so a resumed retry cannot be called off for lack of room.
        if (outcome !== Outcome.BUSY && (outcome !== Outcome.FULL || turn === 'new')) return resolve([outcome, remark]);
        if (expiresAtMs <= clock.now()) return resolve([Outcome.EXPIRED, undefined]);
        const timer = clock.after(BUSY_MS, () => this.#timers.delete(timer) && offer());
        this.#timers.add(timer);
      };
      offer();
    });
  }

  #callFor(letter: Letter, original: Tuple, { to, domain }: LetterRetry): Tuple {
    const leaseMs = this.#leaseOf(original);
    const terms = fromBinary(ServiceTermsSchema, isService(to) ? original.serviceTerms : NO_BYTES);
    return original.with({
      route: this.#routeOf(letter, to, domain),
      seq: 1,
      leaseMs,
      timeoutMs: original.route.kind === Kind.REQUEST ? leaseMs : 0,
      after: NO_PREDECESSORS,
      revision: 0,
      stamp: 0,
      retryOf: original.retryOf || publicId(original),
      serviceTerms: toBinary(ServiceTermsSchema, { ...terms, boundAfterMs: 0 }),
    });
  }

  /** Without its `replace` key: as the latest to be written, an old value would push out a newer one that waits. */
  #routeOf(letter: Letter, to: string, domain = ''): Route {
    const { kind, from, interface: name, method, priority } = letter.route;
    const roles = (this.#parts.standingOf(from) ?? letter.record).roles.join();
    return new Route({ kind, from, roles, to, interface: name, method, priority, domain, stream: streamOf(letter) });
  }

  #leaseOf({ leaseMs }: Tuple): number {
    return Math.floor(Math.min(Math.max(leaseMs, LEAST_LEASE_MS), this.#context.limits.leaseMs));
  }

  #saved(): Promise<boolean> {
    return new Promise((resolve) => this.#parts.deadLetters.whenSaved(resolve));
  }
}

/** A stream of its own, since letters are retried in any order. */
function streamOf({ route, seq }: Letter): string {
  const digest = platform.crypto.sha256([route.streamKey, `${seq}`]);
  return `r${platform.toText(digest, 'base64url', 0, STREAM_BYTES)}`;
}

function outcomeOf(outcome: RetryView['outcome'], { id, to }: LetterRetry): RetryOutcome {
  return create(RetryOutcomeSchema, { outcome, id, to });
}

function failed(reason: string): RetryOutcome {
  return create(RetryOutcomeSchema, { outcome: 'failed', reason });
}
