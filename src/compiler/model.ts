// What the checker hands to the emitters: every name is resolved and every rule holds.
import type { Span } from './source.js';

/** Spelt as the members of the runtime's `wire`. */
export type Primitive =
  | 'boolean'
  | 'octet'
  | 'char'
  | 'short'
  | 'unsignedShort'
  | 'long'
  | 'unsignedLong'
  | 'longLong'
  | 'unsignedLongLong'
  | 'float'
  | 'double'
  | 'string';

export type MethodKind = 'reqres' | 'oneway' | 'notify' | 'solres';
export type Direction = 'in' | 'out' | 'inout';

/** The lines of a doc comment, without its markers. */
export type Doc = readonly string[];

export type Type =
  | { readonly kind: 'primitive'; readonly primitive: Primitive }
  | { readonly kind: 'sequence'; readonly element: Type }
  | { readonly kind: 'named'; readonly declaration: Struct | Enum | Typedef };

export interface Named {
  readonly name: string;
  readonly span: Span;
  readonly doc: Doc;
}

export interface Field extends Named {
  readonly type: Type;
}

export interface Parameter extends Field {
  readonly direction: Direction;
}

export interface Method extends Named {
  readonly kind: MethodKind;
  readonly parameters: readonly Parameter[];
  readonly returns: Type | undefined;
  readonly raises: readonly Exception[];
}

export interface Scoped extends Named {
  /** The enclosing modules, outermost first. */
  readonly modules: readonly string[];
  /** The enclosing declarations within the innermost module, outermost first. */
  readonly owners: readonly string[];
}

export interface Struct extends Scoped {
  readonly kind: 'struct';
  readonly fields: readonly Field[];
}

export interface Exception extends Scoped {
  readonly kind: 'exception';
  readonly fields: readonly Field[];
}

export interface Enum extends Scoped {
  readonly kind: 'enum';
  readonly members: readonly Named[];
}

export interface Typedef extends Scoped {
  readonly kind: 'typedef';
  readonly type: Type;
  /** `type` with its outer typedefs seen through. */
  readonly underlying: Type;
}

export interface Interface extends Scoped {
  readonly kind: 'interface';
  readonly methods: readonly Method[];
}

export type Declaration = Struct | Exception | Enum | Typedef | Interface;

export interface Model {
  /** Each comes after all that it refers to. */
  readonly declarations: readonly Declaration[];
  /** By the module's dotted name. */
  readonly moduleDocs: ReadonlyMap<string, Doc>;
}

/** The name that travels on the wire, such as `warehouse.Dispatch`. */
export function scopedName({ modules, owners, name }: Scoped): string {
  return [...modules, ...owners, name].join('.');
}

export function underlying(type: Type): Type {
  return type.kind === 'named' && type.declaration.kind === 'typedef' ? type.declaration.underlying : type;
}

export function isPrimitive(type: Type, primitive: Primitive): boolean {
  const actual = underlying(type);
  return actual.kind === 'primitive' && actual.primitive === primitive;
}

/** The declarations that this one names directly. */
export function dependenciesOf(declaration: Declaration): Declaration[] {
  switch (declaration.kind) {
    case 'enum':
      return [];
    case 'typedef':
      return namedIn(declaration.type);
    case 'struct':
    case 'exception':
      return declaration.fields.flatMap(({ type }) => namedIn(type));
    case 'interface':
      return declaration.methods.flatMap(({ parameters, returns, raises }) => [
        ...parameters.flatMap(({ type }) => namedIn(type)),
        ...(returns ? namedIn(returns) : []),
        ...raises,
      ]);
  }
}

function namedIn(type: Type): Declaration[] {
  if (type.kind === 'sequence') return namedIn(type.element);
  return type.kind === 'named' ? [type.declaration] : [];
}
