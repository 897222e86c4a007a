// Evaluates constant expressions. Each function gives undefined for a fault that it has reported.
import { underlying, type Bitmask, type Enum, type Type } from '../model.js';
import type { ExpressionNode, ScopedNameNode } from '../parse/syntax.js';
import { integerRange, isFloating, rangeOfBits } from '../type-facts.js';
import {
  applyBinary,
  applyUnary,
  asDecimal,
  asFloat,
  asInteger,
  describe,
  digitsOf,
  MAX_FIXED_DIGITS,
  MAX_SHIFT_BITS,
  type Operand,
  parseDecimal,
} from './operand.js';
import type { Resolver } from './resolver.js';
import type { Scope } from './scope.js';

/** Where something is being checked. */
export interface Site {
  readonly resolver: Resolver;
  readonly scope: Scope;
}

/** `target` is the type that the value is for. It decides what `~` and `/` do, and whose member a bare name is. */
export function evaluate(node: ExpressionNode, target: Type | undefined, site: Site): Operand | undefined {
  const { reporter } = site.resolver;
  const actual = target && underlying(target);
  switch (node.kind) {
    case 'name':
      return evaluateName(node, actual, site);
    case 'unary': {
      const operand = evaluate(node.operand, actual, site);
      if (!operand) return undefined;
      const members = actual && membersOwner(actual);
      const range = members?.kind === 'bitmask' ? rangeOfBits(members.bits, false) : actual && integerRange(actual);
      const result = applyUnary(node.operator, operand, range);
      if (typeof result !== 'string') return result;
      reporter.report(node.span, 'bad-operand', node.operator, describe(operand));
      return undefined;
    }
    case 'binary':
      return evaluateBinary(node, actual, site);
    case 'fixed': {
      const decimal = parseDecimal(node.value);
      if (digitsOf(decimal) <= MAX_FIXED_DIGITS) return decimal;
      reporter.report(node.span, 'overflow');
      return undefined;
    }
    default:
      if (node.kind !== 'float' || Number.isFinite(node.value)) return node;
      reporter.report(node.span, 'overflow');
      return undefined;
  }
}

/** A bound, a length or the like, which `what` names. */
export function evaluateCount(
  node: ExpressionNode,
  what: string,
  [min, max]: readonly [number, number],
  site: Site,
): number | undefined {
  const { reporter } = site.resolver;
  const operand = evaluate(node, undefined, site);
  if (!operand) return undefined;
  const value = asInteger(operand);
  if (value === undefined) reporter.report(node.span, 'wrong-value', describe(operand), 'an integer');
  else if (value < min || value > max) reporter.report(node.span, 'out-of-range', `${value}`, what, `${min} to ${max}`);
  else return Number(value);
  return undefined;
}

function evaluateBinary(
  { operator, left: leftNode, right: rightNode, span }: Extract<ExpressionNode, { kind: 'binary' }>,
  target: Type | undefined,
  site: Site,
): Operand | undefined {
  const { reporter } = site.resolver;
  const [left, right] = [evaluate(leftNode, target, site), evaluate(rightNode, target, site)];
  if (!left || !right) return undefined;
  const result = applyBinary(operator, operator === '/' ? asDividend(left, target) : left, right);
  if (typeof result !== 'string') return result;
  if (result === 'bad-operand') reporter.report(span, result, operator, `${describe(left)} and ${describe(right)}`);
  else if (result === 'overflow') reporter.report(span, result);
  else if (result === 'division-by-zero') reporter.report(rightNode.span, result);
  else reporter.report(rightNode.span, 'out-of-range', `${asInteger(right)}`, 'a shift', `0 to ${MAX_SHIFT_BITS}`);
  return undefined;
}

/** `const double HALF = 1 / 2;` is not zero. */
function asDividend(operand: Operand, target: Type | undefined): Operand {
  if (target?.kind === 'fixed') return asDecimal(operand) ?? operand;
  const value = target && isFloating(target) && operand.kind === 'integer' ? asFloat(operand) : undefined;
  return value === undefined ? operand : { kind: 'float', value };
}

function evaluateName(name: ScopedNameNode, target: Type | undefined, { resolver, scope }: Site): Operand | undefined {
  const last = name.parts.at(-1) ?? '';
  const [found] = scope.lookUp(name, true);
  const owner = target && membersOwner(target);
  const isBare = name.parts.length === 1;
  // A member of the wanted enum needs no scope, and wins over a namesake in a neighbouring enum.
  const isNamesake = found?.kind === 'member' && !isInsideEnum(name, scope);
  if (owner && found?.kind !== 'const' && (isBare || isNamesake)) {
    const member = membersOf(owner).get(last);
    if (member) return member;
  }
  if (!found && isBare && /^(true|false)$/i.test(last)) return { kind: 'boolean', value: /^t/i.test(last) };

  const words = owner ? [...membersOf(owner).keys()] : ['TRUE', 'FALSE'];
  const entry = resolver.resolve(name, scope, { description: 'a value', kinds: ['const', 'member'], words });
  if (entry && entry.kind !== 'const' && entry.kind !== 'member') resolver.reportWrongKind(name, entry, 'a value');
  return entry?.operand;
}

function isInsideEnum({ absolute, parts }: ScopedNameNode, scope: Scope): boolean {
  const [outer] = scope.lookUp({ absolute, parts: parts.slice(0, -1) });
  return ['enum', 'bitmask', 'typedef'].includes(outer?.kind ?? '');
}

function membersOwner(type: Type): Enum | Bitmask | undefined {
  if (type.kind !== 'named') return undefined;
  return type.declaration.kind === 'enum' || type.declaration.kind === 'bitmask' ? type.declaration : undefined;
}

const membersByOwner = new WeakMap<Enum | Bitmask, ReadonlyMap<string, Operand>>();

/** The value of each member or flag, by its name. */
export function membersOf(of: Enum | Bitmask): ReadonlyMap<string, Operand> {
  const members =
    membersByOwner.get(of) ??
    new Map<string, Operand>(
      of.kind === 'enum'
        ? of.members.map(({ name, value }) => [name, { kind: 'member', of, name, value: BigInt(value) }])
        : of.flags.map(({ name, position }) => [name, { kind: 'flags', of, value: 1n << BigInt(position) }]),
    );
  membersByOwner.set(of, members);
  return members;
}
