import { ByteReader, ByteWriter, MalformedError } from '../../base/bytes.js';
import { EsperantoError } from '../../base/errors.js';
import type { Connection } from '../../transport/connection.js';

const VERSION = 1;

/** The second byte of a message. The first is the version. */
export const OPEN = 1;
export const CREDIT = 2;
export const DATA = 3;
export const END = 4;
export const PACKET = 5;

export const LARGEST_PACKET_BYTES = 65_536;
export const LARGEST_MESSAGE_BYTES = LARGEST_PACKET_BYTES + 16;

/** Closes a connection because the two sides can never understand each other. */
export const MISMATCH = 'failed_precondition';

/** Shared: a message is written and finished without yielding. */
const writer = new ByteWriter();

export function beginMessage(type: number): ByteWriter {
  return writer.byte(VERSION).byte(type);
}

/** Gives each message to `handle`. One that makes no sense closes the connection. */
export function readMessages(
  connection: Connection,
  handle: (type: number, fields: ByteReader) => void,
  closed: (cause: EsperantoError | undefined) => void,
): void {
  const message = (bytes: Uint8Array): void => {
    try {
      const fields = new ByteReader(bytes);
      if (fields.byte() !== VERSION) throw new MalformedError('a message has another version');
      handle(fields.byte(), fields);
    } catch (error) {
      if (!(error instanceof MalformedError)) throw error;
      const remedy = 'Connect a Socket to a ServerSocket, or a DatagramSocket to another, of the same release.';
      connection.close(new EsperantoError(MISMATCH, `The two sides do not match: ${error.message}. ${remedy}`));
    }
  };
  connection.reader = { message, closed };
}
