import type { Random } from '../../shared/base/random.js';
import { seededRandom } from '../../tools/sim/seeded-random.js';

export class Dice {
  readonly #random: Random;

  constructor(seed: number, purpose: string) {
    this.#random = seededRandom(seed, purpose);
  }

  chance(share: number): boolean {
    return this.#random.fraction() < share;
  }

  between(least: number, most: number): number {
    return least + Math.floor(this.#random.fraction() * (most - least + 1));
  }

  /** Each order of magnitude is as likely as the next. */
  scale(least: number, most: number): number {
    return Math.round(least * (most / least) ** this.#random.fraction());
  }

  pick<T>(choices: readonly T[]): T {
    const choice = choices[this.between(0, choices.length - 1)];
    if (choice === undefined) throw new RangeError('There is nothing to pick from.');
    return choice;
  }

  /** At least one. */
  some<T>(choices: readonly T[], share: number): T[] {
    const chosen = choices.filter(() => this.chance(share));
    return chosen.length > 0 ? chosen : [this.pick(choices)];
  }
}
