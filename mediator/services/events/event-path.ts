import { Outcome } from '../../../shared/protocol/gen/pdu_pb.js';
import type { Arrival } from '../../../shared/protocol/hop.js';

/**
 * Events are in order only because each path carries them without gaps. So once one has been turned down, all behind
 * it are too, until their sender goes back and starts again.
 */
export class EventPath {
  readonly #broken = new Set<string>();

  /** Returns whether the event may be taken; if not, it has been answered. */
  admits(arrival: Arrival, { canTake }: { canTake: boolean }): boolean {
    if (arrival.restart) this.#broken.delete(arrival.mailbox);
    if (canTake && (this.#broken.size === 0 || !this.#broken.has(arrival.mailbox))) return true;
    this.breakAt(arrival);
    arrival.answer(Outcome.BUSY);
    return false;
  }

  breakAt({ mailbox }: Arrival): void {
    this.#broken.add(mailbox);
  }
}
