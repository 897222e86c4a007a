// Makes from the compiler's model what generated code would define. test/cli/call.test.ts holds the two together.
import {
  DeclaredException,
  defineInterface,
  type InterfaceDescriptor,
  type MethodDefinition,
} from '../shared/protocol/interface.js';
import type { FieldTypes } from '../shared/protocol/values/codec.js';
import { type StructType, wire, type WireType } from '../shared/protocol/values/wire.js';
import { inputsOf, isPrimitive, outputsOf, ownLimitsOf, scopedName, underlying } from './model.js';
import type { Bitfield, Exception, Field, Interface, Method, Type, TypeDeclaration, Value } from './model.js';
import { soleUnlabelled } from './omissions.js';

export type Stub = Partial<Record<string, (args: unknown, options: object) => unknown>>;

/** A declared exception. Its fields may have any names, so what is known about it is asked of the class. */
export class Raised extends DeclaredException {
  readonly #exception: string;

  constructor(type: StructType<unknown>, fields: object) {
    super(type, fields);
    this.#exception = type.name;
  }

  /** The exception's scoped name, and its fields apart from those that every error has. */
  static open(raised: Raised): { exception: string; fields: object } {
    return { exception: raised.#exception, fields: { ...raised } };
  }
}

/** An interface with this one method, under the name that the method travels with. */
export function descriptorOf(method: Method): InterfaceDescriptor<Stub, unknown, Stub> {
  return defineInterface(scopedName(method.declaredIn), { [method.name]: definitionOf(method) });
}

/** A whole interface, with the methods that it inherits. */
export function describeInterface<Handlers>(
  declaration: Interface,
): InterfaceDescriptor<Stub, Handlers, Stub, Handlers> {
  const own = declaration.methods.filter(({ declaredIn }) => declaredIn === declaration);
  return defineInterface(
    scopedName(declaration),
    Object.fromEntries(own.map((method) => [method.name, definitionOf(method)])),
    { extends: declaration.bases.map((base) => describeInterface(base)) },
  );
}

function definitionOf(method: Method): MethodDefinition {
  const { kind, returns, raises, leaseMs, priority } = method;
  return {
    kind,
    in: fieldTypes(inputsOf(method)),
    out: fieldTypes(outputsOf(method)),
    returns: returns && wireOf(returns),
    raises: raises.map(exceptionClass),
    leaseMs,
    priority,
  };
}

interface RaisedClass {
  readonly type: StructType<unknown>;
  new (fields: object): Raised;
}

const exceptionClasses = new WeakMap<Exception, RaisedClass>();

/** The same class each time, since a method knows its exceptions by their classes. */
export function exceptionClass(exception: Exception): RaisedClass {
  const known = exceptionClasses.get(exception);
  if (known) return known;
  const type = wire.struct(scopedName(exception), fieldTypes(exception.fields));
  const made = class extends Raised {
    static readonly type = type;

    constructor(fields: object) {
      super(type, fields);
    }
  };
  exceptionClasses.set(exception, made);
  return made;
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
      return wire.union(name, wireOf(discriminator), Object.fromEntries(members), soleUnlabelled(declaration));
    }
  }
}

function bitfieldType({ type, bits }: Bitfield): WireType<unknown> {
  if (isPrimitive(type, 'boolean')) return wire.boolean;
  return isPrimitive(type, 'longLong') || isPrimitive(type, 'unsignedLongLong') ? wire.bigBits(bits) : wire.bits(bits);
}
