// What IDL says and proto3 cannot, as the text of comments.
import {
  type Bitfield,
  type Constant,
  type Field,
  type Type,
  underlying,
  type UnionCase,
  type Value,
} from '../model.js';
import { typeName } from '../type-facts.js';

const SAID_BY_PROTO = /^(?:boolean|w?string|float|double|(?:unsigned )?long(?: long)?|any)$/;

/** Whether the proto3 type allows values that this one does not. Of typedefs it sees only through those of scalars. */
function isNarrower(type: Type): boolean {
  if (type.kind === 'named') {
    const actual = underlying(type);
    return (actual.kind === 'primitive' || actual.kind === 'fixed') && isNarrower(actual);
  }
  if (type.kind === 'nullable') return true;
  if (type.kind === 'map') return type.bound !== undefined || isNarrower(type.key) || isNarrower(type.value);
  if (type.kind !== 'sequence') return !SAID_BY_PROTO.test(typeName(type));
  return type.bound !== undefined || (typeName(type.element) !== 'octet' && isNarrower(type.element));
}

function typeRemark(type: Type): string[] {
  const actual = underlying(type);
  if (actual.kind === 'object') return [`The address of a peer (${typeName(actual)}), or empty`];
  return isNarrower(actual) ? [typeName(actual)] : [];
}

function valueText(value: Value, type?: Type): string {
  if (typeof value === 'object') return `[${value.map((item) => valueText(item)).join(', ')}]`;
  const isText = typeof value === 'string' && type && underlying(type).kind === 'primitive';
  return isText ? JSON.stringify(value) : String(value);
}

export function fieldRemark(field: Field | Bitfield): string {
  const { type, defaultValue } = field;
  if ('bits' in field) return `bitfield<${field.bits}, ${typeName(type)}>`;
  const fallback = defaultValue === undefined ? [] : [`${valueText(defaultValue, type)} if unset`];
  return [...typeRemark(type), ...fallback].join('; ');
}

export function caseRemark({ type, labels, isDefault }: UnionCase): string {
  const selectors = [...labels.map((label) => `case ${valueText(label)}`), ...(isDefault ? ['default'] : [])];
  return [selectors.join(', '), ...typeRemark(type)].join('; ');
}

export function constantRemark({ owners, name, type, value }: Constant): string {
  return `const ${typeName(type)} ${[...owners, name].join('::')} = ${valueText(value, type)};`;
}
