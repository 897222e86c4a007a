import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { DEFAULT_LEASE_MS } from '../../shared/base/limits.js';
import { type PurgeOrder, PurgeOrderSchema } from '../../shared/protocol/gen/letters_pb.js';
import { Kind, Outcome, Withdrawal } from '../../shared/protocol/gen/pdu_pb.js';
import { type Remark, UNHANDLED } from '../../shared/protocol/hop.js';
import { MARK_GRACE_MS } from '../../shared/protocol/intake.js';
import { STEP_MS } from '../../shared/protocol/store-clock.js';
import { encodeTuple, NO_BYTES, replyFields, Tuple } from '../../shared/protocol/tuple.js';
import type { Page } from '../store/store.js';
import { canDie } from './dead-letters.js';
import { type Entry, type Lane, PAGE_ROWS, type QueueContext, readRow } from './lane.js';

const PURGES_TABLE = 'purges';

/** An operator's word that nothing written for an address before a moment is to run. */
export interface Purge {
  readonly address: string;
  /** Tells it from other purges of the address. Its time cannot, since that shifts a little with each hop. */
  readonly id: string;
  readonly atMs: number;
}

/**
 * The purges in force. Senders and other mediators keep copies of a call and send them again, so emptying a mailbox is
 * not enough. A purge stays until every lease that began before it is over, and meets each copy that comes.
 */
export class Purges {
  /** By address. */
  readonly inForce = new Map<string, Purge>();
  /** Whether another copy of the call has been purged here. Set by whoever can look at the letters. */
  hasLetter: (tuple: Tuple) => boolean = () => false;
  readonly #context: QueueContext;
  readonly #deposit: (reply: Tuple, expiresAtMs: number) => void;

  constructor(context: QueueContext, deposit: (reply: Tuple, expiresAtMs: number) => void) {
    this.#context = context;
    this.#deposit = deposit;
  }

  async restore(): Promise<void> {
    const { store, time } = this.#context.journal;
    for (const { value } of await store.records(PURGES_TABLE)) {
      const { address, id, at } = fromBinary(PurgeOrderSchema, value);
      this.inForce.set(address, { address, id, atMs: time.fromStoreTime(at) });
    }
  }

  /** Returns whether it is news. It goes into the next commit. */
  add(purge: Purge): boolean {
    const known = this.inForce.get(purge.address);
    // After a restart of unknown length the moment has slipped, and would cover calls that were written later.
    const isCorrection = (own: Purge): boolean =>
      own.atMs - purge.atMs > STEP_MS && this.#context.journal.time.isAgeUnknown(own.atMs);
    if (known !== undefined && (known.id === purge.id ? !isCorrection(known) : known.atMs >= purge.atMs)) return false;
    this.inForce.set(purge.address, purge);
    this.#record(purge.address);
    return true;
  }

  /** Takes out of a lane all that a purge covers, but for what a receiver has in hand. */
  async empty(lane: Lane): Promise<{ calls: number; events: number; left: number }> {
    const { auditor, journal } = this.#context;
    const { backlog, entries, mailbox } = lane;
    const isCovered = (tuple: Tuple | undefined, expiresAtMs: number): boolean =>
      tuple !== undefined && this.#verdictOn(mailbox.name, tuple, expiresAtMs) !== undefined;
    const [tally, left] = [{ calls: 0, events: 0 }, new Set<string>()];
    const visit = (entry: Entry, tuple: Tuple | undefined): void => {
      if (!isCovered(tuple, entry.expiresAtMs)) return;
      // The next mediator has the same order, and answers for what it was sent.
      if (entry.isOut) return void (mailbox.isLocal && left.add(entry.id));
      if (this.takeOut(entry, tuple)) tally[entry.route.isEvent ? 'events' : 'calls']++;
    };
    for (const entry of [...entries.values()]) visit(entry, entry.tuple);
    for (let page: Page | undefined; page?.last !== true;) {
      page = await backlog.page(page?.rows.at(-1), PAGE_ROWS.most);
      if (lane.isClosed) break;
      auditor?.touched(lane);
      for (const row of page.rows) {
        const tuple = backlog.isDoomed(row) ? undefined : readRow(row.tuple);
        if (!isCovered(tuple, journal.time.fromStoreTime(row.expiresAt))) continue;
        const entry = entries.recover(row);
        visit(entry, entry.withdrawal === Withdrawal.UNSPECIFIED ? tuple : undefined);
      }
      lane.resume();
      // Letters hold their values in memory until they are committed.
      await new Promise<void>((resolve) => journal.afterAttempt(resolve));
    }
    return { ...tally, left: left.size };
  }

  /** Returns whether a purge covers the entry, which is then gone. */
  takeOut(entry: Entry, tuple = entry.tuple): boolean {
    const { lane, route, seq, expiresAtMs, upstream } = entry;
    const { mailbox } = lane;
    const verdict = tuple && this.#verdictOn(mailbox.name, tuple, expiresAtMs);
    if (tuple === undefined || verdict === undefined) return false;
    const progress = mailbox.progressOf(route.streamKey, seq, entry);
    if (route.isEvent) {
      entry.answer(Outcome.PASSED, verdict);
      lane.letGo(entry, Outcome.REFUSED, verdict);
      // A roll-out or a roll call would otherwise go on waiting for the device.
      if (route.kind === Kind.SOLICIT) this.#deposit(refusalOf(tuple, mailbox.name, verdict.message), expiresAtMs);
    } else if (progress === 'finished') lane.receipt(entry, Outcome.CONSUMED, undefined);
    else {
      const refusal = refusalOf(tuple, route.mailbox, verdict.message);
      const death = { reason: verdict.message, route, seq, tuple, expiresAtMs, progress };
      entry.upstream = undefined;
      // Its sender lets go of its own copy on hearing of it, so that waits until the letter is safe.
      this.#context.deadLetters.keep({ ...death, cause: 'purged' }, () => {
        this.#deposit(refusal, expiresAtMs);
        upstream?.answer(Outcome.PASSED, UNHANDLED);
      });
      mailbox.skip(entry);
      lane.discard(entry, Outcome.PASSED);
    }
    return true;
  }

  /** Why the tuple may not be delivered, if a purge covers it. */
  #verdictOn(mailbox: string, tuple: Tuple, expiresAtMs: number): Remark | undefined {
    const { route, leaseMs } = tuple;
    if (tuple.isWithdrawn || !(canDie(route) || isCommandToMany(tuple))) return undefined;
    const purge = [mailbox, route.to]
      .map((address) => this.inForce.get(address))
      // Copies disagree a little about their age, and one whose sender lost track of time by more.
      .find((one) => one && (expiresAtMs - leaseMs < one.atMs || this.hasLetter(tuple)));
    return purge && { code: 'aborted', message: `An operator purged what waited for ${purge.address}.` };
  }

  expire(): void {
    const { clock, limits } = this.#context;
    const longestMs = Math.max(limits.leaseMs, DEFAULT_LEASE_MS) + MARK_GRACE_MS;
    for (const { address, atMs } of this.inForce.values())
      if (atMs + longestMs < clock.now() && this.inForce.delete(address)) this.#record(address);
  }

  #record(address: string): void {
    const { journal } = this.#context;
    journal.record(PURGES_TABLE, address, () => {
      const purge = this.inForce.get(address);
      return purge && toBinary(PurgeOrderSchema, orderOf(purge, journal.time.toStoreTime(purge.atMs)));
    });
  }
}

/** An operator may retry a call, so its sender can never be sure that it has had no effect. */
function refusalOf({ route, seq, leaseMs }: Tuple, mailbox: string, message: string): Tuple {
  const failure = { code: 'aborted', message, exception: '', mayHaveRun: true, unhandled: true };
  return new Tuple(encodeTuple(replyFields(route.replyFrom(mailbox), seq, leaseMs, NO_BYTES, failure)));
}

export function orderOf({ address, id }: Purge, at: number): PurgeOrder {
  return create(PurgeOrderSchema, { address, id, at });
}

/** A group call or a notification. One that is retained says how things are now, which a successor needs too. */
function isCommandToMany({ route, event }: Tuple): boolean {
  return route.isEvent && route.to + route.interface !== '' && event.retain + event.retainedId === '';
}
