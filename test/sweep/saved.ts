// A seed gives another schedule whenever the drawing changes, so one that is worth keeping is kept as a file.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { drawSchedule } from './draw.js';
import type { Schedule } from './schedule.js';

/** A seed, or the path of a saved schedule. */
export type Source = number | string;

export function savedSchedules(): string[] {
  const folder = relative('.', fileURLToPath(new URL('schedules', import.meta.url)));
  return readdirSync(folder).map((name) => join(folder, name));
}

export function scheduleOf(source: Source): Schedule {
  if (typeof source === 'number') return drawSchedule(source);
  return JSON.parse(readFileSync(source, 'utf8'), (_, value: unknown) => (value === 'Infinity' ? Infinity : value));
}

/** One line for each device, call and fault. */
export function save(schedule: Schedule, path: string): void {
  const json = (value: unknown): string => JSON.stringify(value, (_, part) => (part === Infinity ? 'Infinity' : part));
  const fields = Object.entries(schedule).map(([name, value]: [string, unknown]) => {
    const isTable = Array.isArray(value) && typeof value[0] === 'object';
    return `  "${name}": ${isTable ? `[\n${value.map((row) => `    ${json(row)}`).join(',\n')}\n  ]` : json(value)}`;
  });
  writeFileSync(path, `{\n${fields.join(',\n')}\n}\n`);
}
