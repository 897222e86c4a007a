import { create, fromBinary, type MessageInitShape, toBinary } from '@bufbuild/protobuf';
import { ByteReader, ByteWriter, MalformedError } from '../../shared/base/bytes.js';
import { Alarm, type Clock, type Timer } from '../../shared/base/clock.js';
import { messageOf } from '../../shared/base/errors.js';
import { RANKS } from '../../shared/base/pipe.js';
import { type CircuitSignal, CircuitSignalSchema } from '../../shared/protocol/gen/federation_pb.js';
import { rankOf } from '../../shared/transport/streams.js';
import type { Passage } from '../contracts.js';
import type { Process } from './frames.js';
import type { LinkPipe } from './link-pipe.js';
import { PartDecoder, PartEncoder } from './part-codec.js';
import { type Part, PartJoiner, partsOf } from './parts.js';
import { PIECE_BYTES } from './pieces.js';

const CELL = { signal: 0, data: 1, forget: 2, timedData: 3, acknowledgement: 4 } as const;
/** The number under which the link's own messages travel when they may share a part with a circuit. */
const DIRECT = 0;
/** Both ends free the remembered parts once none has crossed for about this long. */
const FORGET_AFTER_MS = 10_000;
/** How long after a link the circuits over it can be expected to open. */
const CIRCUITS_WITHIN_MS = 5_000;
const LONGEST_SIGNAL_BYTES = 8 * 1024 * 1024;

export type Signal = CircuitSignal['kind'];
export type SignalInit = NonNullable<MessageInitShape<typeof CircuitSignalSchema>['kind']>;

/** Parts of the messages of one rank. */
export interface CircuitData {
  readonly rank: number;
  readonly parts: readonly Part[];
  /** The far end is to acknowledge them at once. */
  readonly isTimed: boolean;
}

export interface TrunkReader {
  signal(trunk: Trunk, circuit: number, signal: Signal): void;
  data(trunk: Trunk, circuit: number, data: CircuitData): void;
  acknowledgement(trunk: Trunk, circuit: number, rank: number, totalBytes: number): void;
}

const writer = new ByteWriter();

/** A link as the carrier of circuits: their signals and data as cells, each rank in one order, with each shared part crossing once. */
export class Trunk {
  readonly pipe: LinkPipe;
  readonly peer: Process;
  readonly passage: Passage;
  readonly #clock: Clock;
  readonly #reader: TrunkReader;
  readonly #forgetAlarm: Alarm;
  /** By rank, since a reference must not overtake what it refers to. */
  readonly #direct: (PartJoiner | undefined)[] = [];
  readonly #encoders: (PartEncoder | undefined)[] = [];
  readonly #decoders: (PartDecoder | undefined)[] = [];
  #expecting: Timer | undefined;
  #sharedAtMs = 0;
  #ownCircuits = 0;
  #closed = false;

  constructor(clock: Clock, link: Pick<Trunk, 'pipe' | 'peer' | 'passage'>, reader: TrunkReader) {
    this.pipe = link.pipe;
    this.peer = link.peer;
    this.passage = link.passage;
    this.#clock = clock;
    this.#reader = reader;
    this.#forgetAlarm = new Alarm(clock, () => this.#forgetIfIdle());
    this.pipe.readCell = (cell, rank) => this.#read(new ByteReader(cell), rank);
  }

  /** Only where circuits of ours begin can the link's own messages hold a part that crosses it again. */
  countOwnCircuits(change: number): void {
    this.#ownCircuits += change;
    this.pipe.divert = this.#ownCircuits > 0 ? (message, channel) => this.#divert(message, channel) : undefined;
  }

  /** What waited for the neighbour leaves at once, and is remembered for the domains behind it, whose circuits follow. */
  expectCircuits(): void {
    this.countOwnCircuits(1);
    this.#expecting = this.#clock.after(CIRCUITS_WITHIN_MS, () => this.countOwnCircuits(-1));
  }

  signal(circuit: number, kind: SignalInit): void {
    const signal = toBinary(CircuitSignalSchema, create(CircuitSignalSchema, { circuit, kind }));
    this.pipe.sendCell(writer.byte(CELL.signal).raw(signal).finish());
  }

  /** It goes as control, or it would wait behind whatever the other direction has queued. */
  acknowledge(circuit: number, rank: number, totalBytes: number): void {
    this.pipe.sendCell(writer.byte(CELL.acknowledgement).varint(circuit).byte(rank).varint(totalBytes).finish());
  }

  data(circuit: number, { rank, parts, isTimed }: CircuitData): void {
    if (this.#closed) return;
    const encoder = (this.#encoders[rank] ??= new PartEncoder());
    const kind = isTimed ? CELL.timedData : CELL.data;
    writer.byte(kind).varint(circuit);
    for (const part of parts) {
      if (writer.length >= PIECE_BYTES) {
        this.pipe.sendCell(writer.finish(), rank);
        writer.byte(kind).varint(circuit);
      }
      encoder.write(writer, part);
    }
    this.pipe.sendCell(writer.finish(), rank);
    if (!parts.some(({ isShared }) => isShared)) return;
    this.#sharedAtMs = this.#clock.now();
    this.#forgetAlarm.ringBy(this.#sharedAtMs + FORGET_AFTER_MS);
  }

  close(): void {
    this.#closed = true;
    this.#expecting?.cancel();
    this.#forgetAlarm.cancel();
  }

  #divert(message: Uint8Array, channel: number): boolean {
    const parts = partsOf(message, channel);
    if (!parts.some(({ isShared }) => isShared)) return false;
    this.data(DIRECT, { rank: rankOf(channel), parts, isTimed: false });
    return true;
  }

  #forgetIfIdle(): void {
    if (this.#clock.now() - this.#sharedAtMs < FORGET_AFTER_MS / 2) {
      return this.#forgetAlarm.ringBy(this.#sharedAtMs + FORGET_AFTER_MS);
    }
    for (const rank of RANKS)
      if (this.#encoders[rank] !== undefined) this.pipe.sendCell(Uint8Array.of(CELL.forget), rank);
    this.#encoders.length = 0;
  }

  #read(cell: ByteReader, rank: number): void {
    const kind = cell.byte();
    if (kind === CELL.data || kind === CELL.timedData) this.#readData(cell, rank, kind === CELL.timedData);
    else if (kind === CELL.acknowledgement)
      this.#reader.acknowledgement(this, cell.varint(), checkRank(cell.byte()), cell.varint());
    else if (kind === CELL.forget) this.#decoders[rank] = undefined;
    else if (kind === CELL.signal) {
      const signal = decodeSignal(cell.buffer.subarray(cell.position));
      this.#reader.signal(this, signal.circuit, signal.kind);
    }
  }

  #readData(cell: ByteReader, rank: number, isTimed: boolean): void {
    if (cell.buffer.length > 3 * PIECE_BYTES) throw new MalformedError('a cell is too long');
    const decoder = (this.#decoders[rank] ??= new PartDecoder());
    const circuit = cell.varint();
    const parts: Part[] = [];
    // Also for a circuit that has closed, since later cells may repeat its parts.
    while (!cell.done) parts.push(decoder.read(cell));
    if (circuit !== DIRECT) return this.#reader.data(this, circuit, { rank, parts, isTimed });
    const joiner = (this.#direct[rank] ??= new PartJoiner());
    for (const part of parts) joiner.add(part, (message, channel) => this.pipe.deliver(message, channel));
  }
}

function checkRank(rank: number): number {
  if (rank >= RANKS.length) throw new MalformedError('a priority is unknown');
  return rank;
}

function decodeSignal(bytes: Uint8Array): CircuitSignal {
  if (bytes.length > LONGEST_SIGNAL_BYTES) throw new MalformedError('a signal is too long');
  try {
    return fromBinary(CircuitSignalSchema, bytes, { readUnknownFields: false });
  } catch (error) {
    throw new MalformedError(messageOf(error));
  }
}
