// IDL types and values, as TypeScript and as the expressions that describe them to the runtime.
import { isLimit } from '../../shared/protocol/values/range.js';
import { isPrimitive, ownLimitsOf, scopedName, underlying } from '../model.js';
import type { Field, ObjectType, Primitive, Type, Value } from '../model.js';
import { allowsOmissions } from '../omissions.js';
import type { FileContext } from './file-context.js';
import { braces, documented, INPUT, quoted } from './text.js';

const TYPESCRIPT_TYPES: Record<Primitive, string> = {
  boolean: 'boolean',
  octet: 'number',
  int8: 'number',
  char: 'string',
  wchar: 'string',
  short: 'number',
  unsignedShort: 'number',
  long: 'number',
  unsignedLong: 'number',
  longLong: 'bigint',
  unsignedLongLong: 'bigint',
  float: 'number',
  double: 'number',
  longDouble: 'number',
  string: 'string',
  wstring: 'string',
};

export type Property = Omit<Field, 'span'>;

/**
 * Which way a value goes. What is `sent` may leave out what has a default, and what is `received` has every reference
 * as an address. A `held` value, such as a struct, must do for both.
 */
export type Passage = 'sent' | 'received' | 'held';

export function typeOf(type: Type, file: FileContext, passage: Passage = 'held'): string {
  const inner = (part: Type): string => typeOf(part, file, passage === 'sent' ? 'sent' : 'held');
  switch (type.kind) {
    case 'primitive':
      return TYPESCRIPT_TYPES[type.primitive];
    case 'sequence':
    case 'array':
      if (isPrimitive(type.element, 'octet')) return 'Uint8Array';
      return type.element.kind === 'nullable' ? `(${inner(type.element)})[]` : `${inner(type.element)}[]`;
    case 'nullable':
      return `${inner(type.element)} | null`;
    case 'map':
      return `Map<${inner(type.key)}, ${inner(type.value)}>`;
    case 'fixed':
      return 'string';
    case 'any':
      return file.runtime('Value');
    case 'typeCode':
      return file.runtime('TypeCode');
    case 'object':
      return passage === 'received' ? 'string | null' : referenceType(type, file);
    case 'named':
      return file.nameOf(type.declaration, passage === 'sent' && allowsOmissions(type.declaration) ? INPUT : '');
    case 'unusable':
      return 'unknown';
  }
}

function referenceType({ declaration }: ObjectType, file: FileContext): string {
  return file.runtime('Reference') + (declaration ? `<${file.nameOf(declaration, 'StubC')}>` : '');
}

export function wireOf(type: Type, file: FileContext): string {
  return limited(unlimitedWireOf(type, file), type, file);
}

/** Narrows the expression for `type` to the limits that it has itself, and not through a name. */
export function limited(expression: string, type: Type, file: FileContext): string {
  const ends = Object.entries(ownLimitsOf(type) ?? {}).flatMap(([end, limit]) =>
    isLimit(limit) ? `${end}: ${literal(limit, type)}` : [],
  );
  return ends.length === 0 ? expression : `${file.runtime('wire')}.range(${expression}, { ${ends.join(', ')} })`;
}

function unlimitedWireOf(type: Type, file: FileContext): string {
  if (type.kind === 'named' && file.isDefined(type.declaration)) return file.nameOf(type.declaration);
  const wire = file.runtime('wire');
  const call = (name: string, ...args: (string | number | undefined)[]): string =>
    `${wire}.${name}(${args.filter((each) => each !== undefined).join(', ')})`;
  switch (type.kind) {
    case 'primitive':
      if (type.bound !== undefined) return call('boundedString', type.bound);
      return `${wire}.${type.primitive === 'wstring' ? 'string' : type.primitive}`;
    case 'sequence':
      if (!isPrimitive(type.element, 'octet')) return call('sequence', wireOf(type.element, file), type.bound);
      return type.bound === undefined ? `${wire}.octets` : call('boundedOctets', type.bound);
    case 'array':
      if (isPrimitive(type.element, 'octet')) return call('octetArray', type.length);
      return call('array', wireOf(type.element, file), type.length);
    case 'map':
      return call('map', wireOf(type.key, file), wireOf(type.value, file), type.bound);
    case 'nullable':
      return call('nullable', wireOf(type.element, file));
    case 'fixed':
      return call('fixed', type.digits, type.scale);
    case 'any':
    case 'typeCode':
      return `${wire}.${type.kind}`;
    case 'object':
      return call('reference', quoted(type.name ?? 'Object'));
    case 'named':
      return call('lazy', quoted(scopedName(type.declaration)), `() => ${file.nameOf(type.declaration)}`);
    case 'unusable':
      return call('unsupported', quoted(type.name), quoted(type.reason));
  }
}

/** A value of `type`, as an expression. */
export function literal(value: Value, type: Type): string {
  if (typeof value === 'string') return quoted(value);
  if (typeof value === 'bigint') return `${value}n`;
  if (typeof value !== 'object') return Object.is(value, -0) ? '-0' : String(value);
  const actual = underlying(type);
  if (actual.kind === 'nullable') return literal(value, actual.element);
  const element = actual.kind === 'sequence' || actual.kind === 'array' ? actual.element : undefined;
  const items = `[${value.map((item) => literal(item, element ?? type)).join(', ')}]`;
  if (element) return isPrimitive(element, 'octet') ? `new Uint8Array(${items})` : items;
  return actual.kind === 'map' ? 'new Map()' : `new Set(${items})`;
}

export function properties(fields: readonly Property[], file: FileContext, passage: Passage, modifiers = ''): string[] {
  return fields.map(({ name, doc, type, optional, defaultValue }) => {
    const hasDefault = defaultValue !== undefined;
    const mark = optional || (hasDefault && passage === 'sent') ? '?' : '';
    const lines = hasDefault && passage !== 'received' ? [...doc, `@default ${literal(defaultValue, type)}`] : doc;
    return documented(lines, `${modifiers}${name}${mark}: ${typeOf(type, file, passage)}`);
  });
}

/** `{}` would accept anything, such as options passed in the place of arguments. */
export function objectType(fields: readonly Property[], file: FileContext, passage: Passage): string {
  return fields.length === 0 ? 'Record<string, never>' : braces(properties(fields, file, passage), ';');
}

export function wireProperties(fields: readonly Field[], file: FileContext): string[] {
  return fields.map((field) => `${keyOf(field.name)}: ${wireOfField(field, file)}`);
}

function wireOfField({ type, optional, defaultValue }: Field, file: FileContext): string {
  const plain = wireOf(type, file);
  if (defaultValue !== undefined)
    return `${file.runtime('wire')}.withDefault(${plain}, ${literal(defaultValue, type)})`;
  return optional ? `${file.runtime('wire')}.optional(${plain})` : plain;
}

/** A name as the key of an object literal, where a bare `__proto__` would set the prototype. */
export function keyOf(name: string): string {
  return name === '__proto__' ? `['${name}']` : name;
}
