// `message Batch` of idl/pdu.proto. Transfers and receipts are the hot path, and are coded by hand.
import { platform } from '#platform';
import { create, fromBinary, type MessageInitShape, toBinary } from '@bufbuild/protobuf';
import { ByteReader, ByteWriter, MalformedError, unzigzag, zigzag } from '../base/bytes.js';
import { type Control, ControlSchema, Outcome } from './gen/pdu_pb.js';
import { decodeRoute, NO_BYTES, type Route, TAG, Tuple } from './tuple.js';

export type ControlPdu = Control['pdu'];
export type ControlInit = NonNullable<MessageInitShape<typeof ControlSchema>['pdu']>;

/** Why a tuple was refused, or why it waits. */
export interface Remark {
  readonly code: string;
  readonly message: string;
  /** The refusal is by the sender's mediator, and does not touch a copy that another has. */
  readonly atEntry?: boolean;
}

export interface Transfer<Payload> {
  readonly tuple: Payload;
  readonly expiresAtMs: number;
  readonly number: number;
  readonly restart: boolean;
  readonly mailbox: string;
  readonly note: Uint8Array;
  /** Set while the tuple's body is compressed. */
  readonly expandedBytes?: number | undefined;
  /** For how long after its arrival the sender expects the receipt, and so will ask for one that is lost. */
  readonly patienceMs?: number | undefined;
}

export interface Receipts {
  readonly outcome: Outcome;
  /** The first and last number of each run. */
  readonly runs: number[];
  readonly remark: Remark | undefined;
}

export interface BatchVisitor {
  transfer(transfer: Transfer<Tuple>): void;
  receipts(receipts: Receipts): void;
  control(encoded: Uint8Array): void;
  brief(reader: ByteReader): void;
  expandsUpTo(bytes: number): void;
}

export const BATCH = {
  transfer: (1 << 3) | 2,
  receipts: (2 << 3) | 2,
  control: (3 << 3) | 2,
  brief: (4 << 3) | 2,
  consumed: 5 << 3,
  expandsUpTo: 6 << 3,
} as const;
export const TRANSFER = {
  tuple: (1 << 3) | 2,
  expiresAt: (2 << 3) | 1,
  number: 3 << 3,
  restart: 4 << 3,
  mailbox: (5 << 3) | 2,
  note: (6 << 3) | 2,
  expandedBytes: 7 << 3,
} as const;
const RECEIPTS = {
  outcome: 1 << 3,
  runs: (2 << 3) | 2,
  code: (3 << 3) | 2,
  message: (4 << 3) | 2,
  atEntry: 5 << 3,
} as const;
const OUTCOMES = Object.values(Outcome).filter((outcome) => typeof outcome === 'number');

/** Its expiry, its number, and the tag and length of its tuple. */
const LEAST_TRANSFER_BYTES = 13;

/** With `repeated`, the tuple is left out because it is that of the transfer before. */
export function writeTransfer(writer: ByteWriter, transfer: Transfer<Uint8Array>, repeated: boolean): void {
  const { tuple } = transfer;
  const leastBytes = repeated ? 0 : tuple.length + LEAST_TRANSFER_BYTES;
  const begun = beginTransfer(writer, transfer, leastBytes);
  if (!repeated) writer.field(TRANSFER.tuple, tuple.length).raw(tuple);
  writer.end(begun, 0, leastBytes);
}

/** Writes all but the tuple's last `tailBytes`, which must follow the batch at once. `transfer.tuple` is its start. */
export function writeTransferHead(writer: ByteWriter, transfer: Transfer<Uint8Array>, tailBytes: number): void {
  const begun = beginTransfer(writer, transfer, tailBytes);
  const { tuple } = transfer;
  writer
    .field(TRANSFER.tuple, tuple.length + tailBytes)
    .raw(tuple)
    .end(begun, tailBytes, tailBytes);
}

function beginTransfer(writer: ByteWriter, transfer: Transfer<Uint8Array>, leastBytes: number): number {
  const { mailbox, note } = transfer;
  const begun = writer.byte(BATCH.transfer).begin(leastBytes);
  writer.byte(TRANSFER.expiresAt).double(transfer.expiresAtMs).field(TRANSFER.number, transfer.number);
  if (transfer.restart) writer.field(TRANSFER.restart, 1);
  if (mailbox !== '') writer.byte(TRANSFER.mailbox).string(mailbox);
  if (note.length > 0) writer.byte(TRANSFER.note).bytes(note);
  if (transfer.expandedBytes !== undefined) writer.field(TRANSFER.expandedBytes, transfer.expandedBytes);
  return begun;
}

export function writeReceipts(writer: ByteWriter, { outcome, runs, remark }: Receipts): void {
  if (outcome === Outcome.CONSUMED && remark === undefined && runs.length === 2 && runs[0] === runs[1])
    return void writer.byte(BATCH.consumed).varint(runs[0] ?? 0);
  const begun = writer.byte(BATCH.receipts).begin();
  const runsBegun = writer.byte(RECEIPTS.outcome).varint(outcome).byte(RECEIPTS.runs).begin();
  for (const bound of runs) writer.varint(bound);
  writer.end(runsBegun);
  if (remark !== undefined)
    writer.byte(RECEIPTS.code).string(remark.code).byte(RECEIPTS.message).string(remark.message);
  if (remark?.atEntry === true) writer.byte(RECEIPTS.atEntry).byte(1);
  writer.end(begun);
}

export function encodeControl(pdu: ControlInit): Uint8Array {
  return toBinary(ControlSchema, create(ControlSchema, { pdu }));
}

export function writeControl(writer: ByteWriter, encoded: Uint8Array): void {
  writer.byte(BATCH.control).bytes(encoded);
}

/** Throws a `MalformedError`, possibly after visiting the parts before the fault. */
export function readBatch(bytes: Uint8Array, visitor: BatchVisitor): void {
  const reader = new ByteReader(bytes);
  let previous: Tuple | undefined;
  while (!reader.done) {
    const tag = reader.varint();
    if (tag === BATCH.transfer) {
      const transfer = readTransfer(reader, previous);
      previous = transfer.tuple;
      visitor.transfer(transfer);
    } else if (tag === BATCH.receipts) visitor.receipts(readReceipts(reader));
    else if (tag === BATCH.brief) visitor.brief(reader);
    else if (tag === BATCH.consumed) {
      const number = reader.varint();
      visitor.receipts({ outcome: Outcome.CONSUMED, runs: [number, number], remark: undefined });
    } else if (tag === BATCH.expandsUpTo) visitor.expandsUpTo(reader.varint());
    else if (tag === BATCH.control) visitor.control(reader.bytes());
    else reader.skip(tag);
  }
}

function readTransfer(reader: ByteReader, previous: Tuple | undefined): Transfer<Tuple> {
  let tuple = previous;
  let expiresAtMs = 0;
  let number = 0;
  let restart = false;
  let mailbox = '';
  let note = NO_BYTES;
  let expandedBytes: number | undefined;
  for (const end = reader.enter(); reader.position < end;) {
    const tag = reader.varint();
    if (tag === TRANSFER.tuple) {
      const tupleEnd = reader.enter();
      tuple = new Tuple(reader.buffer, reader.position, tupleEnd, reader);
    } else if (tag === TRANSFER.expiresAt) expiresAtMs = reader.double();
    else if (tag === TRANSFER.number) number = reader.varint();
    else if (tag === TRANSFER.restart) restart = reader.varint() !== 0;
    else if (tag === TRANSFER.mailbox) mailbox = reader.string();
    else if (tag === TRANSFER.note) note = reader.bytes();
    else if (tag === TRANSFER.expandedBytes) expandedBytes = reader.varint() || undefined;
    else reader.skip(tag);
  }
  if (tuple === undefined || !Number.isFinite(expiresAtMs)) throw new MalformedError('a transfer is incomplete');
  return { tuple, expiresAtMs, number, restart, mailbox, note, expandedBytes };
}

function readReceipts(reader: ByteReader): Receipts {
  let outcome = Outcome.UNSPECIFIED;
  let [code, message, atEntry] = ['', '', false];
  const runs: number[] = [];
  for (const end = reader.enter(); reader.position < end;) {
    const tag = reader.varint();
    if (tag === RECEIPTS.outcome) outcome = OUTCOMES[reader.varint()] ?? Outcome.UNSPECIFIED;
    else if (tag === RECEIPTS.runs)
      for (const last = reader.enter(); reader.position < last;) runs.push(reader.varint());
    else if (tag === RECEIPTS.code) code = reader.string();
    else if (tag === RECEIPTS.message) message = reader.string();
    else if (tag === RECEIPTS.atEntry) atEntry = reader.varint() !== 0;
    else reader.skip(tag);
  }
  return { outcome, runs, remark: code === '' ? undefined : { code, message, ...(atEntry && { atEntry }) } };
}

export function decodeControl(bytes: Uint8Array): ControlPdu {
  try {
    return fromBinary(ControlSchema, bytes, { readUnknownFields: false }).pdu;
  } catch {
    throw new MalformedError('a control message does not parse');
  }
}

/** Where the parts of an encoded tuple are. */
interface Layout {
  readonly seq: number;
  /** The fields between the seq and the body. */
  readonly middle: Uint8Array;
  /** Where the body's length is written. */
  readonly lengthAt: number;
  readonly body: Uint8Array;
}

/** Returns nothing unless the route and seq come first and the body last. Only a later version's fields follow it. */
export function layoutOf(tuple: Uint8Array, tail: Uint8Array | undefined): Layout | undefined {
  const reader = new ByteReader(tuple);
  if (reader.varint() !== TAG.route) return undefined;
  reader.position = reader.enter();
  if (reader.varint() !== TAG.seq) return undefined;
  const seq = reader.varint();
  for (const middleAt = reader.position; !reader.done;) {
    const tag = reader.varint();
    const lengthAt = reader.position;
    if (tag !== TAG.body) reader.skip(tag);
    else if (reader.varint() !== tuple.length - reader.position + (tail?.length ?? 0)) return undefined;
    else {
      const body = tail ?? tuple.subarray(reader.position);
      return { seq, middle: tuple.subarray(middleAt, lengthAt - 1), lengthAt, body };
    }
  }
  return undefined;
}

/** For tuples that are put together again, which may happen while a batch is being written. */
const tupleWriter = new ByteWriter();

export function withBody(tuple: Uint8Array, { lengthAt }: Layout, body: Uint8Array): Uint8Array {
  return tupleWriter.raw(tuple.subarray(0, lengthAt)).bytes(body).finish();
}

/** A transfer that is about to be written. */
export interface RoutedTransfer extends Transfer<Uint8Array> {
  /** That of its tuple. */
  readonly route: Route;
}

const BRIEF = { route: 1, seq: 2, middle: 4, note: 8, patience: 16, expandedBytes: 32, restart: 64 } as const;
const ALIASES = 64;
const ALIASED_BYTES = { route: 512, others: 256 } as const;
const PATIENCE_UNIT_MS = 4;
/** A change in the seq or the expiry must be exact when doubled. */
const LARGEST_BRIEF_NUMBER = 2 ** 51;

/** What both ends remember of the last brief with one alias. */
export class Alias {
  seq = 0;
  expiresAtMs = 0;
  middle = NO_BYTES;
  note = NO_BYTES;
  /** At the sender: how much longer than a round trip the receipts of lone transfers have lately taken. */
  receiptMs = Infinity;

  constructor(
    readonly number: number,
    readonly route: Route,
  ) {}

  /** That of replies changes with each, but seldom in length. */
  remember(middle: Uint8Array): void {
    if (middle.length === this.middle.length) this.middle.set(middle);
    else this.middle = remembered(middle);
  }
}

function remembered(bytes: Uint8Array): Uint8Array {
  return bytes.length > ALIASED_BYTES.others ? NO_BYTES : new Uint8Array(bytes);
}

/** The aliases of one channel in one direction, and the brief form of transfers that idl/pdu.proto describes. */
export class Aliases {
  readonly #byNumber: Alias[] = [];
  readonly #byRoute = new Map<Route, Alias>();
  #given = 0;
  #lastTransfer = 0;

  static canWrite({ route, expiresAtMs, mailbox }: RoutedTransfer, { seq }: Layout): boolean {
    const isExact = Math.max(seq, Math.abs(expiresAtMs)) < LARGEST_BRIEF_NUMBER;
    return isExact && mailbox === '' && route.bytes.length <= ALIASED_BYTES.route;
  }

  find(route: Route): Alias | undefined {
    return this.#byRoute.get(route);
  }

  write(writer: ByteWriter, transfer: RoutedTransfer, { seq, middle, body }: Layout, patienceMs: number): void {
    const { route, number, note, expandedBytes } = transfer;
    const known = this.find(route);
    const alias = known ?? this.#give(route);
    const flags =
      (known === undefined ? BRIEF.route : 0) |
      (seq === alias.seq + 1 ? 0 : BRIEF.seq) |
      (platform.isEqual(middle, alias.middle) ? 0 : BRIEF.middle) |
      (platform.isEqual(note, alias.note) ? 0 : BRIEF.note) |
      (patienceMs > 0 ? BRIEF.patience : 0) |
      (expandedBytes === undefined ? 0 : BRIEF.expandedBytes) |
      (transfer.restart ? BRIEF.restart : 0);
    // Rounded down, so that no lease grows.
    const expiresAtMs = Math.floor(transfer.expiresAtMs);
    const begun = writer.byte(BATCH.brief).begin();
    writer
      .byte(flags)
      .byte(alias.number)
      .varint(number - this.#lastTransfer);
    if (flags & BRIEF.route) writer.bytes(route.bytes);
    writer.varint(zigzag(expiresAtMs - alias.expiresAtMs));
    if (flags & BRIEF.seq) writer.varint(zigzag(seq - alias.seq));
    if (flags & BRIEF.middle) writer.bytes(middle);
    if (flags & BRIEF.note) writer.bytes(note);
    if (flags & BRIEF.patience) writer.varint(Math.floor(patienceMs / PATIENCE_UNIT_MS));
    if (expandedBytes !== undefined) writer.varint(expandedBytes);
    writer.raw(body).end(begun);
    if (flags & BRIEF.middle) alias.remember(middle);
    if (flags & BRIEF.note) alias.note = remembered(note);
    alias.seq = seq;
    alias.expiresAtMs = expiresAtMs;
    this.#lastTransfer = number;
  }

  read(reader: ByteReader): Transfer<Tuple> {
    const end = reader.enter();
    const flags = reader.byte();
    const aliasNumber = reader.byte();
    const number = (this.#lastTransfer += reader.varint());
    if (flags & BRIEF.route) {
      const route = reader.bytes();
      if (aliasNumber >= ALIASES || route.length > ALIASED_BYTES.route)
        throw new MalformedError('an alias is too large');
      this.#byNumber[aliasNumber] = new Alias(aliasNumber, decodeRoute(route));
    }
    const alias = this.#byNumber[aliasNumber];
    if (alias === undefined) throw new MalformedError('a transfer has an alias that was never given');
    const expiresAtMs = (alias.expiresAtMs += unzigzag(reader.varint()));
    const seq = (alias.seq += flags & BRIEF.seq ? unzigzag(reader.varint()) : 1);
    const middle = flags & BRIEF.middle ? reader.bytes() : alias.middle;
    const note = flags & BRIEF.note ? reader.bytes() : alias.note;
    const patienceMs = flags & BRIEF.patience ? reader.varint() * PATIENCE_UNIT_MS : undefined;
    const expandedBytes = (flags & BRIEF.expandedBytes && reader.varint()) || undefined;
    if (reader.position > end || seq < 1 || !Number.isSafeInteger(seq + number))
      throw new MalformedError('a brief transfer is out of bounds');
    if (flags & BRIEF.middle) alias.remember(middle);
    if (flags & BRIEF.note) alias.note = remembered(note);
    const body = reader.raw(end - reader.position);
    const routeEnd = tupleWriter.byte(TAG.route).bytes(alias.route.bytes).length;
    const bytes = tupleWriter.byte(TAG.seq).varint(seq).raw(middle).byte(TAG.body).bytes(body).finish();
    const tuple = new Tuple(bytes, 0, bytes.length, new ByteReader(bytes, routeEnd), alias.route);
    const restart = (flags & BRIEF.restart) !== 0;
    return { tuple, expiresAtMs, number, restart, mailbox: '', note, expandedBytes, patienceMs };
  }

  /** The oldest alias makes way. */
  #give(route: Route): Alias {
    const alias = new Alias(this.#given++ % ALIASES, route);
    const former = this.#byNumber[alias.number];
    if (former !== undefined) this.#byRoute.delete(former.route);
    this.#byRoute.set(route, (this.#byNumber[alias.number] = alias));
    return alias;
  }
}
