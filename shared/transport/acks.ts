import { type ByteReader, MalformedError } from '../base/bytes.js';
import { RangeSet } from '../base/range-set.js';
import { ACK, ACK_DELAY_MS, type FrameWriter } from './frames.js';

/** Runs of packet numbers remembered. Anything older counts as a replay. */
const REPLAY_WINDOW_RUNS = 128;
export const ACK_RANGES = 32;
/** This much unacknowledged is acknowledged at once, so that the sender's window keeps moving. */
const PROMPT_ACK_BYTES = 2_000;
const PROMPT_ACK_PACKETS = 10;

export interface Ack {
  readonly largest: number;
  readonly delayMs: number;
  readonly orderedBytes: number;
  /** Last and first of each run, descending. */
  readonly ranges: readonly number[];
}

export function readAck(reader: ByteReader): Ack {
  const largest = reader.varint();
  const delayMs = reader.varint() / 1000;
  const orderedBytes = reader.varint();
  const count = reader.byte();
  let first = largest - reader.varint();
  const ranges = [largest, first];
  for (let index = 1; index < count; index++) {
    const last = first - reader.varint();
    first = last - reader.varint();
    ranges.push(last, first);
  }
  if (first < 0) throw new MalformedError('an acknowledgement reaches below zero');
  return { largest, delayMs, orderedBytes, ranges };
}

/** The packets that have arrived: which are replays, and when the peer should hear of the rest. */
export class ReceivedPackets {
  /** When an acknowledgement must leave, even alone. */
  ackDueAtMs = Infinity;
  readonly #numbers = new RangeSet();
  #forgottenUpTo = -1;
  #highestAtMs = 0;
  #unackedBytes = 0;
  #unackedPackets = 0;

  get highest(): number {
    return this.#numbers.highest;
  }

  isReplay(number: number): boolean {
    return number <= this.highest && (number <= this.#forgottenUpTo || this.#numbers.has(number));
  }

  add(number: number, nowMs: number): void {
    if (number > this.highest) this.#highestAtMs = nowMs;
    this.#numbers.add(number);
    this.#forgottenUpTo = Math.max(this.#forgottenUpTo, this.#numbers.keepHighest(REPLAY_WINDOW_RUNS));
  }

  oweAck(packetBytes: number, urgent: boolean, nowMs: number): void {
    this.#unackedBytes += packetBytes;
    this.#unackedPackets++;
    const prompt = urgent || this.#unackedBytes >= PROMPT_ACK_BYTES || this.#unackedPackets >= PROMPT_ACK_PACKETS;
    this.ackDueAtMs = Math.min(this.ackDueAtMs, prompt ? nowMs : nowMs + ACK_DELAY_MS);
  }

  writeAck(writer: FrameWriter, orderedBytes: number, maxRanges: number, nowMs: number): void {
    const { bounds, runs, highest } = this.#numbers;
    if (runs === 0) return;
    const count = Math.min(runs, maxRanges);
    const delayUs = Math.max(0, Math.floor((nowMs - this.#highestAtMs) * 1000));
    writer.byte(ACK).varint(highest).varint(delayUs).varint(orderedBytes).byte(count);
    for (let index = bounds.length - 1; index > bounds.length - 2 * count; index--) {
      writer.varint((bounds[index] ?? 0) - (bounds[index - 1] ?? 0));
    }
    this.ackDueAtMs = Infinity;
    this.#unackedBytes = this.#unackedPackets = 0;
  }
}
