import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import { isIP } from 'node:net';
import { quote } from '../../../shared/base/errors.js';
import { failure, type Reply } from './reply.js';

const HOST_HEADER = /^(?:\[([\da-f:.]+)\]|([\w.-]+))(?::\d{1,5})?$/;

export interface AdminAccess {
  readonly token: string | undefined;
  /** The names, besides `localhost`, that the operator has given this machine. In lower case. */
  readonly hostNames: readonly string[];
}

/** `tokenFile` tells a command where to look. */
export function needsToken(message: string, tokenFile?: string): Reply {
  return {
    status: 401,
    headers: { 'www-authenticate': 'Bearer' },
    body: { code: 'unauthenticated', message, tokenFile },
  };
}

export function bearsToken({ authorization = '' }: IncomingHttpHeaders, token: string | undefined): boolean {
  const [, given] = /^Bearer +(\S+)$/i.exec(authorization) ?? [];
  // Digests are of one length, so the time taken says nothing of the token's.
  return token !== undefined && given !== undefined && timingSafeEqual(digest(given), digest(token));
}

/** Refuses what a browser sends on behalf of another site's page. */
export function refuseOtherSites(headers: IncomingHttpHeaders, { token, hostNames }: AdminAccess): Reply | undefined {
  const { origin, 'sec-fetch-site': site = 'none' } = headers;
  const host = headers.host?.toLowerCase() ?? '';
  const [, ipv6, name = ipv6 ?? ''] = HOST_HEADER.exec(host) ?? [];
  // A site can point its own name at this machine, and is then the same origin. It cannot know the token.
  if (isIP(name) === 0 && name !== 'localhost' && !hostNames.includes(name) && !bearsToken(headers, token)) {
    const remedy = 'Use its IP address, localhost or the name given to --admin, or send its --admin-token.';
    return failure(403, 'permission_denied', `The admin port does not answer to the Host ${quote(host)}. ${remedy}`);
  }
  const isOwnOrigin = origin === undefined || [`http://${host}`, `https://${host}`].includes(origin);
  if (isOwnOrigin && (site === 'none' || site === 'same-origin')) return undefined;
  return failure(403, 'permission_denied', "The admin port does not answer another site's page. Open it directly.");
}

function digest(text: string): Buffer {
  return createHash('sha256').update(text).digest();
}
