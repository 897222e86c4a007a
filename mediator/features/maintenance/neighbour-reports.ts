import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { ToldSchema } from '../../../shared/protocol/gen/pdu_pb.js';
import type { ControlPdu } from '../../../shared/protocol/hop.js';
import type { ControlHandler } from '../../contracts.js';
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

/** What the other mediators said in their latest answers: how far they are drained, and to whom they are linked. */
export class NeighbourReports implements ControlHandler {
  readonly #journal: Journal;
  /** Of the draining domains. They are stored, since such a domain is often stopped and then retired. */
  readonly #holdings = new Map<string, Holdings>();
  readonly #drained = new Set<string>();
  readonly #links = new Map<string, readonly string[]>();

  constructor(journal: Journal) {
    this.#journal = journal;
  }

  async restore(): Promise<void> {
    for (const { key, value } of await this.#journal.store.records(TABLE)) {
      const { spaceTuples, retainedEvents } = fromBinary(ToldSchema, value);
      this.#holdings.set(key, { spaceTuples, retainedEvents });
    }
  }

  holdingsOf(domain: string): Holdings {
    return this.#holdings.get(domain) ?? NO_HOLDINGS;
  }

  isDrained(domain: string): boolean {
    return this.#drained.has(domain);
  }

  /** The groups into which the other domains fall without this one. None if that is one group, or is not known yet. */
  separatedGroups(reachable: readonly string[]): string[][] {
    if (reachable.some((domain) => this.#links.get(domain) === undefined)) return [];
    const ungrouped = new Set([...reachable].sort());
    const groups: string[][] = [];
    for (const first of ungrouped) {
      ungrouped.delete(first);
      const group = [first];
      for (const member of group) group.push(...(this.#links.get(member) ?? []).filter((to) => ungrouped.delete(to)));
      groups.push(group.sort());
    }
    return groups.length > 1 ? groups : [];
  }

  control(pdu: ControlPdu, domain: string): void {
    if (pdu.case !== 'told') return;
    if (pdu.value.drained) this.#drained.add(domain);
    else this.#drained.delete(domain);
    this.#noteHoldings(domain, pdu.value);
    // One that answers has a link, so none means that they were not asked for.
    if (pdu.value.links.length > 0) this.#links.set(domain, pdu.value.links);
  }

  unlinked(domain: string): void {
    this.#drained.delete(domain);
    this.#links.delete(domain);
  }

  retired(domain: string): void {
    this.#noteHoldings(domain, NO_HOLDINGS);
  }

  #noteHoldings(domain: string, { spaceTuples, retainedEvents }: Holdings): void {
    const holdings = { spaceTuples, retainedEvents };
    if (areSame(holdings, this.holdingsOf(domain))) return;
    const isEmpty = areSame(holdings, NO_HOLDINGS);
    if (isEmpty) this.#holdings.delete(domain);
    else this.#holdings.set(domain, holdings);
    this.#journal.record(TABLE, domain, () =>
      isEmpty ? undefined : toBinary(ToldSchema, create(ToldSchema, holdings)),
    );
  }
}
