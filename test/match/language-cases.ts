import { readFileSync } from 'node:fs';
import { typed } from '../../shared/protocol/values/params.js';

function valueOf({ type, value }) {
  if (type === 'long long') return BigInt(value);
  if (type === 'double') return Number(value);
  if (type === 'sequence<octet>') return new Uint8Array(Buffer.from(value, 'hex'));
  return type === 'string' ? value : typed(type, value);
}

/**
 * The cases are model-written. Each one's `basis` says what its answer rests on: "agrees with Avis" means that the
 * open-source Elvin router gave the same answer. `expect` is true, false or "error".
 */
export const cases = readFileSync(new URL('language-cases.jsonl', import.meta.url), 'utf8')
  .trim()
  .split('\n')
  .map((line) => JSON.parse(line))
  .map((one) => ({
    ...one,
    attributes: Object.fromEntries(Object.entries(one.attrs).map(([name, value]) => [name, valueOf(value)])),
  }));
