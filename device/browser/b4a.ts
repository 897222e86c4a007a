// What noise-handshake asks of the package b4a, whose text encodings would otherwise come along unused.

export const alloc = (length: number): Uint8Array => new Uint8Array(length);
export const allocUnsafeSlow = alloc;
export const concat = (parts: readonly Uint8Array[]): Uint8Array => new Uint8Array(parts.flatMap((part) => [...part]));
export const isBuffer = (value: unknown): boolean => value instanceof Uint8Array;
/** The only texts that it is given are UTF-8. */
export const from = (given: ArrayLike<number> | string): Uint8Array =>
  typeof given === 'string' ? new TextEncoder().encode(given) : new Uint8Array(given);
