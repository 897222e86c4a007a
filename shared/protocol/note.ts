import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { MalformedError } from '../base/bytes.js';
import { type Note, NoteSchema } from './gen/pdu_pb.js';
import { NO_BYTES } from './tuple.js';

// `message Note` of idl/pdu.proto. Notes merge by being put end to end.

export const AGE_UNKNOWN: Uint8Array = toBinary(NoteSchema, create(NoteSchema, { ageUnknown: true }));
export const AHEAD: Uint8Array = toBinary(NoteSchema, create(NoteSchema, { ahead: true }));
export const DOUBTFUL: Uint8Array = toBinary(NoteSchema, create(NoteSchema, { doubtful: true }));
export const HELD_UP: Uint8Array = toBinary(NoteSchema, create(NoteSchema, { heldUp: true }));
export const RESTORED: Uint8Array = toBinary(NoteSchema, create(NoteSchema, { restored: true }));

const EMPTY = create(NoteSchema);
/** Most events match what the one before matched. */
let last: { readonly bytes: Uint8Array; readonly note: Note } = { bytes: NO_BYTES, note: EMPTY };

export function subscriptionNote(id: string, degree = 1): Uint8Array {
  const degrees = degree < 1 ? [{ subscription: id, degree }] : [];
  return toBinary(NoteSchema, create(NoteSchema, { subscriptions: [id], degrees }));
}

export function passageNote(passed: string[]): Uint8Array {
  return toBinary(NoteSchema, create(NoteSchema, { passed }));
}

/** The degree to which the event matched these subscriptions, which share a filter. */
export function degreeIn({ degrees }: Note, ids: readonly string[]): number {
  return degrees.find(({ subscription }) => ids.includes(subscription))?.degree ?? 1;
}

export function mergeNotes(a: Uint8Array | undefined, b: Uint8Array): Uint8Array {
  return a === undefined || a.length === 0 ? b : b.length === 0 ? a : Buffer.concat([a, b]);
}

export function readNote(bytes: Uint8Array): Note {
  if (bytes.length === 0) return EMPTY;
  if (Buffer.compare(last.bytes, bytes) === 0) return last.note;
  try {
    last = { bytes: new Uint8Array(bytes), note: fromBinary(NoteSchema, bytes) };
  } catch {
    throw new MalformedError('the note on a tuple does not parse');
  }
  return last.note;
}

/** The part of a writer's note that is passed on. Which subscriptions match is not for the writer to say. */
export function writersNote(bytes: Uint8Array): Uint8Array {
  const { ageUnknown, restored } = readNote(bytes);
  return mergeNotes(ageUnknown ? AGE_UNKNOWN : NO_BYTES, restored ? RESTORED : NO_BYTES);
}
