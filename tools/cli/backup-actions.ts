import { createReadStream, existsSync, statSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { type BackupContents, markRestored, verifyBackup } from '../../mediator/store/sqlite-tables.js';
import { STORE_FILE } from '../../mediator/store/sqlite-store.js';
import { EsperantoError, invalid, messageOf } from '../../shared/base/errors.js';
import { AdminClient, type AdminFlags, causeOf } from './admin-client.js';
import { given } from './settings.js';
import { formatBytes, oneLine, printResult } from './terminal.js';
import { writeVerified } from './verified-copy.js';

export interface BackupFlags extends AdminFlags {
  force?: boolean;
}

export interface RestoreFlags {
  data?: string;
  json?: boolean;
}

const STALLED_MS = 30_000;

export async function backup(file: string, flags: BackupFlags): Promise<void> {
  const client = AdminClient.for(flags);
  const replace = flags.force ?? false;
  await makeFolder(dirname(file));
  checkDestination(file, replace);
  const stall = new AbortController();
  const watchdog = setTimeout(() => stall.abort(new Error('nothing came for 30s')), STALLED_MS);
  try {
    const response = await client.request('/backup', stall.signal);
    const { body, headers } = response;
    if (body === null || headers.get('content-type') !== 'application/vnd.sqlite3') throw client.strange(response);
    const source = { pieces: download(body, watchdog), bytes: Number(headers.get('content-length')) };
    const result = await writeVerified(source, file, { replace, verify: verifier(`What ${client.url} sent`) });
    printResult(flags, { ...result, file }, [oneLine(`Backed up ${describe(result)} to ${file}, and verified it.`)]);
  } finally {
    clearTimeout(watchdog);
    stall.abort();
  }
}

export async function restore(file: string, flags: RestoreFlags): Promise<void> {
  const stats = statSync(file, { throwIfNoEntry: false });
  if (stats?.isFile() === true) await refuseDump(file);
  const data = given(flags.data);
  if (data === undefined) throw invalid('Give --data DIR, the data folder to make.');
  if (stats?.isFile() !== true) throw invalid(`There is no file ${file}. Give one from "esperanto backup".`);
  if (existsSync(`${file}-wal`)) {
    throw invalid(`${file} has a log beside it, so it is a store and not a backup. Use "esperanto backup".`);
  }
  const store = join(data, STORE_FILE);
  // A log that another store left behind would be played into this one.
  if ([store, `${store}-wal`].some((path) => existsSync(path))) {
    throw new EsperantoError('already_exists', `${data} holds a store. Move it away, or give another --data.`);
  }
  await makeFolder(data);
  const source = { pieces: createReadStream(file), bytes: stats.size };
  const verify = (copy: string): BackupContents => {
    const contents = verifier(file)(copy);
    markRestored(copy);
    return contents;
  };
  const result = await writeVerified(source, store, { replace: false, verify });
  printResult(flags, { ...result, data }, [
    oneLine(`Restored ${describe(result)} into ${data}. Start its mediator with that --data.`),
  ]);
}

async function refuseDump(file: string): Promise<void> {
  // A file that cannot be read is reported by the copy.
  const head = await buffer(createReadStream(file, { end: 255 })).catch(() => Buffer.alloc(0));
  // Without its zero bytes, the UTF-16 that PowerShell's `>` writes reads the same.
  const text = head.toString('latin1').replaceAll('\0', '');
  const isScript = /^\W*PostgreSQL database (?:cluster )?dump/.test(text);
  if (!isScript && !text.startsWith('PGDMP')) return;
  throw invalid(
    `${file} is a PostgreSQL dump, and this command restores data folders. Stop the database's mediators, drop its schema "esperanto", and load the file with ${isScript ? 'psql' : 'pg_restore'}: see docs/operations/storage.md.`,
  );
}

function checkDestination(file: string, replace: boolean): void {
  if (file.trim() === '' || /[/\\]$/.test(file)) throw invalid('Give the name of a file, like north.db.');
  const stats = statSync(file, { throwIfNoEntry: false });
  if (stats?.isFile() === false) throw invalid(`${file} is not a regular file. Give the name of a file.`);
  if (existsSync(`${file}-wal`) || existsSync(`${file}-reserve`)) {
    throw invalid(`${file} is a mediator's own store. Give a file outside its data folder.`);
  }
  if (stats !== undefined && !replace) {
    throw new EsperantoError('already_exists', `${file} exists. Give another name, or --force to replace it.`);
  }
}

async function makeFolder(folder: string): Promise<void> {
  await mkdir(folder, { recursive: true, mode: 0o700 }).catch((thrown: unknown) => {
    throw invalid(`Cannot create ${folder}: ${messageOf(thrown)}. Choose a place that you can write to.`);
  });
}

async function* download(body: AsyncIterable<Uint8Array>, watchdog: NodeJS.Timeout): AsyncIterable<Uint8Array> {
  try {
    for await (const piece of body) {
      watchdog.refresh();
      yield piece;
    }
  } catch (thrown) {
    const remedy = "Nothing was kept. Look in the mediator's log, and try again.";
    throw new EsperantoError('unavailable', `The backup broke off: ${causeOf(thrown)}. ${remedy}`);
  }
}

/** What is verified is a temporary copy, whose name would mean nothing to the user. */
function verifier(origin: string): (copy: string) => BackupContents {
  return (copy) => {
    try {
      return verifyBackup(copy);
    } catch (thrown) {
      if (!(thrown instanceof EsperantoError)) throw thrown;
      const message =
        thrown.code === 'data_loss'
          ? `${origin} is damaged, or is not a backup of a mediator. Nothing was kept. Use an earlier backup.`
          : thrown.message.replace(JSON.stringify(copy), () => origin);
      throw new EsperantoError(thrown.code, message);
    }
  };
}

function describe({ domain, tuples, bytes }: BackupContents & { bytes: number }): string {
  return `${domain} (${tuples.toLocaleString('en')} stored ${tuples === 1 ? 'tuple' : 'tuples'}, ${formatBytes(bytes)})`;
}
