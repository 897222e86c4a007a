import { mkdir, open } from 'node:fs/promises';
import { dirname } from 'node:path';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { formatDuration } from '../../shared/base/duration.js';
import { invalid, messageOf } from '../../shared/base/errors.js';
import type { Logger } from '../../shared/base/log.js';
import type { RetrySettings } from './config.js';
import type { Secrets } from './secrets.js';
import { type Attempt, Failure } from './target.js';

const LONGEST_RETRY_AFTER_MS = 3_600_000;
/** How long an attempt may go on after a stop. One that is cut short is repeated by the next run. */
const GRACE_MS = 3_000;
const LONGEST_REASON = 1_000;

export interface RouteSenderOptions {
  readonly route: string;
  readonly retry: RetrySettings;
  /** Of one attempt. */
  readonly timeoutMs: number | undefined;
  readonly rejected: RejectedFile;
  readonly secrets: Secrets;
  readonly log: Logger;
}

/** From half of the doubled pause to all of it, so that routes which failed together do not return together. */
export function pauseMs({ first, longest }: RetrySettings, failures: number, askedMs: number, chance: number): number {
  const backoffMs = (Math.min(longest, first * 2 ** failures) * (1 + chance)) / 2;
  return Math.ceil(Math.max(backoffMs, Math.min(askedMs, LONGEST_RETRY_AFTER_MS)));
}

/** Sees one route's events through, one at a time: to the other side, or else into the file of rejected events. */
export class RouteSender {
  readonly log: Logger;
  readonly #parts: RouteSenderOptions;
  readonly #stopping = new AbortController();
  #attempt: AbortController | undefined;
  #current: Promise<unknown> | undefined;

  constructor(parts: RouteSenderOptions) {
    const { log, route } = (this.#parts = parts);
    const method =
      (level: keyof Logger): Logger['info'] =>
      (fields, message) =>
        log[level]({ route, ...fields }, message);
    this.log = { debug: method('debug'), info: method('info'), warn: method('warn'), error: method('error') };
  }

  get isStopping(): boolean {
    return this.#stopping.signal.aborted;
  }

  /** Resolves to true once the event may be consumed, or to false if the route stopped first. Never rejects. */
  deliver(prepare: () => Attempt, record: () => object): Promise<boolean> {
    return (this.#current = this.#deliver(prepare, record));
  }

  /** Logs a failure, and waits until it is time for the next attempt or the route stops. */
  async backOff(failure: Failure, earlierFailures: number): Promise<void> {
    if (this.isStopping) return;
    const ms = pauseMs(this.#parts.retry, earlierFailures, failure.retryAfterMs, Math.random());
    this.log.warn({ reason: this.#reasonOf(failure), attempt: earlierFailures + 1, pauseMs: ms }, 'Will try again.');
    await sleep(ms, undefined, { signal: this.#stopping.signal }).catch(() => {});
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    const timer = setTimeout(() => this.#attempt?.abort('the forwarder is stopping'), GRACE_MS);
    await this.#current;
    clearTimeout(timer);
    // Whoever awaited the last delivery has yet to acknowledge it.
    await nextTurn();
  }

  async #deliver(prepare: () => Attempt, record: () => object): Promise<boolean> {
    let attempt: Attempt | undefined;
    let failingSinceMs: number | undefined;
    for (let failures = 0; !this.isStopping; failures++) {
      try {
        await this.#try((attempt ??= prepare()));
        this.log[failures === 0 ? 'debug' : 'info']({ attempts: failures + 1 }, 'Delivered.');
        return true;
      } catch (thrown) {
        const failure = thrown instanceof Failure ? thrown : new Failure('failed', messageOf(thrown));
        failingSinceMs = failure.kind === 'unavailable' ? undefined : (failingSinceMs ?? performance.now());
        const isOverdue = performance.now() - (failingSinceMs ?? Infinity) >= this.#parts.retry.giveUpAfter;
        if (failure.kind === 'rejected' || (isOverdue && !this.isStopping)) return this.#setAside(failure, record());
        await this.backOff(failure, failures);
      }
    }
    return false;
  }

  async #try(attempt: Attempt): Promise<void> {
    const { timeoutMs } = this.#parts;
    const controller = (this.#attempt = new AbortController());
    const timer =
      timeoutMs && setTimeout(() => controller.abort(`timed out after ${formatDuration(timeoutMs)}`), timeoutMs);
    try {
      await attempt(controller.signal);
    } finally {
      clearTimeout(timer);
      this.#attempt = undefined;
    }
  }

  async #setAside(failure: Failure, record: object): Promise<boolean> {
    const { route, rejected } = this.#parts;
    const reason = this.#reasonOf(failure);
    let failures = 0;
    do {
      try {
        await rejected.add({ route, reason, ...record });
        this.log.error({ reason, file: rejected.path }, 'Set an event aside.');
        return true;
      } catch (thrown) {
        await this.backOff(new Failure('unavailable', `Cannot set an event aside: ${messageOf(thrown)}.`), failures++);
      }
    } while (!this.isStopping);
    return false;
  }

  #reasonOf({ message }: Failure): string {
    return this.#parts.secrets.hideIn(message).slice(0, LONGEST_REASON);
  }
}

const VERSION = 1;
const NEWLINE = 0x0a;

/** What could not be delivered, as lines of JSON. It is opened for each line, so it can be moved away at any time. */
export class RejectedFile {
  #last: Promise<unknown> = Promise.resolve();

  private constructor(readonly path: string) {}

  /** Finds out at the start, and not at the first bad event, that the file cannot be written. */
  static async open(path: string): Promise<RejectedFile> {
    const file = new RejectedFile(path);
    try {
      await mkdir(dirname(path), { recursive: true });
      await file.#append('');
    } catch (thrown) {
      throw invalid(`Cannot write the file of rejected events: ${messageOf(thrown)}. Name another with "rejected:".`);
    }
    return file;
  }

  /** Resolves once the disk has it. */
  add(record: object): Promise<void> {
    const line = `${JSON.stringify({ version: VERSION, time: new Date().toISOString(), ...record })}\n`;
    const added = this.#last.then(() => this.#append(line));
    this.#last = added.catch(() => {});
    return added;
  }

  async #append(text: string): Promise<void> {
    const file = await open(this.path, 'a+', 0o600);
    try {
      const { size } = await file.stat();
      const { buffer } = await file.read(Buffer.of(NEWLINE), 0, 1, Math.max(0, size - 1));
      // A line that a crash or a full disk cut short must not spoil the next.
      await file.appendFile(buffer[0] === NEWLINE ? text : `\n${text}`);
      await file.datasync();
    } finally {
      await file.close();
    }
  }
}
