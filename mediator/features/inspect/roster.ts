import type { Clock } from '../../../shared/base/clock.js';
import { compareText } from '../../../shared/base/text.js';
import type { Directory } from '../../routing/directory.js';
import { walk } from './paging.js';

const PADDED_DIGITS = 12;

interface Place {
  readonly device: string;
  readonly key: string;
}

/** The directory's devices in the order that people expect: robot-2 before robot-10. */
export class Roster {
  readonly #clock: Clock;
  readonly #directory: Directory;
  #places: readonly Place[] = [];
  #listed = new Set<string>();

  constructor(clock: Clock, directory: Directory) {
    this.#clock = clock;
    this.#directory = directory;
  }

  /** The order is kept between calls, because sorting a list that is nearly sorted takes one pass. */
  async inOrder(): Promise<readonly Place[]> {
    const [before, listedBefore] = [this.#places, this.#listed];
    const newcomers: Place[] = [];
    await walk(this.#clock, this.#directory.all(), ({ device }) => {
      if (!listedBefore.has(device)) newcomers.push({ device, key: sortKeyOf(device) });
    });
    if (newcomers.length === 0 && before.length === this.#directory.size) return before;
    const places = [...before.filter(({ device }) => this.#directory.find(device) !== undefined), ...newcomers];
    this.#places = places.sort((a, b) => compareText(a.key, b.key) || compareText(a.device, b.device));
    this.#listed = new Set(places.map(({ device }) => device));
    return places;
  }
}

function sortKeyOf(device: string): string {
  return device.toLowerCase().replace(/\d+/g, (digits) => digits.padStart(PADDED_DIGITS, '0'));
}
