// Where each call's tuple went. No promise is judged by this: it only shows whether a fault can have touched a tuple.
import type { FleetWatcher } from '../../tools/sim/virtual/watcher.js';
import { Kind, Outcome } from '../../shared/protocol/gen/pdu_pb.js';
import type { Tap, TupleName } from '../../shared/protocol/hop.js';
import type { History, Made, Step } from './history.js';

/** A reply goes by the id of its request. */
const idOf = ({ route, seq }: TupleName): string => `${route.stream.replace('~', '')}.${seq}`;

export function idOfRow(rowId: string): string {
  return rowId.replace(/^[^#]*#~?([^#]*)#/, '$1.');
}

export class Trails implements FleetWatcher {
  readonly #history: () => History;
  readonly #outboxes = new Map<string, () => number>();
  #making: Made | undefined;

  constructor(history: () => History) {
    this.#history = history;
  }

  /** The first tuple that `make` writes is the call's. */
  follow(made: Made, make: () => void): void {
    this.#making = made;
    make();
    this.#making = undefined;
  }

  outboxSizeOf(device: string): number {
    return this.#outboxes.get(device)?.() ?? 0;
  }

  tapOn(host: string): Tap {
    const note = (tuple: TupleName, what: Step['what'], peer: string | undefined): void => {
      const history = this.#history();
      const isReply = tuple.route.kind === Kind.REPLY;
      history.byId.get(idOf(tuple))?.trail.push({ what, host, peer, isReply, atMs: history.now() });
    };
    return {
      hop: (peer) => ({
        sent: () => {},
        arrived: (tuple) => note(tuple, 'arrived', peer()),
        receipt(tuple, _number, outcome) {
          if (outcome === Outcome.FULL || outcome === Outcome.REFUSED) note(tuple, 'heard refused', peer());
          else if (outcome === Outcome.STARTED) note(tuple, 'heard started', peer());
        },
      }),
      outbox: (size) => this.#outboxes.set(host, size),
      written: (tuple) => {
        if (this.#making === undefined) return;
        this.#history().byId.set((this.#making.id = idOf(tuple)), this.#making);
        this.#making = undefined;
      },
    };
  }

  diskOf(): ReturnType<FleetWatcher['diskOf']> {
    return { stored: () => {}, expired: () => {} };
  }
}
