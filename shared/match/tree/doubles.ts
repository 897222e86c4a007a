const bits = new DataView(new ArrayBuffer(8));

/** The least double above `value`, which turns a strict bound into an inclusive one. */
export function nextUp(value: number): number {
  if (value === 0) return Number.MIN_VALUE;
  if (value === Infinity) return value;
  bits.setFloat64(0, value);
  const low = bits.getUint32(4) + Math.sign(value);
  bits.setUint32(0, bits.getUint32(0) + Math.floor(low / 2 ** 32));
  bits.setUint32(4, low);
  return bits.getFloat64(0);
}

export function nextDown(value: number): number {
  return -nextUp(-value);
}

/**
 * A whole number below 2^52 that never falls as `value` rises: the double's leading bits. They are rounded up, so that
 * the bound of `n > 1` ranks above an event's 1. Not for NaN.
 */
export function rankOf(value: number): number {
  bits.setFloat64(0, Math.abs(value));
  const magnitude = bits.getUint32(0) * 2 ** 20 + (bits.getUint32(4) >>> 12);
  return value < 0 ? 2 ** 51 - magnitude : 2 ** 51 + magnitude + Math.sign(bits.getUint32(4) & 0xfff);
}
