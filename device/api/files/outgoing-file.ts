import { platform } from '#platform';
import { toBinary } from '@bufbuild/protobuf';
import type { Timer } from '../../../shared/base/clock.js';
import { RangeSet } from '../../../shared/base/collections.js';
import { EsperantoError, messageOf, quote } from '../../../shared/base/errors.js';
import { type FileRecord, FileRecordSchema } from '../../../shared/protocol/gen/records_pb.js';
import type { Context } from '../../core/context.js';
import { warn } from '../../core/events.js';
import { asCallError, type Settlers } from '../../core/operations.js';
import { bytesIn, PIECE_BYTES } from './contract.js';
import type { Sources, Source } from './disk.js';
import type { FileCalls } from './file-calls.js';
import { Transfer, type TransferOwner } from './transfer.js';

/** A file that an earlier process began, and that this one finished unasked, is known for so long to whoever sends it again. */
const UNTOLD_MS = 3_600_000;
/** The state file is brought up to date at once after this much, so that a kill costs little. */
const UNSAVED = { bytes: 4 * PIECE_BYTES, share: 0.02 } as const;

export interface FileProgress {
  readonly name: string;
  /** How much of it is safe: for a sender, at a mediator or the receiver, and for a receiver, on its disk. */
  readonly bytes: number;
  readonly size: number;
}

export interface SentFile {
  readonly name: string;
  readonly size: number;
  /** In hexadecimal. */
  readonly sha256: string;
  /** Whether the receiver's handler is known to have had it. Otherwise it waits at the mediators. */
  readonly delivered: boolean;
}

/** A call of `sendFile`. */
export interface Waiter extends Settlers<SentFile> {
  readonly until: 'stored' | 'consumed';
  readonly onProgress: ((progress: FileProgress) => unknown) | undefined;
}

export interface FileHost {
  readonly context: Context;
  readonly calls: FileCalls;
  readonly disk: Sources;
  readonly isClosing: boolean;
  forget(file: OutgoingFile): void;
}

export function tellProgress<Progress>(listener: ((value: Progress) => unknown) | undefined, value: Progress): void {
  try {
    listener?.(value);
  } catch (error) {
    warn('onProgress failed', error);
  }
}

/** What a device knows of one file that it sends, and whoever waits for it. With a state file it outlives the process. */
export class OutgoingFile implements TransferOwner {
  readonly record: FileRecord;
  readonly #host: FileHost;
  readonly #waiters = new Set<Waiter>();
  /** The end of its lease, and once it is delivered, when it is forgotten. */
  #expiresAtMs: number;
  #timer: Timer | undefined;
  #transfer: Transfer | undefined;
  #state: 'sending' | 'stored' | 'closed' = 'sending';
  #blob: Blob | undefined;
  /** An earlier process may have sent more than it recorded. */
  #isInherited = false;
  #savedBytes = 0;
  #toldBytes = -1;

  constructor(host: FileHost, record: FileRecord, expiresAtMs: number) {
    this.#host = host;
    this.record = record;
    this.#expiresAtMs = expiresAtMs;
    this.#planExpiry();
  }

  get isAwaited(): boolean {
    return this.#waiters.size > 0;
  }

  /** Goes on with what an earlier process began. An unfinished Blob has to wait until it is given again. */
  resume(): void {
    const { delivered, path, told } = this.record;
    this.#isInherited = true;
    if (!delivered && (path !== '' || told)) this.#start();
  }

  /** `file`, opened as the source, has been found to hold these very bytes. */
  join(waiter: Waiter, file: string | Blob, { path, stamp }: Source): void {
    this.#waiters.add(waiter);
    if (this.record.delivered) return this.#delivered();
    Object.assign(this.record, { path, stamp });
    this.#blob = typeof file === 'string' ? undefined : file;
    this.#toldBytes = -1;
    this.progressed(new RangeSet(this.record.runs));
    if (this.#state === 'stored') this.stored();
    this.#start();
  }

  cancel(reason: unknown): void {
    const message = `${this.#subject} was cancelled.`;
    this.#transfer?.stop(new EsperantoError('cancelled', message, { cause: reason }));
  }

  /** The device is closing. What has been sent stays where it is, for the next process to go on from. */
  close(cause: EsperantoError): void {
    this.#state = 'closed';
    this.#timer?.cancel();
    this.#transfer?.stop(cause);
    const message = `${this.#subject} was interrupted: ${cause.message} Sending it again goes on where it stopped.`;
    this.#reject(new EsperantoError(cause.code, message, { mayHaveRun: this.#mayBeWhole }));
  }

  open(): Promise<Source> {
    const file = this.#blob ?? this.record.path;
    if (file !== '') return this.#host.disk.openSource(file);
    const message = 'Some of it was lost on the way, and its Blob is no longer held. Send it again.';
    return Promise.reject(new EsperantoError('data_loss', message));
  }

  progressed(safe: RangeSet): void {
    const { name, size } = this.record;
    const bytes = bytesIn(safe, size);
    if (bytes < size) this.#state = 'sending';
    this.record.runs = [...safe.bounds];
    this.#save();
    if (bytes - this.#savedBytes >= Math.max(UNSAVED.bytes, UNSAVED.share * size)) {
      this.#savedBytes = bytes;
      this.#host.context.state?.journal.schedule({ urgent: true });
    }
    if (bytes === this.#toldBytes) return;
    this.#toldBytes = bytes;
    for (const { onProgress } of this.#waiters) tellProgress(onProgress, { name, bytes, size });
  }

  stored(): void {
    if (this.#state === 'closed') return;
    this.#state = 'stored';
    this.#resolve([...this.#waiters].filter(({ until }) => until === 'stored'));
    if (this.isAwaited) return;
    this.#blob = undefined;
    if (this.#host.isClosing) this.close(new EsperantoError('cancelled', 'The device is closing.'));
  }

  get #subject(): string {
    return `Sending ${quote(this.record.name)} to ${this.record.to}`;
  }

  get #mayBeWhole(): boolean {
    return this.#isInherited || this.#transfer?.hasSentAll === true;
  }

  #start(): void {
    if (this.#transfer !== undefined) return;
    const { context, calls } = this.#host;
    const transfer = new Transfer(this.record, this.#expiresAtMs, { clock: context.clock, calls }, this);
    this.#transfer = transfer;
    // A sending that the state file does not know of would be taken for another one after a restart.
    void this.#saved()
      .then(() => transfer.run())
      .then(
        () => this.#state === 'closed' || this.#delivered(),
        (error: unknown) => this.#state === 'closed' || this.#failed(error),
      );
  }

  #delivered(): void {
    const { record } = this;
    const { clock, limits } = this.#host.context;
    if (this.#toldBytes < record.size) {
      const progress = { name: record.name, bytes: record.size, size: record.size };
      for (const { onProgress } of this.#waiters) tellProgress(onProgress, progress);
    }
    if (!record.delivered) this.#expiresAtMs = clock.now() + (record.key === '' ? UNTOLD_MS : limits.keptMs);
    record.delivered = true;
    this.#transfer = this.#blob = undefined;
    this.#planExpiry();
    this.#resolve([...this.#waiters]);
    if (record.told && record.key === '') this.#forget();
  }

  #failed(thrown: unknown): void {
    const { context, calls } = this.#host;
    const { sending: id, key, to } = this.record;
    const code = thrown instanceof EsperantoError ? thrown.code : 'internal';
    const error = new EsperantoError(code, this.#explain(code, thrown), {
      mayHaveRun: (code === 'cancelled' || code === 'deadline_exceeded') && this.#mayBeWhole,
      cause: code === 'cancelled' && thrown instanceof Error ? thrown.cause : thrown,
    });
    // After a lack of room, what has arrived is worth keeping: sending the file again goes on from there.
    if (this.#transfer !== undefined && code !== 'resource_exhausted') calls.cancel(this.#transfer);
    if (!this.isAwaited)
      context.emit('expired', { id, key: key || undefined, to, method: 'sendFile', args: undefined, error });
    this.#forget();
    this.#reject(error);
  }

  #explain(code: string, thrown: unknown): string {
    if (code === 'cancelled') return messageOf(thrown);
    if (code !== 'deadline_exceeded') return `${this.#subject} failed. ${messageOf(thrown)}`;
    const { runs, size } = this.record;
    const sent = `${bytesIn(new RangeSet(runs), size)} of its ${size} bytes had left this device`;
    return `${this.#subject} is not known to have ended within its lease: ${sent}.`;
  }

  #resolve(waiters: readonly Waiter[]): void {
    const { name, size, sha256, delivered } = this.record;
    for (const waiter of waiters) this.#waiters.delete(waiter);
    this.record.told ||= waiters.length > 0;
    const sent = { name, size, sha256: platform.toText(sha256, 'hex'), delivered };
    this.#save();
    this.#afterCommit(() => waiters.forEach((waiter) => waiter.resolve(sent)));
  }

  #reject(error: EsperantoError): void {
    const waiters = [...this.#waiters];
    const reject = (): void => waiters.forEach((waiter) => waiter.reject(asCallError(error)));
    this.#waiters.clear();
    // Until the state file has let go of a file that failed, a restart would send it after all.
    if (this.#state === 'closed') reject();
    else this.#afterCommit(reject);
  }

  #planExpiry(): void {
    const { clock } = this.#host.context;
    this.#timer?.cancel();
    this.#timer = clock.after(this.#expiresAtMs - clock.now(), () => {
      const error = new EsperantoError('deadline_exceeded', 'The lease has ended.');
      if (this.record.delivered) this.#forget();
      else if (this.#transfer === undefined) this.#failed(error);
      else this.#transfer.stop(error);
    });
  }

  #forget(): void {
    this.#timer?.cancel();
    this.#host.forget(this);
    this.#host.context.state?.journal.record('files', this.record.sending, () => undefined);
  }

  #save(): void {
    const journal = this.#host.context.state?.journal;
    journal?.record('files', this.record.sending, () =>
      toBinary(FileRecordSchema, { ...this.record, expiresAt: journal.time.toStoreTime(this.#expiresAtMs) }),
    );
  }

  #saved(): Promise<void> {
    this.#save();
    return new Promise((resolve) => this.#afterCommit(resolve));
  }

  #afterCommit(callback: () => void): void {
    const { state } = this.#host.context;
    if (state === undefined) callback();
    else state.journal.afterAttempt(callback);
  }
}
