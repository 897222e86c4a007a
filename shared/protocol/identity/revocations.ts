import { platform } from '#platform';
import { ByteReader, ByteWriter } from '../../base/bytes.js';
import { EsperantoError } from '../../base/errors.js';
import type { Identity, Revocation } from '../../base/identity.js';
import { MAX_CERTIFICATE_BYTES, SIGNATURE_BYTES } from './certificates.js';

// A revocation is a version byte, a kind byte, the serial, the name, the expiry, and the realm's signature.

const VERSION = 1;
const KINDS = ['device', 'mediator'] as const;
/** Signed ahead of each statement, so that neither can pass for anything else that the realm's key signs. */
const PURPOSE = new TextEncoder().encode('Esperanto revocation\0');

export function signRevocation(
  { kind, name, serial, expiresAtMs }: Identity,
  sign: (message: Uint8Array) => Uint8Array,
): Revocation {
  const statement = new ByteWriter()
    .byte(VERSION)
    .byte(KINDS.indexOf(kind))
    .bytes(platform.fromText(serial, 'hex'))
    .string(name)
    .double(expiresAtMs)
    .finish();
  const signature = sign(platform.concat([PURPOSE, statement]));
  return { kind, name, serial, expiresAtMs, bytes: platform.concat([statement, signature]) };
}

export function verifyRevocation(bytes: Uint8Array, realmKey: Uint8Array): Revocation {
  const statement = bytes.subarray(0, -SIGNATURE_BYTES);
  if (!hasPlausibleSize(bytes)) throw refusal('is damaged');
  if (!platform.crypto.isSignedBy(realmKey, platform.concat([PURPOSE, statement]), bytes.subarray(-SIGNATURE_BYTES))) {
    throw refusal('is from another realm, or has been altered');
  }
  const reader = new ByteReader(statement);
  const version = reader.byte();
  const kind = KINDS[reader.byte()];
  if (version !== VERSION || kind === undefined) {
    throw refusal(`is in a newer format (version ${version})`, 'Upgrade Esperanto Broker.');
  }
  return {
    kind,
    serial: platform.toText(reader.bytes(), 'hex'),
    name: reader.string(),
    expiresAtMs: reader.double(),
    bytes,
  };
}

/** One line of a revocations file. The comment is for people, and is never read back. */
export function formatRevocation({ kind, name, serial, bytes }: Revocation): string {
  return `${platform.toText(bytes, 'base64')} # ${kind} ${name} ${serial}\n`;
}

/** Reads one base64 statement a line, where `#` starts a comment. Signatures are left to `verifyRevocation`. */
export function parseRevocationFile(text: string, file = 'the revocations'): Uint8Array[] {
  return text.split(/\r\n?|\n/).flatMap((line, index) => {
    const [statement = ''] = line.split('#', 1);
    const base64 = statement.trim();
    if (base64 === '') return [];
    const bytes = platform.fromText(base64, 'base64');
    if (/^[A-Za-z0-9+/]+={0,2}$/.test(base64) && hasPlausibleSize(bytes)) return [bytes];
    throw new EsperantoError(
      'invalid_argument',
      `Line ${index + 1} of ${file} is not a revocation. Use revocations.txt as "esperanto realm revoke" wrote it.`,
    );
  });
}

/** A revocation says less than the certificate that it revokes. */
function hasPlausibleSize(bytes: Uint8Array): boolean {
  return bytes.length > SIGNATURE_BYTES + 2 && bytes.length <= MAX_CERTIFICATE_BYTES;
}

function refusal(cause: string, remedy = "Use the revocations.txt in this realm's folder."): EsperantoError {
  return new EsperantoError('unauthenticated', `A revocation ${cause}. ${remedy}`);
}
