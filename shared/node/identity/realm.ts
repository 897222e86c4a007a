// `esperanto-broker/realm`: what a back end needs to issue short-lived credentials.
import { invalid, quote } from '../../base/errors.js';
import { RealmFolder } from './realm-folder.js';
import { type IssueOptions, issueShortLived } from './short-lived.js';

export { EsperantoError } from '../../base/errors.js';
export type { IssueOptions };

export interface Realm {
  /** Resolves to the text that the device's `credentials` callback must return. It holds no secret. */
  issue(options: IssueOptions): Promise<string>;
}

/** Opens the folder that `esperanto realm init` made. */
export function openRealm(dir: string): Realm {
  if (typeof dir !== 'string') throw invalid(`The realm is ${quote(dir)}. Give the path of its folder.`);
  const folder = new RealmFolder(dir);
  return { issue: (options) => issueShortLived(folder, options) };
}
