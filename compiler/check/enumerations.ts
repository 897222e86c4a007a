// Enums, bitmasks and bitsets: the declarations whose members are numbered.
import type { Reporter } from '../diagnostics.js';
import { isPrimitive, underlying } from '../model.js';
import type { Bitfield, Bitmask, Bitset, Enum, Named, Primitive, Scoped, Type } from '../model.js';
import type { BitfieldNode, BitmaskNode, BitsetNode, EnumNode } from '../parse/syntax.js';
import { integerRange, typeName } from '../type-facts.js';
import { annotation, argumentOf, idOf, isMarked } from './annotations.js';
import { FAULTY_TYPE } from './built-ins.js';
import { evaluateCount, membersOf, type Site } from './expressions.js';
import type { Operand } from './operand.js';
import { narrowed } from './ranges.js';
import { checkMemberNames } from './rules.js';
import type { Entry, Scope } from './scope.js';
import { typeOf } from './types.js';

const MAX_BITS = 64;
const DEFAULT_BITMASK_BITS = 32;
const ENUM_VALUES = [-0x8000_0000, 0xffff_ffff] as const;

export function enumOf(node: EnumNode, scoped: Scoped, site: Site): Enum {
  const { reporter } = site.resolver;
  checkMemberNames(node.members, reporter);
  const numbers = new Map<number, string>();
  let value = -1;
  const members = node.members.map((member) => {
    const { name, span, doc } = member;
    const given = member.value ?? argumentOf(member, 'value', reporter);
    value = (given && evaluateCount(given, 'an enum member', ENUM_VALUES, site)) ?? value + 1;
    claimNumber(numbers, value, member, reporter);
    // Until the enum is complete, a later member may count from this one.
    enterMember(member, { kind: 'integer', value: BigInt(value) }, site.scope);
    return { name, span, doc, value, ...idOf(member) };
  });
  const [fallback, second] = node.members.filter((member) => isMarked(member, 'default_literal', site));
  const repeat = second && annotation(second, 'default_literal');
  if (repeat) reporter.report(repeat.span, 'bad-annotation', repeat.name, `is already on '${fallback?.name}'`);
  const declaration: Enum = { ...scoped, kind: 'enum', members, ...(fallback && { fallback: fallback.name }) };
  publishMembers(declaration, members, site.scope);
  return declaration;
}

export function bitmaskOf(node: BitmaskNode, scoped: Scoped, site: Site): Bitmask {
  const { reporter } = site.resolver;
  checkMemberNames(node.members, reporter);
  const bound = argumentOf(node, 'bit_bound', reporter);
  const bits = bound ? (evaluateCount(bound, '@bit_bound', [1, MAX_BITS], site) ?? MAX_BITS) : DEFAULT_BITMASK_BITS;
  const numbers = new Map<number, string>();
  let next = 0n;
  const flags = node.members.flatMap((member) => {
    const { name, span, doc } = member;
    const given = argumentOf(member, 'position', reporter) ?? { kind: 'integer', value: next, span };
    const position = evaluateCount(given, `a position under @bit_bound(${bits})`, [0, bits - 1], site);
    if (position === undefined) return [];
    next = BigInt(position + 1);
    claimNumber(numbers, position, member, reporter);
    return { name, span, doc, position, ...idOf(member) };
  });
  const declaration: Bitmask = { kind: 'bitmask', bits, flags, ...scoped };
  publishMembers(declaration, flags, site.scope);
  return declaration;
}

/** Only a warning, since members travel by name. */
function claimNumber(taken: Map<number, string>, number: number, { name, span }: Named, reporter: Reporter): void {
  const other = taken.get(number);
  if (other === undefined) taken.set(number, name);
  else reporter.report(span, 'duplicate-value', number, other);
}

function enterMember({ name, span }: Named, operand: Operand | undefined, scope: Scope): void {
  scope.members.set(name, { kind: 'member', name, span, outer: scope, escaped: false, state: 'defined', operand });
}

/** A member is known both as `Colour::RED` and, beside its enum, as `RED`. */
function publishMembers(owner: Enum | Bitmask, members: readonly Named[], scope: Scope): void {
  for (const member of members) {
    const operand = membersOf(owner).get(member.name);
    enterMember(member, operand, scope);
    if (scope.parent && !scope.parent.members.has(member.name)) enterMember(member, operand, scope.parent);
  }
}

export function bitsetOf(node: BitsetNode, scoped: Scoped, bases: readonly Entry[], site: Site): Bitset {
  const { reporter } = site.resolver;
  const inherited = bases.flatMap(({ declaration }) => (declaration?.kind === 'bitset' ? declaration.fields : []));
  const own = node.bitfields.flatMap((bitfield) => bitfieldsOf(bitfield, site));
  checkMemberNames(own, reporter, inherited);
  const fields = [...inherited, ...own];
  const total = fields.reduce((sum, { bits }) => sum + bits, 0);
  if (total > MAX_BITS)
    reporter.report(node.span, 'out-of-range', `A total of ${total} bits`, 'a bitset', `${MAX_BITS}`);
  return { kind: 'bitset', fields, ...scoped };
}

function bitfieldsOf(node: BitfieldNode, site: Site): Bitfield[] {
  const given = node.type && underlying(typeOf(node.type, site));
  const range = given && integerRange(given);
  const room = !given ? MAX_BITS : range ? (range.max - range.min).toString(2).length : 1;
  if (node.type && given && !range && !isPrimitive(given, 'boolean')) {
    const { reporter } = site.resolver;
    if (given === FAULTY_TYPE) return [];
    reporter.report(node.type.span, 'wrong-kind', typeName(given), 'no type for bits', 'an integer or a boolean');
    return [];
  }
  const bits = evaluateCount(node.width, given ? `a bitfield of '${typeName(given)}'` : 'a bitfield', [1, room], site);
  if (bits === undefined) return [];
  const type: Type = given ?? { kind: 'primitive', primitive: smallestHolding(bits) };
  return node.names.map((each) => ({
    name: each.name,
    span: each.span,
    doc: each.doc,
    type: narrowed(type, each, site),
    bits,
    ...idOf(each),
  }));
}

function smallestHolding(bits: number): Primitive {
  if (bits <= 8) return bits === 1 ? 'boolean' : 'octet';
  if (bits <= 32) return bits <= 16 ? 'unsignedShort' : 'unsignedLong';
  return 'unsignedLongLong';
}
