// Packets that span several datagrams. Sealing, numbering and acknowledging cost far more for each packet than for each
// byte, so a fast path that loses nothing gets large packets, in datagrams of the size that it carries.
import { platform } from '#platform';
import { readUint, writeUint } from '../base/bytes.js';
import type { Carrier, Peer } from './carrier.js';
import { FRAGMENT, LARGEST_DATAGRAM_BYTES, lengthField, numberAtIn, type PacketCipher } from './packets.js';
import type { Recovery } from './recovery.js';

/** After a fragment's length: the lowest byte of its packet's number, where in that it belongs, and that one's size. */
const HEADER = { offsetAt: 1, totalAt: 3, bytes: 5 } as const;
/** The last fragment is padded to this, so that no datagram is shorter than a packet can be. */
const LEAST_BODY_BYTES = 16;
/** A packet is lost with any of its fragments. It is at most this share of what has arrived since the last loss. */
const CLEAN_SHARE = 1 / 64;
/** So that acknowledgements still come several times in a round trip. */
const WINDOW_SHARE = 1 / 4;
/** Nothing interrupts a packet, so it is no larger than crosses the path in this time. */
const CROSSING_MS = 1;
/**
 * A queue that overflows takes a fragment from many packets, and carries the rest of each in vain. So a loss brings a
 * rest from large packets, except on a path so fast that the CPU is its limit.
 */
const REST = { ms: 10_000, belowBytesPerMs: 150_000 } as const;

/** Shared by every connection: a packet is sealed and cut without yielding. */
let uncut: Uint8Array | undefined;

export function allocateUncut(bytes: number): Uint8Array {
  return (uncut ??= platform.allocateUnpooled(LARGEST_DATAGRAM_BYTES)).subarray(0, bytes);
}

/** Chooses how large one connection's packets are. */
export class PacketSize {
  #lost = 0;
  #cleanFromBytes = 0;
  #restUntilMs = -Infinity;

  choose(datagramBytes: number, { congestion, counts }: Recovery, ackedBytes: number, nowMs: number): number {
    if (counts.lost !== this.#lost) {
      [this.#lost, this.#cleanFromBytes] = [counts.lost, ackedBytes];
      if (congestion.bytesPerMs < REST.belowBytesPerMs) this.#restUntilMs = nowMs + REST.ms;
    }
    if (nowMs < this.#restUntilMs) return datagramBytes;
    // This forgets a window that has lain unused.
    congestion.sendAtMs(nowMs, datagramBytes);
    const bytes = Math.min(
      CLEAN_SHARE * (ackedBytes - this.#cleanFromBytes),
      WINDOW_SHARE * congestion.windowBytes,
      CROSSING_MS * congestion.bytesPerMs,
      LARGEST_DATAGRAM_BYTES,
    );
    return bytes < 4 * datagramBytes ? datagramBytes : Math.floor(bytes);
  }
}

/** Sends the packet that `cipher` has just sealed. */
export function sendFragments(
  packet: Uint8Array,
  datagramBytes: number,
  cipher: PacketCipher,
  carrier: Carrier,
  to: Peer,
): void {
  const { sentLengthAt: lengthAt, nextNumber } = cipher;
  const roomBytes = datagramBytes - lengthAt - 2 - HEADER.bytes;
  for (let offset = 0; offset < packet.length; offset += roomBytes) {
    const body = packet.subarray(offset, offset + roomBytes);
    const restBytes = HEADER.bytes + Math.max(body.length, LEAST_BODY_BYTES);
    const length = lengthField(restBytes);
    const at = lengthAt + (length > 255 ? 2 : 1);
    const fragment = carrier.allocate?.(at + restBytes, to) ?? platform.allocate(at + restBytes);
    fragment[0] = FRAGMENT;
    for (let index = 1; index < lengthAt; index++) fragment[index] = packet[index] ?? 0;
    writeUint(length, fragment, lengthAt, at - lengthAt);
    fragment[at] = nextNumber - 1;
    writeUint(offset, fragment, at + HEADER.offsetAt, 2);
    writeUint(packet.length, fragment, at + HEADER.totalAt, 2);
    fragment.set(body, at + HEADER.bytes);
    if (body.length < LEAST_BODY_BYTES) fragment.fill(0, at + HEADER.bytes + body.length);
    carrier.send(fragment, to);
  }
}

/**
 * The one packet whose fragments are arriving. They must come in order: a path that reorders loses such packets, and so
 * gets few. Nothing vouches for a fragment, and a forged one likewise only spoils its packet.
 */
export class Reassembly {
  #packet: Uint8Array | undefined;
  #number = 0;
  #filled = 0;

  /** Keeps no part of the fragment. Returns the packet once it is whole. */
  add(fragment: Uint8Array, lengthAt: number): Uint8Array | undefined {
    const at = numberAtIn(fragment, lengthAt);
    const number = fragment[at] ?? 0;
    const offset = readUint(fragment, at + HEADER.offsetAt, 2);
    const total = readUint(fragment, at + HEADER.totalAt, 2);
    const isOfAnother = number !== this.#number || total !== this.#packet?.length;
    if (offset === 0 && isOfAnother) {
      this.#packet = platform.allocate(total);
      this.#number = number;
      this.#filled = 0;
    } else if (isOfAnother || offset !== this.#filled) return undefined;
    const packet = this.#packet;
    const body = fragment.subarray(at + HEADER.bytes, at + HEADER.bytes + total - offset);
    packet?.set(body, offset);
    this.#filled += body.length;
    if (this.#filled < total) return undefined;
    this.#packet = undefined;
    return packet;
  }
}
