import { platform } from '#platform';
import { compareText } from '../../shared/base/text.js';
import { readParams } from '../../shared/protocol/values/params.js';

/** Equal for equal arguments. Their bytes would not do: those follow the order in which an object or map was filled. */
export function digestOfArguments(body: Uint8Array): Uint8Array {
  return digestOf(readParams(body));
}

function digestOf(value: unknown): Uint8Array {
  return platform.crypto.sha256(addParts([], value));
}

function addParts(parts: (string | Uint8Array)[], value: unknown): typeof parts {
  if (value instanceof Uint8Array) parts.push(`bytes ${value.length} `, value);
  else if (Array.isArray(value)) {
    parts.push(`list ${value.length} `);
    for (const item of value) addParts(parts, item);
  } else if (typeof value !== 'object' || value === null)
    parts.push(`${JSON.stringify(String(value))}${typeof value} `);
  else {
    const entries: unknown[] = value instanceof Map ? [...value] : Object.entries(value);
    const digests = entries.map((entry) => platform.toText(digestOf(entry), 'base64'));
    parts.push(`entries ${digests.sort(compareText).join()} `);
  }
  return parts;
}
