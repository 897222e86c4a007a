import { mkdirSync, rmSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import type { Endpoint } from '../../../shared/base/endpoint.js';
import { messageOf } from '../../../shared/base/errors.js';
import { writeKeyFile } from '../../../shared/node/identity/key-file.js';
import type { Logger } from '../../../shared/base/log.js';
import { makeOwnToken } from '../../../shared/node/own-token.js';
import { needsToken } from './guard.js';
import { failure, type Reply } from './reply.js';

const NO_FILE_REMEDY = 'Start it with a --data folder that it can write to, or with --admin-token-file.';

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
