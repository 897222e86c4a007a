import { platform } from '#platform';
import { create, fromBinary } from '@bufbuild/protobuf';
import { EsperantoError, invalid, quote } from '../../../shared/base/errors.js';
import { PRIORITIES, type Priority } from '../../../shared/base/pipe.js';
import { randomName } from '../../../shared/base/random.js';
import { checkOptionNames } from '../../../shared/base/spelling.js';
import { parseAddress } from '../../../shared/protocol/address.js';
import { type FileRecord, FileRecordSchema } from '../../../shared/protocol/gen/records_pb.js';
import { addressOf } from '../../../shared/protocol/values/wire.js';
import type { Context } from '../../core/context.js';
import { asCallError } from '../../core/operations.js';
import { checkChoice, checkKey, checkListener, checkPriority, checkSignal, checkTime } from '../call-options.js';
import type { DeviceParts } from '../parts.js';
import { digestOf, LONGEST_NAME } from './contract.js';
import type { Sources, Source } from './disk.js';
import { FileCalls } from './file-calls.js';
import { type FileHost, type FileProgress, OutgoingFile, type SentFile, type Waiter } from './outgoing-file.js';
import { changed, readThrough } from './source.js';

export interface SendFileOptions {
  /** What the receiver calls it. Unless given, the last part of the path, or the name of a `File`. */
  name?: string;
  /** Names this sending. Sending the file again under the key, from any process of this device, delivers it no second time. */
  key?: string;
  /** `'low'` unless given. */
  priority?: Priority;
  /** How long the file may take to arrive, in milliseconds. 7 days. */
  lease?: number;
  /** Cancels it, and has the receiver delete what it has of it. */
  signal?: AbortSignal;
  /** By default it resolves without the receiver if that is away. With `'consumed'` it waits for the handler in any case. */
  until?: 'stored' | 'consumed';
  onProgress?: (progress: FileProgress) => unknown;
}

const OPTIONS = ['name', 'key', 'priority', 'lease', 'signal', 'until', 'onProgress'];

/** The files that a device is sending, and those that it remembers having sent. */
export class FileSender implements FileHost {
  readonly context: Context;
  readonly calls: FileCalls;
  readonly disk: Sources;
  readonly #parts: DeviceParts;
  readonly #files = new Set<OutgoingFile>();
  /** By key, or else by what is sent to whom. */
  readonly #latest = new Map<string, OutgoingFile>();
  #closedBecause: EsperantoError | undefined;

  constructor(parts: DeviceParts, disk: Sources, domain: () => string | undefined) {
    this.context = parts.context;
    this.calls = new FileCalls(parts, domain);
    this.#parts = parts;
    this.disk = disk;
  }

  get isClosing(): boolean {
    return this.#parts.handlers.isStopped;
  }

  /** Goes on with the files of an earlier process. */
  resume(): void {
    const { state } = this.context;
    if (state === undefined) return;
    for (const { value } of state.load('files')) {
      const record = fromBinary(FileRecordSchema, value);
      this.#add(record, state.journal.time.fromStoreTime(record.expiresAt)).resume();
    }
  }

  async send(address: unknown, file: string | Blob, options: SendFileOptions): Promise<SentFile> {
    const { clock, limits, random } = this.context;
    checkOptionNames(options, OPTIONS, 'sendFile');
    const { until = 'stored', lease } = options;
    const to = checkPeer(address);
    if (!(file instanceof Blob || (typeof file === 'string' && file !== '' && !file.includes('\0'))))
      throw invalid(`The file is ${quote(file)}. Give a path, or a Blob such as new Blob([bytes]).`);
    const level = PRIORITIES.indexOf(checkPriority(options.priority, 'low'));
    const leaseMs = lease === undefined ? this.#parts.outbox.defaultLeaseMs : checkTime(lease, 'lease', limits.leaseMs);
    const [expiresAtMs, key, signal] = [clock.now() + leaseMs, checkKey(options.key), checkSignal(options.signal)];
    const terms = {
      until: checkChoice(until, 'until', ['stored', 'consumed']),
      onProgress: checkListener(options.onProgress, 'onProgress'),
    };
    this.#parts.operations.checkOpen();

    // As running work, it is given time by a device that closes, also while it waits only for the disk.
    return this.#parts.handlers.track(async (closing) => {
      const [source, name, sha256] = await this.#examine(file, options.name, level, [closing, signal]);
      const fields = { to, name, key, size: source.size, sha256, level, defaultLease: lease === undefined };
      const record = create(FileRecordSchema, { ...fields, sending: randomName(random) });
      const outgoing = this.#find(record) ?? this.#add(record, expiresAtMs);
      const cancel = (): void => outgoing.cancel(signal?.reason);
      return new Promise<SentFile>((resolve, reject) => {
        const waiter: Waiter = { ...terms, resolve, reject };
        signal?.addEventListener('abort', cancel);
        outgoing.join(waiter, file, source);
        if (signal?.aborted === true) cancel();
      }).finally(() => signal?.removeEventListener('abort', cancel));
    });
  }

  forget(file: OutgoingFile): void {
    this.#files.delete(file);
    if (this.#latest.get(identityOf(file.record)) === file) this.#latest.delete(identityOf(file.record));
  }

  /** Ends the wait for answers that nobody is waiting for, which would hold up the closing of the device. */
  endWaiting(): void {
    const cause = new EsperantoError('cancelled', 'The device is closing.');
    for (const file of this.#files) if (!file.isAwaited && file.record.told) file.close(cause);
  }

  close(cause: EsperantoError): void {
    this.#closedBecause = cause;
    for (const file of this.#files) file.close(cause);
  }

  /** Reads the source once for its checksum, by which both ends know a file again after a restart. */
  async #examine(
    file: string | Blob,
    givenName: unknown,
    level: number,
    signals: readonly (AbortSignal | undefined)[],
  ): Promise<[Source, name: string, sha256: Uint8Array]> {
    const signal = AbortSignal.any(signals.filter((one) => one !== undefined));
    try {
      const examined = await this.calls.shareOf(level).examining.during(signal, async () => {
        const source = await this.disk.openSource(file);
        try {
          const name = checkFileName(givenName ?? source.name);
          this.#checkSize(name, source.size);
          const sha256 = await readThrough(source, () => signal.throwIfAborted());
          if (sha256 === undefined) throw changed(name);
          return { source, name, sha256 };
        } finally {
          await source.close();
        }
      });
      signal.throwIfAborted();
      if (this.#closedBecause !== undefined) throw this.#closedBecause;
      return [examined.source, examined.name, examined.sha256];
    } catch (error) {
      const isCancelled = signal.aborted && error === signal.reason;
      throw asCallError(
        isCancelled ? new EsperantoError('cancelled', 'Sending the file was cancelled.', { cause: error }) : error,
      );
    }
  }

  #checkSize(name: string, size: number): void {
    const { fileBytes } = this.context.limits;
    if (size <= fileBytes) return;
    const message = `${quote(name)} has ${size} bytes, over the limit of ${fileBytes}. Raise limits.fileBytes at both ends.`;
    throw new EsperantoError('resource_exhausted', message);
  }

  /** Without a key, only a sending whose outcome nobody has been told yet is the same sending. */
  #find(record: FileRecord): OutgoingFile | undefined {
    const known = this.#latest.get(identityOf(record));
    if (record.key === '') return known?.record.told === false ? known : undefined;
    if (known === undefined || contentsOf(known.record) === contentsOf(record)) return known;
    const other = `${quote(known.record.name)} for ${known.record.to}`;
    throw invalid(`The key ${quote(record.key)} already names another file: ${other}. Give each a key of its own.`);
  }

  #add(record: FileRecord, expiresAtMs: number): OutgoingFile {
    // What comes from the state file has been admitted before.
    if (this.#files.size >= this.context.limits.keptCalls && record.expiresAt === 0) {
      const remedy = 'Raise limits.keptCalls, or shorten limits.keptMs.';
      throw new EsperantoError(
        'resource_exhausted',
        `${this.#files.size} files are being sent or remembered. ${remedy}`,
      );
    }
    const file = new OutgoingFile(this, record, expiresAtMs);
    this.#files.add(file);
    if (record.key !== '' || !record.told) this.#latest.set(identityOf(record), file);
    return file;
  }
}

function contentsOf({ to, name, sha256 }: FileRecord): string {
  return digestOf(to, name, platform.toText(sha256, 'hex'));
}

function identityOf(record: FileRecord): string {
  return record.key === '' ? contentsOf(record) : `key ${record.key}`;
}

export function checkPeer(reference: unknown): string {
  const to = addressOf(reference);
  const address = parseAddress(to);
  if (typeof to === 'string' && address.kind === 'device' && address.peer !== '') return to;
  throw invalid(`A file goes to one peer, and ${quote(to)} is none. Write it like hub@north/logs.`);
}

function checkFileName(name: unknown): string {
  if (typeof name === 'string' && name !== '' && name.length <= LONGEST_NAME && name.isWellFormed()) return name;
  throw invalid(`The file's name is ${quote(name)}. Give the option name, a text of 1 to ${LONGEST_NAME} characters.`);
}
