import { EsperantoError, messageOf } from '../../base/errors.js';
import { stampOf } from '../files.js';
import { noiseSecretKeyOf, verifyCertificate } from './certificates.js';
import { isCredentialsText, nameOfCredentials } from './credentials-text.js';
import type { Credentials, Membership } from '../../base/identity.js';
import { parseKeyFile, readKeyFile, unusable, type KeyFileRole } from './key-file.js';
import { verifyRevocation } from './revocations.js';

const CHECK_EVERY_MS = 1_000;

function roleOf(path: string): KeyFileRole {
  return { kind: 'credentials', path, remedy: 'Give a file made by "esperanto realm issue".' };
}

/** `file` names the text in errors. */
export function parseCredentials(text: string, file = 'the given text'): Membership {
  const { key, certificate, realm } = parseKeyFile(text, roleOf(file));
  const realmKey = realm.publicKey;
  let own: ReturnType<Membership['verify']>;
  try {
    own = verifyCertificate(certificate.raw, realmKey);
  } catch {
    throw unusable(roleOf(file), 'it is damaged, for its certificate is not that of a member of its realm');
  }
  return {
    identity: own.identity,
    certificate: certificate.raw,
    noiseKeys: { publicKey: own.noisePublicKey, secretKey: noiseSecretKeyOf(key) },
    tls: {
      realmPem: realm.toString(),
      certificatePem: certificate.toString(),
      keyPem: String(key.export({ type: 'pkcs8', format: 'pem' })),
    },
    verify: (peer) => verifyCertificate(peer, realmKey),
    verifyRevocation: (bytes) => verifyRevocation(bytes, realmKey),
  };
}

/**
 * Takes the text of a credentials file, or its path. A file is followed through its renewals: a replacement that cannot
 * be used leaves the last good credentials in force, and `onProblem` hears of it once.
 */
export function openCredentials(source: string, onProblem?: (problem: EsperantoError) => void): Credentials {
  if (!isCredentialsText(source)) return followFile(source, onProblem);
  // An environment file has no way to break a line.
  const membership = parseCredentials(source.replace(/(?:\\r)?\\n/g, '\n'), nameOfCredentials(source));
  return () => membership;
}

function followFile(path: string, onProblem: ((problem: EsperantoError) => void) | undefined): Credentials {
  const read = (): Membership => parseCredentials(readKeyFile(roleOf(path)), path);
  // Stamped before it is read, so that a change in between is noticed next time.
  let goodStamp = stampOf(path);
  let current = read();
  let checkedAtMs = performance.now();
  let reported: string | undefined;

  return () => {
    const nowMs = performance.now();
    if (nowMs - checkedAtMs < CHECK_EVERY_MS) return current;
    checkedAtMs = nowMs;
    const stamp = stampOf(path);
    if (stamp === goodStamp) return current;
    try {
      current = checkRenewal(current, read(), path);
      [goodStamp, reported] = [stamp, undefined];
    } catch (thrown) {
      const message = `The earlier credentials stay in use. ${messageOf(thrown)}`;
      if (message === reported) return current;
      reported = message;
      onProblem?.(new EsperantoError('invalid_argument', message));
    }
    return current;
  };
}

function checkRenewal(earlier: Membership, renewed: Membership, path: string): Membership {
  const [was, is] = [earlier.identity, renewed.identity];
  if (renewed.tls.realmPem !== earlier.tls.realmPem) {
    throw unusable(roleOf(path), 'they are from another realm', 'Restart the program to change realms.');
  }
  if (is.kind !== was.kind || is.name !== was.name) {
    const cause = `they name the ${is.kind} ${is.name}, not the ${was.kind} ${was.name}`;
    throw unusable(roleOf(path), cause, 'Restart the program to change names.');
  }
  return renewed;
}
