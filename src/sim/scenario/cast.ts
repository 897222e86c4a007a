import { formatDuration } from '../../platform/duration.js';
import { quote } from '../../platform/errors.js';
import { suggest } from '../../platform/spelling.js';
import { Mistake, type KeyPath } from '../../platform/yaml-file.js';
import { homeOf, isDeviceId } from '../../tuple/address.js';
import type { DevicePlan, Stay } from '../plan.js';
import { seededRandom } from '../seeded-random.js';
import { appOf, type Source } from './apps.js';
import { SCENARIO_LIMITS as LIMITS } from './limits.js';
import type { Scenario } from './schema.js';

type DeviceEntry = Scenario['devices'][number];
type Move = DeviceEntry['moves'][number];

/** A scenario's domains and devices, and what its names for them mean. */
export class Cast {
  readonly domains: string[] = [];
  readonly devices: DevicePlan[] = [];
  readonly #scenario: Scenario;
  /** The devices meant by each id, each entry that has a `count`, and each `group:` address. */
  readonly #meanings = new Map<string, string[]>();
  #moves = 0;

  constructor(scenario: Scenario, source: Source) {
    this.#scenario = scenario;
    for (const [index, { name }] of scenario.domains.entries()) {
      if (this.domains.includes(name)) throw new Mistake(['domains', index], `repeats ${quote(name)}. Name it once.`);
      this.domains.push(name);
    }
    for (const [index, entry] of scenario.devices.entries()) this.#add(entry, ['devices', index], source);
  }

  domain(name: string, path: KeyPath): string {
    if (this.domains.includes(name)) return name;
    throw new Mistake(path, `names ${quote(name)}, which is not among the domains. ${suggest(name, this.domains)}`);
  }

  /** Every device that the names stand for, each once. */
  members(names: readonly string[], path: KeyPath): string[] {
    const members = new Set<string>();
    for (const name of new Set(names)) {
      const meant = this.#meanings.get(name);
      if (meant === undefined) {
        const problem = isDeviceId(name) ? 'which is not among the devices' : 'which no device has among its groups';
        const hint = suggest(name, [...this.#meanings.keys()]);
        throw new Mistake([...path, names.indexOf(name)], `names ${quote(name)}, ${problem}. ${hint}`);
      }
      for (const id of meant) members.add(id);
    }
    return [...members];
  }

  /** Checks that a moment falls within the run. */
  moment(atMs: number, path: KeyPath): number {
    if (atMs < this.#scenario.duration) return atMs;
    const duration = formatDuration(this.#scenario.duration);
    throw new Mistake(
      path,
      `is ${formatDuration(atMs)}, but the run ends at ${duration}. Make it earlier, or raise duration.`,
    );
  }

  #add(entry: DeviceEntry, path: KeyPath, source: Source): void {
    const app = appOf(entry, path, source);
    const home = this.domain(homeOf(entry.id), [...path, 'id']);
    if (this.devices.length + (entry.count ?? 1) > LIMITS.devices) {
      throw new Mistake([...path, 'count'], `takes the fleet past ${LIMITS.devices} devices. Use fewer.`);
    }
    const numbered = (_: unknown, index: number): string => entry.id.replace('@', `-${index + 1}@`);
    const ids = entry.count === undefined ? [entry.id] : Array.from({ length: entry.count }, numbered);
    const groups = [...new Set(entry.groups)];
    const start = this.domain(entry.in ?? home, [...path, 'in']);
    this.moment(entry.joins, [...path, 'joins']);
    if (entry.count !== undefined) this.#define(entry.id, ids, path);
    for (const id of ids) {
      this.#define(id, [id], path);
      const moves = [...this.#timetable(entry, path), ...this.#roaming(id, start, entry, path)];
      this.devices.push({ id, groups, app, stays: staysOf(start, entry.joins, moves, this.#scenario.duration) });
    }
    for (const group of groups) {
      this.#meanings.set(`group:${group}`, [...(this.#meanings.get(`group:${group}`) ?? []), ...ids]);
    }
  }

  #define(id: string, meant: string[], path: KeyPath): void {
    if (!isDeviceId(id)) throw new Mistake([...path, 'id'], 'is too long to be numbered. Shorten it.');
    if (this.#meanings.has(id))
      throw new Mistake([...path, 'id'], `repeats ${quote(id)}. Give each device its own id.`);
    this.#meanings.set(id, meant);
  }

  #timetable({ moves, joins }: DeviceEntry, path: KeyPath): readonly Move[] {
    let freeAtMs = joins;
    for (const [index, { at, to, gap }] of moves.entries()) {
      const here = [...path, 'moves', index];
      this.domain(to, [...here, 'to']);
      if (this.moment(at, [...here, 'at']) <= freeAtMs) {
        throw new Mistake(
          [...here, 'at'],
          `is not after the device's last arrival, at ${formatDuration(freeAtMs)}. Make it later.`,
        );
      }
      freeAtMs = at + gap;
      this.#countMove(here);
    }
    return moves;
  }

  #roaming(id: string, start: string, { roam, moves: timetable, joins }: DeviceEntry, entryPath: KeyPath): Move[] {
    if (roam === undefined) return [];
    const path = [...entryPath, 'roam'];
    if (timetable.length > 0) throw new Mistake(path, 'cannot be combined with moves. Keep one of them.');
    if (roam.gap >= roam.every)
      throw new Mistake([...path, 'gap'], 'leaves no time in any domain. Make it shorter than every.');
    const among = roam.among?.map((name, index) => this.domain(name, [...path, 'among', index])) ?? this.domains;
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

  #countMove(path: KeyPath): void {
    if (++this.#moves > LIMITS.moves)
      throw new Mistake(path, `takes the run past ${LIMITS.moves} moves. Move less often.`);
  }
}

function staysOf(start: string, joinsAtMs: number, moves: readonly Move[], durationMs: number): Stay[] {
  const arrivals = [{ at: joinsAtMs, to: start, gap: 0 }, ...moves];
  return arrivals.map(({ at, to, gap }, index) => ({
    domain: to,
    fromMs: Math.min(at + gap, durationMs),
    toMs: arrivals[index + 1]?.at ?? Infinity,
  }));
}
