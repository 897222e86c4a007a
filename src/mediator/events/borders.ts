import type { Counts } from '../context.js';
import type { Passage } from '../federation/links.js';
import { Sieve } from './sieve.js';

/** The link filters on the present path to each domain. A domain that cannot be reached has no path, and so none. */
export class Borders {
  readonly #counts: Counts;
  readonly #outbound = new Map<string, Sieve>();
  readonly #inbound = new Map<string, Sieve>();
  readonly #keptBack = new Map<string, number>();

  constructor(counts: Counts) {
    this.#counts = counts;
  }

  /** Whether any event from here has a filter to pass. */
  get hasOutbound(): boolean {
    return this.#outbound.size > 0;
  }

  outbound(domain: string): Sieve | undefined {
    return this.#outbound.get(domain);
  }

  inbound(domain: string): Sieve | undefined {
    return this.#inbound.get(domain);
  }

  /** After a reroute, this replaces the filters of the old path. */
  open(domain: string, passage: Passage): void {
    this.close(domain);
    const [outbound, inbound] = [Sieve.of(passage.outbound), Sieve.of(passage.inbound)];
    if (outbound !== undefined) this.#outbound.set(domain, outbound);
    if (inbound !== undefined) this.#inbound.set(domain, inbound);
  }

  close(domain: string): void {
    this.#outbound.delete(domain);
    this.#inbound.delete(domain);
  }

  /** Event copies for or from the domain. */
  keptBack(domain: string): number {
    return this.#keptBack.get(domain) ?? 0;
  }

  countKeptBack(domain: string): void {
    this.#keptBack.set(domain, this.keptBack(domain) + 1);
    this.#counts.keptBack++;
  }
}
