import { type KeyObject, X509Certificate } from 'node:crypto';
import { createRequire } from 'node:module';
import { EsperantoError } from '../../base/errors.js';
import type { Identity, Membership } from '../../base/identity.js';

interface Sodium {
  crypto_sign_seed_keypair(publicKey: Uint8Array, secretKey: Uint8Array, seed: Uint8Array): void;
  crypto_sign_ed25519_pk_to_curve25519(to: Uint8Array, from: Uint8Array): void;
  crypto_sign_ed25519_sk_to_curve25519(to: Uint8Array, from: Uint8Array): void;
}

const require: (name: 'sodium-native') => Sodium = createRequire(import.meta.url);
const sodium = require('sodium-native');

/** A member's certificate must fit in one handshake datagram. */
export const MAX_CERTIFICATE_BYTES = 900;
const KEY_BYTES = 32;

/**
 * A member's subject is `O=kind`, `CN=name`, then `OU=role` for each role. Names and roles are issued only from
 * characters that need no escaping there.
 */
const MEMBER_SUBJECT = /^O=(device|mediator)\nCN=([^\n\\]+)((?:\nOU=[^\n\\]+)*)$/;

/** Checks that the realm signed a member's certificate, whatever the date. */
export function verifyCertificate(der: Uint8Array, realmKey: KeyObject): ReturnType<Membership['verify']> {
  const certificate = parseCertificate(der);
  if (certificate === undefined) throw refusal('The certificate is damaged.');
  if (!certificate.verify(realmKey)) throw refusal('The certificate is from another realm, or has been altered.');
  const [, kind, name, roles = ''] = MEMBER_SUBJECT.exec(certificate.subject) ?? [];
  if (certificate.ca || name === undefined || (kind !== 'device' && kind !== 'mediator')) {
    throw refusal("The certificate is the realm's own, and names no device or mediator.");
  }
  const identity: Identity = {
    kind,
    name,
    roles: roles.split('\nOU=').slice(1),
    serial: certificate.serialNumber.toLowerCase(),
    expiresAtMs: Date.parse(certificate.validTo),
  };
  const noisePublicKey = Buffer.alloc(KEY_BYTES);
  sodium.crypto_sign_ed25519_pk_to_curve25519(noisePublicKey, rawKey(certificate.publicKey, 'x'));
  return { identity, noisePublicKey };
}

/** The X25519 form of an Ed25519 private key. */
export function noiseSecretKeyOf(key: KeyObject): Uint8Array {
  const signingKey = Buffer.alloc(2 * KEY_BYTES);
  sodium.crypto_sign_seed_keypair(Buffer.alloc(KEY_BYTES), signingKey, rawKey(key, 'd'));
  const secretKey = Buffer.alloc(KEY_BYTES);
  sodium.crypto_sign_ed25519_sk_to_curve25519(secretKey, signingKey);
  return secretKey;
}

function parseCertificate(der: Uint8Array): X509Certificate | undefined {
  if (der.length > MAX_CERTIFICATE_BYTES) return undefined;
  try {
    const certificate = new X509Certificate(der);
    // The parser also takes PEM, and overlooks whatever follows the certificate.
    return certificate.raw.equals(der) ? certificate : undefined;
  } catch {
    return undefined;
  }
}

function rawKey(key: KeyObject, part: 'x' | 'd'): Buffer {
  return Buffer.from(key.export({ format: 'jwk' })[part] ?? '', 'base64url');
}

function refusal(cause: string): EsperantoError {
  return new EsperantoError('unauthenticated', `${cause} Both ends need credentials issued from one realm.`);
}
