// What the checker hands to the emitters: every name is resolved and every rule holds.
import type { Priority } from '../shared/base/pipe.js';
import type { Limits } from '../shared/protocol/values/range.js';
import type { Span } from './source.js';

/** Spelt as the members of the runtime's `wire`. `uint8` is `octet`, `int32` is `long`, and so on. */
export type Primitive =
  | 'boolean'
  | 'octet'
  | 'int8'
  | 'char'
  | 'wchar'
  | 'short'
  | 'unsignedShort'
  | 'long'
  | 'unsignedLong'
  | 'longLong'
  | 'unsignedLongLong'
  | 'float'
  | 'double'
  | 'longDouble'
  | 'string'
  | 'wstring';

export type MethodKind = 'reqres' | 'oneway' | 'notify' | 'solres';
export type Direction = 'in' | 'out' | 'inout';

/** The lines of a doc comment, without its markers. */
export type Doc = readonly string[];

export type Type =
  /** Only a `string` or a `wstring` has a bound, and only a number has limits. */
  | { readonly kind: 'primitive'; readonly primitive: Primitive; readonly bound?: number; readonly limits?: Limits }
  | { readonly kind: 'sequence'; readonly element: Type; readonly bound?: number }
  /** `long a[2][3]` is an array of two arrays of three. */
  | { readonly kind: 'array'; readonly element: Type; readonly length: number }
  | { readonly kind: 'map'; readonly key: Type; readonly value: Type; readonly bound?: number }
  | { readonly kind: 'fixed'; readonly digits: number; readonly scale: number; readonly limits?: Limits }
  /** The type of a value box, and of each use of a value type that has only state. */
  | { readonly kind: 'nullable'; readonly element: Type }
  | { readonly kind: 'any' }
  | { readonly kind: 'typeCode' }
  | ObjectType
  | NamedType
  /** Cannot cross the wire. `name` is a scoped name, and `reason` says what it is: `a native type`. */
  | { readonly kind: 'unusable'; readonly name: string; readonly reason: string };

/** A reference to a peer. It sets no order: the interface may be declared later, or be the one that holds this. */
export interface ObjectType {
  readonly kind: 'object';
  /** The interface's scoped name; none for `Object`. */
  readonly name: string | undefined;
  /** None for `Object`, and for an interface that is announced but never defined. */
  readonly declaration: Interface | undefined;
}

export interface NamedType {
  readonly kind: 'named';
  readonly declaration: TypeDeclaration;
  /** The declaration is the one that holds this type, or comes later. */
  readonly forward?: boolean;
}

/**
 * A value known at compile time. Integers of 64 bits are bigints and other numbers are numbers; a `fixed` is its
 * decimal text, and an enum member its name. A sequence or an array is a list, and a bitmask a list of its flags.
 */
export type Value = boolean | number | bigint | string | readonly Value[];

export interface Named {
  readonly name: string;
  readonly span: Span;
  readonly doc: Doc;
}

/** A field, an enum's member or a flag. */
export interface Member extends Named {
  /** From `@id`. It does not travel between devices, and only numbers the member in a `.proto` file. */
  readonly id?: number;
}

export interface Field extends Member {
  readonly type: Type;
  /** From `@optional`. Never beside a default. */
  readonly optional?: boolean;
  /** From `@default`: stands in when the field is absent. */
  readonly defaultValue?: Value;
}

export interface Parameter extends Field {
  readonly direction: Direction;
}

/**
 * The attribute `x` is the method `get_x()` and, unless it is read-only, `set_x(in value)`. Where the interface has a
 * method of that name, it is `_get_x` or `_set_x`.
 */
export interface Method extends Named {
  readonly kind: MethodKind;
  readonly parameters: readonly Parameter[];
  readonly returns: Type | undefined;
  readonly raises: readonly Exception[];
  /** From `@lease`. */
  readonly leaseMs: number | undefined;
  /** From `@priority`. */
  readonly priority: Priority | undefined;
  /** Every interface that inherits a method holds the same object. */
  readonly declaredIn: Interface;
  /** The name of the attribute that it reads or writes. */
  readonly attribute?: string;
}

export interface Scoped extends Named {
  /** The enclosing modules, outermost first. */
  readonly modules: readonly string[];
  /** The enclosing declarations within the innermost module, outermost first. */
  readonly owners: readonly string[];
}

/** Also a value type that has only state. */
export interface Struct extends Scoped {
  readonly kind: 'struct';
  /** The inherited ones come first. */
  readonly fields: readonly Field[];
}

export interface Exception extends Scoped {
  readonly kind: 'exception';
  readonly fields: readonly Field[];
}

export interface UnionCase extends Field {
  /** Values of the discriminator. Empty for a case that has only `default:`. */
  readonly labels: readonly Value[];
  readonly isDefault: boolean;
}

export interface Union extends Scoped {
  readonly kind: 'union';
  /** An integer, a character, a boolean, an enum or a bitmask, perhaps through a typedef. */
  readonly discriminator: Type;
  readonly cases: readonly UnionCase[];
}

export interface EnumMember extends Member {
  /** From `@value`, or one more than the last. Members travel by name. */
  readonly value: number;
}

export interface Enum extends Scoped {
  readonly kind: 'enum';
  readonly members: readonly EnumMember[];
  /** The `@default_literal` member, which stands in for one that the reader does not know. */
  readonly fallback?: string;
}

export interface Flag extends Member {
  readonly position: number;
}

export interface Bitmask extends Scoped {
  readonly kind: 'bitmask';
  /** From `@bit_bound`: 1 to 64, and 32 unless given. */
  readonly bits: number;
  readonly flags: readonly Flag[];
}

/** Its type is `boolean` or an integer. */
export interface Bitfield extends Field {
  readonly bits: number;
}

export interface Bitset extends Scoped {
  readonly kind: 'bitset';
  /** The inherited ones come first, and padding is left out. */
  readonly fields: readonly Bitfield[];
}

/** Also a value box, and, with an `unusable` type, whatever has a name but cannot cross the wire. */
export interface Typedef extends Scoped {
  readonly kind: 'typedef';
  readonly type: Type;
  /** `type` with its outer typedefs seen through. */
  readonly underlying: Type;
}

export interface Constant extends Scoped {
  readonly kind: 'const';
  readonly type: Type;
  readonly value: Value;
}

export interface Interface extends Scoped {
  readonly kind: 'interface';
  /** The direct bases. */
  readonly bases: readonly Interface[];
  /** The inherited ones come first, each once. */
  readonly methods: readonly Method[];
  /** Why it can be neither served nor called, as what it is: `a local interface`. */
  readonly unusable?: string;
}

export type TypeDeclaration = Struct | Union | Enum | Bitmask | Bitset | Typedef;
export type Declaration = TypeDeclaration | Exception | Constant | Interface;

export interface Model {
  /** Each comes after all that it refers to, save through a `forward` type or an object reference. */
  readonly declarations: readonly Declaration[];
  /** By the module's dotted name. */
  readonly moduleDocs: ReadonlyMap<string, Doc>;
}

/** The name that travels on the wire, such as `warehouse.Dispatch`. */
export function scopedName({ modules, owners, name }: Scoped): string {
  return [...modules, ...owners, name].join('.');
}

export function inputsOf({ parameters }: Method): Parameter[] {
  return parameters.filter(({ direction }) => direction !== 'out');
}

export function outputsOf({ parameters }: Method): Parameter[] {
  return parameters.filter(({ direction }) => direction !== 'in');
}

/** The fields of a reply. */
export function resultsOf(method: Method): Field[] {
  const { returns, span } = method;
  return [...(returns ? [{ name: 'returnValue', span, doc: [], type: returns }] : []), ...outputsOf(method)];
}

export function underlying(type: Type): Type {
  return type.kind === 'named' && type.declaration.kind === 'typedef' ? type.declaration.underlying : type;
}

export function isPrimitive(type: Type, primitive: Primitive): boolean {
  const actual = underlying(type);
  return actual.kind === 'primitive' && actual.primitive === primitive;
}

/** What `@range`, `@min` and `@max` allow of a number. */
export function limitsOf(type: Type): Limits | undefined {
  const actual = underlying(type);
  return 'limits' in actual ? actual.limits : undefined;
}

/** The limits that the runtime's description of this very type enforces. Octets are checked as a whole. */
export function ownLimitsOf(type: Type): Limits | undefined {
  if (type.kind !== 'sequence' && type.kind !== 'array') return 'limits' in type ? type.limits : undefined;
  return isPrimitive(type.element, 'octet') ? limitsOf(type.element) : undefined;
}
