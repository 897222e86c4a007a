export const PROTOCOL_VERSION = 1;

/** The first byte of a datagram. The connection id follows it. */
export const HELLO = 0xe1;
export const WELCOME = 0xe2;
export const FINISH = 0xe3;
export const PACKET = 0xe4;
const REFUSAL = 0xe5;
export const RETRY = 0xe6;

/** Why a listener sent a refusal. */
export const OTHER_VERSION = 1;
export const FULL = 2;
export const UNKNOWN_CONNECTION = 3;
export const BUSY = 4;
export const STANDING_BY = 5;

export const ID_BYTES = 6;
export const PREFIX_BYTES = 1 + ID_BYTES;
const REFUSAL_BYTES = PREFIX_BYTES + 2;
export const COOKIE_BYTES = 16;
const HELLO_NOISE_AT = PREFIX_BYTES + 1;
const HELLO_COOKIE_AT = HELLO_NOISE_AT + 32;
/** Every path must carry this much. A hello is padded to it, which proves that and pays for the answer. */
export const BASE_DATAGRAM_BYTES = 1_200;
export const LARGEST_DATAGRAM_BYTES = 60_000;

export function connectionIdOf(datagram: Buffer): number {
  return datagram.readUIntLE(1, ID_BYTES);
}

export function prefix(kind: number, connectionId: number): Buffer {
  const bytes = Buffer.alloc(PREFIX_BYTES, kind);
  bytes.writeUIntLE(connectionId, 1, ID_BYTES);
  return bytes;
}

export function encodeHello(connectionId: number, noise: Uint8Array, cookie: Uint8Array = Buffer.alloc(0)): Buffer {
  return Buffer.concat([prefix(HELLO, connectionId), Buffer.of(PROTOCOL_VERSION), noise, cookie], BASE_DATAGRAM_BYTES);
}

/** The cookie is all zeros in a hello that has none. */
export function decodeHello(datagram: Buffer): { version: number; noise: Buffer; cookie: Buffer } | undefined {
  if (datagram.length < BASE_DATAGRAM_BYTES) return undefined;
  return {
    version: datagram.readUInt8(PREFIX_BYTES),
    noise: datagram.subarray(HELLO_NOISE_AT, HELLO_COOKIE_AT),
    cookie: datagram.subarray(HELLO_COOKIE_AT, HELLO_COOKIE_AT + COOKIE_BYTES),
  };
}

export function encodeRetry(connectionId: number, cookie: Uint8Array): Buffer {
  return Buffer.concat([prefix(RETRY, connectionId), cookie]);
}

/** Returns the cookie. */
export function decodeRetry(datagram: Buffer): Buffer | undefined {
  const isRetry = datagram[0] === RETRY && datagram.length === PREFIX_BYTES + COOKIE_BYTES;
  return isRetry ? datagram.subarray(PREFIX_BYTES) : undefined;
}

export function encodeWelcome(connectionId: number, noise: Uint8Array): Buffer {
  return Buffer.concat([prefix(WELCOME, connectionId), noise]);
}

/** The start of a finish. A whole packet follows it in the same datagram. */
export function encodeFinish(connectionId: number, noise: Uint8Array): Buffer {
  return Buffer.concat([prefix(FINISH, connectionId), Buffer.of(noise.length & 255, noise.length >> 8), noise]);
}

export function decodeFinish(datagram: Buffer): { noise: Buffer; packet: Buffer } | undefined {
  const noiseAt = PREFIX_BYTES + 2;
  if (datagram.length < noiseAt) return undefined;
  const packetAt = noiseAt + datagram.readUInt16LE(PREFIX_BYTES);
  if (packetAt >= datagram.length) return undefined;
  return { noise: datagram.subarray(noiseAt, packetAt), packet: datagram.subarray(packetAt) };
}

export function encodeRefusal(connectionId: number, reason: number): Buffer {
  return Buffer.concat([prefix(REFUSAL, connectionId), Buffer.of(reason, PROTOCOL_VERSION)]);
}

export function decodeRefusal(datagram: Buffer): { reason: number; version: number } | undefined {
  if (datagram[0] !== REFUSAL || datagram.length < REFUSAL_BYTES) return undefined;
  return { reason: datagram.readUInt8(PREFIX_BYTES), version: datagram.readUInt8(PREFIX_BYTES + 1) };
}
