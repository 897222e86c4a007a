import { ByteReader, MalformedError } from '../../shared/base/bytes.js';
import { BATCH, TRANSFER } from '../../shared/protocol/hop.js';
import { AnnounceSchema, ControlSchema, RetentionSchema, TupleSchema } from '../../shared/protocol/gen/pdu_pb.js';

type Range = [start: number, end: number];

/** A shorter stretch costs less to repeat than to remember. */
const SHORTEST_SHARED_BYTES = 24;

/** Each copy of a retained event has a route of its own. */
const VARYING_IN_EVENT = TupleSchema.field.route.number;
/** The controls that go to every domain, each with the field that can differ between them. */
const VARYING_IN_CONTROL = new Map([
  [ControlSchema.field.announce.number, AnnounceSchema.field.presence.number],
  [ControlSchema.field.retention.number, RetentionSchema.field.expiresAt.number],
]);

/** The stretches of a batch that may be on their way to other domains too. Of what is no batch, it finds what it can. */
export function sharedRanges(batch: Uint8Array): Range[] {
  const reader = new ByteReader(batch);
  const ranges: Range[] = [];
  try {
    while (!reader.done) {
      const tag = reader.varint();
      if (tag === BATCH.transfer) findInTransfer(reader, ranges);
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
