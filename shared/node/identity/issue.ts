// @peculiar/x509 refuses to load without this, so it comes first.
import 'reflect-metadata';
import { generateKeyPairSync, type KeyObject, randomBytes, sign, webcrypto } from 'node:crypto';
import { appendFileSync, mkdirSync } from 'node:fs';
import * as x509 from '@peculiar/x509';
import { DAY_MS } from '../../base/duration.js';
import { EsperantoError, invalid, quote, systemCodeOf } from '../../base/errors.js';
import type { Identity, Revocation } from '../../base/identity.js';
import { MAX_CERTIFICATE_BYTES, verifyCertificate } from '../../protocol/identity/certificates.js';
import { certificatePemOf, formatKeyText } from '../../protocol/identity/key-text.js';
import { signRevocation } from '../../protocol/identity/revocations.js';
import { SERIAL_RANDOM_BYTES, serialOf } from '../../protocol/identity/serials.js';
import { writeKeyFile } from './key-file.js';
import { realmFiles, RealmFolder } from './realm-folder.js';

const DEFAULT_VALID_MS = 365 * DAY_MS;
const MAX_VALID_DAYS = 36_500;
const MAX_ROLES = 16;
/** No clock is so far behind that TLS finds a certificate not valid yet. */
const NOT_BEFORE = new Date(0);
/** X.509's way to say never. */
const NEVER = new Date('9999-12-31T23:59:59Z');
/** Nothing that a certificate's subject would have to escape. The rules for names are narrower still. */
const PLAIN = /^[\p{L}\p{M}\p{N}_.@-]+$/u;

export interface Application extends Pick<Identity, 'kind' | 'name'> {
  readonly roles?: readonly string[];
  readonly validMs?: number;
}

interface Validity {
  readonly notBefore: Date;
  readonly notAfter: Date;
}

/** Makes a realm in `dir`, which may exist but must not hold one. */
export async function initRealm(dir: string): Promise<void> {
  const { publicKey, privateKey } = generateKeyPairSync('ed25519');
  const name = new x509.Name([{ CN: [`Esperanto realm ${randomBytes(6).toString('hex')}`] }]);
  const certificate = await certify(publicKey, privateKey, {
    subject: name,
    issuer: name,
    notBefore: NOT_BEFORE,
    notAfter: NEVER,
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign | x509.KeyUsageFlags.digitalSignature, true),
    ],
  });
  const files = realmFiles(dir);
  const note = 'Whoever reads this file can issue credentials. Keep it secret, and keep a backup.';
  mkdirSync(dir, { recursive: true, mode: 0o700 });
  try {
    const text = formatKeyText('realm key', note, [pemOf(privateKey), certificatePemOf(certificate)]);
    writeKeyFile(files.key, text, { replace: false });
  } catch (thrown) {
    if (systemCodeOf(thrown) !== 'EEXIST') throw thrown;
    throw new EsperantoError(
      'already_exists',
      `${dir} already holds a realm, whose members a new key would shut out. Use it, or give another folder.`,
    );
  }
  for (const list of [files.issued, files.revocations]) appendFileSync(list, '');
}

/** Returns the text of a credentials file. The realm keeps a record of the certificate, but not its key. */
export async function issueCredentials(
  dir: string,
  application: Application,
): Promise<{ identity: Identity; text: string }> {
  const { validMs = DEFAULT_VALID_MS } = application;
  if (!(validMs <= MAX_VALID_DAYS * DAY_MS)) {
    throw invalid(`Credentials are valid for at most ${MAX_VALID_DAYS}d. Give a shorter time.`);
  }
  const { publicKey, privateKey } = generateKeyPairSync('ed25519');
  const validity = { notBefore: NOT_BEFORE, notAfter: new Date(Date.now() + validMs) };
  const { identity, note, blocks } = await certifyMember(new RealmFolder(dir), application, publicKey, validity);
  return {
    identity,
    text: formatKeyText('credentials', `${note} Keep this file secret.`, [pemOf(privateKey), ...blocks]),
  };
}

/** Signs a member's key, and puts the certificate on record. The blocks are that certificate and the realm's. */
export async function certifyMember(
  folder: RealmFolder,
  application: Omit<Application, 'validMs'>,
  publicKey: KeyObject,
  validity: Validity,
): Promise<{ identity: Identity; note: string; blocks: string[] }> {
  const { kind, name } = application;
  const roles = [...new Set(application.roles)];
  checkApplication(name, roles);
  const realm = folder.certificate;
  const { clientAuth, serverAuth } = x509.ExtendedKeyUsage;
  const certificate = await certify(publicKey, folder.key, {
    subject: new x509.Name([
      { O: [kind] },
      { CN: [{ utf8String: name }] },
      ...roles.map((role) => ({ OU: [{ utf8String: role }] })),
    ]),
    issuer: new x509.X509Certificate(new Uint8Array(realm.der)).subjectName,
    ...validity,
    extensions: [
      new x509.BasicConstraintsExtension(false, undefined, true),
      new x509.ExtendedKeyUsageExtension(kind === 'mediator' ? [serverAuth, clientAuth] : [clientAuth]),
    ],
  });
  if (certificate.length > MAX_CERTIFICATE_BYTES) {
    throw invalid(
      `The certificate of ${quote(name)} would take ${certificate.length} bytes, and a handshake has room for ` +
        `${MAX_CERTIFICATE_BYTES}. Give it a shorter name, or fewer or shorter roles.`,
    );
  }
  const { identity } = verifyCertificate(certificate, realm.publicKey);
  // On record before anyone holds it, or a crash could leave credentials that cannot be revoked.
  folder.recordIssued(identity);
  const note = `For the ${kind} ${name}, until ${new Date(identity.expiresAtMs).toISOString()}.`;
  return { identity, note, blocks: [certificate, realm.der].map(certificatePemOf) };
}

/**
 * Revokes one certificate, or all issued so far to one name. Returns them all, even those revoked before. A device that
 * is revoked by name is barred as well, or it would just ask its back end for another.
 */
export function revoke(dir: string, target: Pick<Identity, 'kind' | 'name'> | Pick<Identity, 'serial'>): Revocation[] {
  const folder = new RealmFolder(dir);
  const isTarget = ({ kind, name, serial }: Identity): boolean =>
    'serial' in target ? serial === target.serial : kind === target.kind && name === target.name;
  if (!folder.issued().some(isTarget)) {
    const whom =
      'serial' in target ? `with serial ${quote(target.serial)}` : `to a ${target.kind} ${quote(target.name)}`;
    throw new EsperantoError(
      'not_found',
      `The realm in ${dir} has issued nothing ${whom}. See "esperanto realm list".`,
    );
  }
  // A back end records and then looks for a bar. With this order here, what it issues meanwhile is revoked or withheld.
  if ('kind' in target && target.kind === 'device') folder.bar(target.name);
  const revocations = folder
    .issued()
    .filter(isTarget)
    .map((identity) => signRevocation(identity, (message) => sign(null, message, folder.key)));
  const revoked = folder.revokedSerials();
  folder.recordRevoked(revocations.filter(({ serial }) => !revoked.has(serial)));
  return revocations;
}

function checkApplication(name: string, roles: readonly string[]): void {
  const odd = [name, ...roles].find((text) => !PLAIN.test(text));
  if (odd !== undefined) throw invalid(`${quote(odd)} is not a name or a role. Use letters, digits, "_", "." and "-".`);
  if (roles.length > MAX_ROLES) {
    throw invalid(`${roles.length} roles are more than the limit of ${MAX_ROLES}. Merge some of them in the policy.`);
  }
}

function pemOf(privateKey: KeyObject): string {
  return String(privateKey.export({ type: 'pkcs8', format: 'pem' }));
}

async function certify(
  publicKey: KeyObject,
  signer: KeyObject,
  fields: Validity & { subject: x509.Name; issuer: x509.Name; extensions: x509.Extension[] },
): Promise<Uint8Array> {
  const pkcs8 = new Uint8Array(signer.export({ type: 'pkcs8', format: 'der' }));
  const certificate = await x509.X509CertificateGenerator.create({
    ...fields,
    serialNumber: serialOf(Date.now(), randomBytes(SERIAL_RANDOM_BYTES).toString('hex')),
    publicKey: new Uint8Array(publicKey.export({ type: 'spki', format: 'der' })),
    signingKey: await webcrypto.subtle.importKey('pkcs8', pkcs8, 'Ed25519', false, ['sign']),
  });
  return new Uint8Array(certificate.rawData);
}
