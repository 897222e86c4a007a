import { closeSync, existsSync, fstatSync, openSync, readFileSync, readSync } from 'node:fs';

/** The records in a worker's file, without any that a kill cut short. */
export function readRecords(path) {
  return existsSync(path) ? recordsIn(readFileSync(path, 'utf8')) : [];
}

/** Gives a function that returns the records so far, and reads only what is new. */
export function followRecords(path) {
  const records = [];
  let position = 0;
  return () => {
    const file = openSync(path, 'a+');
    const added = Buffer.alloc(fstatSync(file).size - position);
    readSync(file, added, { position });
    closeSync(file);
    position += added.lastIndexOf('\n') + 1;
    for (const record of recordsIn(added.toString('utf8', 0, added.lastIndexOf('\n') + 1))) records.push(record);
    return records;
  };
}

function recordsIn(text) {
  return text.split('\n').flatMap((line) => {
    try {
      return [JSON.parse(line)];
    } catch {
      return [];
    }
  });
}
