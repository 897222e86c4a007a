import { EsperantoError, messageOf } from '../../base/errors.js';
import type { Credentials, Membership } from '../../base/identity.js';
import { checkRenewal, credentialsFrom, credentialsIn, parseCredentials } from '../../protocol/identity/membership.js';
import { stampOf } from '../files.js';
import { readKeyFile } from './key-file.js';

const CHECK_EVERY_MS = 1_000;

/**
 * Takes the text of a credentials file, or its path. A file is followed through its renewals: a replacement that cannot
 * be used leaves the last good credentials in force, and `onProblem` hears of it once.
 */
export function openCredentials(source: string, onProblem?: (problem: EsperantoError) => void): Credentials {
  return credentialsFrom(source, (path) => followFile(path, onProblem));
}

export function followFile(path: string, onProblem: ((problem: EsperantoError) => void) | undefined): Credentials {
  const read = (): Membership => parseCredentials(readKeyFile(credentialsIn(path)), path);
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
      current = checkRenewal(current, read(), credentialsIn(path));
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
