import { ByteWriter, MalformedError } from '../base/bytes.js';
import { Alarm, type Clock, Debt, type Timer } from '../base/clock.js';
import { SeqMap, withItem } from '../base/collections.js';
import { EsperantoError } from '../base/errors.js';
import type { Identity } from '../base/identity.js';
import { CONTROL_CHANNEL, firstChannelOf, LEVELS, NORMAL, type Pipe } from '../base/pipe.js';
import {
  type Alias,
  Aliases,
  BATCH,
  type BatchVisitor,
  type ControlInit,
  type ControlPdu,
  decodeControl,
  encodeControl,
  layoutOf,
  readBatch,
  type Receipts,
  type Remark,
  type RoutedTransfer,
  type Transfer,
  withBody,
  writeControl,
  writeReceipts,
  writeTransfer,
  writeTransferHead,
} from './batch.js';
import { Compressor, expand, SHORTEST_COMPRESSED_BYTES } from './compression.js';
import { Kind, Outcome } from './gen/pdu_pb.js';
import { type Keeping, RESUMABLE_BYTES, Resumption, RESUMPTION_TAG, SHARED_PIECE_TAG } from './resumption.js';
import type { Backlogged } from './scheduler.js';
import { NO_BYTES, Tuple, type TupleFields } from './tuple.js';

export type { ControlInit, ControlPdu, Remark };

/** The code with which a mediator closes the connection of a process that another has replaced. */
export const SUPERSEDED = 'superseded';
/** The code for an event that a link filter stops. As a reply, it takes the device out of the roll call. */
export const KEPT_BACK = 'kept_back';
/** With `PASSED`: the receiver could not run this one-way call, and a reply tells its sender why. */
export const UNHANDLED: Remark = { code: 'unhandled', message: 'Its receiver could not run it.' };
/** With `PASSED`: the event was for a process that has ended. */
export const UNCLAIMED: Remark = { code: 'unclaimed', message: 'The process that had subscribed to it has ended.' };
/** A farewell follows a device's last receipts, and also its last small calls, such as those that put takes back. */
export const FAREWELL_CHANNELS = [CONTROL_CHANNEL, firstChannelOf(NORMAL)];
/** Of the addresses in one list of standbys, neighbours or places to go to. */
export const MOST_ALTERNATIVES = 8;

/** A path that has had a round trip under this is taken for a local one. */
const LOCAL_RTT_MS = 2;
/**
 * On a local path, bytes are saved only up to this rate. Beyond it the time that saving takes is worth more. The rate
 * rises with the square of a longer round trip, since a local path that has always been busy seems a little longer.
 * Much of that work is the same for every tuple, so a small one counts as `leastBytes`.
 */
const THRIFT = { bytesPerMs: 500, leastBytes: 200, burstMs: 500, memoryMs: 60_000 } as const;

/** Whether a pipe's bytes are worth the work of saving them. It counts the tuple too. */
function isWorthSaving(debt: Debt, tupleBytes: number, { rttMs, leastRttMs = rttMs }: Pipe, nowMs: number): boolean {
  const bytesPerMs = THRIFT.bytesPerMs * Math.max(1, leastRttMs / LOCAL_RTT_MS) ** 2;
  return debt.add(Math.max(tupleBytes, THRIFT.leastBytes) / bytesPerMs, nowMs, THRIFT.memoryMs) <= THRIFT.burstMs;
}

/** A transfer is alone if none left for this long before it. Otherwise acknowledgements find a ride anyway. */
const LONE_AFTER_MS = 100;
const PATIENCE = { factor: 1.25, plusMs: 10, mostMs: 500 } as const;
/** The second covers a transfer that was itself held up. */
const INQUIRIES = 2;

/** Times the receipts of lone transfers, and asks for one that is overdue, so that they need no acknowledgement. */
class ReceiptWatch {
  readonly #pipe: Pipe;
  readonly #clock: Clock;
  readonly #alarm: Alarm;
  #watched: { readonly number: number; readonly alias: Alias; readonly sentAtMs: number } | undefined;
  #waitMs = 0;
  #inquiriesLeft = 0;
  #lastSentAtMs = -Infinity;

  constructor(pipe: Pipe, clock: Clock) {
    this.#pipe = pipe;
    this.#clock = clock;
    this.#alarm = new Alarm(clock, () => this.#inquire());
  }

  /** Returns the transfer's patience, or 0. A request has none, since its receipt comes with its reply. */
  handleSent(number: number, alias: Alias | undefined, nowMs: number): number {
    const isLone = nowMs - this.#lastSentAtMs >= LONE_AFTER_MS && this.#inquiriesLeft === 0;
    this.#lastSentAtMs = nowMs;
    if (!isLone || alias === undefined || alias.route.kind === Kind.REQUEST || alias.route.kind === Kind.SOLICIT)
      return 0;
    this.#watched = { number, alias, sentAtMs: nowMs };
    const patienceMs = PATIENCE.factor * alias.receiptMs + PATIENCE.plusMs;
    if (patienceMs > PATIENCE.mostMs) return 0;
    this.#inquiriesLeft = INQUIRIES;
    this.#waitMs = PATIENCE.factor * this.#pipe.rttMs + patienceMs + RIDE_WAIT_MS;
    this.#alarm.ringBy(nowMs + this.#waitMs);
    return patienceMs;
  }

  handleSettled(number: number): void {
    if (this.#watched?.number !== number) return;
    const { alias, sentAtMs } = this.#watched;
    const sampleMs = Math.max(0, this.#clock.now() - sentAtMs - this.#pipe.rttMs);
    // It rises at once and falls slowly, since a needless inquiry costs more than the acknowledgement would have.
    const formerMs = alias.receiptMs > PATIENCE.mostMs ? sampleMs : alias.receiptMs;
    alias.receiptMs = Math.max(sampleMs, (7 * formerMs + sampleMs) / 8);
    this.stop();
  }

  stop(): void {
    this.#watched = undefined;
    this.#inquiriesLeft = 0;
    this.#alarm.cancel();
  }

  #inquire(): void {
    this.#pipe.inquire?.();
    if (--this.#inquiriesLeft > 0) this.#alarm.ringBy(this.#clock.now() + 2 * this.#waitMs);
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

/** A tuple that came over a hop. With `expandedBytes`, its body was too large to expand, and it must be refused. */
export interface Arrival extends Upstream, Transfer<Tuple> {}

interface Departure extends RoutedTransfer {
  /** On our own clock until it is written, and then on the peer's. */
  expiresAtMs: number;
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
  sent?(item: Item): void;
  /** Every outcome but `HELD` and `STARTED` is the last for its transfer. */
  receipt(item: Item, outcome: Outcome, remark: Remark | undefined): void;
  /** May throw a `MalformedError`, which ends the hop. */
  control(pdu: ControlPdu, bytes: number, channel: number): void;
  closed(cause: EsperantoError | undefined): void;
  /** Whether something besides a receipt is awaited from the peer. */
  isAwaiting?(): boolean;
}

interface HopOptions<Item> {
  /** The largest body that this end expands. Without it, the hop saves no bytes, as suits one within a process. */
  readonly tupleBytes?: number;
  /** The largest that the peer is taken to expand until it says, so that a backlog need not wait for that. */
  readonly peerTupleBytes?: number;
  /** The owner refuses a body that is too large to expand. Otherwise that ends the hop. */
  readonly refusesOversized?: boolean;
  /** Each level uses only its first channel. */
  readonly inOneOrder?: boolean;
  readonly tap?: HopTap<Item> | undefined;
  /** With it, large tuples go on where an earlier pipe left them. */
  readonly keeping?: Keeping | undefined;
}

/** The code with which a hop closes when the peer does not keep to the protocol. */
export const MALFORMED = 'malformed';

/** The cause with which to close for what was thrown. Any other error is thrown again. */
export function breachOf(thrown: unknown): EsperantoError {
  if (!(thrown instanceof MalformedError)) throw thrown;
  return new EsperantoError(MALFORMED, `The connection broke the protocol: ${thrown.message}.`);
}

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
  readonly #due: ((Departure | Uint8Array)[] | undefined)[] = [];
  /** A bit for each channel on which something is due. */
  #dueChannels = 0;
  /** By level. */
  readonly #dueBytes = LEVELS.map(() => 0);
  #dueTuples = 0;
  #receipts: Receipts[] | undefined;
  #rideTimer: Timer | undefined;
  readonly #keeping: Keeping | undefined;
  #resumption: Resumption | undefined;
  #lastNumber = 0;
  #open = true;
  readonly #tupleBytes: number | undefined;
  readonly #refusesOversized: boolean;
  /** The largest body that the peer expands. 0 while it is not known to read anything but plain transfers. */
  #peerTupleBytes: number;
  #hasToldLimit = false;
  /** By channel. */
  readonly #aliasesOut: Aliases[] = [];
  readonly #aliasesIn: Aliases[] = [];
  readonly #thrift = new Debt();
  readonly #compressor = new Compressor();
  readonly #watch: ReceiptWatch | undefined;
  /** The only receipt that is due is one that the peer expects. */
  #isReceiptExpected = false;

  constructor(pipe: Pipe, clock: Clock, owner: HopOwner<Item>, options: HopOptions<Item> = {}) {
    const { inOneOrder = false, tap, tupleBytes, peerTupleBytes = 0, refusesOversized = false } = options;
    this.#tupleBytes = tupleBytes;
    this.#peerTupleBytes = peerTupleBytes;
    this.#refusesOversized = refusesOversized;
    this.#watch = pipe.inquire && new ReceiptWatch(pipe, clock);
    pipe.isAwaiting = () => this.#outstanding.size > 0 || owner.isAwaiting?.() === true;
    this.#pipe = pipe;
    this.#clock = clock;
    this.#owner = owner;
    this.#inOneOrder = inOneOrder;
    this.#tap = tap;
    this.#keeping = options.keeping;
    pipe.beforeSend = () => this.flush();
    pipe.reader = { message: (bytes, channel) => this.#read(bytes, channel), closed: (cause) => this.#closed(cause) };
  }

  /** For what measures it. */
  get pipe(): Pipe {
    return this.#pipe;
  }

  get isOpen(): boolean {
    return this.#open;
  }

  get peer(): Identity | undefined {
    return this.#pipe.peer;
  }

  get keepaliveMs(): number {
    return this.#pipe.keepaliveMs ?? 0;
  }

  get rttMs(): number {
    return this.#pipe.rttMs;
  }

  busyBytes(level: number): number {
    return this.#pipe.busyBytes?.(level) ?? Infinity;
  }

  unsentBytes(level: number): number {
    const waitingBytes = this.#resumption?.sender.waitingBytes[level] ?? 0;
    return this.#pipe.unsentBytes(level) + (this.#dueBytes[level] ?? 0) + waitingBytes;
  }

  toPeerTime(localMs: number): number {
    return this.#pipe.toPeerTime(localMs);
  }

  send(item: Item, { route, tuple, tail, expiresAtMs, restart, mailbox, note, level, channel }: Cargo): number {
    const number = ++this.#lastNumber;
    this.#outstanding.set(number, item);
    this.#owner.sent?.(item);
    this.#tap?.sent(item, number, mailbox);
    this.#dueBytes[level] = (this.#dueBytes[level] ?? 0) + tuple.length + (tail?.length ?? 0);
    this.#queue(
      { route, tuple, tail, expiresAtMs, number, restart, mailbox, note },
      this.#inOneOrder ? firstChannelOf(level) : channel,
    );
    if (++this.#dueTuples >= HURRIED_TUPLES && this.#pipe.hurry !== undefined) {
      this.#handOver();
      this.#pipe.hurry();
    }
    return number;
  }

  forget(number: number): void {
    this.#outstanding.delete(number);
    this.#watch?.handleSettled(number);
  }

  control(pdu: ControlInit, channel = CONTROL_CHANNEL): void {
    this.#queue(encodeControl(pdu), channel);
  }

  /** For what goes to many, and is encoded once. */
  encodedControl(bytes: Uint8Array): void {
    this.#queue(bytes, CONTROL_CHANNEL);
  }

  /** Asks again for the tuples of a lane that were deferred. The peer must hear of the deferrals first, or it finds none. */
  reopen(lane: string): void {
    this.flush();
    this.control({ case: 'register', value: { open: [lane] } });
  }

  /** Sends a receipt for the peer's transfer. One that `canWait` rides along with other traffic if it can. */
  acknowledge(
    number: number,
    outcome: Outcome,
    remark: Remark | undefined,
    canWait: boolean,
    expectedUntilMs?: number,
  ): void {
    if (!this.#open) return;
    const last = this.#receipts?.at(-1);
    this.#isReceiptExpected =
      last === undefined && expectedUntilMs !== undefined && this.#clock.now() <= expectedUntilMs;
    if (last?.outcome !== outcome || last.remark?.message !== remark?.message) {
      this.#receipts = withItem(this.#receipts, { outcome, runs: [number, number], remark });
    } else if (last.runs.at(-1) === number - 1) last.runs[last.runs.length - 1] = number;
    else last.runs.push(number, number);

    if (!canWait) return this.#pipe.flushSoon();
    this.#rideTimer ??= this.#clock.after(RIDE_WAIT_MS, () => {
      this.#rideTimer = undefined;
      if (this.#receipts !== undefined) this.#pipe.flushSoon();
    });
  }

  /** Hands everything that is due to the pipe. Receipts go last, so they never overtake what they follow from. */
  flush(): void {
    if (this.#dueChannels === 0 && this.#receipts === undefined) return;
    const receipts = this.#receipts;
    this.#receipts = undefined;
    this.#handOver(receipts);
  }

  close(cause?: EsperantoError): void {
    this.#pipe.close(cause);
  }

  #handOver(receipts: readonly Receipts[] = []): void {
    const channels = this.#dueChannels;
    this.#dueBytes.fill(0);
    this.#dueChannels = this.#dueTuples = 0;
    const isExpected = channels === 0 && this.#isReceiptExpected;
    const nowMs = this.#clock.now();
    const peerAheadMs = this.#pipe.toPeerTime(0);
    if (!this.#hasToldLimit && this.#tupleBytes !== undefined)
      writer.byte(BATCH.expandsUpTo).varint(Math.floor(this.#tupleBytes));
    this.#hasToldLimit = true;
    for (let channel = 0, left = channels | 1; left !== 0; channel++, left >>>= 1) {
      if ((left & 1) === 0) continue;
      const parts = this.#due[channel];
      this.#due[channel] = undefined;
      if (parts !== undefined) this.#write(parts, channel, nowMs, peerAheadMs);
      if (channel === 0) for (const group of receipts) writeReceipts(writer, group);
      if (isExpected && this.#pipe.sendExpected !== undefined) this.#pipe.sendExpected(writer.finish());
      else if (writer.length > 0) this.#send(writer.finish(), channel);
    }
  }

  #send(bytes: Uint8Array, channel: number, tail?: Uint8Array): void {
    const isSmall = bytes.length + (tail?.length ?? 0) < RESUMABLE_BYTES;
    if (isSmall && this.#resumption === undefined) this.#pipe.send(bytes, channel, tail);
    else this.#resuming().sender.send(bytes, channel, tail);
  }

  #resuming(): Resumption {
    return (this.#resumption ??= new Resumption(this.#pipe, this.#clock, this.#keeping));
  }

  #queue(part: Departure | Uint8Array, channel: number): void {
    if (!this.#open) return;
    this.#due[channel] = withItem(this.#due[channel], part);
    this.#dueChannels |= 1 << channel;
    this.#pipe.flushSoon();
  }

  #write(parts: readonly (Departure | Uint8Array)[], channel: number, nowMs: number, peerAheadMs: number): void {
    let previous: Uint8Array | undefined;
    let expandedBytes: number | undefined;
    for (const part of parts) {
      const isControl = part instanceof Uint8Array;
      if (!isControl) part.expiresAtMs += peerAheadMs;
      if (!isControl && part.tuple === previous) {
        writeTransfer(writer, expandedBytes === undefined ? part : { ...part, expandedBytes }, true);
        continue;
      }
      const bytes = isControl ? part.length : part.tuple.length + (part.tail?.length ?? 0);
      if (writer.length >= (bytes >= BATCH_BYTES ? 1 : BATCH_BYTES)) {
        this.#send(writer.finish(), channel);
        previous = undefined;
      }
      if (isControl) {
        writeControl(writer, part);
        continue;
      }
      const saves = this.#peerTupleBytes > 0 && isWorthSaving(this.#thrift, bytes, this.#pipe, nowMs);
      const departure = saves ? this.#compressed(part, nowMs) : part;
      const isLarge = departure.tuple.length >= BATCH_BYTES || departure.tail !== undefined;
      // A tuple that names its mailbox is a copy of an event, and the next copies can only refer to it within one message.
      if (isLarge && part.mailbox === '') {
        this.#sendUncopied(departure, channel);
        previous = undefined;
      } else if (!saves || !this.#writeBrief(departure, channel, nowMs)) {
        writeTransfer(writer, departure, false);
        previous = part.tuple;
        expandedBytes = departure.expandedBytes;
      }
    }
  }

  #compressed(departure: Departure, nowMs: number): Departure {
    const { tuple, tail } = departure;
    const layout = (tail ?? tuple).length > SHORTEST_COMPRESSED_BYTES ? layoutOf(tuple, tail) : undefined;
    const expandedBytes = layout?.body.length ?? 0;
    if (layout === undefined || expandedBytes < SHORTEST_COMPRESSED_BYTES || expandedBytes > this.#peerTupleBytes)
      return departure;
    const body = this.#compressor.compress(layout.body, nowMs);
    if (body === undefined) return departure;
    return { ...departure, tuple: withBody(tuple, layout, body), tail: undefined, expandedBytes };
  }

  /** Returns false if the transfer has no brief form. */
  #writeBrief(departure: Departure, channel: number, nowMs: number): boolean {
    const layout = layoutOf(departure.tuple, undefined);
    if (layout === undefined || !Aliases.canWrite(departure, layout)) return false;
    const aliases = (this.#aliasesOut[channel] ??= new Aliases());
    const patienceMs = this.#watch?.handleSent(departure.number, aliases.find(departure.route), nowMs) ?? 0;
    aliases.write(writer, departure, layout, patienceMs);
    return true;
  }

  #expanded(transfer: Transfer<Tuple>, expandedBytes: number): Transfer<Tuple> {
    if (expandedBytes > (this.#tupleBytes ?? 0)) {
      if (this.#refusesOversized) return transfer;
      throw new MalformedError('a compressed body is larger than was allowed');
    }
    const { bytes } = transfer.tuple;
    const layout = layoutOf(bytes, undefined);
    if (layout === undefined) throw new MalformedError('a compressed body does not end its tuple');
    const tuple = new Tuple(withBody(bytes, layout, expand(layout.body, expandedBytes)));
    return { ...transfer, tuple, expandedBytes: undefined };
  }

  #sendUncopied(departure: Departure, channel: number): void {
    const { tuple, tail = tuple } = departure;
    writeTransferHead(writer, tail === tuple ? { ...departure, tuple: NO_BYTES } : departure, tail.length);
    this.#send(writer.finish(), channel, tail);
  }

  #read(bytes: Uint8Array, channel: number): void {
    const nowMs = this.#clock.now();
    /** The copies of an event share their tuple, which is expanded once. */
    let latest: { readonly sent: Tuple; readonly whole: Transfer<Tuple> } | undefined;
    const visitor: BatchVisitor = {
      transfer: (sent) => {
        if (!this.#open) return;
        let transfer = sent;
        if (sent.expandedBytes !== undefined) {
          if (latest?.sent !== sent.tuple)
            latest = { sent: sent.tuple, whole: this.#expanded(sent, sent.expandedBytes) };
          transfer = { ...sent, tuple: latest.whole.tuple, expandedBytes: latest.whole.expandedBytes };
        }
        this.#tap?.arrived(transfer.tuple, transfer.number, transfer.mailbox);
        this.#owner.arrived(new HopArrival(this, transfer, nowMs));
      },
      brief: (reader) => visitor.transfer((this.#aliasesIn[channel] ??= new Aliases()).read(reader)),
      expandsUpTo: (limit) => void (this.#peerTupleBytes = this.#tupleBytes === undefined ? 0 : limit),
      receipts: (receipts) => this.#settle(receipts),
      control: (encoded) => {
        if (this.#open) this.#owner.control(decodeControl(encoded), encoded.length, channel);
      },
    };
    try {
      const isPart = bytes[0] === RESUMPTION_TAG || bytes[0] === SHARED_PIECE_TAG;
      const batch = isPart && this.#open ? this.#resuming().read(bytes) : bytes;
      if (batch !== undefined) readBatch(batch, visitor);
    } catch (error) {
      this.close(breachOf(error));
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
    if (outcome !== Outcome.HELD && outcome !== Outcome.STARTED) this.forget(number);
    this.#tap?.receipt(item, number, outcome, remark);
    this.#owner.receipt(item, outcome, remark);
  }

  #closed(cause: EsperantoError | undefined): void {
    this.#open = false;
    this.#rideTimer?.cancel();
    this.#watch?.stop();
    this.#resumption?.close();
    this.#outstanding.clear();
    this.#due.length = this.#dueChannels = 0;
    this.#receipts = undefined;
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
  readonly expandedBytes: number | undefined;
  readonly #expectedUntilMs: number | undefined;
  readonly #hop: Pick<Hop<object>, 'acknowledge'>;

  constructor(hop: Pick<Hop<object>, 'acknowledge'>, transfer: Transfer<Tuple>, nowMs: number) {
    this.#hop = hop;
    this.tuple = transfer.tuple;
    this.expiresAtMs = Math.min(transfer.expiresAtMs, nowMs + transfer.tuple.leaseMs);
    this.number = transfer.number;
    this.restart = transfer.restart;
    this.mailbox = transfer.mailbox;
    this.note = transfer.note;
    this.expandedBytes = transfer.expandedBytes;
    this.#expectedUntilMs = transfer.patienceMs === undefined ? undefined : nowMs + transfer.patienceMs;
  }

  answer(outcome: Outcome, remark?: Remark): void {
    // Callers wait for replies, not for these receipts, so they need no datagram of their own.
    const { kind } = this.tuple.route;
    const canWait = outcome === Outcome.CONSUMED && (kind === Kind.REPLY || kind === Kind.REQUEST);
    this.#hop.acknowledge(this.number, outcome, remark, canWait, this.#expectedUntilMs);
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
