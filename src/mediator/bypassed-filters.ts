import type { Clock, Timer } from '../platform/clock.js';
import type { Logger } from '../platform/log.js';
import type { LinkTable } from './link-filters.js';

/** A domain is often relayed for a moment, until its own link is up. */
const SETTLE_MS = 5_000;

export function describeBypass(domain: string, via: readonly string[]): string {
  return `The filters for ${domain} are not in force, since it is reached through ${via.join(', ')} and filters guard direct links. Set them on ${via.at(-1)}, filter the link to ${via[0]} here, or link to ${domain} with --join.`;
}

/** Warns, once for each domain, of filters that name a domain whose events take another link. */
export class BypassedFilters {
  readonly #clock: Clock;
  readonly #log: Logger;
  readonly #unwarned: Set<string>;
  readonly #timers = new Map<string, Timer>();

  constructor({ clock, log }: { clock: Clock; log: Logger }, links: LinkTable) {
    this.#clock = clock;
    this.#log = log;
    this.#unwarned = new Set(Object.keys(links));
  }

  linked(domain: string, via: readonly string[]): void {
    this.#timers.get(domain)?.cancel();
    if (via.length === 0 || !this.#unwarned.has(domain)) return;
    const warn = (): void => {
      this.#unwarned.delete(domain);
      this.#log.warn({ neighbour: domain, via }, describeBypass(domain, via));
    };
    this.#timers.set(domain, this.#clock.after(SETTLE_MS, warn));
  }

  close(): void {
    for (const timer of this.#timers.values()) timer.cancel();
  }
}
