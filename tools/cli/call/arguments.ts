// JSON as a method's arguments. The interface says what each value is, so tags are allowed and rarely needed.
import { type Field, isPrimitive, type Type, underlying, type Union } from '../../../compiler/model.js';
import { Misfit } from '../../../shared/protocol/values/codec.js';
import { Typed } from '../../../shared/protocol/values/params.js';
import { advice, fieldsOf, fromJson, inside, mapOf, tagged, textOf } from '../../../shared/protocol/json/json-form.js';
import { type Json, JsonNumber } from '../../../shared/protocol/json/json-text.js';
import { digitsOf, scalarOf } from '../../../shared/protocol/json/scalars.js';

type Slot = Pick<Field, 'name' | 'type'>;

const STRING: Type = { kind: 'primitive', primitive: 'string' };
const OCTET: Type = { kind: 'primitive', primitive: 'octet' };
const TEXTS = ['char', 'wchar', 'string', 'wstring'];
const REALS = ['float', 'double', 'longDouble'];

/**
 * A stub ignores names that it does not know, which would let a misspelt optional one pass in silence. Whatever else
 * does not fit is handed on as it is, for the stub to refuse. Throws a `Misfit`.
 */
export function argumentsFromJson(json: Json, slots: readonly Slot[], noun = 'parameter'): Record<string, unknown> {
  return fieldsOf(json, (part, name) => {
    const slot = slots.find((candidate) => candidate.name === name);
    if (slot !== undefined) return convert(part, slot.type);
    const names = slots.map((candidate) => candidate.name);
    throw new Misfit(`is not a ${noun}. ${names.length === 0 ? 'There are none' : advice(name, names)}`);
  });
}

function convert(json: Json, declared: Type): unknown {
  const type = underlying(declared);
  if (json === null || type.kind === 'any') return fromJson(json);
  switch (type.kind) {
    case 'nullable':
      return convert(json, type.element);
    case 'primitive':
      return primitiveOf(json, type.primitive);
    case 'fixed':
      return json instanceof JsonNumber ? json.text : untagged(json);
    case 'sequence':
    case 'array':
      if (isPrimitive(type.element, 'octet')) return bytesOf(json);
      return Array.isArray(json) ? listOf(json, type.element) : untagged(json);
    case 'map': {
      const [tag, content = null] = tagged(json) ?? [];
      if (!(json instanceof Map)) throw new Misfit('must be an object, or {"$map": [[key, value]]}');
      const pairs = tag === '$map' ? content : Object.entries(fieldsOf(json, (part) => part));
      return mapOf(
        pairs,
        (key) => keyOf(key, type.key),
        (part) => convert(part, type.value),
      );
    }
    case 'named': {
      const { declaration } = type;
      if (declaration.kind === 'struct' || declaration.kind === 'bitset')
        return argumentsFromJson(json, declaration.fields, `field of ${declaration.name}`);
      if (declaration.kind === 'union') return unionOf(json, declaration);
      return Array.isArray(json) ? json.map(untagged) : untagged(json);
    }
    default:
      return untagged(json);
  }
}

function untagged(json: Json): unknown {
  const value = fromJson(json);
  return value instanceof Typed ? value.value : value;
}

function primitiveOf(json: Json, primitive: string): unknown {
  const text = textOf(json);
  if (TEXTS.includes(primitive) || primitive === 'boolean') return untagged(json);
  if (text === undefined) {
    // Another command may have printed the number with another type.
    const value = untagged(json);
    const isNarrow = typeof value === 'bigint' && !primitive.endsWith('ongLong') && Number.isSafeInteger(Number(value));
    return isNarrow ? Number(value) : value;
  }
  if (REALS.includes(primitive)) return scalarOf('double', text);
  const digits = digitsOf(text);
  if (digits === undefined) return untagged(json);
  return primitive.endsWith('ongLong') ? BigInt(digits) : Number(digits);
}

/** The names of a JSON object are strings, whatever the map's keys are. */
function keyOf(json: Json, type: Type): unknown {
  return isPrimitive(type, 'boolean') && typeof json === 'string' ? scalarOf('boolean', json) : convert(json, type);
}

function listOf(items: readonly Json[], element: Type): unknown[] {
  return items.map((item, index) => inside(index, () => convert(item, element)));
}

function bytesOf(json: Json): unknown {
  if (tagged(json)?.[0] === '$bytes') return fromJson(json);
  const octets = Array.isArray(json) ? listOf(json, OCTET) : [undefined];
  const bytes = Uint8Array.from(octets, Number);
  if (bytes.every((byte, index) => byte === octets[index])) return bytes;
  throw new Misfit('must be bytes: base64 like {"$bytes": "AAE="}, or numbers from 0 to 255 like [0, 1]');
}

function unionOf(json: Json, { name, discriminator, cases }: Union): unknown {
  const kind = json instanceof Map ? json.get('kind') : undefined;
  const slots: Slot[] = [
    { name: 'kind', type: STRING },
    { name: 'discriminator', type: discriminator },
    { name: 'value', type: cases.find((member) => member.name === kind)?.type ?? { kind: 'any' } },
  ];
  return argumentsFromJson(json, slots, `field of the union ${name}`);
}
