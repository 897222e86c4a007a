// Makes from the compiler's model what generated code would define. test/cli/call.test.ts holds the two together.
import { isPrimitive, ownLimitsOf, scopedName, underlying } from '../../../compiler/model.js';
import type { Bitfield, Exception, Field, Method, Type, TypeDeclaration, Value } from '../../../compiler/model.js';
import { defineInterface, type ExceptionClass, type InterfaceDescriptor } from '../../../shared/protocol/interface.js';
import type { FieldTypes } from '../../../shared/protocol/values/codec.js';
import { wire, type WireType } from '../../../shared/protocol/values/wire.js';

export type Stub = Partial<Record<string, (args: unknown, options: object) => unknown>>;

/** A declared exception, whose fields are kept apart from those that every error has. */
export class Raised extends Error {
  constructor(
    readonly exception: string,
    readonly fields: object,
  ) {
    super(exception);
  }
}

/** An interface with this one method, under the name that the method travels with. */
export function descriptorOf(method: Method): InterfaceDescriptor<Stub, unknown, Stub> {
  const { name, kind, parameters, returns, raises, leaseMs, priority, declaredIn } = method;
  const definition = {
    kind,
    in: fieldTypes(inputsOf(method)),
    out: fieldTypes(parameters.filter(({ direction }) => direction !== 'in')),
    returns: returns && wireOf(returns),
    raises: raises.map(exceptionClass),
    leaseMs,
    priority,
  };
  return defineInterface(scopedName(declaredIn), { [name]: definition });
}

export function inputsOf({ parameters }: Method): Field[] {
  return parameters.filter(({ direction }) => direction !== 'out');
}

function exceptionClass(exception: Exception): ExceptionClass {
  const name = scopedName(exception);
  return class extends Raised {
    static readonly type = wire.struct(name, fieldTypes(exception.fields));

    constructor(fields: object) {
      super(name, fields);
    }
  };
}

function fieldTypes(fields: readonly Field[]): FieldTypes {
  const typeOf = ({ type, optional, defaultValue }: Field): WireType<unknown> => {
    if (defaultValue !== undefined) return wire.withDefault(wireOf(type), constantOf(defaultValue, type));
    return optional ? wire.optional(wireOf(type)) : wireOf(type);
  };
  return Object.fromEntries(fields.map((field) => [field.name, typeOf(field)]));
}

function constantOf(value: Value, type: Type): unknown {
  if (typeof value !== 'object') return value;
  const actual = underlying(type);
  if (actual.kind === 'nullable') return constantOf(value, actual.element);
  if (actual.kind === 'map') return new Map();
  if (actual.kind !== 'sequence' && actual.kind !== 'array') return new Set(value);
  if (isPrimitive(actual.element, 'octet')) return Uint8Array.from(value, Number);
  return value.map((item) => constantOf(item, actual.element));
}

function wireOf(type: Type): WireType<unknown> {
  return limited(unlimitedWireOf(type), type);
}

function limited(described: WireType<unknown>, type: Type): WireType<unknown> {
  const limits = ownLimitsOf(type);
  return limits ? wire.range(described, limits) : described;
}

function unlimitedWireOf(type: Type): WireType<unknown> {
  switch (type.kind) {
    case 'primitive':
      if (type.bound !== undefined) return wire.boundedString(type.bound);
      return wire[type.primitive === 'wstring' ? 'string' : type.primitive];
    case 'sequence':
      if (!isPrimitive(type.element, 'octet')) return wire.sequence(wireOf(type.element), type.bound);
      return type.bound === undefined ? wire.octets : wire.boundedOctets(type.bound);
    case 'array':
      return isPrimitive(type.element, 'octet')
        ? wire.octetArray(type.length)
        : wire.array(wireOf(type.element), type.length);
    case 'map':
      return wire.map(wireOf(type.key), wireOf(type.value), type.bound);
    case 'nullable':
      return wire.nullable(wireOf(type.element));
    case 'fixed':
      return wire.fixed(type.digits, type.scale);
    case 'any':
    case 'typeCode':
      return wire[type.kind];
    case 'object':
      return wire.reference(type.name ?? 'Object');
    case 'unusable':
      return wire.unsupported(type.name, type.reason);
    case 'named':
      return namedType(type.declaration, type.forward === true);
  }
}

const declared = new WeakMap<TypeDeclaration, WireType<unknown>>();

function namedType(declaration: TypeDeclaration, isForward: boolean): WireType<unknown> {
  if (isForward) return wire.lazy(scopedName(declaration), () => namedType(declaration, false));
  const type = declared.get(declaration) ?? define(declaration);
  declared.set(declaration, type);
  return type;
}

function define(declaration: TypeDeclaration): WireType<unknown> {
  const name = scopedName(declaration);
  switch (declaration.kind) {
    case 'typedef':
      return wireOf(declaration.type);
    case 'enum':
      return wire.enumeration(
        name,
        declaration.members.map((member) => member.name),
        declaration.fallback,
      );
    case 'bitmask':
      return wire.bitmask(
        name,
        declaration.flags.map((flag) => flag.name),
      );
    case 'struct':
      return wire.struct(name, fieldTypes(declaration.fields));
    case 'bitset':
      return wire.struct(
        name,
        Object.fromEntries(declaration.fields.map((field) => [field.name, limited(bitfieldType(field), field.type)])),
      );
    case 'union': {
      const { discriminator, cases } = declaration;
      const members = cases.map(({ name: member, labels, isDefault, type }) => {
        const selectors = labels.map((label) => constantOf(label, discriminator));
        return [member, { labels: selectors, isDefault, type: wireOf(type) }] as const;
      });
      return wire.union(name, wireOf(discriminator), Object.fromEntries(members));
    }
  }
}

function bitfieldType({ type, bits }: Bitfield): WireType<unknown> {
  if (isPrimitive(type, 'boolean')) return wire.boolean;
  return isPrimitive(type, 'longLong') || isPrimitive(type, 'unsignedLongLong') ? wire.bigBits(bits) : wire.bits(bits);
}
