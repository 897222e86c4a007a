// A device's state in IndexedDB. A Web Lock says which tab has it, and a term in the database keeps out a tab that
// has lost the lock but, being frozen, has yet to hear so.
import { LONGEST_TIMEOUT_MS } from '../../shared/base/clock.js';
import { EsperantoError, messageOf, quote } from '../../shared/base/errors.js';
import { Takeover } from '../../shared/protocol/gen/pdu_pb.js';
import { SUPERSEDED } from '../../shared/protocol/hop.js';
import type { RecordStore } from '../../shared/protocol/record-journal.js';
import { forApplication } from '../core/attachment.js';
import type { StateClaim } from '../api/open.js';

const FORMAT = 1;
/** Holds each record's value under the key `[table, key]`, and the term. */
const RECORDS = 'records';
const TERM = 'term';
/** A page that is reloaded can be running before the browser has freed the last one's lock. */
const RELEASE_MS = 1_000;

export async function openIndexedState(state: string, claim: StateClaim): Promise<RecordStore> {
  const name = `esperanto:${claim.device}:${state}`;
  let loss: EsperantoError | undefined;
  let lose: (cause: EsperantoError) => void;
  const lost = new Promise<EsperantoError>((resolve) => (lose = (cause) => resolve((loss ??= cause))));
  const takenOver = new EsperantoError(SUPERSEDED, `Another tab or worker has taken over as ${claim.device}.`);
  const release = await takeLock(name, claim, () => lose(takenOver));
  let database: IDBDatabase | undefined;
  const close = async (): Promise<void> => {
    database?.close();
    await release();
  };
  try {
    const opening = indexedDB.open(name, FORMAT);
    opening.onupgradeneeded = () => opening.result.createObjectStore(RECORDS);
    const opened = (database = await resultOf(opening));
    opened.onclose = opened.onversionchange = () => {
      opened.close();
      lose(
        new EsperantoError(
          'data_loss',
          `The database ${quote(name)} was deleted, or the browser lost it. Connect again.`,
        ),
      );
    };
    const term = await beginTerm(opened, () => loss);
    return {
      lost,
      async commit(records) {
        const isHeld = await writeIn(opened, term, (store) => {
          for (const { table, key, value } of records) {
            if (value === undefined) store.delete([table, key]);
            // A view would be stored with all of its buffer.
            else store.put(value.slice(), [table, key]);
          }
        }).catch(rethrow);
        if (isHeld) return;
        lose(takenOver);
        throw forApplication(takenOver);
      },
      records: (table) => readTable(opened, table).catch(rethrow),
      close,
    };
  } catch (error) {
    await close();
    return rethrow(error);
  }
}

/** Resolves to what gives the lock back. */
function takeLock(
  name: string,
  { device, takeover, timeoutMs }: StateClaim,
  stolen: () => void,
): Promise<() => Promise<void>> {
  if (!('locks' in navigator)) {
    const remedy = 'Serve the page over HTTPS or from localhost, or leave state out.';
    throw new EsperantoError('failed_precondition', `state needs Web Locks, which only a secure page has. ${remedy}`);
  }
  const waitMs = Math.ceil(Math.min(takeover === Takeover.WAIT ? timeoutMs : RELEASE_MS, LONGEST_TIMEOUT_MS));
  const options = takeover === Takeover.REPLACE ? { steal: true } : { signal: AbortSignal.timeout(waitMs) };
  return new Promise((resolve, reject) => {
    const hold = (): Promise<void> => new Promise((free) => resolve(() => (free(), over)));
    const over: Promise<void> = navigator.locks.request(name, options, hold).then(undefined, (error: unknown) => {
      stolen();
      const message = `Another tab or worker is running as ${device}. Close it, or set takeover to replace or wait.`;
      reject(nameOf(error) === 'SecurityError' ? explain(error) : new EsperantoError('already_exists', message));
    });
  });
}

/** Of tabs that open together, one that has already lost the lock must not end the term of the one that took it. */
async function beginTerm(database: IDBDatabase, lossOf: () => EsperantoError | undefined): Promise<number> {
  for (;;) {
    const last = termIn(await resultOf(database.transaction(RECORDS).objectStore(RECORDS).get(TERM)));
    // The lock manager has told of any theft by the time that it answers.
    await navigator.locks.query();
    const loss = lossOf();
    if (loss !== undefined) throw forApplication(loss);
    if (await writeIn(database, last, (store) => store.put(last + 1, TERM))) return last + 1;
  }
}

function termIn(value: unknown): number {
  return typeof value === 'number' ? value : 0;
}

/** Resolves once the changes would survive a power cut, or to false, with nothing changed, if the term is over. */
function writeIn(database: IDBDatabase, term: number, change: (store: IDBObjectStore) => void): Promise<boolean> {
  return new Promise((resolve, reject) => {
    const transaction = database.transaction(RECORDS, 'readwrite', { durability: 'strict' });
    const store = transaction.objectStore(RECORDS);
    const reading = store.get(TERM);
    const isHeld = (): boolean => termIn(reading.result) === term;
    reading.onsuccess = () => {
      if (isHeld()) change(store);
      // Left to itself, it would stay open until this tab had heard of each change, and a frozen tab would block the next.
      transaction.commit();
    };
    transaction.oncomplete = () => resolve(isHeld());
    transaction.onabort = () => reject(explain(transaction.error));
  });
}

async function readTable(database: IDBDatabase, table: string): ReturnType<RecordStore['records']> {
  const store = database.transaction(RECORDS).objectStore(RECORDS);
  // An array sorts after every string.
  const range = IDBKeyRange.bound([table], [table, []]);
  const [keys, values] = await Promise.all([
    resultOf(store.getAllKeys(range)),
    resultOf<unknown[]>(store.getAll(range)),
  ]);
  return keys.map((path, index) => {
    const [key, value] = [Array.isArray(path) ? path[1] : undefined, values[index]];
    if (typeof key === 'string' && value instanceof Uint8Array) return { key, value };
    throw new EsperantoError('data_loss', `The database ${quote(database.name)} is damaged. Delete it to start anew.`);
  });
}

function resultOf<Result>(request: IDBRequest<Result>): Promise<Result> {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(explain(request.error));
  });
}

function nameOf(error: unknown): string {
  return error instanceof Error ? error.name : '';
}

const FAILURES = new Map([
  ['QuotaExceededError', ['resource_exhausted', "Free some of the site's storage."]],
  ['VersionError', ['failed_precondition', 'A newer release wrote it. Reload the page.']],
]);

function explain(error: unknown): EsperantoError {
  if (error instanceof EsperantoError) return error;
  const [code = 'unavailable', remedy = 'Check that the site may store data.'] = FAILURES.get(nameOf(error)) ?? [];
  return new EsperantoError(code, `Cannot keep the state in IndexedDB (${messageOf(error)}). ${remedy}`, {
    cause: error,
  });
}

function rethrow(error: unknown): never {
  throw explain(error);
}
