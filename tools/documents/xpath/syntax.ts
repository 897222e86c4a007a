import { Mistake } from '../../../shared/match/language/syntax.js';

export type Operator = '=' | '!=' | '<' | '<=' | '>' | '>=';

export interface Step {
  /** The sequence of the context node that it looks into, or the node itself. */
  readonly among: 'children' | 'attributes' | 'texts' | 'self';
  /** Undefined for any. */
  readonly name?: string | undefined;
  readonly uri?: string | undefined;
  readonly predicates: readonly Expression[];
}

export type Path = { readonly kind: 'path'; readonly steps: readonly Step[]; readonly offset: number };
export type Literal = { readonly kind: 'literal'; readonly value: string | number; readonly offset: number };
export type Call = {
  readonly kind: 'call';
  readonly name: string;
  readonly args: readonly Expression[];
  readonly offset: number;
};
export type Comparison = {
  readonly kind: 'compare';
  readonly operator: Operator;
  readonly left: Expression;
  readonly right: Expression;
  readonly offset: number;
};
export type Expression =
  | Path
  | Literal
  | Call
  | Comparison
  | { readonly kind: 'and' | 'or'; readonly operands: readonly Expression[]; readonly offset: number };

/** For what is XPath, but outside the subset. */
export function unsupported(offset: number, what: string, hint: string): Mistake {
  return new Mistake(offset, `${what} is not supported. ${hint}`);
}
