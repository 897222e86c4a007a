import { createPrivateKey, randomUUID, X509Certificate, type KeyObject } from 'node:crypto';
import { linkSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { EsperantoError, messageOf, systemCodeOf } from '../../base/errors.js';
import { decodeText } from '../files.js';

// Credentials and a realm's key share one format: a line that gives the kind and version, then PEM blocks.

const VERSION = 1;
export const MAX_KEY_FILE_BYTES = 64 * 1024;
const ACCESS_BY_OTHERS = 0o077;
const READING_BY_GROUP = 0o040;
const HEADER = /^\s*Esperanto\s+(credentials|realm key),\s+version\s+(\d{1,9})(?!\S)/im;
const PEM_BLOCK = /-----BEGIN\s(CERTIFICATE|PRIVATE\sKEY)-----([^-]*)-----END\s\1-----/g;

type Kind = 'credentials' | 'realm key';

/** What a file should be, and how to speak of it in an error. */
export interface KeyFileRole {
  readonly kind: Kind;
  readonly path: string;
  readonly remedy: string;
}

export interface KeyFile {
  readonly key: KeyObject;
  /** The certificate of `key`. */
  readonly certificate: X509Certificate;
  /** In a realm's own file, the same certificate. */
  readonly realm: X509Certificate;
}

export function unusable({ kind, path, remedy }: KeyFileRole, cause: string, advice = remedy): EsperantoError {
  return new EsperantoError('invalid_argument', `Cannot use the ${kind} in ${path}: ${cause}. ${advice}`);
}

export function formatKeyFile(kind: Kind, note: string, key: KeyObject, certificates: X509Certificate[]): string {
  const blocks = [key.export({ type: 'pkcs8', format: 'pem' }), ...certificates].map(String);
  return `Esperanto ${kind}, version ${VERSION}\n# ${note}\n${blocks.join('')}`;
}

export function parseKeyFile(text: string, role: KeyFileRole): KeyFile {
  const [, kind, version] = HEADER.exec(text.slice(0, MAX_KEY_FILE_BYTES).replace(/\s*\n\s*/g, '\n')) ?? [];
  if (kind === undefined) throw unusable(role, `it lacks the line "Esperanto ${role.kind}, version ${VERSION}"`);
  if (kind.toLowerCase() !== role.kind) {
    throw unusable(role, `it holds ${role.kind === 'credentials' ? "a realm's own key" : "a member's credentials"}`);
  }
  if (Number(version) > VERSION) {
    throw unusable(
      role,
      `it is in version ${version} of the format, newer than ${VERSION}`,
      'Upgrade Esperanto Broker.',
    );
  }
  const contents = readBlocks(text, role.kind === 'credentials' ? 2 : 1);
  if (contents === undefined) throw unusable(role, 'it is damaged or cut short');
  if (!contents.certificate.checkPrivateKey(contents.key)) {
    throw unusable(role, 'its key does not match its certificate');
  }
  return contents;
}

function readBlocks(text: string, certificateCount: number): KeyFile | undefined {
  const keys: KeyObject[] = [];
  const certificates: X509Certificate[] = [];
  try {
    for (const [, label, base64 = ''] of text.matchAll(PEM_BLOCK)) {
      const der = Buffer.from(base64.replace(/\s/g, ''), 'base64');
      if (label === 'CERTIFICATE') certificates.push(new X509Certificate(der));
      else keys.push(createPrivateKey({ key: der, format: 'der', type: 'pkcs8' }));
    }
    const [[key], [certificate], realm] = [keys, certificates, certificates.at(-1)];
    if (key?.asymmetricKeyType !== 'ed25519' || certificate === undefined || realm === undefined) return undefined;
    if (keys.length > 1 || certificates.length !== certificateCount) return undefined;
    const isSound = realm.publicKey.asymmetricKeyType === 'ed25519' && realm.ca && realm.verify(realm.publicKey);
    return isSound ? { key, certificate, realm } : undefined;
  } catch {
    return undefined;
  }
}

/**
 * Reads a file that only its owner may have access to. Root may also let a group read one: that is how it hands a key to
 * a program that must not change it, and how Kubernetes mounts a Secret.
 */
export function readKeyFile(role: KeyFileRole): string {
  const { path } = role;
  try {
    const stats = statSync(path);
    if (!stats.isFile()) throw unusable(role, stats.isDirectory() ? 'it is a folder' : 'it is not a regular file');
    if (stats.size > MAX_KEY_FILE_BYTES) throw unusable(role, `it is over ${MAX_KEY_FILE_BYTES} bytes`);
    const forbidden = stats.uid === 0 ? ACCESS_BY_OTHERS & ~READING_BY_GROUP : ACCESS_BY_OTHERS;
    if (process.platform !== 'win32' && (stats.mode & forbidden) !== 0) {
      const mode = (stats.mode & 0o777).toString(8);
      const run =
        stats.uid === 0 ? 'For a Kubernetes Secret, set defaultMode: 0440 and an fsGroup. Otherwise run' : 'Run';
      throw unusable(role, `it is open to other users (mode ${mode})`, `${run}: chmod 600 ${path}`);
    }
    return decodeText(readFileSync(path), path);
  } catch (thrown) {
    if (thrown instanceof EsperantoError) throw thrown;
    const code = systemCodeOf(thrown);
    if (code === 'ENOENT' || code === 'ENOTDIR') throw unusable(role, 'there is no such file');
    if (code === 'EACCES') throw unusable(role, 'permission is denied', 'Give it to the user who runs this program.');
    throw unusable(role, messageOf(thrown));
  }
}

/** A reader sees the whole file or none of it. Without `replace`, a file that is there stays, and `EEXIST` is thrown. */
export function writeKeyFile(path: string, text: string, { replace }: { replace: boolean }): void {
  const draft = join(dirname(path), `.esperanto-${randomUUID()}`);
  const options = { mode: 0o600, flag: 'wx', flush: true };
  try {
    writeFileSync(draft, text, options);
    if (replace) return renameSync(draft, path);
    try {
      linkSync(draft, path);
    } catch {
      // Memory sticks, where keys are often kept, have no links. If the name is taken, this fails too.
      writeFileSync(path, text, options);
    }
  } finally {
    rmSync(draft, { force: true });
  }
}
