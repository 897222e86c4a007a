/** Past a limit there is this much more room, which only those who hold little of it can have. */
export const SHARED_RESERVE = 1 / 4;
/** Below this load nobody is counted, so a limit that is far off costs nothing. */
export const COUNTED_LOAD = 1 / 2;
const NEGLIGIBLE = 1e-4;

/**
 * Keeps one sender from using up a limit for all. Past the limit, a sender gets in while it holds less than is left of the
 * reserve. So the one that filled it is refused, a second flood gets half the reserve, and a third half the rest.
 * Amounts are loads: 1 is the limit.
 *
 * What leaves is not traced to its sender, which for a stored row would take a read. All are taken to lose in proportion.
 */
export class FairShare {
  readonly #held = new Map<string, number>();
  #total = 0;

  admits(sender: string, load: number, limit = 1): boolean {
    if (load < limit) return true;
    const held = (this.#held.get(sender) ?? 0) * Math.min(1, load / (this.#total || 1));
    return held < limit + SHARED_RESERVE - load;
  }

  /** `load` includes the amount. */
  took(sender: string, amount: number, load: number): void {
    const before = load < COUNTED_LOAD ? 0 : load - amount;
    if (this.#total > before * (1 + SHARED_RESERVE / 4)) this.#shrinkTo(before);
    if (load < COUNTED_LOAD) return;
    this.#held.set(sender, (this.#held.get(sender) ?? 0) + amount);
    this.#total += amount;
  }

  #shrinkTo(total: number): void {
    for (const [sender, held] of this.#held) {
      const left = (held * total) / this.#total;
      if (left < NEGLIGIBLE) this.#held.delete(sender);
      else this.#held.set(sender, left);
    }
    this.#total = total;
  }
}
