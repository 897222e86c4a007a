import type { LinkQuality } from '../link-quality.js';

/** Stands for every host in `cut`. No name can be this. */
export const EVERYONE = '*';

/** Who can reach whom, and how well. Hosts go by name. */
export class Topology {
  readonly quality: (from: string, to: string) => LinkQuality;
  /** For each host, those whom it cannot reach. */
  readonly #cuts = new Map<string, Set<string>>();
  readonly #stalled = new Set<() => void>();

  constructor(quality: (from: string, to: string) => LinkQuality) {
    this.quality = quality;
  }

  passes(from: string, to: string): boolean {
    const cutFrom = this.#cuts.get(from);
    return !(cutFrom?.has(to) || cutFrom?.has(EVERYONE) || this.#cuts.get(to)?.has(EVERYONE));
  }

  cut(a: string, b: string): void {
    this.#cuts.set(a, (this.#cuts.get(a) ?? new Set<string>()).add(b));
    if (b !== EVERYONE) this.#cuts.set(b, (this.#cuts.get(b) ?? new Set<string>()).add(a));
  }

  /** Undoes the cut between two hosts, every cut of one host, or every cut. */
  heal(a?: string, b?: string): void {
    if (a === undefined) this.#cuts.clear();
    else {
      for (const other of b === undefined ? [...(this.#cuts.get(a) ?? [])] : [b]) {
        this.#cuts.get(a)?.delete(other);
        this.#cuts.get(other)?.delete(a);
      }
    }
    const stalled = [...this.#stalled];
    this.#stalled.clear();
    for (const retry of stalled) retry();
  }

  /** Calls back once, the next time that anything heals. */
  whenHealed(retry: () => void): void {
    this.#stalled.add(retry);
  }
}
