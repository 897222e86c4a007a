import { create, fromBinary, type MessageInitShape, toBinary } from '@bufbuild/protobuf';
import { ByteReader, type ByteWriter, MalformedError } from '../base/bytes.js';
import { type Control, ControlSchema, Outcome } from './gen/pdu_pb.js';
import { NO_BYTES, Tuple } from './tuple.js';

// `message Batch` of idl/pdu.proto. Transfers and receipts are the hot path, and are coded by hand.

/** The version of this protocol, as greetings carry it. */
export const PDU_VERSION = 1;
/** The code with which a mediator closes the connection of a process that another has replaced. */
export const SUPERSEDED = 'superseded';
/** The code for an event that a link filter stops. As a reply, it takes the device out of the roll call. */
export const KEPT_BACK = 'kept_back';
/** With `PASSED`: the receiver could not run this one-way call, and a reply tells its sender why. */
export const UNHANDLED: Remark = { code: 'unhandled', message: 'Its receiver could not run it.' };
/** With `PASSED`: the event was for a process that has ended. */
export const UNCLAIMED: Remark = { code: 'unclaimed', message: 'The process that had subscribed to it has ended.' };
/** Of the addresses in one list of standbys, neighbours or places to go to. */
export const MOST_ALTERNATIVES = 8;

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
  control(pdu: ControlPdu): void;
}

export const BATCH = { transfer: (1 << 3) | 2, receipts: (2 << 3) | 2, control: (3 << 3) | 2 } as const;
export const TRANSFER = {
  tuple: (1 << 3) | 2,
  expiresAt: (2 << 3) | 1,
  number: 3 << 3,
  restart: 4 << 3,
  mailbox: (5 << 3) | 2,
  note: (6 << 3) | 2,
} as const;
const RECEIPTS = {
  outcome: 1 << 3,
  runs: (2 << 3) | 2,
  code: (3 << 3) | 2,
  message: (4 << 3) | 2,
  atEntry: 5 << 3,
} as const;
const OUTCOMES = Object.values(Outcome).filter((outcome) => typeof outcome === 'number');

/** With `repeated`, the tuple is left out because it is that of the transfer before. */
export function writeTransfer(writer: ByteWriter, transfer: Transfer<Uint8Array>, repeated: boolean): void {
  const begun = beginTransfer(writer, transfer);
  if (!repeated) writer.byte(TRANSFER.tuple).bytes(transfer.tuple);
  writer.end(begun);
}

/** Writes all but the tuple's last `tailBytes`, which must follow the batch at once. `transfer.tuple` is its start. */
export function writeTransferHead(writer: ByteWriter, transfer: Transfer<Uint8Array>, tailBytes: number): void {
  const begun = beginTransfer(writer, transfer);
  const { tuple } = transfer;
  writer
    .byte(TRANSFER.tuple)
    .varint(tuple.length + tailBytes)
    .raw(tuple)
    .end(begun, tailBytes);
}

function beginTransfer(writer: ByteWriter, transfer: Transfer<Uint8Array>): number {
  const { mailbox, note } = transfer;
  const begun = writer.byte(BATCH.transfer).begin();
  writer.byte(TRANSFER.expiresAt).double(transfer.expiresAtMs).byte(TRANSFER.number).varint(transfer.number);
  if (transfer.restart) writer.byte(TRANSFER.restart).byte(1);
  if (mailbox !== '') writer.byte(TRANSFER.mailbox).string(mailbox);
  if (note.length > 0) writer.byte(TRANSFER.note).bytes(note);
  return begun;
}

export function writeReceipts(writer: ByteWriter, { outcome, runs, remark }: Receipts): void {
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
    else if (tag === BATCH.control) visitor.control(decodeControl(reader.bytes()));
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
  for (const end = reader.enter(); reader.position < end;) {
    const tag = reader.varint();
    if (tag === TRANSFER.tuple) {
      const tupleEnd = reader.enter();
      tuple = new Tuple(reader.buffer, reader.position, tupleEnd);
      reader.position = tupleEnd;
    } else if (tag === TRANSFER.expiresAt) expiresAtMs = reader.double();
    else if (tag === TRANSFER.number) number = reader.varint();
    else if (tag === TRANSFER.restart) restart = reader.varint() !== 0;
    else if (tag === TRANSFER.mailbox) mailbox = reader.string();
    else if (tag === TRANSFER.note) note = reader.bytes();
    else reader.skip(tag);
  }
  if (tuple === undefined || !Number.isFinite(expiresAtMs)) throw new MalformedError('a transfer is incomplete');
  return { tuple, expiresAtMs, number, restart, mailbox, note };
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

function decodeControl(bytes: Uint8Array): ControlPdu {
  try {
    return fromBinary(ControlSchema, bytes, { readUnknownFields: false }).pdu;
  } catch {
    throw new MalformedError('a control message does not parse');
  }
}
