import { readFileSync, statSync } from 'node:fs';
import type { Timer } from '../../shared/base/clock.js';
import { EsperantoError, messageOf, systemCodeOf } from '../../shared/base/errors.js';
import type { Credentials } from '../../shared/base/identity.js';
import type { Logger } from '../../shared/base/log.js';
import { decodeText } from '../../shared/node/files.js';
import { parseRevocationFile } from '../../shared/protocol/identity/revocations.js';
import { systemClock } from '../../shared/node/platform.js';
import { LARGEST_FILE_BYTES } from '../contracts.js';
import type { Policy } from '../sessions/permit.js';
import type { Mediator } from './mediator.js';
import type { Settings } from './start-options.js';

const LOOK_EVERY_MS = 250;

interface PolicySource {
  readonly file: WatchedFile;
  read(): Policy;
}

/** Keeps a mediator in step with its policy file and its revocations file. */
export class RealmFiles {
  /** As last read without a fault. */
  policy: Policy | undefined;
  /** As last read without a fault. */
  revocations: readonly Uint8Array[];
  readonly #policySource: PolicySource | undefined;
  readonly #revocationsFile: WatchedFile | undefined;
  readonly #log: Logger;
  readonly #credentials: Credentials | undefined;
  #core: Mediator | undefined;
  #isWatching = false;

  /** Rejects if either file is bad. */
  static async open(settings: Settings): Promise<RealmFiles> {
    return new RealmFiles(settings, settings.policy === undefined ? undefined : await policySource(settings.policy));
  }

  private constructor({ revocations, credentials, log }: Settings, policy: PolicySource | undefined) {
    this.#log = log;
    this.#credentials = credentials;
    this.#policySource = policy;
    this.#revocationsFile = revocations === undefined ? undefined : new WatchedFile(revocations, 'revocations');
    this.policy = policy?.read();
    this.revocations = this.#revocationsFile ? readSigned(this.#revocationsFile, credentials) : [];
  }

  /** A standby has no core, and keeps what it reads for the next. */
  follow(core: Mediator | undefined): void {
    this.#core = core;
  }

  watch(): void {
    this.#isWatching = true;
    this.#policySource?.file.watch(() => this.#reloadPolicy());
    this.#revocationsFile?.watch(() => this.#reloadRevocations());
  }

  reload(): void {
    this.#reloadPolicy();
    this.#reloadRevocations();
  }

  close(): void {
    this.#isWatching = false;
    this.#policySource?.file.close();
    this.#revocationsFile?.close();
  }

  #reloadPolicy(): void {
    if (this.#policySource === undefined || !this.#isWatching) return;
    const { file } = this.#policySource;
    try {
      this.policy = this.#policySource.read();
      this.#core?.setPolicy(this.policy);
      this.#log.info({ file: file.path }, 'Reloaded the policy.');
    } catch (error) {
      this.#log.error({ file: file.path, cause: messageOf(error) }, 'The earlier policy stays in force.');
    }
  }

  #reloadRevocations(): void {
    const file = this.#revocationsFile;
    if (file === undefined || !this.#isWatching) return;
    try {
      const signed = this.#core === undefined ? readSigned(file, this.#credentials) : readRevocations(file);
      const added = this.#core?.revoke(signed);
      this.revocations = signed;
      this.#log.info({ file: file.path, added }, 'Reloaded the revocations.');
    } catch (error) {
      this.#log.error({ file: file.path, cause: messageOf(error) }, 'No revocation was added.');
    }
  }
}

/** The parser's packages are slow to load, so a mediator with no policy starts without them. */
async function policySource(path: string): Promise<PolicySource> {
  const { parsePolicy } = await import('./policy-file.js');
  const file = new WatchedFile(path, 'policy');
  return { file, read: () => parsePolicy(file.read(), file.path) };
}

/** The file comes to exist only with a realm's first revocation. */
function readRevocations(file: WatchedFile): Uint8Array[] {
  try {
    return parseRevocationFile(file.read(), file.path);
  } catch (error) {
    if (error instanceof EsperantoError && error.code === 'not_found') return [];
    throw error;
  }
}

function readSigned(file: WatchedFile, credentials: Credentials | undefined): Uint8Array[] {
  const statements = readRevocations(file);
  try {
    for (const statement of statements) credentials?.().verifyRevocation(statement);
  } catch (error) {
    throw new EsperantoError('invalid_argument', `${file.path}: ${messageOf(error)}`, { cause: error });
  }
  return statements;
}

/** A file that a setting names. It is polled by path, which follows renames and swapped links on any file system. */
export class WatchedFile {
  readonly path: string;
  readonly #option: string;
  readonly #givenAs: string;
  #readStamp = '';
  #timer: Timer | undefined;

  constructor(path: string, option: string, givenAs = `--${option}`) {
    this.path = path;
    this.#option = option;
    this.#givenAs = givenAs;
  }

  /** Throws `not_found` if there is no such file, and `invalid_argument` if it cannot be read. */
  read(): string {
    // Stamped first, so that a change during the read is noticed.
    this.#readStamp = this.#stamp();
    return decodeText(this.#bytes(), this.path);
  }

  #bytes(): Buffer {
    try {
      const stats = statSync(this.path);
      if (!stats.isFile()) throw new Error('it is not a file');
      if (stats.size > LARGEST_FILE_BYTES) throw new Error(`it is larger than ${LARGEST_FILE_BYTES} bytes`);
      return readFileSync(this.path);
    } catch (error) {
      const code = systemCodeOf(error);
      const cause = code === 'ENOENT' ? 'it does not exist' : (code ?? messageOf(error));
      throw new EsperantoError(
        code === 'ENOENT' ? 'not_found' : 'invalid_argument',
        `Cannot read the ${this.#option} file ${JSON.stringify(this.path)}: ${cause}. Check ${this.#givenAs}.`,
        { cause: error },
      );
    }
  }

  /** `changed` must `read`. A change counts once it has lasted from one look to the next: writing takes time. */
  watch(changed: () => void, earlierStamp = this.#readStamp): void {
    this.#timer = systemClock.after(LOOK_EVERY_MS, () => {
      const stamp = this.#stamp();
      this.watch(changed, stamp);
      if (stamp !== this.#readStamp && stamp === earlierStamp) changed();
    });
  }

  close(): void {
    this.#timer?.cancel();
  }

  #stamp(): string {
    try {
      const { ino, size, mtimeMs, ctimeMs } = statSync(this.path);
      return [ino, size, mtimeMs, ctimeMs].join();
    } catch (error) {
      return systemCodeOf(error) ?? 'unreadable';
    }
  }
}
