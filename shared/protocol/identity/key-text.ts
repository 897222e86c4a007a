// Credentials, a certificate and a realm's key share one format: a line that gives the kind and version, then PEM blocks.
import { platform } from '#platform';
import { EsperantoError } from '../../base/errors.js';
import { KEY_BYTES } from '../../base/platform.js';
import { after, type Certificate, parseCertificate } from './certificates.js';

const VERSION = 1;
export const MAX_KEY_FILE_BYTES = 64 * 1024;
const HEADER = /^\s*Esperanto\s+(credentials|certificate|realm key),\s+version\s+(\d{1,9})(?!\S)/im;
const PEM_BLOCK = /-----BEGIN\s(CERTIFICATE|PRIVATE\sKEY)-----([^-]*)-----END\s\1-----/g;
/** What PKCS #8 puts before an Ed25519 private key. */
const PRIVATE_KEY_START = '302e020100300506032b657004220420';

type Kind = 'credentials' | 'certificate' | 'realm key';

const CONTENTS: Record<string, string> = {
  credentials: "a member's credentials",
  certificate: 'a certificate without its key',
  'realm key': "a realm's own key",
};

/** What a text should be, and how to speak of it in an error. */
export interface KeyFileRole {
  readonly kind: Kind;
  readonly path: string;
  readonly remedy: string;
}

export interface KeyFile {
  /** An Ed25519 private key. */
  readonly key: Uint8Array;
  /** The certificate of `key`. */
  readonly certificate: Certificate;
  /** In a realm's own file, the same certificate. */
  readonly realm: Certificate;
}

export function unusable({ kind, path, remedy }: KeyFileRole, cause: string, advice = remedy): EsperantoError {
  return new EsperantoError('invalid_argument', `Cannot use the ${kind} in ${path}: ${cause}. ${advice}`);
}

export function certificatePemOf(der: Uint8Array): string {
  return pemOf('CERTIFICATE', der);
}

export function keyPemOf(key: Uint8Array): string {
  return pemOf('PRIVATE KEY', platform.concat([platform.fromText(PRIVATE_KEY_START, 'hex'), key]));
}

function pemOf(label: string, der: Uint8Array): string {
  const lines = platform.toText(der, 'base64').replace(/.{1,64}/g, '$&\n');
  return `-----BEGIN ${label}-----\n${lines}-----END ${label}-----\n`;
}

export function formatKeyText(kind: Kind, note: string, blocks: readonly string[]): string {
  return `Esperanto ${kind}, version ${VERSION}\n# ${note}\n${blocks.join('')}`;
}

/** A certificate comes without a key, so its holder gives `ownKey`. */
export function parseKeyText(text: string, role: KeyFileRole, ownKey?: Uint8Array): KeyFile {
  const [, kind, version] = HEADER.exec(text.slice(0, MAX_KEY_FILE_BYTES).replace(/\s*\n\s*/g, '\n')) ?? [];
  if (kind === undefined) throw unusable(role, `it lacks the line "Esperanto ${role.kind}, version ${VERSION}"`);
  if (kind.toLowerCase() !== role.kind) throw unusable(role, `it holds ${CONTENTS[kind.toLowerCase()]}`);
  if (Number(version) > VERSION) {
    throw unusable(
      role,
      `it is in version ${version} of the format, newer than ${VERSION}`,
      'Upgrade Esperanto Broker.',
    );
  }
  const contents = readBlocks(text, role.kind === 'realm key' ? 1 : 2, ownKey);
  if (contents === undefined) throw unusable(role, 'it is damaged or cut short');
  if (!platform.isEqual(platform.crypto.expandSigningKey(contents.key).publicKey, contents.certificate.publicKey)) {
    throw unusable(role, ownKey ? 'it is for another key' : 'its key does not match its certificate');
  }
  return contents;
}

function readBlocks(text: string, certificateCount: number, ownKey: Uint8Array | undefined): KeyFile | undefined {
  const keys = ownKey === undefined ? [] : [ownKey];
  const certificates: (Certificate | undefined)[] = [];
  try {
    for (const [, label, base64 = ''] of text.matchAll(PEM_BLOCK)) {
      const der = platform.fromText(base64, 'base64');
      if (label === 'CERTIFICATE') certificates.push(parseCertificate(der));
      else keys.push(after(PRIVATE_KEY_START, der, KEY_BYTES));
    }
    const [[key], [certificate], realm] = [keys, certificates, certificates.at(-1)];
    if (key === undefined || certificate === undefined || realm === undefined) return undefined;
    if (keys.length > 1 || certificates.length !== certificateCount) return undefined;
    return realm.isSignedBy(realm.publicKey) ? { key, certificate, realm } : undefined;
  } catch {
    return undefined;
  }
}
