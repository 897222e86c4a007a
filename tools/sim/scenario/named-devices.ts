import { statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { quote } from '../../../shared/base/errors.js';
import { suggest } from '../../../shared/base/spelling.js';
import { type KeyPath, Mistake } from '../../../shared/node/yaml-file.js';
import { homeOf, isDeviceId } from '../../../shared/protocol/address.js';
import type { AppPlan, DevicePlan } from '../plan.js';
import { SCENARIO_LIMITS as LIMITS } from './fields.js';
import { Geography } from './geography.js';
import { momentIn, Movement } from './movement.js';
import type { Scenario } from './schema.js';

/** What a scenario's entries do not say themselves. */
export interface Source {
  readonly file: string;
  /** What is written at a key, with numbers and booleans as such. */
  readonly typedAt: (path: KeyPath) => unknown;
}

function appOf({ app, settings }: Scenario['devices'][number], path: KeyPath, source: Source): AppPlan | undefined {
  if (app === undefined) {
    if (settings === undefined) return undefined;
    throw new Mistake(
      [...path, 'settings'],
      'are for an app, and this device has none. Give it one, or leave them out.',
    );
  }
  const file = resolve(dirname(source.file), app.replaceAll('\\', '/'));
  if (!isFile(file)) {
    const remedy = "Give a module's path from the scenario's folder, with its ending.";
    throw new Mistake([...path, 'app'], `names ${quote(app)}, but there is no file ${file}. ${remedy}`);
  }
  const typed = settings && source.typedAt([...path, 'settings']);
  return { name: app, path: file, settings: typeof typed === 'object' ? { ...typed } : {} };
}

function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

type DeviceEntry = Scenario['devices'][number];

/** A scenario's devices, and what its names for them mean. */
export class NamedDevices {
  readonly geography: Geography;
  readonly devices: DevicePlan[] = [];
  readonly #scenario: Scenario;
  /** The devices meant by each id, each entry that has a `count`, and each `group:` address. */
  readonly #meanings = new Map<string, string[]>();
  readonly #movement: Movement;

  constructor(scenario: Scenario, source: Source) {
    this.#scenario = scenario;
    this.geography = new Geography(scenario);
    this.#movement = new Movement(scenario, this.geography);
    for (const [index, entry] of scenario.devices.entries()) this.#add(entry, ['devices', index], source);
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
    return momentIn(this.#scenario, atMs, path);
  }

  #add(entry: DeviceEntry, path: KeyPath, source: Source): void {
    const app = appOf(entry, path, source);
    this.geography.domain(homeOf(entry.id), [...path, 'id']);
    if (this.devices.length + (entry.count ?? 1) > LIMITS.devices) {
      throw new Mistake([...path, 'count'], `takes the fleet past ${LIMITS.devices} devices. Use fewer.`);
    }
    const numbered = (_: unknown, index: number): string => entry.id.replace('@', `-${index + 1}@`);
    const ids = entry.count === undefined ? [entry.id] : Array.from({ length: entry.count }, numbered);
    const groups = [...new Set(entry.groups)];
    if (entry.count !== undefined) this.#define(entry.id, ids, path);
    for (const id of ids) {
      this.#define(id, [id], path);
      this.devices.push({
        id,
        groups,
        app,
        keepaliveMs: entry.keepalive,
        ...this.#movement.itineraryOf(id, entry, path),
      });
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
}
