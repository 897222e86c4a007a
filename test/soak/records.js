import { existsSync, readFileSync } from 'node:fs';

/** The records in a worker's file, without any that a kill cut short. */
export function readRecords(path) {
  if (!existsSync(path)) return [];
  return readFileSync(path, 'utf8')
    .split('\n')
    .flatMap((line) => {
      try {
        return [JSON.parse(line)];
      } catch {
        return [];
      }
    });
}
