import { crc32 } from 'node:zlib';
import { type ByteReader, type ByteWriter, MalformedError } from '../../shared/base/bytes.js';
import { PIPE_CHANNELS } from '../../shared/base/pipe.js';
import type { Part } from './parts.js';
import { PIECE_BYTES } from './pieces.js';

/** How much of the latest shared parts both ends of a link remember, in each direction. Part of the protocol. */
export const SHARED_BYTES = 16 * 1024 * 1024;
/** What a remembered part counts for besides its bytes. */
const ENTRY_BYTES = 256;
const FORM = { plain: 0, kept: 1, repeated: 2 } as const;

/** The latest shared parts that crossed a link in one direction. Both ends forget by the same rule, so they agree. */
class Recent {
  readonly #parts = new Map<number, Buffer>();
  #oldest = 0;
  #next = 0;
  #bytes = 0;

  get next(): number {
    return this.#next;
  }

  get(number: number): Buffer | undefined {
    return this.#parts.get(number);
  }

  keep(bytes: Uint8Array, forgotten?: (bytes: Buffer, number: number) => void): void {
    // A copy, or a small part would hold on to the whole frame that it came in.
    this.#parts.set(this.#next++, Buffer.from(bytes));
    this.#bytes += bytes.length + ENTRY_BYTES;
    for (; this.#bytes > SHARED_BYTES; this.#oldest++) {
      const oldest = this.#parts.get(this.#oldest) ?? Buffer.alloc(0);
      this.#parts.delete(this.#oldest);
      this.#bytes -= oldest.length + ENTRY_BYTES;
      forgotten?.(oldest, this.#oldest);
    }
  }
}

/** Writes a shared part in full once, and from then on as a reference. */
export class PartEncoder {
  readonly #recent = new Recent();
  /** The checksum only finds a candidate. The bytes decide. */
  readonly #numbers = new Map<number, number>();

  write(writer: ByteWriter, { bytes, isShared, ends }: Part): void {
    const ending = (ends === undefined ? 0 : ends + 1) << 2;
    if (!isShared) return void writer.byte(ending | FORM.plain).bytes(bytes);
    const checksum = crc32(bytes);
    const number = this.#numbers.get(checksum);
    if (number !== undefined && this.#recent.get(number)?.equals(bytes) === true) {
      return void writer.byte(ending | FORM.repeated).varint(this.#recent.next - number);
    }
    this.#numbers.set(checksum, this.#recent.next);
    this.#recent.keep(bytes, this.#forgotten);
    writer.byte(ending | FORM.kept).bytes(bytes);
  }

  readonly #forgotten = (bytes: Buffer, number: number): void => {
    const checksum = crc32(bytes);
    if (this.#numbers.get(checksum) === number) this.#numbers.delete(checksum);
  };
}

export class PartDecoder {
  readonly #recent = new Recent();

  read(reader: ByteReader): Part {
    const header = reader.byte();
    const [form, ending] = [header & 3, header >> 2];
    if (form > FORM.repeated || ending > PIPE_CHANNELS) throw new MalformedError('a part is of an unknown kind');
    const bytes = form === FORM.repeated ? this.#recent.get(this.#recent.next - reader.varint()) : reader.bytes();
    if (bytes === undefined) throw new MalformedError('a part repeats one that was never sent');
    if (bytes.length > PIECE_BYTES) throw new MalformedError('a part is too long');
    if (form === FORM.kept) this.#recent.keep(bytes);
    return { bytes, isShared: form !== FORM.plain, ends: ending === 0 ? undefined : ending - 1 };
  }
}
