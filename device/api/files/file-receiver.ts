import { platform } from '#platform';
import { fromBinary } from '@bufbuild/protobuf';
import { type Closable, closable } from '../../../shared/base/closable.js';
import { Deadlines } from '../../../shared/base/clock.js';
import { MultiMap, type RangeSet } from '../../../shared/base/collections.js';
import { invalid, quote } from '../../../shared/base/errors.js';
import { checkOptionNames } from '../../../shared/base/spelling.js';
import { checkName, isThrowawayId } from '../../../shared/protocol/address.js';
import { type FileNote, FileNoteSchema, FileStage } from '../../../shared/protocol/gen/records_pb.js';
import { MARK_GRACE_MS } from '../../../shared/protocol/intake.js';
import type { Context } from '../../core/context.js';
import { checkHandler } from '../../core/events.js';
import { type Call, UNFINISHED } from '../../core/handlers.js';
import { checkListener } from '../call-options.js';
import type { DeviceParts } from '../parts.js';
import { alreadyServed, serve } from '../roles.js';
import { bytesIn, digestOf, type FileHandlers, Files, type Offer, PIECE_BYTES, piecesIn } from './contract.js';
import type { Disk, Folder } from './disk.js';
import { IncomingFile, type IncomingHost, Refusal } from './incoming-file.js';
import { safeName } from './names.js';
import { type FileProgress, tellProgress } from './outgoing-file.js';

const UNFINISHED_FILES_PER_SENDER = 1024;
/** Far more than the longest names and lists of a note take. */
const NOTE_BYTES = 64 * 1024;

export interface ReceiveFilesOptions {
  /** Where files are put. It is created if need be. */
  directory: string;
  onProgress?: (progress: FileProgress & { readonly from: string }) => unknown;
}

export interface ReceivedFile {
  /** In the directory. It ends in `name`, or if another file had that, in a numbered form of it. */
  readonly path: string;
  /** The sender's name for it, made safe. */
  readonly name: string;
  readonly size: number;
  /** In hexadecimal. */
  readonly sha256: string;
}

export type FileCall = Pick<Call, 'id' | 'from' | 'key' | 'signal' | 'redelivered'>;
export type FileHandler = (file: ReceivedFile, call: FileCall) => unknown;

export interface FileServer extends Closable {
  /** Such as `hub@north/logs`. */
  readonly address: string;
  /** Handlers that are running finish. Unfinished files wait in the directory until the peer receives again. */
  close(): Promise<void>;
}

export type FileReceiving = (
  device: { parts: DeviceParts; receivers: Map<string, FileReceiver> },
  ...given: [peer: string, options: ReceiveFilesOptions, handler: FileHandler]
) => Promise<FileServer>;

/** For the environment to give, so that the build for a platform without directories holds none of this. */
export function receivingOn(disk: Disk): FileReceiving {
  return (device, ...given) => FileReceiver.start({ ...device, disk }, ...given);
}

/** Puts the files for one peer together in a directory, and hands each to the handler. */
export class FileReceiver implements IncomingHost {
  readonly context: Context;
  readonly folder: Folder;
  readonly #parts: DeviceParts;
  readonly #handler: FileHandler;
  readonly #onProgress: ReceiveFilesOptions['onProgress'];
  /** Starts the name of each working file, so that receivers can share a directory. */
  readonly #prefix: string;
  readonly #files = new Map<string, IncomingFile>();
  /** By sender. */
  readonly #unfinished = new MultiMap<string, IncomingFile>();
  readonly #expiries: Deadlines<IncomingFile>;
  #isClosed = false;

  /** `receivers` holds those of the device that are open, and those that are still finishing, by peer. */
  static async start(
    { parts, disk, receivers }: { parts: DeviceParts; disk: Disk; receivers: Map<string, FileReceiver> },
    peer: string,
    options: ReceiveFilesOptions,
    handler: FileHandler,
  ): Promise<FileServer> {
    checkName(peer, "The peer's name");
    checkOptionNames(options, ['directory', 'onProgress'], 'receiveFiles');
    const { directory } = options;
    if (typeof directory !== 'string' || directory === '' || directory.includes('\0'))
      throw invalid(`directory is ${quote(directory)}. Give the path at which to put the files.`);
    checkHandler(handler, 'receiveFiles');
    checkListener(options.onProgress, 'onProgress');
    parts.operations.checkOpen();

    const receiver = new FileReceiver(parts, await disk.openFolder(directory), peer, options, handler);
    const earlier = receivers.get(peer);
    if (earlier?.isClosed === false || parts.inbox.isServed(peer)) throw alreadyServed(`${parts.context.id}/${peer}`);
    receivers.set(peer, receiver);
    const server = await receiver.#serve(peer, earlier).catch((error: unknown) => {
      receiver.close();
      throw error;
    });
    return {
      address: server.address,
      ...closable(() => {
        receiver.close();
        return server.close();
      }),
    };
  }

  private constructor(
    parts: DeviceParts,
    folder: Folder,
    peer: string,
    { onProgress }: ReceiveFilesOptions,
    handler: FileHandler,
  ) {
    this.context = parts.context;
    this.folder = folder;
    this.#parts = parts;
    this.#handler = handler;
    this.#onProgress = onProgress;
    this.#prefix = `${digestOf(parts.context.id, peer).slice(0, 12)}-`;
    this.#expiries = new Deadlines(parts.context.clock, (file) => file.expire());
  }

  get isClosed(): boolean {
    return this.#isClosed || this.#parts.handlers.isStopped;
  }

  close(): void {
    this.#isClosed = true;
    this.#expiries.clear();
  }

  checkRoomFor(file: IncomingFile): void {
    const { from } = file.note;
    if (this.#unfinished.get(from).size >= UNFINISHED_FILES_PER_SENDER) {
      const remedy = 'Finish or cancel some, or wait for their leases to end.';
      throw new Refusal(`${this.context.id} has ${UNFINISHED_FILES_PER_SENDER} unfinished files of ${from}. ${remedy}`);
    }
    this.#unfinished.add(from, file);
  }

  progressed({ from, name, size }: FileNote, pieces: RangeSet): void {
    if (this.#onProgress !== undefined)
      tellProgress(this.#onProgress, { from, name: safeName(name), bytes: bytesIn(pieces, size), size });
  }

  handle(note: FileNote, call: Pick<Call, 'id' | 'redelivered'>, record: () => Promise<void>): Promise<void> {
    const { path, name, size, sha256, from, key } = note;
    const file = { path, name: safeName(name), size, sha256: platform.toText(sha256, 'hex') };
    return this.#parts.handlers.track(async (signal) => {
      try {
        if ((await this.#handler(file, { ...call, from, key: key || undefined, signal })) === UNFINISHED) return;
      } catch (error) {
        if (!signal.aborted) this.report(note, call.id, error);
      }
      if (!signal.aborted) await record();
    });
  }

  report({ from }: FileNote, id: string, error: unknown): void {
    this.context.emit('handlerError', { id, from, method: 'receiveFiles', error });
  }

  settled(file: IncomingFile): void {
    const { stage, from } = file.note;
    if (stage === FileStage.UNSPECIFIED) this.#unfinished.delete(from, file);
    if (file.isBlank) this.#files.delete(file.id);
    if (file.isBlank || this.isClosed) this.#expiries.delete(file);
    else if (stage !== FileStage.PLACED) this.#expiries.set(file, file.expiresAtMs);
  }

  async #serve(peer: string, earlier: FileReceiver | undefined): Promise<FileServer> {
    if (earlier !== undefined) for (const file of earlier.#files.values()) while (!file.isIdle) await file.whenIdle();
    await this.#restore();
    return serve(this.#parts, Files, peer, this.#handlers(), { concurrency: Infinity });
  }

  #handlers(): FileHandlers {
    return {
      $piece: async ({ file: offer, index, bytes }, call) => {
        const length = Math.min(PIECE_BYTES, offer.size - index * PIECE_BYTES);
        if (index >= piecesIn(offer.size) || bytes.length !== length)
          throw invalid(`A piece of ${bytes.length} bytes is not piece ${index} of a file of ${offer.size}.`);
        platform.passedThrough(bytes.length);
        await this.#fileFor(offer, call).take({ kind: 'piece', index, bytes, ...this.#termsOf(offer, call) });
      },
      $ask: async ({ file: offer }, call) => {
        const file = this.#fileFor(offer, call);
        await file.take({ kind: 'ask', ...this.#termsOf(offer, call) });
        return file.answerFor(offer);
      },
      $cancel: async ({ file: offer }, call) => {
        await this.#fileFor(offer, call).take({ kind: 'cancel', ...this.#termsOf(offer, call) });
      },
    };
  }

  /** Pieces that are still on their way at the end of the lease must find the file known, or they would begin it anew. */
  #termsOf(offer: Offer, { age }: Call): { offer: Offer; expiresAtMs: number } {
    const { clock, limits } = this.context;
    const leftMs = Math.max(0, Math.min(offer.leaseMs - age, limits.leaseMs)) || 0;
    return { offer, expiresAtMs: clock.now() + leftMs + MARK_GRACE_MS };
  }

  #fileFor(offer: Offer, { from }: Call): IncomingFile {
    const { name, size, sha256, key } = offer;
    if (!Number.isSafeInteger(size) || size < 0) throw invalid(`A file cannot have ${size} bytes.`);
    // Each run of a shell tool has a new id, and should still go on from the last. Credentials never name such an id.
    const sender = isThrowawayId(from) && !this.context.isInRealm ? '' : from;
    const id = this.#prefix + digestOf(sender, key, name, size, platform.toText(sha256, 'hex'));
    const file = this.#files.get(id) ?? new IncomingFile(this, id, IncomingFile.noteFor(from, offer));
    this.#files.set(id, file);
    return file;
  }

  /** Reads the notes of earlier receivers, and deletes the working files that a crash has left without a use. */
  async #restore(): Promise<void> {
    const { clock, limits } = this.context;
    const names = (await this.folder.list()).filter((name) => name.startsWith(this.#prefix));
    const buffer = platform.allocateUnpooled(NOTE_BYTES);
    for (const name of names.filter((one) => one.endsWith('.note'))) {
      const note = parseNote(new Uint8Array(buffer.subarray(0, await this.folder.read(name, 0, buffer))));
      if (note === undefined) continue;
      const file = new IncomingFile(this, name.slice(0, -'.note'.length), note);
      const longestMs = Math.max(limits.leaseMs, limits.keptMs) + MARK_GRACE_MS;
      file.expiresAtMs = clock.now() + Math.min(note.expiresAt - clock.wall(), longestMs);
      this.#files.set(file.id, file);
    }
    for (const name of names) {
      const [id = '', ...kinds] = name.split('.');
      const stage = this.#files.get(id)?.note.stage;
      const isUsed =
        stage !== undefined && kinds.length === 1 && (kinds[0] === 'note' || stage !== FileStage.UNSPECIFIED);
      if (!isUsed) await this.folder.remove(name);
    }
    for (const file of this.#files.values()) {
      if (file.note.stage !== FileStage.UNSPECIFIED) this.#unfinished.add(file.note.from, file);
      file.restore();
    }
  }
}

function parseNote(bytes: Uint8Array): FileNote | undefined {
  try {
    const note = fromBinary(FileNoteSchema, bytes);
    return note.sha256.length === 32 && Number.isSafeInteger(note.size) && note.size >= 0 ? note : undefined;
  } catch {
    return undefined;
  }
}
