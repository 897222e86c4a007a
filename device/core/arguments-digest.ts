import { createHash, type Hash } from 'node:crypto';
import { compareText } from '../../shared/base/text.js';
import { readParams } from '../../shared/protocol/values/params.js';

/** Equal for equal arguments. Their bytes would not do: those follow the order in which an object or map was filled. */
export function digestOfArguments(body: Uint8Array): Uint8Array {
  return add(createHash('sha256'), readParams(body)).digest();
}

function add(hash: Hash, value: unknown): Hash {
  if (value instanceof Uint8Array) return hash.update(`bytes ${value.length} `).update(value);
  if (Array.isArray(value)) return value.reduce(add, hash.update(`list ${value.length} `));
  if (typeof value !== 'object' || value === null)
    return hash.update(`${JSON.stringify(String(value))}${typeof value} `);
  const entries: unknown[] = value instanceof Map ? [...value] : Object.entries(value);
  const digests = entries.map((entry) => add(createHash('sha256'), entry).digest('base64'));
  return hash.update(`entries ${digests.sort(compareText).join()} `);
}
