import { invalid, quote } from '../../base/errors.js';
import { type Filter, parseFilter } from './filter.js';

/** The least degree that matches. A degree of 0 never does, so 0 stands for any degree above it. */
export function checkThreshold(value: unknown = 0): number {
  if (typeof value === 'number' && value >= 0 && value <= 1) return value;
  throw invalid(`threshold is ${quote(value)}. Give the least degree that matches, a number from 0 to 1.`);
}

/** A filter and its threshold as one text, which is how `message Interest` of idl/pdu.proto carries them. */
export function writeWithThreshold({ text, threshold }: Filter): string {
  return threshold > 0 ? `@${threshold} ${text}` : text;
}

export function parseWithThreshold(written: string): Filter {
  const [prefix = '', threshold = 0] = /^@(\S+) /.exec(written) ?? [];
  return parseFilter(written.slice(prefix.length), checkThreshold(Number(threshold)));
}
