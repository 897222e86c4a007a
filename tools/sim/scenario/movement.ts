import { formatDuration } from '../../../shared/base/duration.js';
import { Mistake, type KeyPath } from '../../../shared/node/yaml-file.js';
import { homeOf } from '../../../shared/protocol/address.js';
import type { DevicePlan, Place, Stay } from '../plan.js';
import { seededRandom } from '../seeded-random.js';
import { SCENARIO_LIMITS as LIMITS, type TimeRange } from './fields.js';
import type { Geography, Location } from './geography.js';
import type { Scenario } from './schema.js';

type DeviceEntry = Scenario['devices'][number];

/** The device leaves at `at`, and arrives `gap` later. */
interface Move {
  readonly at: number;
  readonly to: Location;
  readonly gap: number;
}

/** Checks that a moment falls within the run. */
export function momentIn({ duration }: Scenario, atMs: number, path: KeyPath): number {
  if (atMs < duration) return atMs;
  const times = `is ${formatDuration(atMs)}, but the run ends at ${formatDuration(duration)}.`;
  throw new Mistake(path, `${times} Make it earlier, or raise duration.`);
}

/** Works out where each device is at each time. */
export class Movement {
  readonly #scenario: Scenario;
  readonly #geography: Geography;
  #moves = 0;

  constructor(scenario: Scenario, geography: Geography) {
    this.#scenario = scenario;
    this.#geography = geography;
  }

  itineraryOf(id: string, entry: DeviceEntry, path: KeyPath): Pick<DevicePlan, 'stays' | 'places'> {
    const ways = [entry.moves.length > 0 && 'moves', entry.roam && 'roam', entry.wander && 'wander'];
    const [first, second] = ways.filter((way) => typeof way === 'string');
    if (second !== undefined)
      throw new Mistake([...path, second], `cannot be combined with ${first}. Keep one of them.`);
    const at = momentIn(this.#scenario, entry.joins, [...path, 'joins']);
    const start = { at, to: this.#geography.location(entry.in ?? homeOf(id), [...path, 'in']), gap: 0 };
    const arrivals = this.#wandering(id, start, entry, [...path, 'wander']) ?? [
      start,
      ...this.#timetable(entry, path),
      ...this.#roaming(id, start.to, entry, [...path, 'roam']),
    ];
    return itineraryFrom(arrivals, homeOf(id), this.#scenario.duration);
  }

  #timetable({ moves, joins }: DeviceEntry, path: KeyPath): Move[] {
    let freeAtMs = joins;
    return moves.map(({ at, to, gap }, index) => {
      const here = [...path, 'moves', index];
      const location = this.#geography.location(to, [...here, 'to']);
      if (momentIn(this.#scenario, at, [...here, 'at']) <= freeAtMs) {
        const problem = `is not after the device's last arrival, at ${formatDuration(freeAtMs)}.`;
        throw new Mistake([...here, 'at'], `${problem} Make it later.`);
      }
      freeAtMs = at + gap;
      this.#countMove(here);
      return { at, to: location, gap };
    });
  }

  #roaming(id: string, start: Location, { roam, joins }: DeviceEntry, path: KeyPath): Move[] {
    if (roam === undefined) return [];
    if (roam.gap >= roam.every)
      throw new Mistake([...path, 'gap'], 'leaves no time in any domain. Make it shorter than every.');
    const among = this.#among(roam.among, path);
    const random = seededRandom(this.#scenario.seed, `roaming ${id}`);
    const moves: Move[] = [];
    let place = among.indexOf(start);
    // Each device has a phase of its own, or a fleet would move as one.
    const firstAtMs = joins + 1 + Math.floor(random.fraction() * roam.every);
    for (let at = firstAtMs; at < this.#scenario.duration; at += roam.every) {
      const skipped = roam.order === 'random' ? Math.floor(random.fraction() * (among.length - 1)) : 0;
      place = (place + 1 + skipped) % among.length;
      moves.push({ at, to: among[place] ?? start, gap: roam.gap });
      this.#countMove([...path, 'every']);
    }
    return moves;
  }

  /** A random walk. It includes the start, which is drawn too unless the entry gives it. */
  #wandering(id: string, start: Move, { wander, in: given }: DeviceEntry, path: KeyPath): Move[] | undefined {
    if (wander === undefined) return undefined;
    const { areas } = this.#geography;
    const among = wander.among === undefined && areas.length > 0 ? areas : this.#among(wander.among, path);
    const allowed = new Set(among);
    const random = seededRandom(this.#scenario.seed, `wandering ${id}`);
    const pick = (choices: readonly Location[]): Location | undefined =>
      choices[Math.floor(random.fraction() * choices.length)];
    const draw = ({ leastMs, mostMs }: TimeRange): number =>
      Math.round(leastMs + random.fraction() * (mostMs - leastMs));

    let here = (given === undefined ? pick(among) : undefined) ?? start.to;
    const moves = [{ ...start, to: here }];
    // The first stay is under way already, or a fleet would move as one.
    let at = start.at + 1 + Math.floor(random.fraction() * draw(here.dwell ?? wander.dwell));
    while (at < this.#scenario.duration) {
      const near = here.neighbours.size > 0 ? [...here.neighbours] : among;
      const next = pick(near.filter((location) => location !== here && allowed.has(location)));
      if (next === undefined) {
        throw new Mistake(path, `has no way on from ${here.name}. Give that a neighbour that the device may enter.`);
      }
      const gap = draw(wander.travel);
      moves.push({ at, to: (here = next), gap });
      at += gap + draw(here.dwell ?? wander.dwell);
      this.#countMove([...path, 'dwell']);
    }
    return moves;
  }

  #among(names: readonly string[] | undefined, path: KeyPath): Location[] {
    const chosen = names ?? this.#geography.domains.map(({ name }) => name);
    return chosen.map((name, index) => this.#geography.location(name, [...path, 'among', index]));
  }

  #countMove(path: KeyPath): void {
    if (++this.#moves > LIMITS.moves)
      throw new Mistake(path, `takes the run past ${LIMITS.moves} moves. Move less often.`);
  }
}

function itineraryFrom(
  arrivals: readonly Move[],
  home: string,
  durationMs: number,
): Pick<DevicePlan, 'stays' | 'places'> {
  const stays: Stay[] = [];
  const places: Place[] = [];
  for (const [index, { at, to, gap }] of arrivals.entries()) {
    const span = { fromMs: Math.min(at + gap, durationMs), toMs: arrivals[index + 1]?.at ?? Infinity };
    if (to.isArea) places.push({ area: to.name, domain: to.domain, ...span });
    const last = stays.at(-1);
    // Nothing tells a device that it has entered a dead zone, so it goes on trying the mediator that it had.
    if (to.domain !== undefined) stays.push({ domain: to.domain, link: to.link, ...span });
    else if (last !== undefined && gap === 0) stays[stays.length - 1] = { ...last, toMs: span.toMs };
    else stays.push({ domain: home, ...last, ...span });
  }
  return { stays, places };
}
