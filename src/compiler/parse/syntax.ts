// The syntax tree: what was written and where, with no name resolved yet.
import type { Direction, MethodKind, Named, Primitive } from '../model.js';
import type { Span } from '../source.js';

export interface ScopedNameNode {
  readonly kind: 'name';
  /** Begins with `::`. */
  readonly absolute: boolean;
  readonly parts: readonly string[];
  readonly span: Span;
}

export type TypeNode =
  | { readonly kind: 'primitive'; readonly primitive: Primitive; readonly span: Span }
  | { readonly kind: 'sequence'; readonly element: TypeNode; readonly span: Span }
  | ScopedNameNode;

export interface FieldNode extends Named {
  readonly type: TypeNode;
}

export interface ParameterNode extends FieldNode {
  readonly direction: Direction;
  readonly directionSpan: Span;
}

export interface MethodNode extends Named {
  readonly kind: 'method';
  readonly methodKind: MethodKind;
  readonly returns: TypeNode | undefined;
  readonly parameters: readonly ParameterNode[];
  readonly raises: readonly ScopedNameNode[];
}

export interface ModuleNode extends Named {
  readonly kind: 'module';
  readonly body: readonly DefinitionNode[];
}

export interface InterfaceNode extends Named {
  readonly kind: 'interface';
  readonly body: readonly (MethodNode | TypeDefinitionNode)[];
}

export interface RecordNode extends Named {
  readonly kind: 'struct' | 'exception';
  readonly fields: readonly FieldNode[];
}

export interface EnumNode extends Named {
  readonly kind: 'enum';
  readonly members: readonly Named[];
}

export interface TypedefNode extends FieldNode {
  readonly kind: 'typedef';
}

export type TypeDefinitionNode = RecordNode | EnumNode | TypedefNode;
export type DefinitionNode = ModuleNode | InterfaceNode | TypeDefinitionNode;
