import { Mistake, type KeyPath } from '../../../shared/node/yaml-file.js';
import type { Hindrance } from '../hindrance.js';
import type { PlannedFault } from '../plan.js';
import { EVERYONE } from '../virtual/topology.js';
import type { NamedDevices } from './named-devices.js';
import { SCENARIO_LIMITS as LIMITS } from './fields.js';
import { changesOf } from './geography.js';
import type { Scenario } from './schema.js';

type FaultEntry = Scenario['faults'][number];

const INSTANT: readonly FaultEntry['kind'][] = ['readdress', 'rebind', 'clock-ahead', 'clock-back'];
const MEASURED: readonly FaultEntry['kind'][] = ['throttle', 'disk-slow', 'clock-ahead', 'clock-back'];

export function faultsOf(scenario: Scenario, namedDevices: NamedDevices): PlannedFault[] {
  const faults: PlannedFault[] = [];
  for (const [index, entry] of scenario.faults.entries()) {
    const path = ['faults', index];
    checkKeys(entry, path);
    const fromMs = namedDevices.moment(entry.at, [...path, 'at']);
    const span = { fromMs, toMs: Math.min(fromMs + (entry.for ?? 1), scenario.duration) };
    const devices = namedDevices.members(entry.device ?? [], [...path, 'device']);
    const domains = (entry.mediator ?? []).map((name, place) =>
      namedDevices.geography.domain(name, [...path, 'mediator', place]),
    );
    for (const host of [...devices, ...domains]) faults.push({ host, hindrance: hindranceOf(entry), ...span });
    if (faults.length > LIMITS.outages)
      throw new Mistake(path, `takes the run past ${LIMITS.outages} faults. Use fewer.`);
  }
  return faults;
}

function checkKeys(entry: FaultEntry, path: KeyPath): void {
  const { kind, device, mediator } = entry;
  if (device === undefined && mediator === undefined)
    throw new Mistake(path, 'must say who suffers. Give device or mediator.');
  if (mediator !== undefined && (kind === 'readdress' || kind === 'rebind')) {
    throw new Mistake([...path, 'mediator'], `cannot suffer ${kind}, as its address is fixed. Give a device.`);
  }
  const needs = [
    ['for', !INSTANT.includes(kind)],
    ['by', MEASURED.includes(kind)],
    ['link', kind === 'link'],
  ] as const;
  for (const [key, isNeeded] of needs) {
    if (isNeeded && entry[key] === undefined) throw new Mistake(path, `is a ${kind} fault. Give it the key "${key}".`);
    if (!isNeeded && entry[key] !== undefined)
      throw new Mistake([...path, key], `means nothing to ${kind}. Leave it out.`);
  }
}

function hindranceOf({ kind, by = 0, link }: FaultEntry): Hindrance {
  switch (kind) {
    case 'link':
      return { kind: 'degrade', other: EVERYONE, changes: changesOf(link) };
    case 'mute':
    case 'deaf':
      return { kind: kind === 'mute' ? 'block to' : 'block from', other: EVERYONE };
    case 'throttle':
      return { kind, periodMs: Math.ceil(by) };
    case 'disk-full':
    case 'disk-failing':
    case 'disk-slow':
      return { kind: 'disk', drive: { isFull: kind === 'disk-full', isFailing: kind === 'disk-failing', delayMs: by } };
    case 'clock-ahead':
    case 'clock-back':
      return { kind: 'step clock', byMs: kind === 'clock-back' ? -by : by };
    default:
      return { kind };
  }
}
