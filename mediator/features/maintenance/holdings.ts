import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { ToldSchema } from '../../../shared/protocol/gen/pdu_pb.js';
import type { Journal } from '../../store/journal.js';

const TABLE = 'holdings';

/** What a drain cannot move, since it belongs to the domain. It is lost when the domain is retired. */
export interface Holdings {
  readonly spaceTuples: number;
  readonly retainedEvents: number;
}

export const NO_HOLDINGS: Holdings = { spaceTuples: 0, retainedEvents: 0 };

export function areSame(one: Holdings, other: Holdings): boolean {
  return one.spaceTuples === other.spaceTuples && one.retainedEvents === other.retainedEvents;
}

/** What each draining domain last said that it holds. It is stored, since such a domain is often stopped and then retired. */
export class KnownHoldings {
  /** Set by whoever runs this mediator's drain. */
  own: () => Holdings = () => NO_HOLDINGS;
  readonly #journal: Journal;
  readonly #byDomain = new Map<string, Holdings>();

  constructor(journal: Journal) {
    this.#journal = journal;
  }

  async restore(): Promise<void> {
    for (const { key, value } of await this.#journal.store.records(TABLE)) {
      const { spaceTuples, retainedEvents } = fromBinary(ToldSchema, value);
      this.#byDomain.set(key, { spaceTuples, retainedEvents });
    }
  }

  of(domain: string): Holdings {
    return this.#byDomain.get(domain) ?? NO_HOLDINGS;
  }

  note(domain: string, { spaceTuples, retainedEvents }: Holdings): void {
    const holdings = { spaceTuples, retainedEvents };
    if (areSame(holdings, this.of(domain))) return;
    const isEmpty = areSame(holdings, NO_HOLDINGS);
    if (isEmpty) this.#byDomain.delete(domain);
    else this.#byDomain.set(domain, holdings);
    this.#journal.record(TABLE, domain, () =>
      isEmpty ? undefined : toBinary(ToldSchema, create(ToldSchema, holdings)),
    );
  }
}
