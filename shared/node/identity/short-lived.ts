// Certifies the keys that devices make for themselves.
import { createPublicKey, type KeyObject } from 'node:crypto';
import { DAY_MS } from '../../base/duration.js';
import { EsperantoError, invalid, quote } from '../../base/errors.js';
import { checkOptionNames } from '../../base/spelling.js';
import { checkDeviceId, checkName } from '../../protocol/address.js';
import { formatKeyText } from '../../protocol/identity/key-text.js';
import { platform } from '../platform.js';
import { certifyMember } from './issue.js';
import type { RealmFolder } from './realm-folder.js';

const SECOND_MS = 1_000;
/** The least is above the number of seconds in a day, which someone will give for milliseconds. */
const VALID_MS = { least: 300 * SECOND_MS, usual: 3_600 * SECOND_MS, most: 365 * DAY_MS };
const PUBLIC_KEY = /^[\w-]{43}$/;

export interface IssueOptions {
  /** `name@domain`. The back end decides it, from whoever it knows the asker to be. */
  device: string;
  /** What the device's `credentials` callback was given. */
  publicKey: string;
  roles?: readonly string[];
  /** How long the certificate lasts, in milliseconds: 5 minutes to 365 days. An hour. */
  valid?: number;
}

export async function issueShortLived(
  folder: RealmFolder,
  options: IssueOptions,
  leastValidMs = VALID_MS.least,
): Promise<string> {
  checkOptionNames(options, ['device', 'publicKey', 'roles', 'valid'], 'issue');
  const { roles = [], valid = VALID_MS.usual } = options;
  const name = checkDeviceId(options.device);
  if (!Array.isArray(roles)) throw invalid(`roles is ${quote(roles)}. Give a list, like ['dispatcher'].`);
  if (typeof valid !== 'number' || !(valid >= leastValidMs && valid <= VALID_MS.most)) {
    throw invalid(
      `valid is ${quote(valid)}. Give milliseconds, from 5 minutes to 365 days, like 3_600_000 for an hour.`,
    );
  }
  const application = { kind: 'device', name, roles: roles.map((role) => checkName(role, 'A role')) } as const;
  checkNotBarred(folder, name);
  // A device cannot trust its clock, so it times its renewal by the distance between the two dates.
  // Those are in whole seconds.
  const notAfter = new Date(Math.ceil((Date.now() + valid) / SECOND_MS) * SECOND_MS);
  const validity = { notBefore: new Date(), notAfter };
  const { note, blocks } = await certifyMember(folder, application, readPublicKey(options.publicKey), validity);
  checkNotBarred(folder, name);
  return formatKeyText('certificate', note, blocks);
}

function readPublicKey(text: unknown): KeyObject {
  const x = typeof text === 'string' ? text.trim() : '';
  if (PUBLIC_KEY.test(x) && isKey(Buffer.from(x, 'base64url'))) {
    return createPublicKey({ key: { kty: 'OKP', crv: 'Ed25519', x }, format: 'jwk' });
  }
  throw invalid('publicKey is no key. Pass on, unchanged, the text that the credentials callback was given.');
}

function isKey(bytes: Uint8Array): boolean {
  try {
    platform.crypto.noisePublicKeyOf(bytes);
    return true;
  } catch {
    return false;
  }
}

function checkNotBarred(folder: RealmFolder, name: string): void {
  if (!folder.barred().some((barred) => barred.normalize() === name.normalize())) return;
  throw new EsperantoError(
    'permission_denied',
    `${name} has been revoked. To let it back in, delete its line from barred.txt in the realm's folder.`,
  );
}
