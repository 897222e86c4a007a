import { appendFileSync, closeSync, fstatSync, openSync, readFileSync, readSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { EsperantoError, systemCodeOf } from '../../base/errors.js';
import { decodeText } from '../files.js';
import type { Identity, Revocation } from '../../base/identity.js';
import { parseKeyFile, readKeyFile, type KeyFile, type KeyFileRole } from './key-file.js';
import { formatRevocation, parseRevocationFile, verifyRevocation } from './revocations.js';

const LEDGER_VERSION = 1;
const NEWLINE = 0x0a;

const ledgerEntry = z.object({
  kind: z.enum(['device', 'mediator']),
  name: z.string(),
  roles: z.array(z.string()),
  serial: z.string().regex(/^(?:[0-9a-f]{2})+$/),
  expiresAtMs: z.number(),
});

export function realmFiles(dir: string): { key: string; issued: string; revocations: string } {
  return { key: join(dir, 'realm.key'), issued: join(dir, 'issued.jsonl'), revocations: join(dir, 'revocations.txt') };
}

/** A realm on disk: its key, and two lists that are only ever appended to, so that commands may run side by side. */
export class RealmFolder {
  readonly files: ReturnType<typeof realmFiles>;
  readonly authority: KeyFile;

  constructor(dir: string) {
    this.files = realmFiles(dir);
    const remedy = 'Give the folder that "esperanto realm init" made.';
    const role: KeyFileRole = { kind: 'realm key', path: this.files.key, remedy };
    this.authority = parseKeyFile(readKeyFile(role), role);
  }

  /** Oldest first. A line that cannot be read is an error, since skipping it would spare a certificate its revocation. */
  issued(): Identity[] {
    const lines = readList(this.files.issued).split('\n');
    return lines.flatMap((line, index) => (line.trim() ? [parseEntry(line, `${this.files.issued}:${index + 1}`)] : []));
  }

  recordIssued(identity: Identity): void {
    append(this.files.issued, `${JSON.stringify({ version: LEDGER_VERSION, ...identity })}\n`);
  }

  revocationsText(): string {
    return readList(this.files.revocations);
  }

  revokedSerials(): Set<string> {
    const { revocations: path } = this.files;
    const realmKey = this.authority.realm.publicKey;
    const serials = parseRevocationFile(this.revocationsText(), path).map((bytes, index) => {
      try {
        return verifyRevocation(bytes, realmKey).serial;
      } catch (thrown) {
        if (!(thrown instanceof EsperantoError)) throw thrown;
        const cause = `Revocation ${index + 1} in ${path} is damaged, or is not one that this realm and version wrote.`;
        throw new EsperantoError('data_loss', `${cause} Delete its line, and revoke that member again.`);
      }
    });
    return new Set(serials);
  }

  recordRevoked(revocations: readonly Revocation[]): void {
    append(this.files.revocations, revocations.map(formatRevocation).join(''));
  }
}

function parseEntry(line: string, place: string): Identity {
  let entry: unknown;
  try {
    entry = JSON.parse(line);
  } catch {
    entry = undefined;
  }
  const { data: stamp } = z.object({ version: z.number() }).safeParse(entry);
  if (stamp !== undefined && stamp.version > LEDGER_VERSION) {
    throw new EsperantoError('failed_precondition', `${place} is in a newer format. Upgrade Esperanto Broker.`);
  }
  const { data } = ledgerEntry.safeParse(entry);
  if (data !== undefined) return data;
  throw new EsperantoError('data_loss', `${place} is damaged. Restore the line from a backup, or delete it.`);
}

function readList(path: string): string {
  try {
    return decodeText(readFileSync(path), path);
  } catch (thrown) {
    if (systemCodeOf(thrown) !== 'ENOENT') throw thrown;
    throw new EsperantoError('data_loss', `${path} is missing. Restore it from a backup, or create it empty.`);
  }
}

function append(path: string, lines: string): void {
  const file = openSync(path, 'a+');
  try {
    const { size } = fstatSync(file);
    const tail = Buffer.alloc(Math.min(size, 4));
    readSync(file, tail, 0, tail.length, size - tail.length);
    if (tail.includes(0)) {
      throw new EsperantoError('failed_precondition', `Cannot add to ${path}, which is in UTF-16. Save it as UTF-8.`);
    }
    // An editor or a crash may have left the last line unfinished.
    appendFileSync(file, size === 0 || tail.at(-1) === NEWLINE ? lines : `\n${lines}`, { flush: true });
  } finally {
    closeSync(file);
  }
}
