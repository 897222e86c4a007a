import { create, fromBinary, type MessageInitShape, toBinary } from '@bufbuild/protobuf';
import { ByteReader, MalformedError } from '../../shared/base/bytes.js';
import { EsperantoError, messageOf } from '../../shared/base/errors.js';
import { isName } from '../../shared/protocol/address.js';
import { type LinkClose, type LinkFrame, LinkFrameSchema } from '../../shared/protocol/gen/federation_pb.js';
import { LINK_FRAME_BYTES, REROUTED } from './links.js';

/** The tag of `LinkFrame.data`. */
export const DATA_TAG = 0x0a;
const LONGEST_INCARNATION = 64;
const LONGEST_CODE = 64;
const LONGEST_CAUSE = 2_000;

/** One run of a domain's mediator. */
export interface Process {
  readonly domain: string;
  readonly incarnation: string;
  readonly term: number;
}

export type Frame = LinkFrame['kind'];
export type FrameInit = NonNullable<MessageInitShape<typeof LinkFrameSchema>['kind']>;

export function encodeFrame(kind: FrameInit): Uint8Array {
  return toBinary(LinkFrameSchema, create(LinkFrameSchema, { kind }));
}

export function decodeFrame(bytes: Uint8Array): Frame {
  if (bytes.length > LINK_FRAME_BYTES) throw new MalformedError('a frame is too long');
  if (bytes[0] === DATA_TAG) {
    const reader = new ByteReader(bytes);
    reader.byte();
    const value = reader.bytes();
    if (reader.done) return { case: 'data', value };
  }
  try {
    return fromBinary(LinkFrameSchema, bytes).kind;
  } catch (error) {
    throw new MalformedError(messageOf(error));
  }
}

export function encodeClose(cause: EsperantoError | undefined): Uint8Array {
  return encodeFrame({ case: 'close', value: closeOf(cause) });
}

export function closeOf(cause: EsperantoError | undefined): Pick<LinkClose, 'code' | 'message'> {
  return { code: cause?.code ?? '', message: cause?.message.slice(0, LONGEST_CAUSE) ?? '' };
}

/** That a successor follows is for this end to say, never for the other. */
export function causeOf({ code, message }: LinkClose): EsperantoError | undefined {
  return code === ''
    ? undefined
    : new EsperantoError(
        code === REROUTED ? 'unavailable' : code.slice(0, LONGEST_CODE),
        message.slice(0, LONGEST_CAUSE),
      );
}

/** One reading that is not a number would spoil every deadline translated afterwards. */
export function checkClock(clockMs: number): number {
  if (!Number.isFinite(clockMs)) throw new MalformedError('a clock reading is not a number');
  return clockMs;
}

export function isProcess({ domain, incarnation, term }: Process): boolean {
  return (
    isName(domain) && incarnation !== '' && incarnation.length <= LONGEST_INCARNATION && Number.isSafeInteger(term)
  );
}
