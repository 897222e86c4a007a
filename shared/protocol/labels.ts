import { invalid, quote } from '../base/errors.js';
import { isPlainObject } from './values/codec.js';

export type Labels = Readonly<Record<string, string>>;

const MOST_LABELS = 16;
const LABEL = /^[\p{L}\p{N}][\p{L}\p{M}\p{N}_./-]{0,63}=[^\p{Cc}\p{Cs}]{0,128}$/u;

/** On the wire each is NAME=VALUE. */
export function areLabels(texts: readonly string[]): boolean {
  return texts.length <= MOST_LABELS && texts.every((text) => LABEL.test(text));
}

export function encodeLabels(labels: unknown = {}): string[] {
  const texts = Object.entries(isPlainObject(labels) ? labels : { '': 0 }).map(([name, value]) =>
    typeof value === 'string' && !name.includes('=') ? `${name}=${value}` : '',
  );
  if (areLabels(texts)) return texts;
  throw invalid(
    `labels is ${quote(labels)}. Give up to ${MOST_LABELS} like { app: '2.1' }: names of up to 64 letters, digits and "_./-", and one-line texts of up to 128 characters.`,
  );
}

export function decodeLabels(texts: readonly string[]): Labels {
  return Object.fromEntries(texts.map((text) => [text.slice(0, text.indexOf('=')), text.slice(text.indexOf('=') + 1)]));
}
