import { create, type MessageInitShape, toBinary } from '@bufbuild/protobuf';
import { SpaceAnswerSchema } from '../../../shared/protocol/gen/pdu_pb.js';
import { matches, type Pattern } from '../../../shared/protocol/templates/template.js';
import { publicId } from '../../../shared/protocol/tuple.js';
import type { Context } from '../../context.js';
import type { SpaceContents } from './space-contents.js';

/** A page ends at either bound, so that a scan holds up nobody else. It always has room for one tuple. */
const PAGE_BYTES = 256 * 1024;
const MOST_LOOKED_AT = 10_000;
const CURSOR = /^(\d+)-(\d+)$/;

/**
 * Answers one step of a scan. The cursor holds all of its state: the last tuple looked at, and the last that was there
 * at the start, without which a busy space would never be done.
 */
export function scanPage(
  { clock, limits }: Context,
  contents: SpaceContents,
  pattern: Pattern,
  cursor: string,
): Uint8Array {
  const [, after = 0, last = contents.lastNumber] = CURSOR.exec(cursor)?.map(Number) ?? [];
  const nowMs = clock.now();
  const page: MessageInitShape<typeof SpaceAnswerSchema>[] = [];
  let room = Math.min(PAGE_BYTES, limits.tupleBytes);
  let lookedAt = 0;
  let next = '';
  for (const { place, tuple, candidate, expiresAtMs } of contents.after(after)) {
    if (place.order > last) break;
    const isMatch = expiresAtMs > nowMs && matches(pattern, candidate);
    if (isMatch) room -= tuple.bytes.length;
    if (++lookedAt > MOST_LOOKED_AT || (room < 0 && page.length > 0)) {
      next = `${place.order - 1}-${last}`;
      break;
    }
    if (!isMatch) continue;
    const { route, body, metadata } = tuple;
    page.push({ id: publicId(tuple), from: route.from, body, metadata, leaseMs: expiresAtMs - nowMs });
  }
  return toBinary(SpaceAnswerSchema, create(SpaceAnswerSchema, { page, cursor: next }));
}
