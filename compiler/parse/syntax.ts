// The syntax tree: what was written and where, with no name resolved and no expression evaluated yet.
import type { Span } from '../source.js';

export type MethodKindWord = 'reqres' | 'oneway' | 'notify' | 'solres';
export type DirectionWord = 'in' | 'out' | 'inout';

/** The types that have a keyword. `int` is `long`. */
export type PrimitiveWord =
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
  | 'longDouble';

/**
 * The types that later versions of IDL added are not keywords here, since older files declare such names themselves
 * (`typedef long int32`). They are parsed as names, and are built in unless a declaration in scope hides them.
 */
export const BUILT_IN_WORDS = [
  'int8',
  'uint8',
  'int16',
  'uint16',
  'int32',
  'uint32',
  'int64',
  'uint64',
  'wchar',
  'wstring',
  'fixed',
  'any',
  'Object',
  'ValueBase',
] as const;
export type BuiltInWord = (typeof BUILT_IN_WORDS)[number];

export interface ScopedNameNode {
  readonly kind: 'name';
  /** Begins with `::`. */
  readonly absolute: boolean;
  /** Without the `_` that escapes an identifier. */
  readonly parts: readonly string[];
  /** Set where a type is written as one such word, unescaped. A declaration that is `escaped` does not hide it. */
  readonly builtIn?: BuiltInWord;
  readonly span: Span;
}

export type UnaryOperator = '-' | '+' | '~';
export type BinaryOperator = '|' | '^' | '&' | '<<' | '>>' | '+' | '-' | '*' | '/' | '%';

/** Escapes are decoded and adjacent strings joined. `TRUE` and `FALSE` are literals; `true` and `false` are names. */
export type LiteralNode =
  | { readonly kind: 'integer'; readonly value: bigint; readonly span: Span }
  | { readonly kind: 'float'; readonly value: number; readonly span: Span }
  /** `value` is decimal digits with at most one point, which has a digit on each side: `.50d` is `0.50`. */
  | { readonly kind: 'fixed'; readonly value: string; readonly span: Span }
  | { readonly kind: 'boolean'; readonly value: boolean; readonly span: Span }
  | { readonly kind: 'char'; readonly value: string; readonly wide: boolean; readonly span: Span }
  | { readonly kind: 'string'; readonly value: string; readonly wide: boolean; readonly span: Span };

/** The parser bounds the depth of every tree, so it is safe to walk one by recursion. */
export type ExpressionNode =
  | LiteralNode
  | ScopedNameNode
  | { readonly kind: 'unary'; readonly operator: UnaryOperator; readonly operand: ExpressionNode; readonly span: Span }
  | {
      readonly kind: 'binary';
      readonly operator: BinaryOperator;
      readonly left: ExpressionNode;
      readonly right: ExpressionNode;
      readonly span: Span;
    };

export type TypeNode =
  | { readonly kind: 'primitive'; readonly primitive: PrimitiveWord; readonly span: Span }
  /** `string`, `string<N>` or `wstring<N>`. A bare `wstring` is a name. */
  | { readonly kind: 'string'; readonly wide: boolean; readonly bound?: ExpressionNode; readonly span: Span }
  /** A bare `fixed` is a name. */
  | { readonly kind: 'fixed'; readonly digits: ExpressionNode; readonly scale: ExpressionNode; readonly span: Span }
  | { readonly kind: 'sequence'; readonly element: TypeNode; readonly bound?: ExpressionNode; readonly span: Span }
  | {
      readonly kind: 'map';
      readonly key: TypeNode;
      readonly value: TypeNode;
      readonly bound?: ExpressionNode;
      readonly span: Span;
    }
  /** From a declarator: `long a[2][3]` is an array of 2 arrays of 3. */
  | { readonly kind: 'array'; readonly element: TypeNode; readonly length: ExpressionNode; readonly span: Span }
  /** An element, an array's element or a discriminator that has annotations: `sequence<@max(9) long>`. */
  | {
      readonly kind: 'annotated';
      readonly annotations: readonly AnnotationNode[];
      readonly element: TypeNode;
      readonly span: Span;
    }
  | ScopedNameNode;

/** `@key`, `@default(1)` or `@range(min = 0, max = 9)`. */
export interface AnnotationNode {
  /** Without a leading `::`; the parts of a scoped name are joined by `::`. */
  readonly name: string;
  /** One that is given without a name is called `value`. Arguments that are not expressions are left out. */
  readonly arguments: readonly { readonly name: string; readonly value: ExpressionNode }[];
  readonly span: Span;
}

export interface NamedNode {
  /** Without the `_` that escapes an identifier. */
  readonly name: string;
  readonly escaped: boolean;
  /** Of the name. */
  readonly span: Span;
  /** The lines of its doc comments, without their markers. */
  readonly doc: readonly string[];
  readonly annotations: readonly AnnotationNode[];
}

/** The names of one declaration, as in `double x, y;`, share one type node. */
export interface FieldNode extends NamedNode {
  readonly type: TypeNode;
}

export interface ParameterNode extends FieldNode {
  readonly direction: DirectionWord;
  readonly directionSpan: Span;
}

export interface MethodNode extends NamedNode {
  readonly kind: 'method';
  readonly methodKind: MethodKindWord;
  readonly returns: TypeNode | undefined;
  readonly parameters: readonly ParameterNode[];
  readonly raises: readonly ScopedNameNode[];
  /** Where its `context (…)` clause is, if it has one. */
  readonly context?: Span;
}

export interface AttributeNode extends FieldNode {
  readonly kind: 'attribute';
  readonly readonly: boolean;
  /** From `getraises`, or from `raises`. */
  readonly getRaises: readonly ScopedNameNode[];
  readonly setRaises: readonly ScopedNameNode[];
}

export interface ModuleNode extends NamedNode {
  readonly kind: 'module';
  readonly body: readonly DefinitionNode[];
}

export type ExportNode = MethodNode | AttributeNode | TypeDefinitionNode;

export interface InterfaceNode extends NamedNode {
  readonly kind: 'interface';
  readonly modifier?: 'local' | 'abstract';
  readonly bases: readonly ScopedNameNode[];
  readonly body: readonly ExportNode[];
}

export interface StateMemberNode extends FieldNode {
  readonly kind: 'state';
}

export interface FactoryNode extends NamedNode {
  readonly kind: 'factory';
  readonly parameters: readonly ParameterNode[];
  readonly raises: readonly ScopedNameNode[];
}

/** Also an `eventtype`. */
export interface ValueTypeNode extends NamedNode {
  readonly kind: 'valuetype';
  readonly modifier?: 'abstract' | 'custom';
  readonly bases: readonly ScopedNameNode[];
  readonly supports: readonly ScopedNameNode[];
  readonly body: readonly (ExportNode | StateMemberNode | FactoryNode)[];
}

/** `valuetype Name string;` */
export interface ValueBoxNode extends FieldNode {
  readonly kind: 'valuebox';
}

export interface ForwardNode extends NamedNode {
  readonly kind: 'forward';
  readonly of: 'struct' | 'union' | 'interface' | 'valuetype';
  readonly modifier?: 'local' | 'abstract' | 'custom';
}

export interface RecordNode extends NamedNode {
  readonly kind: 'struct' | 'exception';
  readonly base?: ScopedNameNode;
  /**
   * Declared in its scope, as in `struct A { enum B { C } b; };`. The field refers to it by name. Elsewhere, as in
   * `typedef struct A { … } B;`, a type declared in place becomes the definition before the one that uses it.
   */
  readonly nested: readonly TypeDefinitionNode[];
  readonly fields: readonly FieldNode[];
}

export interface CaseNode extends FieldNode {
  readonly labels: readonly ExpressionNode[];
  /** Where its `default:` is, if it has one. */
  readonly defaultSpan?: Span;
}

export interface UnionNode extends NamedNode {
  readonly kind: 'union';
  readonly discriminator: TypeNode;
  /** As in a struct, and an enum declared inside `switch (…)`. */
  readonly nested: readonly TypeDefinitionNode[];
  readonly cases: readonly CaseNode[];
}

export interface EnumMemberNode extends NamedNode {
  /** From `RED = 1`, which many compilers accept for `@value(1) RED`. */
  readonly value?: ExpressionNode;
}

export interface EnumNode extends NamedNode {
  readonly kind: 'enum';
  readonly members: readonly EnumMemberNode[];
}

export interface BitmaskNode extends NamedNode {
  readonly kind: 'bitmask';
  readonly members: readonly NamedNode[];
}

export interface BitfieldNode {
  readonly width: ExpressionNode;
  readonly type?: TypeNode;
  /** Empty for padding. */
  readonly names: readonly NamedNode[];
  readonly span: Span;
}

export interface BitsetNode extends NamedNode {
  readonly kind: 'bitset';
  readonly base?: ScopedNameNode;
  readonly bitfields: readonly BitfieldNode[];
}

export interface TypedefNode extends FieldNode {
  readonly kind: 'typedef';
}

export interface ConstNode extends FieldNode {
  readonly kind: 'const';
  readonly value: ExpressionNode;
}

export interface NativeNode extends NamedNode {
  readonly kind: 'native';
}

/**
 * A name whose declaration has been reported: it could not be parsed, or it is a component or the like, which is
 * skipped with a warning. It is here so that its uses are not reported as well.
 */
export interface SkippedNode extends NamedNode {
  readonly kind: 'skipped';
}

/** What may be declared both in a module and in an interface. */
export type TypeDefinitionNode =
  | RecordNode
  | UnionNode
  | EnumNode
  | BitmaskNode
  | BitsetNode
  | TypedefNode
  | ConstNode
  | NativeNode
  | ForwardNode
  | SkippedNode;

/** `typeid`, `typeprefix`, `import` and `@annotation` declarations mean nothing to the broker, and leave no node. */
export type DefinitionNode = ModuleNode | InterfaceNode | ValueTypeNode | ValueBoxNode | TypeDefinitionNode;
