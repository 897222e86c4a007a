import { platform } from '#platform';
import type { Credentials, Membership } from '../../base/identity.js';
import { verifyCertificate } from './certificates.js';
import { isCredentialsText } from './credentials-text.js';
import { certificatePemOf, type KeyFile, type KeyFileRole, keyPemOf, parseKeyText, unusable } from './key-text.js';
import { verifyRevocation } from './revocations.js';

export function credentialsIn(path: string): KeyFileRole {
  return { kind: 'credentials', path, remedy: 'Give a file made by "esperanto realm issue".' };
}

/** `file` names the text in errors. */
export function parseCredentials(text: string, file = 'the given text'): Membership {
  const role = credentialsIn(file);
  // An environment file has no way to break a line.
  return membershipOf(parseKeyText(text.replace(/(?:\\r)?\\n/g, '\n'), role), role);
}

/** `source` is the text of a credentials file, or a path for `followFile`. */
export function credentialsFrom(source: string, followFile: (path: string) => Credentials): Credentials {
  if (!isCredentialsText(source)) return followFile(source);
  const membership = parseCredentials(source);
  return () => membership;
}

export function membershipOf({ key, certificate, realm }: KeyFile, role: KeyFileRole): Membership {
  let own: ReturnType<Membership['verify']>;
  try {
    own = verifyCertificate(certificate.der, realm.publicKey);
  } catch {
    throw unusable(role, 'it is damaged, for its certificate is not that of a member of its realm');
  }
  return {
    identity: own.identity,
    certificate: certificate.der,
    noiseKeys: { publicKey: own.noisePublicKey, secretKey: platform.crypto.expandSigningKey(key).noiseSecretKey },
    tls: {
      realmPem: certificatePemOf(realm.der),
      certificatePem: certificatePemOf(certificate.der),
      keyPem: keyPemOf(key),
    },
    verify: (peer) => verifyCertificate(peer, realm.publicKey),
    verifyRevocation: (bytes) => verifyRevocation(bytes, realm.publicKey),
  };
}

export function checkRenewal(earlier: Membership, renewed: Membership, role: KeyFileRole): Membership {
  const [was, is] = [earlier.identity, renewed.identity];
  if (renewed.tls.realmPem !== earlier.tls.realmPem) {
    throw unusable(role, 'they are from another realm', 'Restart the program to change realms.');
  }
  if (is.kind !== was.kind || is.name !== was.name) {
    const cause = `they name the ${is.kind} ${is.name}, not the ${was.kind} ${was.name}`;
    throw unusable(role, cause, 'Restart the program to change names.');
  }
  return renewed;
}
