// A device or peer that nobody knows may be about to start. Only one whose name is nearly that of another is suspect.
import type { Clock } from '../../shared/base/clock.js';
import { nearMiss } from '../../shared/base/spelling.js';
import { homeOf, isThrowawayId } from '../../shared/protocol/address.js';
import type { Directory } from './directory.js';

/** Looking through a large fleet takes milliseconds, and a backlog may be for thousands of devices that are not there. */
const SEARCHES = { most: 20, perMs: 5_000 } as const;

/** `van-8` beside `van-7`, or `arm-b` beside `arm-a`, is another of the kind and no mistake. */
function kindOf(name: string): string {
  return name.replace(/\d+/g, '0').replace(/(?<=[-_.0])(?:\p{L}|[\da-f]{2,})$|(?<=\p{Ll})\p{Lu}$/u, '0');
}

/** The known name that this is most likely a misspelling of. */
export function misspelt(name: string, known: Iterable<string>): string | undefined {
  const kind = kindOf(name);
  const others = [...known].filter((other) => other !== '' && !other.startsWith('$'));
  return others.some((other) => kindOf(other) === kind) ? undefined : nearMiss(name, others);
}

export class Misspellings {
  readonly #meant = new Map<string, string | undefined>();
  #sinceMs = -Infinity;

  constructor(
    private readonly clock: Clock,
    private readonly directory: Directory,
  ) {}

  /** Among the devices with the same home. */
  deviceMeantBy(id: string): string | undefined {
    if (this.clock.now() - this.#sinceMs > SEARCHES.perMs) {
      this.#sinceMs = this.clock.now();
      this.#meant.clear();
    }
    if (!this.#meant.has(id) && this.#meant.size < SEARCHES.most) this.#meant.set(id, this.#search(id));
    return this.#meant.get(id);
  }

  #search(id: string): string | undefined {
    const home = `@${homeOf(id)}`;
    const names: string[] = [];
    for (const { device, generation } of this.directory.all())
      if (generation > 0 && device.endsWith(home) && !isThrowawayId(device)) names.push(device.slice(0, -home.length));
    const meant = misspelt(id.slice(0, -home.length), names);
    return meant && meant + home;
  }
}
