// Reads the X.509 certificates that a realm issues (RFC 5280, with the Ed25519 keys of RFC 8410), and no others.
import { DER } from '@noble/curves/abstract/der.js';
import { platform } from '#platform';
import { EsperantoError } from '../../base/errors.js';
import type { Identity, Membership } from '../../base/identity.js';
import { KEY_BYTES } from '../../base/platform.js';

/** A member's certificate must fit in one handshake datagram. */
export const MAX_CERTIFICATE_BYTES = 900;
export const SIGNATURE_BYTES = 64;

/** The object identifiers of the parts of a subject. A member's has its kind, its name, and then each role. */
const SUBJECT = { kind: '55040a', name: '550403', role: '55040b' };
const ED25519 = '300506032b6570';
const TIME = /^(\d\d)?(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)Z$/;

export interface Certificate {
  readonly der: Uint8Array;
  readonly publicKey: Uint8Array;
  /** Unset in a realm's own. */
  readonly identity: Identity | undefined;
  isSignedBy(publicKey: Uint8Array): boolean;
}

/** Checks that the realm signed a member's certificate, whatever the date. */
export function verifyCertificate(der: Uint8Array, realmKey: Uint8Array): ReturnType<Membership['verify']> {
  const certificate = parseCertificate(der);
  if (certificate === undefined) throw refusal('The certificate is damaged.');
  if (!certificate.isSignedBy(realmKey)) throw refusal('The certificate is from another realm, or has been altered.');
  const { identity, publicKey } = certificate;
  if (identity === undefined) throw refusal("The certificate is the realm's own, and names no device or mediator.");
  return { identity, noisePublicKey: platform.crypto.noisePublicKeyOf(publicKey) };
}

export function parseCertificate(der: Uint8Array): Certificate | undefined {
  if (der.length > MAX_CERTIFICATE_BYTES) return undefined;
  try {
    // What the signature does not cover may have only one form, or one certificate could be shown in many.
    const { v: whole, l: trailing } = DER._tlv.decode(0x30, der);
    const { v: body, l: seal } = DER._tlv.decode(0x30, whole);
    const signature = after(`${ED25519}034100`, seal, SIGNATURE_BYTES);
    if (trailing.length > 0) return undefined;
    const [, serial, , , validity, subject, key] = contentsOf(body);
    const signed = whole.subarray(0, whole.length - seal.length);
    return {
      der,
      publicKey: after(`${ED25519}032100`, key, KEY_BYTES),
      identity: identityOf(subject, hexOf(serial), contentsOf(validity).map(timeOf)),
      isSignedBy: (publicKey) => platform.crypto.isSignedBy(publicKey, signed, signature),
    };
  } catch {
    return undefined;
  }
}

function identityOf(subject: Uint8Array | undefined, serial: string, times: number[]): Identity | undefined {
  const parts = contentsOf(subject).map((set) => contentsOf(contentsOf(set)[0]));
  const textsOf = (type: string): string[] =>
    parts.flatMap(([id, text]) => (hexOf(id) === type && text ? [platform.toText(text, 'utf8')] : []));
  const [[kind], [name]] = [textsOf(SUBJECT.kind), textsOf(SUBJECT.name)];
  if (name === undefined || (kind !== 'device' && kind !== 'mediator')) return undefined;
  const [validFromMs = 0, expiresAtMs = 0] = times;
  const lifetime = validFromMs > 0 ? { lifetimeMs: expiresAtMs - validFromMs } : {};
  return { kind, name, roles: textsOf(SUBJECT.role), serial, expiresAtMs, ...lifetime };
}

/** Of each element in a sequence or set, whatever its type. */
function contentsOf(elements: Uint8Array = new Uint8Array()): Uint8Array[] {
  const contents = [];
  for (let rest = elements; rest[0] !== undefined;) {
    const { v, l } = DER._tlv.decode(rest[0], rest);
    contents.push(v);
    rest = l;
  }
  return contents;
}

/** The `length` bytes that follow a fixed start. Throws if the bytes are any other. */
export function after(startHex: string, bytes: Uint8Array = new Uint8Array(), length: number): Uint8Array {
  if (hexOf(bytes.subarray(0, -length)) !== startHex) throw new RangeError('It is not Ed25519.');
  return bytes.subarray(-length);
}

function timeOf(bytes: Uint8Array): number {
  const [, century, year = '', month, day, hour, minute, second] = TIME.exec(platform.toText(bytes, 'latin1')) ?? [];
  const atMs = Date.parse(`${century ?? (year < '50' ? 20 : 19)}${year}-${month}-${day}T${hour}:${minute}:${second}Z`);
  if (Number.isNaN(atMs)) throw new RangeError('It is no time.');
  return atMs;
}

function hexOf(bytes: Uint8Array = new Uint8Array()): string {
  return platform.toText(bytes, 'hex');
}

function refusal(cause: string): EsperantoError {
  return new EsperantoError('unauthenticated', `${cause} Both ends need credentials issued from one realm.`);
}
