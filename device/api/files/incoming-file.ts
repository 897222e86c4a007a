import { platform } from '#platform';
import { create, toBinary } from '@bufbuild/protobuf';
import type { Scheduled } from '../../../shared/base/clock.js';
import { RangeSet } from '../../../shared/base/collections.js';
import { EsperantoError, quote } from '../../../shared/base/errors.js';
import { type FileNote, FileNoteSchema, FileStage } from '../../../shared/protocol/gen/records_pb.js';
import type { Context } from '../../core/context.js';
import type { Call } from '../../core/handlers.js';
import { type Answer, countOf, digestOf, type Offer, PIECE_BYTES, piecesIn } from './contract.js';
import type { Folder } from './disk.js';
import { namesFor, safeName } from './names.js';
import { readThrough } from './source.js';

/** Of each kind, for one file. */
const REMEMBERED_SENDINGS = 256;
const ANSWERED_RUNS = 256;

export interface IncomingHost {
  readonly context: Context;
  readonly folder: Folder;
  /** What is whole now waits for the next receiver on this directory. */
  readonly isClosed: boolean;
  /** Throws if its sender may begin no further file. */
  checkRoomFor(file: IncomingFile): void;
  progressed(note: FileNote, pieces: RangeSet): void;
  /** Runs the handler, and then `record`, unless the device has closed under it. */
  handle(note: FileNote, call: Pick<Call, 'id' | 'redelivered'>, record: () => Promise<void>): Promise<void>;
  report(note: FileNote, id: string, error: unknown): void;
  /** It has nothing more to do for now. */
  settled(file: IncomingFile): void;
}

export type Step = { readonly offer: Offer; readonly expiresAtMs: number } & (
  { readonly kind: 'piece'; readonly index: number; readonly bytes: Uint8Array } | { readonly kind: 'ask' | 'cancel' }
);

type Turn = Step & { readonly done: () => void };

/**
 * What a receiver has of one file from one sender. `ID.part` holds its pieces, `ID.have` a byte for each piece that is
 * durable, and `ID.note` what it is and how far it got. Steps are taken one at a time, in the order of their calls.
 */
export class IncomingFile implements Scheduled {
  dueAtMs = 0;
  heapIndex = -1;
  /** When all that is known of it may be forgotten. */
  expiresAtMs = -Infinity;
  readonly id: string;
  readonly note: FileNote;
  readonly #host: IncomingHost;
  readonly #turns: Turn[] = [];
  /** The sendings that failed or were cancelled, whose further pieces are dropped. */
  readonly #refusals = new Map<string, EsperantoError>();
  #pieces = new RangeSet();
  #work: Promise<void> = Promise.resolve();
  #jobs = 0;

  constructor(host: IncomingHost, id: string, note: FileNote) {
    this.#host = host;
    this.id = id;
    this.note = note;
  }

  static noteFor(from: string, { name, size, sha256, key }: Offer): FileNote {
    return create(FileNoteSchema, { from, name, size, sha256, key });
  }

  get isIdle(): boolean {
    return this.#jobs === 0;
  }

  /** Whether there is nothing to remember of it. */
  get isBlank(): boolean {
    const { stage, delivered } = this.note;
    return stage === FileStage.UNSPECIFIED && delivered.length === 0 && this.#refusals.size === 0;
  }

  /** Resolves when the step has been taken. A piece is then durable. */
  take(step: Step): Promise<void> {
    // A late copy must not fill its lane's window for as long as the handler runs.
    const isPlaced = this.note.stage === FileStage.PLACED && this.note.sendings.includes(step.offer.sending);
    if (isPlaced && step.kind === 'piece') return Promise.resolve();
    return new Promise((done) => {
      this.#turns.push({ ...step, done });
      this.#inTurn(() => this.#takeTurns());
    });
  }

  answerFor({ sending }: Offer): Answer {
    const refusal = this.#refusals.get(sending);
    const state = this.#isDelivered(sending) ? 'delivered' : refusal === undefined ? 'unfinished' : 'failed';
    const runs = state === 'unfinished' ? this.#pieces.bounds.slice(0, 2 * ANSWERED_RUNS) : [];
    return { state, runs, code: refusal?.code ?? '', message: refusal?.message ?? '' };
  }

  /** Goes on from what an earlier receiver left. */
  restore(): void {
    this.#inTurn(async () => {
      if (this.note.stage === FileStage.UNSPECIFIED) return;
      const marks = new Uint8Array(piecesIn(this.note.size));
      await this.#host.folder.read(`${this.id}.have`, 0, marks);
      for (const [index, mark] of marks.entries()) if (mark === 1) this.#pieces.add(index);
      await this.#deliverIfWhole();
    });
  }

  /** Removes all trace of it, unless a step has renewed its lease by then. */
  expire(): void {
    this.#inTurn(async () => {
      if (this.expiresAtMs > this.#host.context.clock.now() || this.note.stage === FileStage.PLACED) return;
      this.note.delivered = [];
      this.#refusals.clear();
      await this.#discard();
    });
  }

  /** Resolves once the steps taken so far have ended. */
  whenIdle(): Promise<void> {
    return this.#work;
  }

  #inTurn(job: () => Promise<void>): void {
    this.#jobs++;
    this.#work = this.#work
      .then(job)
      .catch((error: unknown) => this.#fail(error, []))
      .then(() => void (--this.#jobs === 0 && this.#host.settled(this)));
  }

  /** Takes the next step, or all the pieces of one sending that are next, which then share their syncs. */
  async #takeTurns(): Promise<void> {
    const [first] = this.#turns;
    if (first === undefined) return;
    const { sending } = first.offer;
    const isAlike = ({ kind, offer }: Turn): boolean => kind === 'piece' && offer.sending === sending;
    const end = this.#turns.findIndex((turn) => !isAlike(turn));
    const turns = this.#turns.splice(0, end < 0 ? this.#turns.length : Math.max(1, end));
    try {
      if (this.#isDelivered(sending) || this.#refusals.has(sending)) return;
      if (first.kind === 'cancel') return await this.#cancel(first);
      await this.#admit(first);
      await this.#write(turns);
    } catch (error) {
      await this.#fail(error, [sending]);
    } finally {
      for (const { done } of turns) done();
    }
    await this.#deliverIfWhole();
  }

  #isDelivered(sending: string): boolean {
    const { delivered, key } = this.note;
    return key === '' ? delivered.includes(sending) : delivered.length > 0;
  }

  /** Any sending of the same bytes under the same name goes on with what an earlier one left unfinished. */
  async #admit({ kind, offer: { sending }, expiresAtMs }: Step): Promise<void> {
    const { note } = this;
    this.expiresAtMs = Math.max(this.expiresAtMs, expiresAtMs);
    if (note.sendings.includes(sending)) return;
    if (note.stage === FileStage.UNSPECIFIED) {
      await this.#checkRoom();
      if (kind === 'ask') return;
      await this.#removeParts();
      note.stage = FileStage.ARRIVING;
    }
    note.sendings = [...note.sendings, sending].slice(-REMEMBERED_SENDINGS);
    await this.#saveNote();
  }

  async #checkRoom(): Promise<void> {
    const { context, folder } = this.#host;
    const { name, size } = this.note;
    if (size > context.limits.fileBytes) {
      const remedy = 'Raise limits.fileBytes there.';
      throw new Refusal(`${context.id} takes files of up to ${context.limits.fileBytes} bytes, not ${size}. ${remedy}`);
    }
    this.#host.checkRoomFor(this);
    const freeBytes = await folder.freeBytes();
    if (size <= freeBytes) return;
    const figures = `${quote(name)} has ${size} bytes, and ${freeBytes} are free`;
    throw new Refusal(`The disk of ${context.id} is too full: ${figures}. Make room there, and send it again.`);
  }

  /** A mark is written only once its piece is durable, and the mediator lets go of a piece only once its mark is. */
  async #write(turns: readonly Turn[]): Promise<void> {
    const { folder } = this.#host;
    const pieces = turns.flatMap((turn) => (turn.kind === 'piece' && !this.#pieces.has(turn.index) ? turn : []));
    if (pieces.length === 0) return;
    const runs = [...new RangeSet(pieces.flatMap(({ index }) => [index, index]))];
    await folder.write(
      `${this.id}.part`,
      pieces.map(({ index, bytes }) => ({ offset: index * PIECE_BYTES, bytes })),
    );
    await folder.write(
      `${this.id}.have`,
      runs.map(([first, last]) => ({ offset: first, bytes: new Uint8Array(last - first + 1).fill(1) })),
    );
    for (const [first, last] of runs) this.#pieces.add(first, last);
    this.#host.progressed(this.note, this.#pieces);
  }

  async #deliverIfWhole(): Promise<void> {
    const { note } = this;
    const redelivered = note.stage === FileStage.PLACED;
    if (this.#host.isClosed || !(redelivered || countOf(this.#pieces) === piecesIn(note.size))) return;
    if (!redelivered) await this.#place();
    // A file that is in the directory has arrived, whatever the disk does next.
    await this.#saveNote()
      .then(() => this.#removeParts())
      .catch((error: unknown) => this.#host.report(note, this.#publicId, error));
    await this.#host.handle(note, { id: this.#publicId, redelivered }, () => this.#recordDelivery());
  }

  async #recordDelivery(): Promise<void> {
    const { note } = this;
    const { clock, limits } = this.#host.context;
    if (note.key !== '') this.expiresAtMs = Math.max(this.expiresAtMs, clock.now() + limits.keptMs);
    note.delivered = [...note.delivered, ...note.sendings].slice(-REMEMBERED_SENDINGS);
    await this.#discard();
  }

  get #publicId(): string {
    return digestOf(this.id, this.note.sendings[0] ?? '');
  }

  /** The checksum is taken from the disk, so it also vouches for what earlier processes wrote. */
  async #place(): Promise<void> {
    const { folder, context } = this.#host;
    const { note } = this;
    const part = `${this.id}.part`;
    const read = async (offset: number, into: Uint8Array): Promise<boolean> =>
      (await folder.read(part, offset, into)) === into.length;
    const sha256 = await readThrough({ size: note.size, read }, () => {});
    if (sha256 === undefined || !platform.isEqual(sha256, note.sha256))
      throw new Refusal(`What ${context.id} has of it does not match its checksum. Send it again.`, 'data_loss');
    for (const name of namesFor(safeName(note.name), this.#publicId)) {
      const path = await folder.publish(part, name);
      if (path === undefined) continue;
      return void Object.assign(note, { path, stage: FileStage.PLACED });
    }
    throw new Refusal(`${context.id} has no free name for it. Move some files away there.`, 'already_exists');
  }

  async #cancel({ offer: { sending }, expiresAtMs }: Step): Promise<void> {
    this.expiresAtMs = Math.max(this.expiresAtMs, expiresAtMs);
    this.#refuse([sending], new EsperantoError('cancelled', 'It was cancelled.'));
    if (this.note.stage === FileStage.ARRIVING && this.note.sendings.at(-1) === sending) await this.#discard();
  }

  /** What has arrived is deleted: on a full disk, it would keep other files out until its lease ended. */
  async #fail(error: unknown, sendings: readonly string[]): Promise<void> {
    this.#host.report(this.note, this.#publicId, error);
    if (this.note.stage === FileStage.PLACED) return;
    this.#refuse([...this.note.sendings, ...sendings], this.#forSender(error));
    await this.#discard().catch(() => {});
  }

  #refuse(sendings: readonly string[], error: EsperantoError): void {
    for (const sending of sendings) this.#refusals.set(sending, error);
    for (const sending of [...this.#refusals.keys()].slice(0, -REMEMBERED_SENDINGS)) this.#refusals.delete(sending);
  }

  /** The disk's own errors name paths, which are not the sender's business. */
  #forSender(error: unknown): EsperantoError {
    const { id } = this.#host.context;
    if (error instanceof Refusal) return error;
    if (error instanceof EsperantoError && error.code === 'resource_exhausted')
      return new EsperantoError(error.code, `The disk of ${id} is full. Make room there, and send it again.`);
    return new EsperantoError('unavailable', `${id} cannot store it. Its "handlerError" event has the cause.`);
  }

  /** Leaves at most a note of the sendings that were delivered. */
  async #discard(): Promise<void> {
    const { note } = this;
    Object.assign(note, { stage: FileStage.UNSPECIFIED, sendings: [], path: '' });
    this.#pieces = new RangeSet();
    await this.#removeParts();
    await (note.delivered.length > 0 ? this.#saveNote() : this.#host.folder.remove(`${this.id}.note`));
  }

  async #removeParts(): Promise<void> {
    for (const kind of ['have', 'part']) await this.#host.folder.remove(`${this.id}.${kind}`);
  }

  #saveNote(): Promise<void> {
    const { context, folder } = this.#host;
    this.note.expiresAt = context.clock.wall() + this.expiresAtMs - context.clock.now();
    return folder.replace(`${this.id}.note`, toBinary(FileNoteSchema, this.note));
  }
}

/** An error that was written for the sender. */
export class Refusal extends EsperantoError {
  constructor(message: string, code = 'resource_exhausted') {
    super(code, message);
  }
}
