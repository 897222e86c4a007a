import { underlying, type Constant, type Scoped, type Type } from '../model.js';
import type { ConstNode } from '../parse/syntax.js';
import { integerRange, isFloating } from '../type-facts.js';
import { BARE_FIXED, FAULTY_TYPE } from './built-ins.js';
import { evaluate, type Site } from './expressions.js';
import { asDecimal, digitsOf, MAX_FIXED_DIGITS, parseDecimal, type Operand } from './operand.js';
import { narrowed } from './ranges.js';
import { constantTypeOf } from './types.js';
import { fit } from './values.js';

/** The declaration, and what its name is worth in later expressions. Undefined for a fault that has been reported. */
export function constantOf(node: ConstNode, scoped: Scoped, site: Site): [Constant, Operand] | undefined {
  const written = constantTypeOf(node.type, site);
  const operand = underlying(written) === FAULTY_TYPE ? undefined : evaluate(node.value, written, site);
  if (!operand) return undefined;
  const type = written === BARE_FIXED ? fixedTypeFor(operand) : written;
  const value = fit(
    operand,
    narrowed(written === BARE_FIXED ? widest(type) : type, node, site),
    node.value.span,
    site.resolver.reporter,
  );
  if (value === undefined) return undefined;
  const constant: Constant = { kind: 'const', type, value, ...scoped };
  return [constant, asItsType(constant) ?? operand];
}

/** A bare `fixed` has just the digits of its value, and its limits may have more. */
function widest(type: Type): Type {
  return type.kind === 'fixed' ? { ...type, digits: MAX_FIXED_DIGITS } : type;
}

function fixedTypeFor(operand: Operand): Type {
  const decimal = asDecimal(operand);
  const digits = Math.min(MAX_FIXED_DIGITS, decimal ? digitsOf(decimal) : MAX_FIXED_DIGITS);
  return { kind: 'fixed', digits, scale: Math.min(digits, decimal?.scale ?? 0) };
}

/** After `const double TWO = 2;`, `TWO` is no integer. */
function asItsType({ type: declared, value }: Constant): Operand | undefined {
  const type = underlying(declared);
  if (typeof value === 'object') return undefined;
  if (typeof value === 'boolean') return { kind: 'boolean', value };
  if (integerRange(type)) return { kind: 'integer', value: BigInt(value) };
  if (isFloating(type)) return { kind: 'float', value: Number(value) };
  if (type.kind === 'fixed') return parseDecimal(String(value));
  return type.kind === 'primitive' ? { kind: 'string', value: String(value) } : undefined;
}
