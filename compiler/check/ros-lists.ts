// IDL has no list literals, so ROS 2 writes a list's default as Python would, inside a string: "(1, 2)", "['a', 'b']".
import type { Operand } from './operand.js';

const ITEM = /\s*('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\s,'"]+)\s*(?:,|$)/sy;
const ESCAPES: Readonly<Record<string, string>> = { n: '\n', r: '\r', t: '\t' };

/** Undefined if the text is no such list. */
export function parseList(text: string): Operand[] | undefined {
  const body = /^[[({](.*)[\])}]$/s.exec(text.trim())?.[1]?.trim();
  if (body === undefined) return undefined;
  const items: Operand[] = [];
  for (ITEM.lastIndex = 0; ITEM.lastIndex < body.length;) {
    const word = ITEM.exec(body)?.[1];
    const item = word === undefined ? undefined : parseItem(word);
    if (!item) return undefined;
    items.push(item);
  }
  return items;
}

function parseItem(word: string): Operand | undefined {
  if (/^['"]/.test(word)) return { kind: 'string', value: word.slice(1, -1).replace(/\\(x\w\w|u\w{4}|.)/gs, unescape) };
  if (/^(true|false)$/i.test(word)) return { kind: 'boolean', value: /^t/i.test(word) };
  if (/^[-+]?\d{1,40}$/.test(word)) return { kind: 'integer', value: BigInt(word) };
  return Number.isFinite(Number(word)) ? { kind: 'float', value: Number(word) } : undefined;
}

function unescape(_: string, escaped: string): string {
  return escaped.length > 1 ? String.fromCharCode(parseInt(escaped.slice(1), 16)) : (ESCAPES[escaped] ?? escaped);
}
