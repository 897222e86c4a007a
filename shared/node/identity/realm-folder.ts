import { createHash, createPrivateKey, type KeyObject } from 'node:crypto';
import {
  appendFileSync,
  closeSync,
  existsSync,
  fstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  readSync,
  rmSync,
} from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { EsperantoError, systemCodeOf } from '../../base/errors.js';
import type { Identity, Revocation } from '../../base/identity.js';
import type { Certificate } from '../../protocol/identity/certificates.js';
import { type KeyFileRole, keyPemOf, parseKeyText } from '../../protocol/identity/key-text.js';
import { formatRevocation, parseRevocationFile, verifyRevocation } from '../../protocol/identity/revocations.js';
import { decodeText, syncFolder } from '../files.js';
import { readKeyFile, writeKeyFile } from './key-file.js';

const LEDGER_VERSION = 1;
const NEWLINE = 0x0a;
/** A mediator whose clock is behind admits an expired certificate, which must then still be there to revoke. */
const KEPT_AFTER_EXPIRY_MS = 600_000;
const MOST_SHORT_LIVED = 1_000;
const SHORT_LIVED_FILE = /^(\d+)-[0-9a-f]+\.json$/;

const ledgerEntry = z.object({
  kind: z.enum(['device', 'mediator']),
  name: z.string(),
  roles: z.array(z.string()),
  serial: z.string().regex(/^(?:[0-9a-f]{2})+$/),
  expiresAtMs: z.number(),
});

export function realmFiles(dir: string): Record<'key' | 'issued' | 'revocations' | 'shortLived' | 'barred', string> {
  return {
    key: join(dir, 'realm.key'),
    issued: join(dir, 'issued.jsonl'),
    revocations: join(dir, 'revocations.txt'),
    shortLived: join(dir, 'short-lived'),
    barred: join(dir, 'barred.txt'),
  };
}

/**
 * A realm on disk. Commands and back ends may run side by side, so nothing in it is rewritten: its lists are only
 * appended to, and each short-lived certificate has a file of its own, which can go when it has expired.
 */
export class RealmFolder {
  readonly files: ReturnType<typeof realmFiles>;
  readonly key: KeyObject;
  readonly certificate: Certificate;

  constructor(dir: string) {
    this.files = realmFiles(dir);
    const remedy = 'Give the folder that "esperanto realm init" made.';
    const role: KeyFileRole = { kind: 'realm key', path: this.files.key, remedy };
    const { key, realm } = parseKeyText(readKeyFile(role), role);
    this.key = createPrivateKey(keyPemOf(key));
    this.certificate = realm;
  }

  /** A line that cannot be read is an error, since skipping it would spare a certificate its revocation. */
  issued(): Identity[] {
    const lines = readList(this.files.issued).split('\n');
    const { issued, shortLived } = this.files;
    return [
      ...lines.flatMap((line, index) => (line.trim() ? [parseEntry(line, `${issued}:${index + 1}`)] : [])),
      ...namesIn(shortLived, /^[0-9a-f]+$/).flatMap((device) => readShortLived(join(shortLived, device))),
    ];
  }

  recordIssued(identity: Identity): void {
    const entry = `${JSON.stringify({ version: LEDGER_VERSION, ...identity })}\n`;
    if (identity.lifetimeMs === undefined) append(this.files.issued, entry);
    else this.#recordShortLived(identity, entry);
  }

  /** The devices to which no back end may issue. People edit this list, to let one back in. */
  barred(): string[] {
    const { barred } = this.files;
    return existsSync(barred)
      ? (readList(barred)
          .replace(/#.*/g, '')
          .match(/[\p{L}\p{M}\p{N}_.@-]+/gu) ?? [])
      : [];
  }

  bar(device: string): void {
    if (!this.barred().includes(device)) append(this.files.barred, `${device}\n`);
  }

  revocationsText(): string {
    return readList(this.files.revocations);
  }

  revokedSerials(): Set<string> {
    const { revocations: path } = this.files;
    const realmKey = this.certificate.publicKey;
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

  #recordShortLived({ name, serial, expiresAtMs }: Identity, entry: string): void {
    // An id can be longer than a file's name, and some disks do not tell capitals apart.
    const folder = join(this.files.shortLived, createHash('sha256').update(name).digest('hex').slice(0, 32));
    mkdirSync(folder, { recursive: true });
    const files = namesIn(folder, SHORT_LIVED_FILE);
    const outdated = files.filter((file) => parseInt(file) + KEPT_AFTER_EXPIRY_MS < Date.now());
    if (files.length - outdated.length >= MOST_SHORT_LIVED) {
      throw new EsperantoError(
        'resource_exhausted',
        `${name} holds ${MOST_SHORT_LIVED} certificates already. Find out why it asks so often, or wait for some to expire.`,
      );
    }
    writeKeyFile(join(folder, `${expiresAtMs}-${serial}.json`), entry, { replace: true });
    syncFolder(folder);
    for (const file of outdated) rmSync(join(folder, file), { force: true });
  }
}

function namesIn(folder: string, pattern: RegExp): string[] {
  return existsSync(folder) ? readdirSync(folder).filter((name) => pattern.test(name)) : [];
}

function readShortLived(folder: string): Identity[] {
  return namesIn(folder, SHORT_LIVED_FILE).flatMap((name) => {
    const path = join(folder, name);
    try {
      return [parseEntry(readFileSync(path, 'utf8'), path)];
    } catch (thrown) {
      // A back end has just cleared it away.
      if (systemCodeOf(thrown) === 'ENOENT') return [];
      throw thrown;
    }
  });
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
