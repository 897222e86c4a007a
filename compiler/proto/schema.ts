// An IDL model as proto3 sees it. The text, the descriptors and the conversion of values all come from this one schema.
import type { Constant, Declaration, Doc, Exception, Interface, Member, Method } from '../model.js';

export type ScalarName = 'bool' | 'int32' | 'uint32' | 'int64' | 'uint64' | 'float' | 'double' | 'string' | 'bytes';

export interface Scalar {
  readonly kind: 'scalar';
  readonly name: ScalarName;
  /** A reference to a peer, which is empty if nil. */
  readonly isReference?: boolean;
}

export interface Package {
  /** Such as `warehouse.v1`. */
  readonly name: string;
  /** Of its file, such as `warehouse/v1/warehouse.proto`. */
  readonly path: string;
}

interface Definition {
  readonly name: string;
  readonly package: Package;
  readonly doc: Doc;
}

/** A message of the broker's own files. */
export interface BuiltIn extends Omit<Definition, 'doc'> {
  readonly kind: 'built-in';
  readonly name: 'Value' | 'Unsendable' | 'CallFailure' | 'RollCallSummary';
}

/** A field or an enum's value. */
export interface Numbered {
  readonly name: string;
  readonly number: number;
  /** Its name in IDL, and in the values that devices handle. */
  readonly key: string;
  /** Absent if the mapping added it. */
  readonly member?: Member;
}

/** An enum, or the flags of a bitmask. The first value is zero. */
export interface Enum extends Definition {
  readonly kind: 'enum';
  readonly values: readonly Numbered[];
}

/**
 * - `record`: a struct, a bitset, an exception, or the arguments or results of a method.
 * - `union`: a oneof and a discriminator.
 * - `wrapper`: stands for its only field, where proto3 allows no `repeated`, `map` or `optional`.
 * - `entry`: a key and a value.
 */
export type Role = 'record' | 'union' | 'wrapper' | 'entry';

export interface Message extends Definition {
  readonly kind: 'message';
  readonly role: Role;
  readonly fields: Field[];
}

export type Element = Scalar | BuiltIn | Enum | Message;

/** How a field holds its elements, and what it means that there are none. */
export type Shape =
  /** `optional` is absent when unset, and `nullable` is null. A `case` is a member of the message's oneof. */
  | { readonly form: 'single' | 'optional' | 'nullable' | 'case' | 'list' | 'flags'; readonly element: Element }
  /** A proto3 `map`. */
  | { readonly form: 'map'; readonly element: Entry }
  /** Repeated entries, for keys that a `map` cannot have. */
  | { readonly form: 'pairs'; readonly element: Message };

/** The entries of a `map`, which have no name of their own in a file. */
export interface Entry {
  readonly kind: 'entry';
  readonly fields: readonly [key: Field, value: Field];
}

export type Field = Numbered & Shape & { readonly remark?: string };

export interface Rpc {
  readonly name: string;
  readonly doc: Doc;
  readonly method: Method;
  /** It asks every listener, and streams their answers. */
  readonly isRollCall: boolean;
  readonly request: Message;
  readonly response: Message;
}

export interface Service extends Definition {
  readonly declaration: Interface;
  readonly rpcs: readonly Rpc[];
}

export interface File extends Package {
  readonly doc: Doc;
  /** What it was made from. */
  readonly declarations: readonly Declaration[];
  readonly constants: readonly Constant[];
  readonly services: readonly Service[];
  readonly definitions: readonly (Message | Enum)[];
}

export interface Schema {
  readonly files: readonly File[];
  /** What each struct, union, bitset, exception, enum and bitmask became. */
  readonly definitionOf: ReadonlyMap<Declaration, Message | Enum>;
}

/** The name of every oneof. */
export const ONEOF = 'kind';

/** The numbers of the fields in the responses of a roll call. */
export const ROLL_CALL = { device: 1, answer: 2, failure: 3, summary: 4 } as const;

export function isRepeated({ form }: Shape): boolean {
  return form === 'list' || form === 'flags' || form === 'map' || form === 'pairs';
}

export function fullName(definition: Omit<Definition, 'doc'>): string {
  return `${definition.package.name}.${definition.name}`;
}

export function messageOf({ definitionOf }: Schema, exception: Exception): Message {
  const message = definitionOf.get(exception);
  if (message?.kind !== 'message') throw new Error(`${exception.name} is not in the schema.`);
  return message;
}

/** The paths of the other files whose types a file uses, in order. */
export function importsOf({ path, definitions }: File): string[] {
  const fields = definitions.flatMap((definition) => (definition.kind === 'message' ? definition.fields : []));
  const elements = fields.map(({ element }) => (element.kind === 'entry' ? element.fields[1].element : element));
  const paths = new Set(elements.flatMap((element) => ('package' in element ? element.package.path : [])));
  paths.delete(path);
  return [...paths].sort();
}
