import { ByteReader, MalformedError } from '../../shared/base/bytes.js';
import { PIPE_MESSAGE_BYTES } from '../../shared/base/pipe.js';
import {
  AnnounceSchema,
  ControlSchema,
  PhraseSchema,
  ResumptionSchema,
  RetentionSchema,
  TupleSchema,
} from '../../shared/protocol/gen/pdu_pb.js';
import { BATCH, TRANSFER } from '../../shared/protocol/batch.js';
import { SHARED_PIECE_TAG } from '../../shared/protocol/resumption.js';
import { PIECE_BYTES } from './pieces.js';

const MOST_SHARED_A_MESSAGE = 4_096;
/** A circuit cuts a part that is not shared to suit its path, but no shorter than this. */
export const SHORTEST_CUT_BYTES = 512;
const MOST_PARTS_A_MESSAGE = 4 * MOST_SHARED_A_MESSAGE + (2 * PIPE_MESSAGE_BYTES) / SHORTEST_CUT_BYTES;
/** A shorter stretch costs less to repeat than to remember. */
const SHORTEST_SHARED_BYTES = 24;
/** Each copy of a retained event has a route of its own. */
const VARYING_IN_EVENT = TupleSchema.field.route.number;

/** A stretch of a message, which a relay passes on without waiting for the rest. */
export interface Part {
  readonly bytes: Uint8Array;
  /** Of an event or an announcement, so that the same bytes may be on their way to other domains. */
  readonly isShared: boolean;
  /** The message's channel, on its last part. */
  readonly ends: number | undefined;
}

/** What a part counts for in a window. Not nothing, even if it is empty. */
export function weightOf({ bytes }: Part): number {
  return bytes.length + 1;
}

/** Cuts a message so that what is shared makes the same parts in whichever message it is. */
export function partsOf(message: Uint8Array, channel: number): Part[] {
  const parts: Part[] = [];
  let position = 0;
  const cutUpTo = (end: number, isShared: boolean): void => {
    while (position < end) {
      const bytes = message.subarray(position, (position = Math.min(end, position + PIECE_BYTES)));
      parts.push({ bytes, isShared, ends: position === message.length ? channel : undefined });
    }
  };
  for (const [start, end] of sharedRanges(message).slice(0, MOST_SHARED_A_MESSAGE)) {
    cutUpTo(start, false);
    cutUpTo(end, true);
  }
  cutUpTo(message.length, false);
  return parts.length > 0 ? parts : [{ bytes: message, isShared: false, ends: channel }];
}

export class PartJoiner {
  #held: Uint8Array[] = [];
  #heldBytes = 0;

  add({ bytes, ends }: Part, deliver: (message: Uint8Array, channel: number) => void): void {
    if (ends !== undefined && this.#held.length === 0) return deliver(bytes, ends);
    this.#heldBytes += bytes.length;
    if (this.#held.push(bytes) > MOST_PARTS_A_MESSAGE || this.#heldBytes > PIPE_MESSAGE_BYTES) {
      throw new MalformedError('a message is too long');
    }
    if (ends === undefined) return;
    const message = Buffer.concat(this.#held, this.#heldBytes);
    this.#held = [];
    this.#heldBytes = 0;
    deliver(message, ends);
  }
}

type Range = [start: number, end: number];

const NO_FIELD = 0;
/** The controls that go to every domain, each with the field that can differ between them. */
const VARYING_IN_CONTROL = new Map([
  [ControlSchema.field.announce.number, AnnounceSchema.field.presence.number],
  [ControlSchema.field.phrase.number, PhraseSchema.field.number.number],
  [ControlSchema.field.changes.number, NO_FIELD],
  [ControlSchema.field.retention.number, RetentionSchema.field.expiresAt.number],
]);

/** The stretches of a batch that may be on their way to other domains too. Of what is no batch, it finds what it can. */
function sharedRanges(batch: Uint8Array): Range[] {
  const reader = new ByteReader(batch);
  const ranges: Range[] = [];
  try {
    while (!reader.done) {
      const tag = reader.varint();
      if (tag === BATCH.transfer) findInTransfer(reader, ranges);
      else if (tag === SHARED_PIECE_TAG) cutAround(ResumptionSchema.field.number.number, reader, ranges);
      else if (tag === BATCH.control) findInControl(reader, ranges);
      else reader.skip(tag);
    }
  } catch (error) {
    if (!(error instanceof MalformedError)) throw error;
  }
  return ranges;
}

function findInTransfer(reader: ByteReader, ranges: Range[]): void {
  // Only the copy of an event names its mailbox, and `writeTransfer` puts that first.
  let isEvent = false;
  for (const end = reader.enter(); reader.position < end;) {
    const tag = reader.varint();
    isEvent ||= tag === TRANSFER.mailbox;
    if (isEvent && tag === TRANSFER.tuple) cutAround(VARYING_IN_EVENT, reader, ranges);
    else reader.skip(tag);
  }
}

function findInControl(reader: ByteReader, ranges: Range[]): void {
  for (const end = reader.enter(); reader.position < end;) {
    const tag = reader.varint();
    const varying = VARYING_IN_CONTROL.get(tag >> 3);
    if (varying === undefined) reader.skip(tag);
    else cutAround(varying, reader, ranges);
  }
}

/** Gives one field of the message at the reader a range of its own, so that the rest is shared even if that differs. */
function cutAround(field: number, reader: ByteReader, ranges: Range[]): void {
  const end = reader.enter();
  let start = reader.position;
  const cutAt = (position: number): void => {
    if (position - start >= SHORTEST_SHARED_BYTES) ranges.push([start, position]);
    start = position;
  };
  while (reader.position < end) {
    const fieldStart = reader.position;
    const tag = reader.varint();
    reader.skip(tag);
    if (tag >> 3 !== field) continue;
    cutAt(fieldStart);
    cutAt(reader.position);
    break;
  }
  cutAt((reader.position = end));
}
