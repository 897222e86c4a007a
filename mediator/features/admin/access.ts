import { createHash, timingSafeEqual } from 'node:crypto';
import { mkdirSync, rmSync } from 'node:fs';
import type { IncomingHttpHeaders } from 'node:http';
import { isIP } from 'node:net';
import { homedir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import type { Endpoint } from '../../../shared/base/endpoint.js';
import { messageOf, quote } from '../../../shared/base/errors.js';
import type { Logger } from '../../../shared/base/log.js';
import { writeKeyFile } from '../../../shared/node/identity/key-file.js';
import { makeOwnToken } from '../../../shared/node/own-token.js';
import { failure, type Reply } from './route.js';

const HOST_HEADER = /^(?:\[([\da-f:.]+)\]|([\w.-]+))(?::\d{1,5})?$/;
const NO_FILE_REMEDY = 'Start it with a --data folder that it can write to, or with --admin-token-file.';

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
    const message = `The admin port does not answer to the Host ${quote(host)}. ${remedy}`;
    // Behind a proxy that passes its own name on, this is how the console learns to ask for the token.
    return { status: 403, body: { code: 'permission_denied', message, needsToken: token !== undefined } };
  }
  // Behind a proxy the page's origin is not the Host. A browser lets only that page add a header of its own, because
  // this port grants no preflight.
  const isOwnOrigin =
    origin === undefined || [`http://${host}`, `https://${host}`].includes(origin) || 'esperanto-console' in headers;
  if (isOwnOrigin && (site === 'none' || site === 'same-origin')) return undefined;
  return failure(403, 'permission_denied', "The admin port does not answer another site's page. Open it directly.");
}

function digest(text: string): Buffer {
  return createHash('sha256').update(text).digest();
}

export interface TokenPlace {
  readonly data: string | undefined;
  /** Whether other mediators may use the same folder, as those on PostgreSQL can. */
  readonly isShared: boolean;
}

/**
 * The token of a mediator in a realm that was given none, and the file from which its owner gets it. It lasts one run,
 * so whoever takes the port while the mediator is down, and is sent the token, gains nothing.
 */
export class TokenFile {
  readonly token: string;
  readonly #admin: Endpoint;
  readonly #place: TokenPlace;
  #state: 'unwritten' | 'unwritable' | { readonly path: string } = 'unwritten';

  constructor(admin: Endpoint, place: TokenPlace) {
    this.token = makeOwnToken(admin);
    this.#admin = admin;
    this.#place = place;
  }

  get path(): string | undefined {
    return typeof this.#state === 'string' ? undefined : this.#state.path;
  }

  /** The answer to a request that lacks the token. */
  get refusal(): Reply {
    if (this.#state === 'unwritten') return failure(503, 'unavailable', 'The mediator is starting. Try again.');
    if (this.#state === 'unwritable')
      return needsToken(`The mediator could not write its admin token. ${NO_FILE_REMEDY}`);
    const { path } = this.#state;
    return needsToken(`The admin token is in ${path} on the mediator's machine, and is new at each start.`, path);
  }

  /** Call it once the data folder is ours, or a mediator started by mistake would replace the token of the one that runs. */
  write(log: Logger): void {
    const { data, isShared } = this.#place;
    const { host, port } = this.#admin;
    try {
      const name = isShared ? `admin-token-${host.replaceAll(':', '_')}-${port}` : 'admin-token';
      const path = resolve(data ?? join(homedir(), '.local', 'state', 'esperanto'), name);
      mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
      writeKeyFile(path, `${this.token}\n`, { replace: true });
      this.#state = { path };
      log.info({ file: path }, 'Made an admin token.');
    } catch (error) {
      // The fleet matters more than the console.
      this.#state = 'unwritable';
      log.error(
        { cause: messageOf(error) },
        `Cannot write an admin token, so no command can use the admin port. ${NO_FILE_REMEDY}`,
      );
    }
  }

  close(): void {
    try {
      if (this.path !== undefined) rmSync(this.path);
    } catch {
      // One that stays behind opens nothing.
    }
  }
}
