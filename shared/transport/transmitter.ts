import type { EsperantoError } from '../base/errors.js';
import { ACK_RANGES, type ReceivedPackets } from './acks.js';
import type { Carrier } from './carrier.js';
import { PACKET_OVERHEAD_BYTES, type PacketCipher } from './cipher.js';
import { DatagramSize } from './datagram-size.js';
import { BASE_DATAGRAM_BYTES } from './datagram.js';
import { CHALLENGE, CLOCK, FrameWriter, PING, RESPONSE, writeClose } from './frames.js';
import type { Path } from './path.js';
import type { ReceiveStreams } from './receive-streams.js';
import { Recovery } from './recovery.js';
import { SendStreams } from './send-streams.js';

/** Every one of the first packets carries a clock reading, so that a slow handshake is soon made up for. */
const EARLY_CLOCK_PACKETS = 8;
const CLOCK_INTERVAL_MS = 250;
/** Later timeouts send one: a silent peer may be overloaded, and a whole fleet may be probing it. */
const FIRST_PROBES = 2;
/** Nothing acknowledges a close, so it is repeated. */
const CLOSE_COPIES = 2;

/** Shared by every connection: a packet is written and sealed without yielding. */
const writer = new FrameWriter();

/** The only packet that a refused dialler gets. */
export function sealClose(cipher: PacketCipher, cause: EsperantoError): Buffer {
  writeClose(writer, cause);
  return cipher.seal(writer.finish());
}

export interface TransmitterParts {
  readonly carrier: Carrier;
  readonly cipher: PacketCipher;
  readonly path: Path;
  readonly received: ReceivedPackets;
  readonly incoming: ReceiveStreams;
  readonly handshakeRttMs: number;
  readonly maxDatagramBytes: number | undefined;
}

/** Decides what goes into each of a connection's packets, and sends as many as the path allows. */
export class Transmitter {
  readonly streams = new SendStreams();
  readonly size: DatagramSize;
  readonly recovery: Recovery;
  /** The last handshake message. It leads every datagram until the listener is heard from. */
  finish: Buffer | undefined;
  /** A path challenge to echo. */
  response: number | undefined;
  /** When pacing lets the next packet go, if one is waiting for that. */
  pacedUntilMs = Infinity;
  readonly #parts: TransmitterParts;
  #pingsOwed = 0;
  #clockDueAtMs = -Infinity;

  constructor(parts: TransmitterParts) {
    this.#parts = parts;
    this.size = new DatagramSize(parts.path.remote.host, parts.maxDatagramBytes);
    this.recovery = new Recovery(this.streams, this.size, parts.handshakeRttMs);
  }

  /** Makes the next packet ask for an immediate answer, and go even if the window is full. */
  ping(): void {
    this.#pingsOwed = Math.max(this.#pingsOwed, 1);
  }

  probe(): void {
    this.#pingsOwed = this.recovery.timeouts > 1 ? 1 : FIRST_PROBES;
  }

  transmit(nowMs: number): void {
    this.pacedUntilMs = Infinity;
    const { challenge } = this.#parts.path;
    if (challenge !== undefined) return this.#sendChallenge(challenge, nowMs);
    let packets = 0;
    // Pings keep to the base size, so that they get through a path that has begun to drop larger datagrams.
    for (; this.#pingsOwed > 0; this.#pingsOwed--, packets++) {
      writer.byte(PING);
      this.#sendPacket(BASE_DATAGRAM_BYTES, true, nowMs);
    }
    while (this.streams.canSend && this.#mayCarryData(nowMs)) this.#sendPacket(this.size.bytes, packets++ === 0, nowMs);
    if (packets === 0 && this.#parts.received.ackDueAtMs <= nowMs) {
      this.#writeControl(true, nowMs);
      this.#send(this.#seal());
    }
    if (packets > 1 && this.streams.queuedBytes > this.size.bytes) this.#probeSize(nowMs);
  }

  /** Returns the datagram, for anyone who has to repeat it. */
  sendClose(cause: EsperantoError | undefined): Buffer {
    writeClose(writer, cause, BASE_DATAGRAM_BYTES - PACKET_OVERHEAD_BYTES - (this.finish?.length ?? 0));
    const datagram = Buffer.from(this.#seal());
    for (let copy = 0; copy < CLOSE_COPIES; copy++) this.#send(Buffer.from(datagram));
    return datagram;
  }

  #mayCarryData(nowMs: number): boolean {
    const sendAtMs = this.recovery.congestion.sendAtMs(nowMs, this.recovery.rttMs, this.size.bytes);
    if (sendAtMs > nowMs) this.pacedUntilMs = sendAtMs;
    return sendAtMs <= nowMs;
  }

  #sendPacket(datagramBytes: number, withAck: boolean, nowMs: number): void {
    const pings = writer.length > 0;
    this.#writeControl(withAck, nowMs);
    const segments = this.streams.fill(writer, datagramBytes - PACKET_OVERHEAD_BYTES - (this.finish?.length ?? 0));
    // The streams can turn out to have nothing after all, when a resend was acknowledged while it waited.
    if (segments === undefined && !pings) return writer.length > 0 ? void this.#send(this.#seal()) : undefined;
    const number = this.#parts.cipher.nextNumber;
    const datagram = this.#seal();
    this.recovery.handleSent(number, datagram.length, segments, false, nowMs);
    this.#send(datagram);
  }

  #writeControl(withAck: boolean, nowMs: number): void {
    const { received, incoming, cipher } = this.#parts;
    if (withAck) received.writeAck(writer, incoming.orderedBytes, ACK_RANGES, nowMs);
    if (this.response !== undefined) writer.byte(RESPONSE).varint(this.response);
    this.response = undefined;
    if (nowMs < this.#clockDueAtMs && cipher.nextNumber >= EARLY_CLOCK_PACKETS && this.finish === undefined) return;
    writer.byte(CLOCK).double(nowMs);
    this.#clockDueAtMs = nowMs + CLOCK_INTERVAL_MS;
  }

  /** Until a new address is validated it gets only these, each small enough for one packet from there to pay for. */
  #sendChallenge(challenge: number, nowMs: number): void {
    const { received, incoming, cipher } = this.#parts;
    if (this.#pingsOwed === 0 && received.ackDueAtMs > nowMs) return;
    this.#pingsOwed = 0;
    received.writeAck(writer.byte(CHALLENGE).varint(challenge), incoming.orderedBytes, 2, nowMs);
    const number = cipher.nextNumber;
    const datagram = this.#seal();
    this.recovery.handleSent(number, datagram.length, undefined, false, nowMs);
    this.#send(datagram);
  }

  #probeSize(nowMs: number): void {
    const bytes = this.finish === undefined ? this.size.takeProbe(nowMs) : 0;
    if (bytes === 0) return;
    writer.byte(PING).padTo(bytes - PACKET_OVERHEAD_BYTES);
    this.recovery.handleSent(this.#parts.cipher.nextNumber, bytes, undefined, true, nowMs);
    this.#send(this.#seal());
  }

  /** The datagram is good until the next is sealed. */
  #seal(): Buffer {
    const { carrier, cipher, path } = this.#parts;
    const frames = writer.finish();
    const packet = cipher.seal(frames, carrier.allocate?.(frames.length + PACKET_OVERHEAD_BYTES, path.remote));
    return this.finish === undefined ? packet : Buffer.concat([this.finish, packet]);
  }

  #send(datagram: Buffer): void {
    const { carrier, path } = this.#parts;
    if (path.spend(datagram.length)) carrier.send(datagram, path.remote);
  }
}
