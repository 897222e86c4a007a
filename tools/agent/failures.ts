// An error of the device as a gRPC status, and back. The codes have the same names on both sides.
import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import type { Any } from '@bufbuild/protobuf/wkt';
import { Metadata, status, type StatusObject } from '@grpc/grpc-js';
import { EsperantoError, messageOf } from '../../shared/base/errors.js';
import { type CallFailure, CallFailureSchema } from '../../shared/protocol/gen/call_pb.js';

export const DETAILS_KEY = 'grpc-status-details-bin';
/** Stock clients take 8 KiB of trailers, in which the message stands twice, once escaped to three times its size. */
const MESSAGE_BYTES = 1_024;
/** HTTP/2 libraries drop the whole connection for a header of 64 KiB, and base64 adds a third. */
const DETAILS_BYTES = 46 * 1_024;

const CODES = new Map(
  Object.entries(status).flatMap(([name, code]) =>
    typeof code === 'number' && code !== status.OK ? [[name.toLowerCase(), code] as const] : [],
  ),
);
const NAMES = new Map<number, string>([...CODES].map(([name, code]) => [code, name]));

/** A declared exception on its way to a program. */
export class Declared extends EsperantoError {
  constructor(
    message: string,
    readonly detail: Any,
  ) {
    super('failed_precondition', message, { mayHaveRun: true });
  }
}

export function codeNamed(code: number): string {
  return NAMES.get(code) ?? 'unknown';
}

export function failureOf(error: unknown): CallFailure {
  const name = error instanceof EsperantoError ? error.code : 'unknown';
  const code = CODES.get(name);
  const message = clip(code === undefined ? `${name}: ${messageOf(error)}` : messageOf(error));
  const details = error instanceof Declared ? [error.detail] : [];
  return create(CallFailureSchema, { code: code ?? status.UNKNOWN, message, details });
}

export function statusOf(error: EsperantoError): StatusObject {
  const failure = failureOf(error);
  const metadata = new Metadata();
  metadata.set('esperanto-may-have-run', String(error.mayHaveRun));
  if (error instanceof Declared) {
    const bytes = toBinary(CallFailureSchema, failure);
    if (bytes.length > DETAILS_BYTES) {
      const message = `The call raised an exception of ${bytes.length} bytes, and gRPC carries ${DETAILS_BYTES}: ${error.message}`;
      return statusOf(new EsperantoError('resource_exhausted', message, { mayHaveRun: true }));
    }
    metadata.set(DETAILS_KEY, Buffer.from(bytes));
  }
  return { code: failure.code, details: failure.message, metadata };
}

/** What a program put in its trailer. Bytes that are no status count as none. */
export function detailsIn(base64: string): Any[] {
  try {
    return fromBinary(CallFailureSchema, Buffer.from(base64, 'base64')).details;
  } catch {
    return [];
  }
}

function clip(message: string): string {
  const { read } = new TextEncoder().encodeInto(message, new Uint8Array(MESSAGE_BYTES));
  return (read < message.length ? `${message.slice(0, read)}…` : message).toWellFormed();
}
