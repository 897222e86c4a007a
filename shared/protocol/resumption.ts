// Lets a large tuple go on where a broken connection left it. `message Resumption` of idl/pdu.proto has the protocol.
import { platform } from '#platform';
import { create, fromBinary, type MessageInitShape, toBinary } from '@bufbuild/protobuf';
import { ByteReader, ByteWriter, MalformedError } from '../base/bytes.js';
import type { Clock } from '../base/clock.js';
import { CONTROL_CHANNEL, firstChannelOf, LEVELS, type Pipe } from '../base/pipe.js';
import {
  BatchSchema,
  type Resumption as Message,
  ResumptionSchema,
  ResumptionStep as Step,
  TransferSchema,
} from './gen/pdu_pb.js';
import type { Body, KeptBodies } from './kept-bodies.js';
import { NO_BYTES, TAG } from './tuple.js';

/** A smaller tuple is sent again whole, which takes 40 s even at 9.6 kbit/s. */
export const RESUMABLE_BYTES = 48 * 1024;
/** Each piece of an event costs a reference for every further domain, so those are longer. */
const PIECE = { leastBytes: 8 * 1024, leastSharedBytes: 32 * 1024, perBody: 1024 } as const;
/** A body goes whole if the pipe has lately shown that it takes no longer than this. Little is lost if it then breaks. */
const BRIEF_MS = 2_000;
const PROOF = { lastsMs: 30_000, renewedMs: 1_000, mostTimesSeen: 64 } as const;
/** More than a link's queues can have under way. */
const MOST_OFFERS = 262_144;

const tagOf = ({ number }: { readonly number: number }): number => (number << 3) | 2;
export const RESUMPTION_TAG = tagOf(BatchSchema.field.resumption);
export const SHARED_PIECE_TAG = tagOf(BatchSchema.field.sharedPiece);

const writer = new ByteWriter();

/** Where a hop keeps the bodies that it receives in pieces, and under which name. */
export interface Keeping {
  readonly bodies: KeptBodies;
  /** Undefined until the peer has said who it is. */
  peer(): string | undefined;
}

/** A message that starts with a transfer, cut around the body of its tuple. */
interface Cut {
  readonly head: Uint8Array;
  readonly body: Uint8Array;
  readonly trailer: Uint8Array;
  /** It is an event, which may be on its way to other domains over the same link. */
  readonly isShared: boolean;
}

interface Offer extends Cut {
  readonly number: number;
  readonly channel: number;
  /** Where the receiver wants it from, or that it wants it whole. Undefined until it has answered. */
  wanted: number | 'whole' | undefined;
}

interface Waiting {
  readonly bytes: Uint8Array;
  readonly tail: Uint8Array | undefined;
  readonly offer: Offer | undefined;
}

function send(pipe: Pipe, message: MessageInitShape<typeof ResumptionSchema>, channel = CONTROL_CHANNEL): void {
  const encoded = toBinary(ResumptionSchema, create(ResumptionSchema, message));
  pipe.send(writer.byte(RESUMPTION_TAG).bytes(encoded).finish(), channel);
  pipe.flushSoon();
}

function levelOf(channel: number): number {
  return LEVELS.findLast((level) => firstChannelOf(level) <= channel) ?? 0;
}

/** Both directions of one pipe. A hop makes it when it first meets a large tuple, and then sends through it. */
export class Resumption {
  readonly sender: PieceSender;
  readonly #receiver: PieceReceiver;
  readonly #pipe: Pipe;

  /** Without `keeping`, everything goes and comes whole. */
  constructor(pipe: Pipe, clock: Clock, keeping: Keeping | undefined) {
    this.#pipe = pipe;
    this.sender = new PieceSender(pipe, clock, keeping !== undefined);
    this.#receiver = new PieceReceiver(pipe, keeping);
  }

  /** Takes a message that starts with one of the two tags. Returns the batch that it completes, if any. */
  read(bytes: Uint8Array): Uint8Array | undefined {
    const message = decode(new ByteReader(bytes.subarray(1)).bytes());
    const { step, number } = message;
    if (step === Step.SPLICE) return this.#receiver.splice(message);
    if (step === Step.OFFER) this.#receiver.offered(message);
    else if (step === Step.PIECE) this.#receiver.add(message);
    else if (step === Step.WANT || step === Step.WANT_WHOLE)
      this.sender.answered(number, step === Step.WANT ? message.size : 'whole');
    else if (step === Step.PROBE) send(this.#pipe, { step: Step.ECHO });
    else if (step === Step.ECHO) this.sender.echoed();
    return undefined;
  }

  close(): void {
    this.#receiver.close();
  }
}

function decode(bytes: Uint8Array): Message {
  try {
    return fromBinary(ResumptionSchema, bytes, { readUnknownFields: false });
  } catch {
    throw new MalformedError('a part of a large tuple does not parse');
  }
}

class PieceSender {
  /** By level. */
  readonly waitingBytes = LEVELS.map(() => 0);
  readonly #pipe: Pipe;
  readonly #clock: Clock;
  readonly #isEnabled: boolean;
  /** By channel: an offer that has no answer yet, and all that came after it. */
  readonly #waiting = new Map<number, Set<Waiting>>();
  readonly #offers = new Map<number, Offer>();
  #lastOffer = 0;
  #probe: { readonly bytes: number; readonly sinceMs: number } | undefined;
  /** How much the pipe carries in a brief time, and when that was last seen. */
  #proof = { bytes: 0, atMs: -Infinity };

  constructor(pipe: Pipe, clock: Clock, isEnabled: boolean) {
    this.#pipe = pipe;
    this.#clock = clock;
    this.#isEnabled = isEnabled;
  }

  /** Stands in for the pipe's own `send`. */
  send(bytes: Uint8Array, channel: number, tail: Uint8Array | undefined): void {
    const length = bytes.length + (tail?.length ?? 0);
    const offer = this.#isEnabled && length >= RESUMABLE_BYTES ? this.#offer(bytes, channel, tail) : undefined;
    const waiting = this.#waiting.get(channel);
    if (offer === undefined && waiting === undefined) return this.#sendWhole(bytes, channel, tail);
    this.#waiting.set(channel, (waiting ?? new Set<Waiting>()).add({ bytes, tail, offer }));
    this.#countWaiting(channel, length);
  }

  answered(number: number, wanted: number | 'whole'): void {
    const answered = this.#offers.get(number);
    if (answered === undefined || (wanted !== 'whole' && wanted > answered.body.length))
      throw new MalformedError('an answer does not match what was offered');
    this.#offers.delete(number);
    answered.wanted = wanted;
    const { channel } = answered;
    const waiting = this.#waiting.get(channel) ?? new Set();
    for (const next of waiting) {
      const { bytes, tail, offer } = next;
      if (offer !== undefined && offer.wanted === undefined) return;
      waiting.delete(next);
      this.#countWaiting(channel, -bytes.length - (tail?.length ?? 0));
      if (typeof offer?.wanted === 'number') this.#sendPieces(offer, offer.wanted);
      else this.#sendWhole(bytes, channel, tail);
      this.#pipe.flushSoon();
    }
    this.#waiting.delete(channel);
  }

  echoed(): void {
    if (this.#probe === undefined) return;
    const [{ bytes, sinceMs }, atMs] = [this.#probe, this.#clock.now()];
    this.#proof = { bytes: bytes * Math.min(BRIEF_MS / (atMs - sinceMs), PROOF.mostTimesSeen), atMs };
    this.#probe = undefined;
  }

  #isProvenFor(bytes: number): boolean {
    const nowMs = this.#clock.now();
    const isOverdue = nowMs - (this.#probe?.sinceMs ?? nowMs) > BRIEF_MS;
    return bytes <= this.#proof.bytes && nowMs - this.#proof.atMs < PROOF.lastsMs && !isOverdue;
  }

  /** Returns nothing if the message is to go whole. */
  #offer(bytes: Uint8Array, channel: number, tail: Uint8Array | undefined): Offer | undefined {
    if (tail !== undefined && this.#isProvenFor(tail.length)) return undefined;
    const cut = cutAroundBody(bytes, tail);
    if (cut === undefined || cut.body.length < PIECE.leastBytes) return undefined;
    // A link knows an event again only if it has one form, whatever each of its paths has shown.
    if (!cut.isShared && this.#isProvenFor(cut.body.length)) return undefined;
    const offer = { ...cut, number: ++this.#lastOffer, channel, wanted: undefined };
    this.#offers.set(offer.number, offer);
    const sha256 = platform.crypto.sha256([cut.body]);
    send(this.#pipe, {
      step: Step.OFFER,
      number: offer.number,
      size: cut.body.length,
      sha256,
      level: levelOf(channel),
    });
    return offer;
  }

  #sendWhole(bytes: Uint8Array, channel: number, tail: Uint8Array | undefined): void {
    this.#pipe.send(bytes, channel, tail);
    this.#measure(bytes.length + (tail?.length ?? 0), channel);
  }

  #sendPieces({ number, channel, head, body, trailer, isShared }: Offer, from: number): void {
    const pieceBytes = Math.max(
      isShared ? PIECE.leastSharedBytes : PIECE.leastBytes,
      Math.ceil(body.length / PIECE.perBody),
    );
    const start = toBinary(ResumptionSchema, create(ResumptionSchema, { step: Step.PIECE, number }));
    for (let at = from; at < body.length; at += pieceBytes) {
      const piece = body.subarray(at, at + pieceBytes);
      const begun = writer.byte(isShared ? SHARED_PIECE_TAG : RESUMPTION_TAG).begin();
      writer.raw(start).byte(tagOf(ResumptionSchema.field.bytes)).varint(piece.length).end(begun, piece.length);
      this.#pipe.send(writer.finish(), channel, piece);
    }
    send(this.#pipe, { step: Step.SPLICE, number, bytes: head, trailer }, channel);
    this.#measure(body.length - from, channel);
  }

  /** A probe follows the bytes on their channel, so its echo tells how long they took. */
  #measure(bytes: number, channel: number): void {
    if (!this.#isEnabled || bytes < RESUMABLE_BYTES || this.#probe !== undefined) return;
    const sinceMs = this.#clock.now();
    if (bytes <= this.#proof.bytes && sinceMs - this.#proof.atMs < PROOF.renewedMs) return;
    this.#probe = { bytes, sinceMs };
    send(this.#pipe, { step: Step.PROBE }, channel);
  }

  #countWaiting(channel: number, bytes: number): void {
    const level = levelOf(channel);
    this.waitingBytes[level] = (this.waitingBytes[level] ?? 0) + bytes;
  }
}

/** A tail is the whole tuple, or else its body. Returns nothing for a message that starts with no such transfer. */
function cutAroundBody(bytes: Uint8Array, tail: Uint8Array | undefined): Cut | undefined {
  const reader = new ByteReader(bytes);
  if (reader.varint() !== tagOf(BatchSchema.field.transfers)) return undefined;
  reader.varint();
  let isShared = false;
  for (let tag = reader.varint(); tag !== tagOf(TransferSchema.field.tuple); tag = reader.varint()) {
    isShared ||= tag === tagOf(TransferSchema.field.mailbox);
    reader.skip(tag);
  }
  const tupleBytes = reader.varint();
  if (tail !== undefined && tail.length < tupleBytes) return { head: bytes, body: tail, trailer: NO_BYTES, isShared };

  const tuple = tail === undefined ? reader : new ByteReader(tail);
  for (const end = tuple.position + tupleBytes; tuple.position < end;) {
    const tag = tuple.varint();
    // Mediators never revise an event, and all its copies are alike but for their routes.
    const isRest = isShared && tag === TAG.route;
    if (tag !== TAG.body) tuple.skip(tag);
    if (tag !== TAG.body && !isRest) continue;
    const body = isRest ? tuple.raw(end - tuple.position) : tuple.bytes();
    const before = tuple.buffer.subarray(0, tuple.position - body.length);
    const head = tail === undefined ? before : platform.concat([bytes, before]);
    return { head, body, trailer: tuple.buffer.subarray(tuple.position), isShared };
  }
  return undefined;
}

/** The offers of one level. */
interface Admission {
  /** Of the bodies that have been asked for and are not whole yet. */
  openBytes: number;
  readonly waiting: Set<Pick<Message, 'number' | 'size'> & { readonly name: string }>;
}

class PieceReceiver {
  readonly #pipe: Pipe;
  readonly #keeping: Keeping | undefined;
  readonly #levels = LEVELS.map((): Admission => ({ openBytes: 0, waiting: new Set() }));
  readonly #open = new Map<number, { readonly body: Body; readonly level: Admission }>();
  #lastOffer = 0;

  constructor(pipe: Pipe, keeping: Keeping | undefined) {
    this.#pipe = pipe;
    this.#keeping = keeping;
  }

  offered({ number, size, sha256, level }: Message): void {
    const admission = this.#levels[level];
    const isSound = number === ++this.#lastOffer && size >= PIECE.leastBytes && sha256.length === 32;
    if (admission === undefined || !isSound || admission.waiting.size >= MOST_OFFERS)
      throw new MalformedError('an offer of a large tuple is out of bounds');
    admission.waiting.add({ number, size, name: `${size} ${platform.toText(sha256, 'base64')}` });
    this.#admit(admission);
  }

  add({ number, bytes }: Message): void {
    const body = this.#open.get(number)?.body;
    const lacking = body === undefined ? 0 : body.size - body.bytes;
    if (body === undefined || bytes.length > lacking || bytes.length < Math.min(PIECE.leastBytes, lacking || 1))
      throw new MalformedError('a piece does not match what was offered');
    // A copy, if the piece would keep much more than itself in memory.
    body.pieces.push(bytes.buffer.byteLength > 2 * bytes.length ? new Uint8Array(bytes) : bytes);
    body.bytes += bytes.length;
  }

  splice({ number, bytes: head, trailer }: Message): Uint8Array {
    const { body, level } = this.#open.get(number) ?? {};
    if (body === undefined || level === undefined || body.bytes < body.size)
      throw new MalformedError('a large tuple ends before its body has come');
    const batch = platform.concat([head, ...body.pieces, trailer]);
    // If the batch is mostly the body, the two share their memory for as long as the tuple is about.
    if (batch.length < 2 * body.size) body.pieces = [batch.subarray(head.length, head.length + body.size)];
    this.#open.delete(number);
    this.#keeping?.bodies.keep(body);
    level.openBytes -= body.size;
    this.#admit(level);
    return batch;
  }

  close(): void {
    for (const { body } of this.#open.values()) this.#keeping?.bodies.keep(body);
    this.#open.clear();
    for (const { waiting } of this.#levels) waiting.clear();
  }

  /** Offers are answered in order and as room allows, which bounds what one connection can have us hold. */
  #admit(level: Admission): void {
    const [bodies, peer] = [this.#keeping?.bodies, this.#keeping?.peer()];
    for (const offer of level.waiting) {
      const { number, name, size } = offer;
      if (bodies !== undefined && level.openBytes >= bodies.largestBytes) return;
      level.waiting.delete(offer);
      if (bodies === undefined || peer === undefined || size > bodies.largestBytes) {
        send(this.#pipe, { step: Step.WANT_WHOLE, number });
        continue;
      }
      const body = bodies.begin(peer, name, size);
      this.#open.set(number, { body, level });
      level.openBytes += size;
      send(this.#pipe, { step: Step.WANT, number, size: body.bytes });
    }
  }
}
