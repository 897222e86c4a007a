import { deflateSync, inflateSync } from 'fflate';
import type { Platform } from './platform.js';
import { portableCrypto } from './portable-crypto.js';

const encoder = new TextEncoder();
const decoder = new TextDecoder('utf-8', { ignoreBOM: true });
const IPV4 = /^(?:(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)(?:\.(?!$)|$)){4}$/;
const IPV6_AND_ZONE = /^([\da-f:.]+)(?:%[\da-z.:-]+)?$/i;

const toLatin1 = (bytes: Uint8Array): string => Array.from(bytes, (byte) => String.fromCharCode(byte)).join('');
const toBase64 = (bytes: Uint8Array): string => btoa(toLatin1(bytes));

const TO_TEXT = {
  utf8: (bytes: Uint8Array) => decoder.decode(bytes),
  latin1: toLatin1,
  hex: (bytes: Uint8Array) => Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join(''),
  base64: toBase64,
  base64url: (bytes: Uint8Array) => toBase64(bytes).replaceAll('+', '-').replaceAll('/', '_').replaceAll('=', ''),
};

const FROM_TEXT = {
  utf8: (text: string) => encoder.encode(text),
  hex: (text: string) => Uint8Array.from(text.match(/../g) ?? [], (pair) => parseInt(pair, 16)),
  base64(text: string): Uint8Array {
    const digits = text
      .replace(/[^\w+/-]/g, '')
      .replaceAll('-', '+')
      .replaceAll('_', '/');
    // A last digit by itself is less than a byte.
    return Uint8Array.from(atob(digits.length % 4 === 1 ? digits.slice(0, -1) : digits), (byte) => byte.charCodeAt(0));
  },
};

/** The platform of any runtime but Node, made of web standards alone. */
export const platform: Platform = {
  allocate: (length) => new Uint8Array(length),
  allocateUnpooled: (length) => new Uint8Array(length),
  free() {},
  passedThrough() {},
  native: (bytes) => bytes,
  concat(parts, length = parts.reduce((sum, part) => sum + part.length, 0)) {
    const whole = new Uint8Array(length);
    let at = 0;
    for (const part of parts) {
      whole.set(part.subarray(0, length - at), at);
      at = Math.min(length, at + part.length);
    }
    return whole;
  },
  isEqual: (a, b) => a.length === b.length && a.every((byte, index) => byte === b[index]),
  toText: (bytes, encoding, start, end) => TO_TEXT[encoding](bytes.subarray(start, end)),
  fromText: (text, encoding) => FROM_TEXT[encoding](text),
  utf8Length: (text) => encoder.encode(text).length,
  writeUtf8: (text, to, at, length) => encoder.encodeInto(text, to.subarray(at, at + length)).written,
  isUtf8: (bytes) => platform.isEqual(bytes, encoder.encode(decoder.decode(bytes))),
  deflate: (bytes) => deflateSync(bytes, { level: 1 }),
  // It drops what does not fit, so one byte more shows that there was too much.
  inflate: (bytes, mostBytes) => inflateSync(bytes, { out: new Uint8Array(mostBytes + 1) }),
  ipVersion(text) {
    const [, ipv6] = IPV6_AND_ZONE.exec(text) ?? [];
    return IPV4.test(text) ? 4 : ipv6 !== undefined && URL.canParse(`http://[${ipv6}]`) ? 6 : 0;
  },
  types: {
    isUint8Array: (value) => value instanceof Uint8Array,
    isMap: (value) => value instanceof Map,
    isSet: (value) => value instanceof Set,
    isAsyncFunction: (value) => typeof value === 'function' && Object.prototype.toString.call(value).includes('Async'),
  },
  warn: (message, detail = '') => console.warn('EsperantoWarning:', message, detail),
  allowManyListeners() {},
  crypto: portableCrypto,
};
