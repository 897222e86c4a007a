import { Withdrawal } from '../../shared/protocol/gen/pdu_pb.js';
import type { Route } from '../../shared/protocol/tuple.js';
import type { Outgoing } from './outbox-queue.js';

/** The outbox, as its slots know it. */
export interface SlotOwner {
  /** Gives the tuple up for a newer one. Returns whether it stays as a stand-in. */
  replace(tuple: Outgoing): boolean;
  remove(tuple: Outgoing): void;
}

/**
 * Keeps of each slot the newest tuple, and until that is safe the newest that is. Otherwise a value that the
 * application knows to be stored could be withdrawn for one that dies with the device.
 */
export class OutboxSlots {
  /** How many writes a newer one has replaced here. */
  replacedCount = 0;
  readonly #outbox: SlotOwner;
  readonly #newest = new Map<string, Outgoing>();
  readonly #standIns = new Set<Outgoing>();
  #lastStamp = 0;

  constructor(outbox: SlotOwner) {
    this.#outbox = outbox;
  }

  nextStamp(): number {
    return ++this.#lastStamp;
  }

  /** Whether a full outbox can take a tuple of this route, since an older one will go for it. */
  hasRoomFor({ slot }: Route): boolean {
    return this.#newest.has(slot);
  }

  /** The tuple is as durable as this device can make it. */
  written(tuple: Outgoing): void {
    if (tuple.withdrawal !== Withdrawal.UNSPECIFIED) return;
    const older = this.#newest.get(tuple.route.slot);
    this.#newest.set(tuple.route.slot, tuple);
    if (older === undefined) return;
    if (older.assurance !== 'none' || older.hasLeft) return void (tuple.replaces = older);
    tuple.replaces = older.replaces;
    this.#replace(older);
  }

  /** Takes over an earlier process's tuples, which it may have had no time to replace. */
  restore(tuples: readonly Outgoing[]): void {
    for (const tuple of tuples) {
      if (tuple.route.slot === '' || tuple.hasLeft) continue;
      if (tuple.withdrawal === Withdrawal.REPLACED) this.#standIns.add(tuple);
      this.written(tuple);
      if (tuple.assurance !== 'none') this.secured(tuple);
    }
  }

  /** The tuple is stored or consumed. */
  secured(tuple: Outgoing): void {
    const older = tuple.replaces;
    tuple.replaces = undefined;
    if (older !== undefined) this.#replace(older);
    if (this.#standIns.has(tuple)) this.#join(tuple);
  }

  /** Its receiver has gone on without it, or else a mediator has covered it with a later stand-in. */
  passed(tuple: Outgoing, isCovered: boolean): void {
    if (isCovered) this.#replace(tuple);
    if (isCovered || this.#standIns.has(tuple)) this.#outbox.remove(tuple);
  }

  /** The tuple has left the outbox or is withdrawn, or the wait for it has ended. */
  left(tuple: Outgoing): void {
    const { slot } = tuple.route;
    this.#standIns.delete(tuple);
    // The publisher of an event may wait on, for its subscribers.
    if (
      this.#newest.get(slot) !== tuple ||
      (tuple.route.isEvent && tuple.listener?.isOver === false && tuple.copies > 0)
    )
      return;
    const older = tuple.replaces;
    if (older === undefined || older.hasLeft) this.#newest.delete(slot);
    else this.#newest.set(slot, older);
  }

  /** No transfer is under way. */
  joinAll(): void {
    for (const standIn of this.#standIns) this.#join(standIn);
  }

  #replace(tuple: Outgoing): void {
    const { listener, withdrawal, hasLeft } = tuple;
    if (withdrawal !== Withdrawal.UNSPECIFIED || (hasLeft && listener?.isOver !== false)) return;
    this.replacedCount++;
    tuple.listener = tuple.replaces = undefined;
    if (this.#outbox.replace(tuple)) {
      this.#standIns.add(tuple);
      this.#join(tuple);
    }
    listener?.replaced();
  }

  /** Of two stand-ins in a row the later will do, since it names the predecessors of both when it is next sent. */
  #join(standIn: Outgoing): void {
    while (standIn.previous !== undefined && this.#isCovered(standIn.previous)) this.#outbox.remove(standIn.previous);
    if (this.#isCovered(standIn)) this.#outbox.remove(standIn);
  }

  #isCovered(earlier: Outgoing): boolean {
    const later = earlier.next;
    if (later === undefined || !this.#standIns.has(earlier) || !this.#standIns.has(later)) return false;
    if (later.route.stream !== earlier.route.stream || later.expiresAtMs < earlier.expiresAtMs) return false;
    // The copies of the later one still name the earlier, so that must be safe, or the later be sent again.
    return earlier.isSafe || (earlier.number === 0 && later.number === 0 && !later.isSafe);
  }
}
