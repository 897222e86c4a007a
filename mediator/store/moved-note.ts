// A folder whose domain has moved to PostgreSQL still holds its tuples, and a mediator on it would deliver them again.
import { existsSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { EsperantoError } from '../../shared/base/errors.js';
import { syncFolder } from '../../shared/node/files.js';

const NOTE_FILE = 'mediator.moved';
const NOTE = /^esperanto move 1\s+(begun|done)\s+(\S+)\s+(\S.*)/m;

export interface MovedNote {
  /** False from just before the database commits the move until that is known to have worked. */
  readonly isDone: boolean;
  /** The database keeps this too. */
  readonly move: string;
  readonly label: string;
}

export function readMovedNote(folder: string): MovedNote | undefined {
  const path = join(folder, NOTE_FILE);
  if (!existsSync(path)) return undefined;
  const [, state, move = '', label = 'PostgreSQL'] = NOTE.exec(readFileSync(path, 'utf8')) ?? [];
  return { isDone: state !== 'begun', move, label: label.trim() };
}

export function writeMovedNote(folder: string, { isDone, move, label }: MovedNote): void {
  const path = join(folder, NOTE_FILE);
  writeFileSync(`${path}.new`, `esperanto move 1\n${isDone ? 'done' : 'begun'}\n${move}\n${label}\n`, { flush: true });
  renameSync(`${path}.new`, path);
  syncFolder(folder);
}

export function removeMovedNote(folder: string): void {
  rmSync(join(folder, NOTE_FILE), { force: true });
}

export function refuseIfMoved(folder: string): void {
  const note = readMovedNote(folder);
  if (note !== undefined) throw movedAway(folder, note);
}

export function movedAway(folder: string, { isDone, label }: MovedNote): EsperantoError {
  const [what, remedy] = isDone
    ? ['was moved', 'Start its mediator with that --store']
    : ['may have been moved', 'Run "esperanto migrate" again with that --store'];
  return new EsperantoError(
    'failed_precondition',
    `The store in ${JSON.stringify(folder)} ${what} to ${label}. ${remedy}. ` +
      `If no mediator has run there, you can go back by deleting ${JSON.stringify(join(folder, NOTE_FILE))}.`,
  );
}
