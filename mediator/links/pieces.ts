import { ByteReader, ByteWriter, MalformedError } from '../../shared/base/bytes.js';
import { CONTROL_RANK, PIPE_CHANNELS, PIPE_MESSAGE_BYTES, RANKS, URGENT_RANK } from '../../shared/base/pipe.js';
import { Congestion } from '../../shared/transport/recovery.js';
import { rankOf, Shares } from '../../shared/transport/streams.js';
import { Flights } from './flights.js';
import { DATA_TAG } from './frames.js';

/** Far below the largest frame, so that a link shows signs of life while a large message crosses it. */
export const PIECE_BYTES = 64 * 1024;
const SHORTEST_INNER_PIECE_BYTES = 128;
/** The most bytes in flight. The rest waits here, where pings and priorities can pass it, and not in the carrier. */
export const WINDOW_BYTES = 4 * 1024 * 1024;
const CONTINUES = 128;
/** In place of a piece. */
const ANSWER_AT_ONCE = 127;
/** After the channels of the link's own pipe comes one for the cells of each rank. */
export const FIRST_CELL_CHANNEL = PIPE_CHANNELS;

const writer = new ByteWriter();

function rankOnLink(channel: number): number {
  return channel < FIRST_CELL_CHANNEL ? rankOf(channel) : channel - FIRST_CELL_CHANNEL;
}

interface Message {
  readonly bytes: Uint8Array;
  readonly channel: number;
  next: Message | undefined;
}

/** The messages of one rank, which keep their order. */
class RankQueue {
  first: Message | undefined;
  last: Message | undefined;
  /** How much of the first has left already. */
  offset = 0;
  unsentBytes = 0;
  sentBytes = 0;
}

/** Packs queued messages into data frames by rank, as fast as the path takes them. */
export class PieceSender {
  readonly flights: Flights;
  /** When pacing lets the next frame go, if one is waiting for that. */
  pacedUntilMs = Infinity;
  /** How often it has run out of things to send. */
  emptied = 0;
  readonly #queues = RANKS.map(() => new RankQueue());
  readonly #shares = new Shares();
  /** A bit for each rank that has a message. */
  #waiting = 0;
  #acceptedBytes = 0;

  /** `rttMs` is a guess, which the first measurement replaces. */
  constructor(rttMs: number, nowMs: number) {
    this.flights = new Flights(new Congestion(rttMs, WINDOW_BYTES), PIECE_BYTES);
    this.flights.congestion.restart(rttMs, nowMs);
  }

  get queuedBytes(): number {
    return this.#acceptedBytes - this.flights.acknowledgedBytes;
  }

  get hasUnsent(): boolean {
    return this.#waiting !== 0;
  }

  get hasUnsentControl(): boolean {
    return (this.#waiting & (1 << CONTROL_RANK)) !== 0;
  }

  sentBytes(level: number): number {
    return this.#queues[level + 1]?.sentBytes ?? 0;
  }

  unsentBytes(level: number): number {
    return this.#queues[level + 1]?.unsentBytes ?? 0;
  }

  push(bytes: Uint8Array, channel: number): void {
    const rank = rankOnLink(channel);
    const queue = this.#queues[rank];
    if (queue === undefined) return;
    const message: Message = { bytes, channel, next: undefined };
    if (queue.last === undefined) queue.first = message;
    else queue.last.next = message;
    queue.last = message;
    queue.unsentBytes += bytes.length;
    this.#acceptedBytes += bytes.length;
    this.#waiting |= 1 << rank;
  }

  /** The lowest rank that may send now, or -1. On a link that is closing, nothing is left to wait for answers. */
  admitted(nowMs: number, isClosing: boolean): number {
    this.pacedUntilMs = Infinity;
    if (!this.hasUnsent) return -1;
    const { congestion, nextBytes } = this.flights;
    const sendAtMs = congestion.sendAtMs(nowMs, nextBytes);
    if (sendAtMs <= nowMs || (isClosing && congestion.inFlightBytes < WINDOW_BYTES)) return RANKS.length;
    this.pacedUntilMs = sendAtMs;
    return congestion.admitsPressing(nextBytes) && this.#shares.next(this.#waiting) <= URGENT_RANK ? URGENT_RANK : -1;
  }

  /** The next data frame, which acknowledges `receivedBytes` and holds pieces down to `lowestRank`. */
  frame(receivedBytes: number, lowestRank: number, nowMs: number, isPressing = false): Uint8Array {
    const begun = writer.byte(DATA_TAG).begin();
    writer.varint(receivedBytes);
    const mostBytes = this.flights.nextBytes;
    let bytes = 0;
    while (this.hasUnsent && mostBytes - writer.length >= SHORTEST_INNER_PIECE_BYTES) {
      const rank = this.#shares.next(this.#waiting);
      if (rank > lowestRank) break;
      bytes += this.#writePiece(rank, mostBytes - writer.length);
    }
    if (!this.hasUnsent) this.emptied++;
    if (bytes > 0 && (this.flights.handleSent(bytes, nowMs) || isPressing)) writer.byte(ANSWER_AT_ONCE);
    return writer.end(begun).finish();
  }

  /** Returns its length. */
  #writePiece(rank: number, roomBytes: number): number {
    const queue = this.#queues[rank];
    if (queue?.first === undefined) return 0;
    const { bytes, channel, next } = queue.first;
    const end = queue.offset + roomBytes;
    const continues = end < bytes.length;
    const piece = queue.offset === 0 && !continues ? bytes : bytes.subarray(queue.offset, end);
    writer.byte(continues ? channel | CONTINUES : channel).bytes(piece);
    queue.offset = continues ? end : 0;
    queue.unsentBytes -= piece.length;
    queue.sentBytes += piece.length;
    this.#shares.charge(rank, piece.length);
    if (continues) return piece.length;
    queue.first = next;
    if (next === undefined) {
      queue.last = undefined;
      this.#waiting &= ~(1 << rank);
    }
    return piece.length;
  }
}

/** The start of a message. */
interface Held {
  readonly pieces: Uint8Array[];
  bytes: number;
}

/** Puts the pieces of data frames together again, with one message under way in each rank. */
export class PieceReceiver {
  receivedBytes = 0;
  readonly #held: (Held | undefined)[] = [];

  /** Returns whether the frame asks for an answer at once. */
  read(reader: ByteReader, deliver: (message: Uint8Array, channel: number) => void): boolean {
    while (!reader.done) {
      const header = reader.byte();
      if (header === ANSWER_AT_ONCE && reader.position === reader.buffer.length) return true;
      const channel = header & ~CONTINUES;
      const rank = rankOnLink(channel);
      if (rank >= RANKS.length) throw new MalformedError('a channel is out of range');
      const piece = reader.bytes();
      this.receivedBytes += piece.length;
      if (header !== channel) {
        if (piece.length < SHORTEST_INNER_PIECE_BYTES) throw new MalformedError('a piece is too short');
        this.#hold(piece, rank);
      } else deliver(this.#held[rank] === undefined ? piece : this.#finish(piece, rank), channel);
    }
    return false;
  }

  #hold(piece: Uint8Array, rank: number): Held {
    const held = (this.#held[rank] ??= { pieces: [], bytes: 0 });
    held.bytes += piece.length;
    if (held.bytes > PIPE_MESSAGE_BYTES) throw new MalformedError('a message is too long');
    held.pieces.push(piece);
    return held;
  }

  #finish(piece: Uint8Array, rank: number): Uint8Array {
    const { pieces, bytes } = this.#hold(piece, rank);
    this.#held[rank] = undefined;
    return Buffer.concat(pieces, bytes);
  }
}
