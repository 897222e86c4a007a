import { ByteReader, ByteWriter, MalformedError } from '../../shared/base/bytes.js';
import { PIPE_CHANNELS, PIPE_MESSAGE_BYTES } from '../../shared/base/pipe.js';
import { DATA_TAG } from './frames.js';

/** Far below the largest frame, so that a slow link shows signs of life while a large message crosses it. */
export const PIECE_BYTES = 64 * 1024;
const SHORTEST_INNER_PIECE_BYTES = 1024;
/** Bytes in flight. The rest waits here, where pings can pass it, and not in the carrier, where they cannot. */
export const WINDOW_BYTES = 4 * 1024 * 1024;
const CONTINUES = 128;
/** After those of the link's own pipe. */
export const CELL_CHANNEL = PIPE_CHANNELS;

const writer = new ByteWriter();

/** Packs queued messages into data frames, as fast as the peer acknowledges them. */
export class PieceSender {
  readonly #messages: Uint8Array[] = [];
  readonly #channels: number[] = [];
  #next = 0;
  /** How much of the next message has left already. */
  #offset = 0;
  #acceptedBytes = 0;
  #sentBytes = 0;
  #acknowledgedBytes = 0;

  get queuedBytes(): number {
    return this.#acceptedBytes - this.#acknowledgedBytes;
  }

  get canSend(): boolean {
    return this.#next < this.#messages.length && this.#sentBytes - this.#acknowledgedBytes < WINDOW_BYTES;
  }

  push(message: Uint8Array, channel: number): void {
    this.#messages.push(message);
    this.#channels.push(channel);
    this.#acceptedBytes += message.length;
  }

  acknowledge(totalBytes: number): void {
    if (totalBytes < this.#acknowledgedBytes || totalBytes > this.#sentBytes) {
      throw new MalformedError('an acknowledgement does not match what was sent');
    }
    this.#acknowledgedBytes = totalBytes;
  }

  /** The next data frame, which with nothing to send only acknowledges `receivedBytes`. */
  frame(receivedBytes: number): Uint8Array {
    const begun = writer.byte(DATA_TAG).begin();
    writer.varint(receivedBytes);
    while (this.canSend && writer.length < PIECE_BYTES) this.#writePiece();
    if (2 * this.#next >= this.#messages.length) {
      this.#messages.splice(0, this.#next);
      this.#channels.splice(0, this.#next);
      this.#next = 0;
    }
    return writer.end(begun).finish();
  }

  #writePiece(): void {
    const message = this.#messages[this.#next] ?? new Uint8Array();
    const channel = this.#channels[this.#next] ?? 0;
    const end = this.#offset + PIECE_BYTES;
    const piece = message.length <= PIECE_BYTES ? message : message.subarray(this.#offset, end);
    const continues = end < message.length;
    writer.byte(continues ? channel | CONTINUES : channel).bytes(piece);
    this.#sentBytes += piece.length;
    this.#offset = continues ? end : 0;
    if (!continues) this.#next++;
  }
}

/** Puts the pieces of data frames together again. */
export class PieceReceiver {
  #pieces: Uint8Array[] = [];
  #heldBytes = 0;
  #receivedBytes = 0;

  get receivedBytes(): number {
    return this.#receivedBytes;
  }

  read(reader: ByteReader, deliver: (message: Uint8Array, channel: number) => void): void {
    while (!reader.done) {
      const header = reader.byte();
      const channel = header & ~CONTINUES;
      if (channel > CELL_CHANNEL) throw new MalformedError('a channel is out of range');
      const piece = reader.bytes();
      this.#receivedBytes += piece.length;
      if (header !== channel) {
        if (piece.length < SHORTEST_INNER_PIECE_BYTES) throw new MalformedError('a piece is too short');
        this.#hold(piece);
      } else deliver(this.#heldBytes === 0 ? piece : this.#finish(piece), channel);
    }
  }

  #hold(piece: Uint8Array): void {
    this.#heldBytes += piece.length;
    if (this.#heldBytes > PIPE_MESSAGE_BYTES) throw new MalformedError('a message is too long');
    this.#pieces.push(piece);
  }

  #finish(piece: Uint8Array): Uint8Array {
    this.#hold(piece);
    const message = Buffer.concat(this.#pieces, this.#heldBytes);
    this.#pieces = [];
    this.#heldBytes = 0;
    return message;
  }
}
