import { Outcome } from '../../../shared/protocol/gen/pdu_pb.js';
import type { Upstream } from '../../../shared/protocol/hop.js';

/** Answers the publisher once every copy of its event is safe, or has been given up. */
export class FanOut implements Upstream {
  unsafeCopies: number;
  readonly #publisher: Upstream;
  #outcome = Outcome.CONSUMED;

  constructor(publisher: Upstream, copies: number) {
    this.#publisher = publisher;
    this.unsafeCopies = copies;
    if (copies === 0) publisher.answer(this.#outcome);
  }

  answer(outcome: Outcome): void {
    if (outcome !== Outcome.CONSUMED && this.#outcome !== Outcome.EXPIRED) {
      this.#outcome = outcome === Outcome.EXPIRED ? outcome : Outcome.STORED;
    }
    if (--this.unsafeCopies === 0) this.#publisher.answer(this.#outcome);
  }
}
