import { platform } from '#platform';
import { MalformedError, varintLength } from '../base/bytes.js';
import { withItem } from '../base/collections.js';
import { EsperantoError } from '../base/errors.js';
import { CONTROL_RANK, PIPE_CHANNELS, RANK_OF_CHANNEL, RANKS, URGENT_RANK } from '../base/pipe.js';
import { BULK_MESSAGE_BYTES, FLOW_WINDOW_BYTES, type FrameWriter, STREAM } from './packets.js';

/** The least room worth starting a frame in. Its header takes up to 12 bytes of that. */
const SMALLEST_STREAM_FRAME_BYTES = 28;

/** By rank, the bytes that each may send in a round. So a level gets four times what the next one does. */
const SHARE_BYTES = [Infinity, 64 * 1024, 16 * 1024, 4 * 1024, 1024];

/** Which rank of a pipe sends next: deficit round robin, in which the highest rank with some share left goes first. */
export class Shares {
  readonly #leftBytes = [...SHARE_BYTES];

  /** `waiting` has a bit for each rank that has something to send, and at least one. */
  next(waiting: number): number {
    const left = this.#leftBytes;
    for (;;) {
      for (let rank = 0; rank < left.length; rank++) {
        if ((waiting & (1 << rank)) !== 0 && (left[rank] ?? 0) > 0) return rank;
      }
      for (let rank = 0; rank < left.length; rank++) {
        const share = SHARE_BYTES[rank] ?? 0;
        left[rank] = Math.min(share, (left[rank] ?? 0) + share);
      }
    }
  }

  charge(rank: number, bytes: number): void {
    this.#leftBytes[rank] = (this.#leftBytes[rank] ?? 0) - bytes;
  }
}

/** Messages link forwards only, so one is freed as soon as no segment starts at or before it. */
interface Message {
  readonly bytes: Uint8Array;
  readonly tail: Uint8Array | undefined;
  /** Of the bytes and the tail together. */
  readonly length: number;
  /** Where its length prefix starts in the channel's stream, and where its bytes end. */
  readonly start: number;
  readonly end: number;
  next: Message | undefined;
}

/** A stretch of one channel's stream that has been sent. It may shrink, so every packet that had it covers it. */
export interface Segment {
  readonly channel: number;
  readonly offset: number;
  length: number;
  /** The message that holds `offset`, or an earlier one. Unset once the segment is acknowledged. */
  message: Message | undefined;
  readonly bulk: boolean;
  awaitsResend: boolean;
}

/** What a channel has not sent yet. A channel with nothing to send has none. */
interface Backlog {
  readonly channel: number;
  offset: number;
  first: Message;
  last: Message;
}

/** What the channels of one rank have to send. */
class RankQueue {
  readonly turns: Backlog[] = [];
  readonly resends: Segment[] = [];
  readonly awaitingBulkTurn: Backlog[] = [];
  unsentBytes = 0;
  bulkUnackedBytes = 0;
}

/** The sending half of every channel: each is a stream of length-prefixed messages. */
export class SendStreams {
  /** Stream bytes not yet acknowledged, sent or not. */
  queuedBytes = 0;
  ackedBytes = 0;
  /** How often it has run out of things to send. */
  emptied = 0;
  readonly #streamEnds: number[] = [];
  readonly #backlogs: (Backlog | undefined)[] = [];
  readonly #ranks: (RankQueue | undefined)[] = [];
  readonly #shares = new Shares();
  /** A bit for each rank whose `turns`, or `resends`, are not empty. */
  #withTurns = 0;
  #withResends = 0;
  #sentBytes = 0;
  #allowedBytes = FLOW_WINDOW_BYTES;

  get canSend(): boolean {
    return this.#waiting !== 0;
  }

  /** Whether what goes next is urgent, or control. */
  get isPressing(): boolean {
    return this.canSend && this.#shares.next(this.#waiting) <= URGENT_RANK;
  }

  get #waiting(): number {
    return this.#withResends | (this.#sentBytes < this.#allowedBytes ? this.#withTurns : 0);
  }

  unsentBytes(level: number): number {
    return this.#ranks[level + 1]?.unsentBytes ?? 0;
  }

  push(bytes: Uint8Array, channel: number, tail?: Uint8Array): void {
    const length = bytes.length + (tail?.length ?? 0);
    const start = this.#streamEnds[channel] ?? 0;
    const end = start + varintLength(length) + length;
    const message: Message = { bytes, tail, length, start, end, next: undefined };
    const rank = rankOf(channel);
    const queue = this.#queueOf(rank);
    this.#streamEnds[channel] = end;
    this.queuedBytes += end - start;
    queue.unsentBytes += end - start;
    const backlog = this.#backlogs[channel];
    if (backlog === undefined) {
      queue.turns.push((this.#backlogs[channel] = { channel, offset: start, first: message, last: message }));
      this.#withTurns |= 1 << rank;
    } else {
      backlog.last = backlog.last.next = message;
    }
  }

  /** The peer has put this many stream bytes in order, over all channels. */
  handleOrdered(orderedBytes: number): void {
    this.#allowedBytes = Math.max(this.#allowedBytes, orderedBytes + FLOW_WINDOW_BYTES);
  }

  handleAcked(segment: Segment): void {
    if (segment.message === undefined) return;
    segment.message = undefined;
    this.queuedBytes -= segment.length;
    this.ackedBytes += segment.length;
    if (!segment.bulk) return;
    const rank = rankOf(segment.channel);
    const queue = this.#queueOf(rank);
    queue.bulkUnackedBytes -= segment.length;
    if (queue.bulkUnackedBytes > 0 || queue.awaitingBulkTurn.length === 0) return;
    queue.turns.unshift(...queue.awaitingBulkTurn.splice(0));
    this.#withTurns |= 1 << rank;
  }

  resend(segment: Segment): void {
    if (segment.message === undefined || segment.awaitsResend) return;
    segment.awaitsResend = true;
    const rank = rankOf(segment.channel);
    this.#queueOf(rank).resends.push(segment);
    this.#withResends |= 1 << rank;
  }

  /**
   * Writes stream frames until the writer holds `limit` bytes, or with `onlyPressing` until the rest can wait.
   * Within a rank resends go first, and then each channel in turn.
   */
  fill(writer: FrameWriter, limit: number, onlyPressing: boolean): Segment[] | undefined {
    let segments: Segment[] | undefined;
    while (limit - writer.length >= SMALLEST_STREAM_FRAME_BYTES && this.canSend) {
      const rank = this.#shares.next(this.#waiting);
      if (onlyPressing && rank > URGENT_RANK) break;
      const queue = this.#queueOf(rank);
      const room = limit - writer.length;
      const segment = queue.resends.length > 0 ? takeResend(queue, room) : this.#takeNew(queue, room);
      if (queue.resends.length === 0) this.#withResends &= ~(1 << rank);
      if (queue.turns.length === 0) this.#withTurns &= ~(1 << rank);
      if (segment === undefined) continue;
      this.#shares.charge(rank, segment.length);
      writeSegment(writer, segment);
      segments = withItem(segments, segment);
    }
    if (!this.canSend) this.emptied++;
    return segments;
  }

  clear(): void {
    this.#backlogs.length = this.#ranks.length = 0;
    this.queuedBytes = this.#withTurns = this.#withResends = 0;
  }

  #queueOf(rank: number): RankQueue {
    return (this.#ranks[rank] ??= new RankQueue());
  }

  #takeNew(queue: RankQueue, room: number): Segment | undefined {
    const backlog = queue.turns.shift();
    if (backlog === undefined) return undefined;
    const { channel, offset, first } = backlog;
    const bulk = isBulk(first);
    if (bulk && offset === first.start) {
      if (queue.bulkUnackedBytes > 0) return void queue.awaitingBulkTurn.push(backlog);
      queue.bulkUnackedBytes = first.end - first.start;
    }
    const limit = offset + Math.min(fitting(room, offset), this.#allowedBytes - this.#sentBytes);
    let last = first;
    // A bulk message shares no segment with others, so that its bytes can be counted.
    while (!bulk && last.end < limit && last.next !== undefined && !isBulk(last.next)) last = last.next;
    const end = Math.min(limit, last.end);
    const unsent = end < last.end ? last : last.next;
    if (unsent === undefined) this.#backlogs[channel] = undefined;
    else {
      backlog.first = unsent;
      backlog.offset = end;
      queue.turns.push(backlog);
    }
    this.#sentBytes += end - offset;
    queue.unsentBytes -= end - offset;
    return { channel, offset, length: end - offset, message: first, bulk, awaitsResend: false };
  }
}

export function rankOf(channel: number): number {
  return RANK_OF_CHANNEL[channel] ?? CONTROL_RANK;
}

/** The stream bytes that fill a frame of this size. Packets that are full to the byte can leave in one system call. */
function fitting(frameBytes: number, offset: number): number {
  return frameBytes - 1 - varintLength(offset) - varintLength(frameBytes);
}

function takeResend({ resends }: RankQueue, frameBytes: number): Segment | undefined {
  const segment = resends.shift();
  if (segment?.message === undefined) return undefined;
  const room = fitting(frameBytes, segment.offset);
  if (segment.length > room) {
    resends.unshift({ ...segment, offset: segment.offset + room, length: segment.length - room });
    segment.length = room;
  }
  segment.awaitsResend = false;
  return segment;
}

function isBulk(message: Message): boolean {
  return message.length > BULK_MESSAGE_BYTES;
}

function writeSegment(writer: FrameWriter, segment: Segment): void {
  writer
    .byte(STREAM + segment.channel)
    .varint(segment.offset)
    .varint(segment.length);
  const end = segment.offset + segment.length;
  let at = segment.offset;
  for (let message = segment.message; message !== undefined && at < end; message = message.next) {
    if (message.end <= at) continue;
    const { bytes, tail } = message;
    if (at === message.start && message.end <= end && tail === undefined) writer.varint(bytes.length).raw(bytes);
    else writePart(writer, message, at, Math.min(end, message.end));
    at = message.end;
  }
}

function writePart(writer: FrameWriter, { bytes, tail, length, start, end }: Message, from: number, to: number): void {
  const bytesStart = end - length;
  const tailStart = bytesStart + bytes.length;
  for (let at = from; at < Math.min(to, bytesStart); at++) {
    writer.byte(((length >>> (7 * (at - start))) & 127) | (at + 1 < bytesStart ? 128 : 0));
  }
  if (to > bytesStart && from < tailStart) writer.raw(bytes.subarray(Math.max(0, from - bytesStart), to - bytesStart));
  if (to > tailStart && tail !== undefined) writer.raw(tail.subarray(Math.max(0, from - tailStart), to - tailStart));
}

/** Twice the window, because a resend may be cut differently and overlap what is held. */
const EARLY_BYTES = 2 * FLOW_WINDOW_BYTES;
const EARLY_PIECES = 16_384;
/** Beside one bulk message of each rank: an ordinary one on each channel, and one that lay complete behind a gap. */
const UNFINISHED_SLACK_BYTES = PIPE_CHANNELS * BULK_MESSAGE_BYTES + FLOW_WINDOW_BYTES;
const LONGEST_PREFIX_SCALE = 128 ** 4;

interface Piece {
  readonly offset: number;
  readonly bytes: Uint8Array;
}

/** A channel in the middle of something. Between messages a channel is only its offset. */
class Assembly {
  /** Pieces beyond a gap, in ascending order. */
  readonly early: Piece[] = [];
  length = 0;
  prefixScale = 1;
  message: Uint8Array | undefined;
  filled = 0;

  get idle(): boolean {
    return this.early.length === 0 && this.prefixScale === 1 && this.message === undefined;
  }
}

/** The receiving half of every channel: puts stream frames in order and cuts them into messages. */
export class ReceiveStreams {
  /** Stream bytes put in order so far, over all channels. */
  orderedBytes = 0;
  readonly #maxMessageBytes: number;
  readonly #complete: (bytes: Uint8Array, channel: number) => void;
  readonly #offsets: number[] = [];
  readonly #assemblies: (Assembly | undefined)[] = [];
  #earlyBytes = 0;
  #earlyPieces = 0;
  #unfinishedBytes = 0;

  constructor(maxMessageBytes: number, complete: (bytes: Uint8Array, channel: number) => void) {
    this.#maxMessageBytes = maxMessageBytes;
    this.#complete = complete;
  }

  /** Returns false if there is no room to hold the bytes, which must then go unacknowledged. */
  accept(channel: number, offset: number, bytes: Uint8Array): boolean {
    const assembly = this.#assemblies[channel] ?? new Assembly();
    let accepted = true;
    if (offset > this.#offsetOf(channel)) accepted = this.#hold(assembly.early, offset, bytes);
    else {
      this.#append(channel, assembly, offset, bytes);
      if (assembly.early.length > 0) this.#release(channel, assembly);
    }
    this.#assemblies[channel] = assembly.idle ? undefined : assembly;
    return accepted;
  }

  clear(): void {
    this.#assemblies.length = 0;
  }

  #offsetOf(channel: number): number {
    return this.#offsets[channel] ?? 0;
  }

  #hold(early: Piece[], offset: number, bytes: Uint8Array): boolean {
    const before = early.findLastIndex((piece) => piece.offset <= offset);
    const previous = early[before];
    if (previous !== undefined && previous.offset + previous.bytes.length >= offset + bytes.length) return true;
    if (this.#earlyBytes + bytes.length > EARLY_BYTES || this.#earlyPieces >= EARLY_PIECES) return false;
    // A copy, or a small piece would keep its whole datagram in memory.
    early.splice(before + 1, 0, { offset, bytes: new Uint8Array(bytes) });
    this.#earlyBytes += bytes.length;
    this.#earlyPieces++;
    return true;
  }

  #release(channel: number, assembly: Assembly): void {
    let released = 0;
    for (const { offset, bytes } of assembly.early) {
      if (offset > this.#offsetOf(channel)) break;
      this.#append(channel, assembly, offset, bytes);
      this.#earlyBytes -= bytes.length;
      released++;
    }
    assembly.early.splice(0, released);
    this.#earlyPieces -= released;
  }

  #append(channel: number, assembly: Assembly, offset: number, bytes: Uint8Array): void {
    let at = this.#offsetOf(channel) - offset;
    if (at >= bytes.length) return;
    this.orderedBytes += bytes.length - at;
    this.#offsets[channel] = offset + bytes.length;
    while (at < bytes.length) {
      const { message } = assembly;
      if (message === undefined) {
        const length = this.#readPrefix(assembly, bytes[at++] ?? 0);
        if (length < 0) continue;
        if (at + length <= bytes.length) this.#complete(bytes.subarray(at, (at += length)), channel);
        else assembly.message = this.#allocate(length);
        continue;
      }
      const part = bytes.subarray(at, at + message.length - assembly.filled);
      message.set(part, assembly.filled);
      at += part.length;
      assembly.filled += part.length;
      if (assembly.filled < message.length) return;
      assembly.message = undefined;
      assembly.filled = 0;
      this.#unfinishedBytes -= message.length;
      this.#complete(message, channel);
    }
  }

  /** Takes one byte of a length prefix. Returns the length, or -1 if more bytes follow. */
  #readPrefix(assembly: Assembly, byte: number): number {
    const length = assembly.length + (byte & 127) * assembly.prefixScale;
    const more = byte >= 128;
    assembly.length = more ? length : 0;
    assembly.prefixScale = more ? assembly.prefixScale * 128 : 1;
    if (assembly.prefixScale > LONGEST_PREFIX_SCALE) throw new MalformedError('a message length is too long');
    if (more) return -1;
    if (length <= this.#maxMessageBytes) return length;
    throw new EsperantoError(
      'resource_exhausted',
      `A message of ${length} bytes is over the receiver's limit of ${this.#maxMessageBytes}. Send less at once, or raise the limit.`,
    );
  }

  #allocate(length: number): Uint8Array {
    this.#unfinishedBytes += length;
    if (this.#unfinishedBytes > RANKS.length * this.#maxMessageBytes + UNFINISHED_SLACK_BYTES) {
      throw new MalformedError('too many large messages are under way');
    }
    return platform.allocate(length);
  }
}
