import { ByteReader, ByteWriter, MalformedError } from '../../base/bytes.js';
import type { Clock, Timer } from '../../base/clock.js';
import { formatDuration } from '../../base/duration.js';
import { formatEndpoint } from '../../base/endpoint.js';
import { EsperantoError } from '../../base/errors.js';
import type { Connection } from '../../transport/connection.js';
import { LinkStatus } from './status.js';

const VERSION = 1;

/** The second byte of a message. The first is the version. */
export const OPEN = 1;
const CREDIT = 2;
const DATA = 3;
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

/** The most that a writer keeps for resending, and that a reader takes after it has stopped reading. */
const WINDOW_BYTES = 1024 * 1024;
const PIECE_BYTES = 32 * 1024;
/** The close code that says: everything has arrived, both ways. */
const FINISHED = 'finished';

export interface SessionReader {
  /** Takes bytes, or null at the end. Returns false to pause the writer until `resume`. */
  push(bytes: Buffer | null): boolean;
  failed(cause: EsperantoError): void;
}

/**
 * A two-way stream of bytes that outlives its connections. Each side keeps what it has sent until the other has it,
 * and starts again from there on a new connection. The end of a direction takes up one offset, like TCP's FIN.
 */
export class Session {
  readonly status: LinkStatus;
  reader: SessionReader | undefined;
  /** Called once, when the session needs no connection any more. */
  released: (() => void) | undefined;
  readonly #clock: Clock;
  readonly #lingerMs: number;
  #lingering: Timer | undefined;
  #connection: Connection | undefined;
  /** Whether the peer has said, on this connection, where to go on from. */
  #inStep = false;

  #kept: { readonly endOffset: number; readonly message: Uint8Array }[] = [];
  #writing: { bytes: Buffer; readonly done: () => void } | undefined;
  #ending: { sent: boolean; done: (() => void) | undefined } | undefined;
  #sentOffset = 0;
  #confirmedOffset = 0;
  #sendLimit = 0;

  #receivedOffset = 0;
  #receiveLimit = WINDOW_BYTES;
  #creditOwed = false;
  #endReceived = false;

  constructor(clock: Clock, lingerMs: number) {
    this.#clock = clock;
    this.#lingerMs = lingerMs;
    this.status = new LinkStatus(clock);
  }

  /** Whether all that remains is to hear that the peer has everything. */
  get isWindingDown(): boolean {
    return this.#endReceived && this.#ending?.sent === true;
  }

  /** Carries on over this connection, and gives up any other. */
  attach(connection: Connection, local: () => string | undefined): void {
    const previous = this.#connection;
    this.#connection = connection;
    this.#inStep = false;
    previous?.close();
    const report = (): void => {
      // Moving out sends one last time.
      if (this.#inStep && this.status.state !== 'offline')
        this.status.set('connected', local(), formatEndpoint(connection.remote));
    };
    readMessages(
      connection,
      (type, fields) => {
        if (type !== CREDIT) return this.#receive(type, fields);
        this.#handleCredit(connection, fields.varint(), fields.varint());
        report();
        this.#advance();
      },
      (cause) => {
        if (this.#connection === connection) this.#handleClosed(cause);
      },
    );
    // A connection sends as soon as its path changes, so this is also where that is noticed.
    connection.beforeSend = () => {
      report();
      if (this.#creditOwed) this.#sendCredit();
    };
    this.#sendCredit();
    if (previous !== undefined) this.#awaitLink();
  }

  /** One at a time. `done` is called once the bytes have been copied and are on their way. */
  write(bytes: Buffer, done: () => void): void {
    this.#writing = { bytes, done };
    this.#advance();
  }

  /** `done` is called once the peer has everything. */
  end(done: () => void): void {
    this.#ending = { sent: false, done };
    this.#advance();
  }

  resume(): void {
    if (this.#receiveLimit === this.#receivedOffset + WINDOW_BYTES) return;
    this.#receiveLimit = this.#receivedOffset + WINDOW_BYTES;
    this.#oweCredit();
  }

  abort(): void {
    const message = 'The other side destroyed the socket before the stream had ended. Call end() there to finish it.';
    this.#release(new EsperantoError('aborted', message), undefined);
  }

  fail(cause: EsperantoError): void {
    if (this.status.state === 'closed') return;
    this.#release(cause, cause);
    this.reader?.failed(cause);
  }

  #receive(type: number, fields: ByteReader): void {
    if (type !== DATA && type !== END) throw new MalformedError('a message is not part of a stream');
    if (this.#endReceived || fields.varint() !== this.#receivedOffset)
      throw new MalformedError('bytes are out of place');
    // Copied, so that a small piece does not keep a whole datagram alive.
    const bytes = type === DATA ? Buffer.from(fields.bytes()) : null;
    if (bytes !== null && this.#receivedOffset + bytes.length > this.#receiveLimit)
      throw new MalformedError('more was sent than allowed');
    this.#receivedOffset += bytes?.length ?? 1;
    this.#endReceived = bytes === null;
    this.#oweCredit();
    if (this.reader?.push(bytes)) this.resume();
    if (bytes === null) this.#advance();
  }

  #oweCredit(): void {
    this.#creditOwed = true;
    this.#connection?.flushSoon();
  }

  #sendCredit(): void {
    this.#creditOwed = false;
    this.#connection?.send(beginMessage(CREDIT).varint(this.#receivedOffset).varint(this.#receiveLimit).finish(), 0);
  }

  #handleCredit(connection: Connection, offset: number, limit: number): void {
    if (offset < this.#confirmedOffset || offset > this.#sentOffset)
      throw new MalformedError('it asked for bytes that are not kept');
    this.#confirmedOffset = offset;
    this.#sendLimit = Math.min(limit, offset + WINDOW_BYTES);
    const firstNeeded = this.#kept.findIndex(({ endOffset }) => endOffset > offset);
    this.#kept.splice(0, firstNeeded < 0 ? this.#kept.length : firstNeeded);
    if (this.#inStep) return;
    this.#inStep = true;
    this.#lingering?.cancel();
    this.#lingering = undefined;
    for (const { message } of this.#kept) connection.send(message, 0);
  }

  #send(message: Uint8Array, offsets: number): void {
    this.#sentOffset += offsets;
    this.#kept.push({ endOffset: this.#sentOffset, message });
    if (this.#inStep) this.#connection?.send(message, 0);
  }

  #advance(): void {
    const writing = this.#writing;
    while (writing !== undefined && writing.bytes.length > 0) {
      if (!this.#inStep || this.#sentOffset >= this.#sendLimit) return;
      const piece = writing.bytes.subarray(0, Math.min(PIECE_BYTES, this.#sendLimit - this.#sentOffset));
      writing.bytes = writing.bytes.subarray(piece.length);
      this.#send(beginMessage(DATA).varint(this.#sentOffset).bytes(piece).finish(), piece.length);
    }
    this.#writing = undefined;
    if (writing !== undefined) return writing.done();
    const ending = this.#ending;
    if (ending === undefined) return;
    if (!ending.sent) this.#send(beginMessage(END).varint(this.#sentOffset).finish(), 1);
    ending.sent = true;
    if (this.#confirmedOffset < this.#sentOffset) return;
    if (this.#endReceived) this.#release(new EsperantoError(FINISHED, 'The stream has ended.'), undefined);
    const { done } = ending;
    ending.done = undefined;
    done?.();
  }

  #handleClosed(cause: EsperantoError | undefined): void {
    this.#connection = undefined;
    this.#inStep = false;
    if (cause === undefined || cause.code === 'unavailable') return this.#awaitLink();
    if (cause.code !== FINISHED) return this.fail(cause);
    // The peer finishes only after hearing that we have its end.
    if (!this.isWindingDown) return this.fail(new EsperantoError('data_loss', 'The other side left before the end.'));
    this.#confirmedOffset = this.#sentOffset;
    this.#advance();
  }

  #awaitLink(): void {
    if (this.status.state === 'connected') this.status.set('connecting');
    this.#lingering ??= this.#clock.after(this.#lingerMs, () => {
      const message = `The link was down for ${formatDuration(this.#lingerMs)}, and the stream is incomplete.`;
      this.fail(new EsperantoError('unavailable', `${message} Connect again, or raise linger.`));
    });
  }

  #release(farewell: EsperantoError, cause: EsperantoError | undefined): void {
    if (this.status.state === 'closed') return;
    const connection = this.#connection;
    this.#connection = this.#writing = undefined;
    this.#inStep = false;
    this.#kept = [];
    this.#lingering?.cancel();
    this.status.close(cause);
    connection?.close(farewell);
    this.released?.();
  }
}
