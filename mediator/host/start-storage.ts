import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { parseDuration } from '../../shared/base/duration.js';
import { EsperantoError, invalid, quote } from '../../shared/base/errors.js';
import type { MediatorOptions } from './start-options.js';
import { readMovedNote } from '../store/moved-note.js';
import { looksLikePostgres, PostgresTarget } from '../store/postgres/target.js';
import { STORE_FILE } from '../store/sqlite-store.js';

const FAILOVER_AFTER_MS = { least: 500, usual: 4_000, most: 600_000 } as const;

export interface Database {
  readonly target: PostgresTarget;
  readonly failoverAfterMs: number;
}

export type Storage = { readonly folder: string } | Database;

export function settleStorage({ data, store, failoverAfter }: MediatorOptions): Storage {
  if (store === undefined) {
    if (failoverAfter === undefined) return { folder: checkFolder(data) };
    throw invalid('failoverAfter needs store: a data folder has no standbys. Give --store postgres://….');
  }
  const target = new PostgresTarget(store);
  // A container image may set a folder for all its uses, so an empty one is let pass.
  if (data !== undefined && existsSync(join(checkFolder(data), STORE_FILE)) && readMovedNote(data)?.isDone !== true) {
    throw new EsperantoError(
      'failed_precondition',
      `${quote(data)} holds a store, which a mediator with --store would not read. ` +
        'Move it with "esperanto migrate", or leave --data out.',
    );
  }
  const { least, usual, most } = FAILOVER_AFTER_MS;
  const failoverAfterMs =
    failoverAfter === undefined ? usual : Math.ceil(parseDuration(failoverAfter, 'failoverAfter'));
  if (failoverAfterMs >= least && failoverAfterMs <= most) return { target, failoverAfterMs };
  throw invalid(`failoverAfter is ${quote(failoverAfter)}. Give a time from 500ms to 10m.`);
}

export function checkFolder(data: unknown): string {
  if (typeof data !== 'string' || data.trim() === '') {
    throw invalid(`data is ${quote(data)}. Give the path of a folder in which the mediator can keep its tuples.`);
  }
  if (looksLikePostgres(data)) throw invalid('data is a PostgreSQL URL, and should be a folder. Give it as --store.');
  return data;
}
