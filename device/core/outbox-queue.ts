import type { Scheduled } from '../../shared/base/clock.js';
import { RangeSet, StreamMap, withItem } from '../../shared/base/collections.js';
import { EsperantoError } from '../../shared/base/errors.js';
import { NO_HEADER } from '../../shared/protocol/event-header.js';
import { type EventHeader, type Inquiry, Kind, type Pace, Withdrawal } from '../../shared/protocol/gen/pdu_pb.js';
import { type Remark, type Sink, UNCOPIED_BYTES } from '../../shared/protocol/hop.js';
import { revisionReaching } from '../../shared/protocol/replacing.js';
import {
  type Auditable,
  type Auditor,
  type Scheduler,
  type SendQueue,
  SendWindow,
  WINDOW_TUPLES,
} from '../../shared/protocol/scheduler.js';
import {
  encodeHeader,
  encodeTuple,
  EVENT_LANE,
  type Failure,
  MOST_PREDECESSORS,
  NO_BYTES,
  NO_PREDECESSORS,
  type Predecessor,
  publicId,
  type Route,
  type TupleFields,
} from '../../shared/protocol/tuple.js';
import type { CausalClock } from './causal-clock.js';
import type { OutboxEntry } from './events.js';

/** Whoever waits to hear what became of a tuple. */
export interface DeliveryListener {
  /** Whether the outbox must keep the tuple even when it is stored and room is short. */
  readonly keepsCopy: boolean;
  /** Whether the application has had its answer, so that a refusal can no longer be passed on. */
  readonly isOver: boolean;
  /** It is in the state file. */
  queued(): void;
  /** It and all before it are fsynced somewhere, or consumed. */
  stored(): void;
  consumed(): void;
  refused(remark: Remark): void;
  expired(): void;
  /** A newer tuple has taken its slot. */
  replaced(): void;
  /** The device is closing, and its copy goes with it. */
  abandoned(cause: EsperantoError): void;
}

export type OutgoingState =
  /** This revision is not in the state file yet. It may not be sent: after a crash the file would not know of it. */
  | 'saving'
  /** Only our copy is certain. */
  | 'local'
  /** A mediator has committed this revision. */
  | 'stored'
  /** A request that was consumed. It is kept in case its server dies with the reply. */
  | 'awaitingReply'
  /** Its body was given up for room, so it can never be sent again. It stays to be named by its successors. */
  | 'evicted'
  /** It left the outbox before the state file had it. */
  | 'unsaved'
  | 'gone';

const NEXT_STATES: Record<OutgoingState, readonly OutgoingState[]> = {
  saving: ['saving', 'local', 'unsaved'],
  local: ['saving', 'local', 'stored', 'awaitingReply', 'gone'],
  stored: ['local', 'awaitingReply', 'evicted', 'gone'],
  awaitingReply: ['local', 'gone'],
  evicted: ['gone'],
  unsaved: ['gone'],
  gone: [],
};

const NEVER_SENT = -1;

/** A tuple in the outbox. Its deadline is the end of its lease. */
export class Outgoing implements Scheduled, TupleFields {
  dueAtMs = 0;
  heapIndex = -1;
  after: readonly Predecessor[] = NO_PREDECESSORS;
  revision = 0;
  withdrawal = Withdrawal.UNSPECIFIED;
  stamp = 0;
  timeoutMs = 0;
  failure: Failure | undefined = undefined;
  event = NO_HEADER;
  metadata = NO_BYTES;
  defaultLease = false;
  key = '';
  serviceTerms = NO_BYTES;
  listener: DeliveryListener | undefined = undefined;
  /** As the application sees it. Undefined for what is none of its unfinished calls. */
  stage: OutboxEntry['stage'] | undefined = undefined;
  /** Rises in the order of writing. */
  serial = 0;
  /** An earlier process wrote it offline, and it has not been sent since. */
  isUnsentOnRecord = false;
  /** Hears once that its withdrawal is stored. */
  whenStored: (() => void) | undefined = undefined;

  /** Its neighbours in its queue. `previous` stays when it leaves, for the sake of others' `longer`. */
  previous: Outgoing | undefined = undefined;
  next: Outgoing | undefined = undefined;
  /** The nearest earlier tuple that outlives this one, when last looked for. */
  longer: Outgoing | undefined = undefined;

  /** An older tuple of its slot that is safe, and so stays until this one is too. */
  replaces: Outgoing | undefined = undefined;

  /** Of its transfer on the present connection, until the receipt. 0 otherwise. */
  number = 0;
  sentBytes = 0;
  /** While this is behind `revision`, the copies out there are stale. */
  sentRevision = NEVER_SENT;
  /** Copies sent and not turned down. While there are none, it certainly has not run. */
  copies = 0;
  /** The best that its sender may have been told of it. Unlike the state, this survives a revision. */
  assurance: 'none' | 'stored' | 'consumed' = 'none';
  /** The queue's round in which a mediator last said that it is safe, or was asked. */
  safeInRound = -1;
  /** What the mediator last said of why it waits. */
  whereabouts: Remark | undefined = undefined;
  /** Its key in the state file. */
  savedAs: string | undefined = undefined;
  #state: OutgoingState = 'local';

  constructor(
    readonly queue: OutboxQueue,
    /** Changes only when a call to a service gets its dispatcher. */
    public route: Route,
    readonly seq: number,
    public body: Uint8Array,
    readonly leaseMs: number,
    readonly expiresAtMs: number,
  ) {}

  get state(): OutgoingState {
    return this.#state;
  }

  /** Whether it would survive the loss of this device. */
  get isSafe(): boolean {
    return this.#state === 'stored' || this.#state === 'awaitingReply' || this.#state === 'evicted';
  }

  get isEvicted(): boolean {
    return this.#state === 'evicted';
  }

  get hasLeft(): boolean {
    return this.#state === 'gone' || this.#state === 'unsaved';
  }

  /** What it counts for in the outbox's limit. */
  get contentBytes(): number {
    return this.body.length + this.metadata.length;
  }

  /** It is from the state file, and is known never to have left. */
  becomeUnsent(): void {
    [this.copies, this.sentRevision] = [0, NEVER_SENT];
  }

  becomeSaving(): void {
    this.#become('saving');
  }

  becomeSaved(): void {
    if (this.#state === 'saving') this.#become('local');
    else if (this.#state === 'unsaved') this.#become('gone');
  }

  becomeStored(): void {
    this.#become('stored');
  }

  becomeAwaitingReply(): void {
    this.#become('awaitingReply');
  }

  /** The copies out there name a predecessor that will never come, or are to be withdrawn. */
  becomeRevised(): void {
    this.#become(this.#state === 'saving' ? 'saving' : 'local');
    this.revision++;
  }

  /** From now on it only holds its place in the stream. */
  becomeWithdrawn(): void {
    this.becomeRevised();
    this.withdrawal = Withdrawal.IN_PLACE;
    this.#dropContent();
  }

  /** From now on it is only a stand-in. Its copies need not hear of that: the newer tuple tells whoever has one. */
  becomeReplaced(): void {
    this.withdrawal = Withdrawal.REPLACED;
    this.#dropContent();
  }

  becomeEvicted(): void {
    this.#become('evicted');
    this.listener = undefined;
    this.#dropContent();
  }

  becomeGone(): void {
    this.#become(this.#state === 'saving' ? 'unsaved' : 'gone');
  }

  #become(state: OutgoingState): void {
    if (!NEXT_STATES[this.#state].includes(state))
      throw new EsperantoError('internal', `The tuple ${publicId(this)} cannot go from ${this.#state} to ${state}.`);
    this.#state = state;
  }

  #dropContent(): void {
    this.body = this.metadata = NO_BYTES;
    this.key = '';
  }
}

/** The present connection, as the queues use it. */
export interface Connection {
  readonly sink: Sink<Outgoing>;
  readonly scheduler: Scheduler;
  /** By level, once the mediator has slowed that down. */
  readonly paces: Pace[];
}

/** The outbox, as its queues know it. */
export interface QueueOwner {
  readonly connection: Connection | undefined;
  readonly auditor: Auditor | undefined;
  /** Returns the note that goes with the tuple. */
  sending(tuple: Outgoing): Uint8Array;
}

/** How the last check found a queue, and since when it has been so. */
export interface Standstill {
  head: Outgoing | undefined;
  readonly lastSeq: number;
  sinceMs: number;
  /** Until it is sent again. */
  waitMs: number;
  resends: number;
}

/** Tuples in the order written, sent within a window. By itself it keeps no order at the receiver, which suits replies. */
export class OutboxQueue implements SendQueue, Auditable {
  readonly window: SendWindow;
  /** Whether a tuple that is withdrawn or evicted leaves something in its place, for its successors to name. */
  readonly keepsPlaces: boolean = false;
  /** Whether their writer can make its tuples again, so that they need no room in the state file, nor here once stored. */
  readonly isReproducible: boolean = false;
  head: Outgoing | undefined;
  /** The next tuple to send on the present connection. */
  cursor: Outgoing | undefined;
  /** Every tuple before this one has been reported stored. */
  firstUnreported: Outgoing | undefined;
  /** The tuples about which a receipt may come by address. */
  readonly safe = new StreamMap<Outgoing>();
  /** Those under which the outbox finds it. A queue that has none is retired. */
  readonly keys: string[] = [];
  size = 0;
  lastSeq = 0;
  /** Counts the times that the whole queue has been sent again. */
  round = 0;
  watched: Standstill | undefined;
  /** The last that its receiver's mediator has set, if that is not the device's own. */
  farPace: Pace | undefined;
  protected readonly owner: QueueOwner;
  #tail: Outgoing | undefined;

  constructor(
    owner: QueueOwner,
    readonly stream: string,
    readonly name: string,
    level: number,
  ) {
    this.owner = owner;
    this.window = new SendWindow(this, name, level);
  }

  get pace(): Pace | undefined {
    return this.farPace?.tupleMs ? this.farPace : this.owner.connection?.paces[this.window.level];
  }

  append(tuple: Outgoing): void {
    tuple.previous = this.#tail;
    if (this.#tail === undefined) this.head = tuple;
    else this.#tail.next = tuple;
    this.#tail = tuple;
    this.cursor ??= tuple;
    this.firstUnreported ??= tuple;
    this.size++;
  }

  remove(tuple: Outgoing): void {
    const { previous, next } = tuple;
    this.recall(tuple);
    if (previous === undefined) this.head = next;
    else previous.next = next;
    if (next === undefined) this.#tail = previous;
    else next.previous = previous;
    if (this.cursor === tuple) this.cursor = next;
    if (this.firstUnreported === tuple) this.firstUnreported = next;
    tuple.next = tuple.longer = undefined;
    this.size--;
  }

  /** For the rare tuple that is looked for without being safe. Those that are answered are near the head. */
  find(stream: string, seq: number): Outgoing | undefined {
    for (let tuple = this.head; tuple !== undefined; tuple = tuple.next) {
      if (tuple.route.stream === stream && tuple.seq >= seq) return tuple.seq === seq ? tuple : undefined;
    }
    return undefined;
  }

  /** The later tuples whose copies may name this one, and that can be sent again. */
  successorsOf(_tuple: Outgoing): Outgoing[] {
    return [];
  }

  /** Whether the sender is done with the tuple once a mediator has it. */
  letsGoWhenStored(tuple: Outgoing): boolean {
    return tuple.withdrawal === Withdrawal.SIGNAL;
  }

  takeTurn(): void {
    const { auditor, connection } = this.owner;
    auditor?.touched(this);
    if (connection === undefined) return;
    // Replies finish work, so they are never slowed down.
    const pace = this.cursor?.route.kind === Kind.REPLY ? undefined : this.pace;
    this.window.mostTuples = pace?.tuples ?? WINDOW_TUPLES;
    for (let tuple = this.cursor; tuple !== undefined; tuple = this.cursor) {
      if (!this.isReady(tuple) || !connection.scheduler.admits(this.window)) return;
      this.cursor = tuple.next;
      // Sending again what this mediator has taken would use up the room that the rest is waiting for.
      const isTaken = tuple.isEvicted || (tuple.isSafe && tuple.safeInRound === this.round);
      if (tuple.number === 0 && !isTaken) this.transmit(tuple);
    }
  }

  startOver(): void {
    this.takeTurn();
  }

  /** Sends one tuple now, whatever the window says. */
  transmit(tuple: Outgoing): void {
    const { connection } = this.owner;
    if (connection === undefined) return;
    if (tuple.state === 'saving' || tuple.isEvicted)
      throw new EsperantoError('internal', `The tuple ${publicId(tuple)} was to be sent while ${tuple.state}.`);
    this.prepare(tuple);
    const tail = tuple.body.length >= UNCOPIED_BYTES ? tuple.body : undefined;
    const bytes = tail === undefined ? encodeTuple(tuple) : encodeHeader(tuple);
    tuple.sentBytes = bytes.length + (tail?.length ?? 0);
    const restart = this.window.enter(tuple.route, tuple.sentBytes);
    tuple.copies++;
    tuple.isUnsentOnRecord = false;
    tuple.sentRevision = tuple.revision;
    tuple.number = connection.sink.send(tuple, {
      route: tuple.route,
      tuple: bytes,
      tail,
      expiresAtMs: tuple.expiresAtMs,
      restart,
      mailbox: '',
      note: this.owner.sending(tuple),
      level: this.window.level,
      channel: this.window.channel,
    });
  }

  /** The tuple's transfer is over, or no longer of interest. */
  recall(tuple: Outgoing): void {
    this.owner.auditor?.touched(this);
    if (tuple.number === 0) return;
    this.owner.connection?.sink.forget(tuple.number);
    this.window.leave(tuple.sentBytes);
    tuple.number = 0;
  }

  /** The mediator cannot take the tuple just now. */
  turnedDown(_tuple: Outgoing): void {
    this.cursor = this.head;
    this.owner.connection?.scheduler.backOff(this.window);
  }

  /** The connection is over, and with it every transfer. */
  disconnect(): void {
    this.recallFrom(this.head);
    this.owner.connection?.scheduler.release(this.window);
    this.window.progressed();
    this.watched = this.farPace = undefined;
  }

  /**
   * Sends everything again that is not in flight, but only asks after what is stored. With `sinceMs`, nothing can have
   * changed for those unless a link has, within that time.
   */
  rewind(sinceMs = 0): void {
    this.round++;
    const inquiries = new Map<string, Pick<Inquiry, 'mailbox' | 'lane' | 'stream' | 'runs' | 'revised'>>();
    for (let tuple = this.safe.size > 0 ? this.head : undefined; tuple !== undefined; tuple = tuple.next) {
      if (tuple.state !== 'stored' || tuple.number !== 0) continue;
      const { route, seq, revision } = tuple;
      const { mailbox, laneKey: lane, stream } = route;
      const inquiry = inquiries.get(stream) ?? { mailbox, lane, stream, runs: [], revised: [] };
      inquiries.set(stream, inquiry);
      if (inquiry.runs.at(-1) === seq - 1) inquiry.runs[inquiry.runs.length - 1] = seq;
      else inquiry.runs.push(seq, seq);
      if (revision > 0) inquiry.revised.push(seq, revision);
      tuple.safeInRound = this.round;
    }
    for (const inquiry of inquiries.values())
      this.owner.connection?.sink.control({ case: 'inquiry', value: { ...inquiry, sinceMs } });
    this.cursor = this.head;
    this.takeTurn();
  }

  /** Those of its safe tuples that are in the stream's runs. */
  safeAmong(stream: string, runs: readonly number[]): Outgoing[] {
    const seqs = new RangeSet(runs);
    const found: Outgoing[] = [];
    for (const [first, last] of seqs) {
      // A run that names far more than is here must not cost more than what is.
      if (last - first > this.safe.size)
        return this.safe.values().filter(({ route, seq }) => route.stream === stream && seqs.has(seq));
      for (let seq = first; seq <= last; seq++) {
        const tuple = this.safe.get(stream, seq);
        if (tuple !== undefined) found.push(tuple);
      }
    }
    return found;
  }

  /** No mediator within reach has these. */
  sendAgain(tuples: readonly Outgoing[]): void {
    if (tuples.length === 0) return;
    for (const tuple of tuples) tuple.safeInRound = -1;
    this.cursor = this.head;
    this.takeTurn();
  }

  violation(): string | undefined {
    let [count, inFlight, inFlightBytes, safe] = [0, 0, 0, 0];
    for (let tuple = this.head; tuple !== undefined; tuple = tuple.next) {
      count++;
      safe += Number(tuple.isSafe);
      inFlight += Number(tuple.number !== 0);
      inFlightBytes += tuple.number === 0 ? 0 : tuple.sentBytes;
    }
    const { window, cursor } = this;
    const isConnected = this.owner.connection !== undefined;
    if (inFlight !== window.tuples || inFlightBytes !== window.bytes || (!isConnected && inFlight > 0))
      return `the window for "${this.name}" counts ${window.tuples} transfers, and ${inFlight} are in flight`;
    if (count !== this.size || safe !== this.safe.size) return `the totals of the queue for "${this.name}" are wrong`;
    const isAsleep = isConnected && cursor !== undefined && window.turn === 'idle' && !window.isFull;
    return isAsleep && this.isReady(cursor) ? `nothing will wake the queue for "${this.name}"` : undefined;
  }

  /** Whatever makes a tuple ready gives its queue a turn. */
  protected isReady(tuple: Outgoing): boolean {
    return tuple.state !== 'saving';
  }

  /** Brings the header up to date, just before the tuple is sent. */
  protected prepare(_tuple: Outgoing): void {}

  protected recallFrom(first: Outgoing | undefined): void {
    this.window.restart();
    for (let tuple = first; tuple !== undefined && this.window.tuples > 0; tuple = tuple.next) this.recall(tuple);
  }
}

/**
 * The calls of one priority for one peer. Each names its predecessors, so they may travel in any order, and one that is turned down is
 * simply tried again. What earlier processes left comes ahead, in their own streams.
 */
export class CallQueue extends OutboxQueue {
  override readonly keepsPlaces = true;

  override append(tuple: Outgoing): void {
    super.append(tuple);
    tuple.longer = tuple.previous;
    nearestOutliving(tuple);
  }

  /** An evicted one has no body to send. */
  override successorsOf(tuple: Outgoing): Outgoing[] {
    const successors: Outgoing[] = [];
    for (let later = tuple.next; later !== undefined && later.sentRevision !== NEVER_SENT; later = later.next) {
      if (later.copies > 0 && !later.isEvicted) successors.push(later);
      if (later.expiresAtMs >= tuple.expiresAtMs) break;
    }
    return successors;
  }

  /**
   * Names the tuple before this one, then each earlier one that outlives all in between. A receiver that has waited for
   * these has waited for everything: the nearest one that it admits vouches for the rest, and the others expire no later.
   */
  protected override prepare(tuple: Outgoing): void {
    let named: Predecessor[] | undefined;
    for (let earlier = tuple.previous; earlier !== undefined; earlier = nearestOutliving(earlier)) {
      const outlivesMs = Math.ceil(earlier.expiresAtMs - tuple.expiresAtMs);
      // Waiting for a predecessor that outlives the tuple ends with the tuple's own lease, so no earlier one matters.
      const isLast = outlivesMs >= 0 || named?.length === MOST_PREDECESSORS - 1;
      named = withItem(named, {
        stream: earlier.route.stream === tuple.route.stream ? undefined : earlier.route.stream,
        seq: earlier.seq,
        outlivesMs: isLast ? Math.max(0, outlivesMs) : outlivesMs,
      });
      if (isLast) break;
    }
    tuple.after = named ?? NO_PREDECESSORS;
    if (tuple.withdrawal === Withdrawal.REPLACED) tuple.revision = revisionReaching(tuple, tuple.after);
  }
}

/** The progress of the requests in one stream. A report is soon outdated, so none is worth keeping. */
export class ProgressQueue extends OutboxQueue {
  override readonly isReproducible = true;
}

/** The pieces of files. They are in order only among themselves, so a piece that is lost with its process holds up no call. */
export class SeriesQueue extends CallQueue {
  override readonly isReproducible = true;
}

function nearestOutliving(tuple: Outgoing): Outgoing | undefined {
  let earlier = tuple.longer;
  while (earlier !== undefined && (earlier.hasLeft || earlier.expiresAtMs <= tuple.expiresAtMs)) {
    earlier = earlier.hasLeft ? earlier.previous : earlier.longer;
  }
  return (tuple.longer = earlier);
}

/** A device's events of one priority, whatever their kind. They are in order only because they travel without gaps. */
export class EventQueue extends OutboxQueue {
  readonly #causalClock: CausalClock;

  constructor(owner: QueueOwner, stream: string, level: number, causalClock: CausalClock) {
    super(owner, stream, EVENT_LANE, level);
    this.#causalClock = causalClock;
  }

  stamp(tuple: Outgoing, header: EventHeader): void {
    tuple.stamp = this.#causalClock.nextStamp();
    tuple.event = { ...header, past: this.#causalClock.pastAt(this.window.level) };
  }

  override letsGoWhenStored(): boolean {
    return true;
  }

  /**
   * The mediator turns down every event behind one that it turned down, so those go again. The ones before it must not:
   * their copies would use up the room again, and the same event would be turned down for ever.
   */
  override turnedDown(tuple: Outgoing): void {
    this.recallFrom(tuple);
    super.turnedDown(tuple);
  }

  /** Its past is taken now: only since it was written may the counts of its forerunners have become known. */
  protected override prepare(tuple: Outgoing): void {
    tuple.event = { ...tuple.event, past: this.#causalClock.pastAt(this.window.level), resent: tuple.copies > 0 };
  }
}
