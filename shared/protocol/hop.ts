import { create, fromBinary, type MessageInitShape, toBinary } from '@bufbuild/protobuf';
import { ByteReader, ByteWriter, MalformedError } from '../base/bytes.js';
import type { Clock, Timer } from '../base/clock.js';
import { SeqMap } from '../base/collections.js';
import { EsperantoError } from '../base/errors.js';
import type { Identity } from '../base/identity.js';
import { CONTROL_CHANNEL, firstChannelOf, LEVELS, type Pipe } from '../base/pipe.js';
import { type Control, ControlSchema, Kind, Outcome } from './gen/pdu_pb.js';
import type { Backlogged } from './scheduler.js';
import { NO_BYTES, Tuple, type TupleFields } from './tuple.js';

// `message Batch` of idl/pdu.proto. Transfers and receipts are the hot path, and are coded by hand.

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

interface Transfer<Payload> {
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

interface BatchVisitor {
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
function writeTransferHead(writer: ByteWriter, transfer: Transfer<Uint8Array>, tailBytes: number): void {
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

function encodeControl(pdu: ControlInit): Uint8Array {
  return toBinary(ControlSchema, create(ControlSchema, { pdu }));
}

function writeControl(writer: ByteWriter, encoded: Uint8Array): void {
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

/** A message is cut here, so that the reader can start on it while the rest is still on its way. */
const BATCH_BYTES = 16 * 1024;
/** From this size on, a tuple ends its message and is not copied into it. */
export const UNCOPIED_BYTES = BATCH_BYTES;
/**
 * So many tuples leave at once. If all waited for the turn to end, a caller's whole window would travel as one lump,
 * and caller, mediator and server would take turns where they could work side by side.
 */
const HURRIED_TUPLES = 64;
/** How long a receipt that nobody is waiting for looks for a ride. */
const RIDE_WAIT_MS = 10;

/** Whoever passed a tuple on, and keeps its own copy until it hears what became of this one. */
export interface Upstream {
  /** For an event that was copied to many: how many of the copies are neither consumed nor stored. */
  readonly unsafeCopies?: number;
  answer(outcome: Outcome, remark?: Remark): void;
}

/** A tuple that came over a hop. */
export interface Arrival extends Upstream, Transfer<Tuple> {}

interface Departure extends Transfer<Uint8Array> {
  /** The end of a large tuple, if `tuple` is only its start. */
  readonly tail?: Uint8Array | undefined;
}

/** A tuple to send. `expiresAtMs` is on our own clock. */
export type Cargo = Omit<Departure, 'number'> & { readonly level: number; readonly channel: number };

/** Where a queue sends its tuples. */
export interface Sink<Item> extends Backlogged {
  readonly rttMs: number;
  /** Returns the transfer's number. Receipts come back with `item`. */
  send(item: Item, cargo: Cargo): number;
  /** Ignores whatever receipt may still come for the transfer. */
  forget(number: number): void;
  control(pdu: ControlInit, channel?: number): void;
  toPeerTime(localMs: number): number;
}

export interface HopOwner<Item> {
  arrived(arrival: Arrival): void;
  /** Every outcome but `HELD` and `STARTED` is the last for its transfer. */
  receipt(item: Item, outcome: Outcome, remark: Remark | undefined): void;
  /** May throw a `MalformedError`, which ends the hop. */
  control(pdu: ControlPdu): void;
  closed(cause: EsperantoError | undefined): void;
}

interface HopOptions<Item> {
  /** Each level uses only its first channel. */
  readonly inOneOrder?: boolean;
  readonly tap?: HopTap<Item> | undefined;
}

/** The code with which a hop closes when the peer does not keep to the protocol. */
export const MALFORMED = 'malformed';

const writer = new ByteWriter();

/**
 * Both directions of one pipe: numbers the tuples sent, pairs receipts with them, and packs all that is due into few
 * messages. A receipt names a transfer and not a tuple, so a late one can never be taken for news of a later copy.
 */
export class Hop<Item extends object> implements Sink<Item> {
  readonly #pipe: Pipe;
  readonly #clock: Clock;
  readonly #owner: HopOwner<Item>;
  readonly #inOneOrder: boolean;
  readonly #tap: HopTap<Item> | undefined;
  readonly #outstanding = new SeqMap<Item>();
  /** By channel. */
  #due: (Departure | Uint8Array)[][] = [];
  /** By level. */
  readonly #dueBytes = LEVELS.map(() => 0);
  #dueTuples = 0;
  #receipts: Receipts[] = [];
  #rideTimer: Timer | undefined;
  #lastNumber = 0;
  #open = true;

  constructor(pipe: Pipe, clock: Clock, owner: HopOwner<Item>, { inOneOrder = false, tap }: HopOptions<Item> = {}) {
    this.#pipe = pipe;
    this.#clock = clock;
    this.#owner = owner;
    this.#inOneOrder = inOneOrder;
    this.#tap = tap;
    pipe.beforeSend = () => this.flush();
    pipe.reader = { message: (bytes) => this.#read(bytes), closed: (cause) => this.#closed(cause) };
  }

  get isOpen(): boolean {
    return this.#open;
  }

  get peer(): Identity | undefined {
    return this.#pipe.peer;
  }

  get rttMs(): number {
    return this.#pipe.rttMs;
  }

  unsentBytes(level: number): number {
    return this.#pipe.unsentBytes(level) + (this.#dueBytes[level] ?? 0);
  }

  toPeerTime(localMs: number): number {
    return this.#pipe.toPeerTime(localMs);
  }

  send(item: Item, { tuple, tail, expiresAtMs, restart, mailbox, note, level, channel }: Cargo): number {
    const number = ++this.#lastNumber;
    this.#outstanding.set(number, item);
    this.#tap?.sent(item, number, mailbox);
    this.#dueBytes[level] = (this.#dueBytes[level] ?? 0) + tuple.length + (tail?.length ?? 0);
    this.#queue(
      { tuple, tail, expiresAtMs: this.#pipe.toPeerTime(expiresAtMs), number, restart, mailbox, note },
      this.#inOneOrder ? firstChannelOf(level) : channel,
    );
    if (++this.#dueTuples >= HURRIED_TUPLES && this.#pipe.hurry !== undefined) {
      this.#handOver([]);
      this.#pipe.hurry();
    }
    return number;
  }

  forget(number: number): void {
    this.#outstanding.delete(number);
  }

  control(pdu: ControlInit, channel = CONTROL_CHANNEL): void {
    this.#queue(encodeControl(pdu), channel);
  }

  /** Sends a receipt for the peer's transfer. One that `canWait` rides along with other traffic if it can. */
  acknowledge(number: number, outcome: Outcome, remark: Remark | undefined, canWait: boolean): void {
    if (!this.#open) return;
    const last = this.#receipts.at(-1);
    if (last?.outcome !== outcome || last.remark?.message !== remark?.message) {
      this.#receipts.push({ outcome, runs: [number, number], remark });
    } else if (last.runs.at(-1) === number - 1) last.runs[last.runs.length - 1] = number;
    else last.runs.push(number, number);

    if (!canWait) return this.#pipe.flushSoon();
    this.#rideTimer ??= this.#clock.after(RIDE_WAIT_MS, () => {
      this.#rideTimer = undefined;
      if (this.#receipts.length > 0) this.#pipe.flushSoon();
    });
  }

  /** Hands everything that is due to the pipe. Receipts go last, so they never overtake what they follow from. */
  flush(): void {
    if (this.#due.length === 0 && this.#receipts.length === 0) return;
    const receipts = this.#receipts;
    this.#receipts = [];
    this.#handOver(receipts);
  }

  close(cause?: EsperantoError): void {
    this.#pipe.close(cause);
  }

  #handOver(receipts: readonly Receipts[]): void {
    const due = this.#due;
    this.#due = [];
    this.#dueBytes.fill(0);
    this.#dueTuples = 0;
    for (let channel = 0; channel < Math.max(1, due.length); channel++) {
      this.#write(due[channel] ?? [], channel);
      if (channel === 0) for (const group of receipts) writeReceipts(writer, group);
      if (writer.length > 0) this.#pipe.send(writer.finish(), channel);
    }
  }

  #queue(part: Departure | Uint8Array, channel: number): void {
    if (!this.#open) return;
    (this.#due[channel] ??= []).push(part);
    this.#pipe.flushSoon();
  }

  #write(parts: readonly (Departure | Uint8Array)[], channel: number): void {
    let previous: Uint8Array | undefined;
    for (const part of parts) {
      const isControl = part instanceof Uint8Array;
      const repeated = !isControl && part.tuple === previous;
      const isLarge = isControl
        ? part.length >= BATCH_BYTES
        : part.tuple.length >= BATCH_BYTES || part.tail !== undefined;
      if (!repeated && writer.length >= (isLarge ? 1 : BATCH_BYTES)) {
        this.#pipe.send(writer.finish(), channel);
        previous = undefined;
      }
      if (isControl) writeControl(writer, part);
      // A tuple that names its mailbox is a copy of an event, and the next copies can only refer to it within one message.
      else if (isLarge && !repeated && part.mailbox === '') this.#sendUncopied(part, channel);
      else {
        writeTransfer(writer, part, repeated);
        previous = part.tuple;
      }
    }
  }

  #sendUncopied(departure: Departure, channel: number): void {
    const { tuple, tail = tuple } = departure;
    writeTransferHead(writer, tail === tuple ? { ...departure, tuple: NO_BYTES } : departure, tail.length);
    this.#pipe.send(writer.finish(), channel, tail);
  }

  #read(bytes: Uint8Array): void {
    const nowMs = this.#clock.now();
    const visitor: BatchVisitor = {
      transfer: (transfer) => {
        if (!this.#open) return;
        this.#tap?.arrived(transfer.tuple, transfer.number, transfer.mailbox);
        this.#owner.arrived(new HopArrival(this, transfer, nowMs));
      },
      receipts: (receipts) => this.#settle(receipts),
      control: (pdu) => {
        if (this.#open) this.#owner.control(pdu);
      },
    };
    try {
      readBatch(bytes, visitor);
    } catch (error) {
      if (!(error instanceof MalformedError)) throw error;
      this.close(new EsperantoError(MALFORMED, `The connection broke the protocol: ${error.message}.`));
    }
  }

  #settle({ outcome, runs, remark }: Receipts): void {
    for (let index = 0; index < runs.length; index += 2) {
      const [first = 1, last = 0] = [runs[index], runs[index + 1]];
      // A run that names far more than is outstanding must not cost more than what is.
      if (last - first > this.#outstanding.size) {
        for (const [number] of this.#outstanding.entries()) {
          if (number >= first && number <= last) this.#settleOne(number, outcome, remark);
        }
      } else for (let number = first; number <= last; number++) this.#settleOne(number, outcome, remark);
    }
  }

  #settleOne(number: number, outcome: Outcome, remark: Remark | undefined): void {
    const item = this.#outstanding.get(number);
    if (item === undefined || outcome === Outcome.UNSPECIFIED) return;
    if (outcome !== Outcome.HELD && outcome !== Outcome.STARTED) this.#outstanding.delete(number);
    this.#tap?.receipt(item, number, outcome, remark);
    this.#owner.receipt(item, outcome, remark);
  }

  #closed(cause: EsperantoError | undefined): void {
    this.#open = false;
    this.#rideTimer?.cancel();
    this.#outstanding.clear();
    [this.#due, this.#receipts] = [[], []];
    this.#owner.closed(cause);
  }
}

class HopArrival implements Arrival {
  readonly tuple: Tuple;
  readonly expiresAtMs: number;
  readonly number: number;
  readonly restart: boolean;
  readonly mailbox: string;
  readonly note: Uint8Array;
  readonly #hop: Pick<Hop<object>, 'acknowledge'>;

  constructor(hop: Pick<Hop<object>, 'acknowledge'>, transfer: Transfer<Tuple>, nowMs: number) {
    this.#hop = hop;
    this.tuple = transfer.tuple;
    this.expiresAtMs = Math.min(transfer.expiresAtMs, nowMs + transfer.tuple.leaseMs);
    this.number = transfer.number;
    this.restart = transfer.restart;
    this.mailbox = transfer.mailbox;
    this.note = transfer.note;
  }

  answer(outcome: Outcome, remark?: Remark): void {
    // Callers wait for replies, not for these receipts, so they need no datagram of their own.
    const { kind } = this.tuple.route;
    const canWait = outcome === Outcome.CONSUMED && (kind === Kind.REPLY || kind === Kind.REQUEST);
    this.#hop.acknowledge(this.number, outcome, remark, canWait);
  }
}

/** What tells one tuple, in one revision, from all others. */
export type TupleName = Pick<TupleFields, 'route' | 'seq' | 'withdrawal'>;

/** Watches one end of a hop. `number` and `mailbox` are the transfer's, and are the same at both ends. */
export interface HopTap<Item = TupleName> {
  sent(tuple: Item, number: number, mailbox: string): void;
  arrived(tuple: TupleName, number: number, mailbox: string): void;
  receipt(tuple: Item, number: number, outcome: Outcome, remark: Remark | undefined): void;
}

/** Watches the tuples of one process, and changes nothing. Only the simulator has one. */
export interface Tap {
  /** `peer` is the device or domain at the other end, once that is known. */
  hop(peer: () => string | undefined): HopTap;
  /** A device has opened its outbox, of which `size` tells how many tuples it holds. */
  outbox(size: () => number): void;
  /** A device has put a tuple in its outbox. */
  written(tuple: TupleFields): void;
}
