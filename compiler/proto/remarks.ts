// What IDL says and proto3 cannot, as the text of comments.
import { type Constant, type Field, type Type, underlying, type UnionCase, type Value } from '../model.js';
import { typeName } from '../type-facts.js';

const SAID_BY_PROTO = /^(?:boolean|w?string|float|double|(?:unsigned )?long(?: long)?|any)$/;

/** Whether the proto3 type allows values that this one does not. Does not look into typedefs, which may be long chains. */
function isNarrower(type: Type): boolean {
  if (type.kind === 'named') return false;
  if (type.kind === 'nullable') return true;
  if (type.kind === 'map') return type.bound !== undefined || isNarrower(type.key) || isNarrower(type.value);
  if (type.kind !== 'sequence') return !SAID_BY_PROTO.test(typeName(type));
  return type.bound !== undefined || (typeName(type.element) !== 'octet' && isNarrower(type.element));
}

function typeRemark(type: Type): string[] {
  const actual = underlying(type);
  if (actual.kind === 'object') return [`The address of a ${actual.name ? typeName(actual) : 'peer'}, or empty`];
  return isNarrower(actual) ? [typeName(actual)] : [];
}

function valueText(value: Value, type?: Type): string {
  if (typeof value === 'object') return `[${value.map((item) => valueText(item)).join(', ')}]`;
  const isText = typeof value === 'string' && type && underlying(type).kind === 'primitive';
  return isText ? JSON.stringify(value) : String(value);
}

export function fieldRemark({ type, defaultValue }: Field): string {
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
