import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { initRealm, issueCredentials, revoke, type Application } from '../../shared/node/identity/issue.js';
import { RealmFolder } from '../../shared/node/identity/realm-folder.js';
import { type IssueOptions, issueShortLived } from '../../shared/node/identity/short-lived.js';
import { scratchFolder } from './scratch.js';

/** A realm that goes when the test ends. A negative `validMs` gives credentials that have already expired. */
export async function testRealm(atEnd = onTestFinished) {
  const folder = scratchFolder(atEnd);
  const dir = join(folder, 'realm');
  await initRealm(dir);

  async function issue(application: Application) {
    const { identity, text } = await issueCredentials(dir, application);
    const path = join(folder, `${identity.serial}.pem`);
    writeFileSync(path, text, { mode: 0o600 });
    return path;
  }

  return {
    dir,
    /** Resolves to the path of a new credentials file. */
    device: (name: string, options: { roles?: string[]; validMs?: number } = {}) =>
      issue({ kind: 'device', name, ...options }),
    mediator: (name: string, options: { validMs?: number } = {}) => issue({ kind: 'mediator', name, ...options }),
    /** As a back end does, but for as little as two seconds. */
    issue: (options: IssueOptions) => issueShortLived(new RealmFolder(dir), options, 2_000),
    /** The signed revocations of all that was issued to a device's id or a mediator's domain. */
    revoke: (name: string) =>
      revoke(dir, { kind: name.includes('@') ? 'device' : 'mediator', name }).map(({ bytes }) => bytes),
  };
}
