import { asFloats, intersection, isWithin, type Limit, type Limits } from '../../shared/protocol/values/range.js';
import {
  type Bitmask,
  type Enum,
  type Interface,
  limitsOf,
  type ObjectType,
  scopedName,
  type Type,
  underlying,
  type Union,
  type UnionCase,
} from '../model.js';
import type { Span } from '../source.js';
import { integerRange, isFloating, type Range, rangeOfBits, typeName } from '../type-facts.js';

export type Version = 'old' | 'new';

/** Something that one version may send and the other cannot take as it was meant. */
export interface Fault {
  /** A `warning` is a change that is usually safe. */
  readonly severity: 'error' | 'warning';
  readonly code: string;
  /** Follows the name of the value or the method, and ends with a full stop. */
  readonly problem: string;
}

export interface PlacedFault extends Fault {
  /** Such as `order.items[].count`. Empty for a method or a type as a whole. */
  readonly path: string;
  readonly span: Span;
}

export function breaking(code: string, problem: string): Fault {
  return { severity: 'error', code, problem };
}

export function warning(code: string, problem: string): Fault {
  return { severity: 'warning', code, problem };
}

export function otherThan(version: Version): Version {
  return version === 'old' ? 'new' : 'old';
}

const NAMES_SHOWN = 8;

function listed(names: readonly string[]): string {
  return names.slice(0, NAMES_SHOWN).join(', ') + (names.length > NAMES_SHOWN ? ', …' : '');
}

// Whether every value of one type without parts can be read as another. Mirrors the readers in shared/protocol/values.

/** A type that is no typedef, with the width that a bitfield narrows it to. */
export interface Scalar {
  readonly type: Type;
  readonly bits?: number | undefined;
}

const FINITE_FLOATS = { min: -3.4028234663852886e38, max: 3.4028234663852886e38 };
const EXACT_IN_FLOAT = 2n ** 24n;
const EXACT_IN_DOUBLE = 2n ** 53n;

export function compareScalars(sent: Scalar, read: Scalar, sender: Version): Fault | undefined {
  const [from, to] = [sent.type, read.type];
  if (from.kind === 'object' && to.kind === 'object') {
    if (isKindOf(from, to)) return undefined;
    return breaking('changed-reference', `${contrast(sent, read, sender)}, whose methods the peer may lack.`);
  }
  if (from.kind === 'named' && to.kind === 'named') {
    const [a, b] = [from.declaration, to.declaration];
    if (a.kind === 'enum' && b.kind === 'enum') return compareEnums(a, b, sender);
    if (a.kind === 'bitmask' && b.kind === 'bitmask') return compareBitmasks(a, b, sender);
  }
  const family = familyOf(from);
  if (family === undefined || family !== familyOf(to)) {
    return breaking('changed-type', `${contrast(sent, read, sender)}. Add a field of the new type instead.`);
  }
  const fits = family === 'boolean' || (family === 'number' ? numbersFit(sent, read) : textsFit(from, to));
  return fits ? undefined : mayNotFit(sent, read, sender);
}

export function mayNotFit(sent: Scalar, read: Scalar, sender: Version): Fault {
  return breaking('may-not-fit', `${contrast(sent, read, sender)}, which refuses what does not fit.`);
}

export function contrast(sent: Scalar, read: Scalar, sender: Version): string {
  const name = ({ type, bits }: Scalar): string =>
    `'${bits ? `bitfield<${bits}, ${typeName(type)}>` : typeName(type)}'`;
  return `is sent as the ${sender} ${name(sent)} and read as the ${otherThan(sender)} ${name(read)}`;
}

function familyOf(type: Type): 'boolean' | 'number' | 'text' | undefined {
  if (integerRange(type) || isFloating(type) || type.kind === 'fixed') return 'number';
  if (type.kind === 'primitive') return type.primitive === 'boolean' ? 'boolean' : 'text';
  if (type.kind === 'named') return type.declaration.kind === 'enum' ? 'text' : undefined;
  return type.kind === 'object' || type.kind === 'typeCode' ? 'text' : undefined;
}

function numbersFit(sent: Scalar, read: Scalar): boolean {
  const [from, to] = [sent.type, read.type];
  const given = intersection(extentOf(sent), roundedFor(from, limitsOf(from) ?? {}));
  if (!covers(roundedFor(to, limitsOf(to) ?? {}), roundedFor(to, given))) return false;
  if (from.kind === 'fixed') return to.kind === 'fixed' && to.scale >= from.scale && covers(extentOf(read), given);
  if (!isFloating(from)) return covers(wholeNumbersOf(read), given);
  return isFloating(to) && (isSingle(from) || !isSingle(to) || covers(FINITE_FLOATS, given));
}

function covers(outer: Limits, { min, max }: Limits): boolean {
  const isInside = (end: Limit | undefined, limit: Limit | undefined): boolean =>
    end === undefined ? limit === undefined : isWithin(end, outer);
  return isInside(min, outer.min) && isInside(max, outer.max);
}

function roundedFor(type: Type, limits: Limits): Limits {
  return isSingle(type) ? asFloats(limits) : limits;
}

/** What a type holds before any annotation narrows it. */
function extentOf(scalar: Scalar): Limits {
  const { type } = scalar;
  if (type.kind !== 'fixed') return isFloating(type) ? {} : wholeNumbersOf(scalar);
  const max = `${'9'.repeat(type.digits)}e-${type.scale}`;
  return { min: `-${max}`, max };
}

/** The run of integers that a numeric type holds exactly. */
function wholeNumbersOf({ type, bits }: Scalar): Range {
  if (bits !== undefined) return rangeOfBits(bits, false);
  const exact = isSingle(type) ? EXACT_IN_FLOAT : EXACT_IN_DOUBLE;
  const max = type.kind === 'fixed' ? 10n ** BigInt(type.digits - type.scale) - 1n : exact;
  return integerRange(type) ?? { min: -max, max };
}

function isSingle(type: Type): boolean {
  return type.kind === 'primitive' && type.primitive === 'float';
}

function textsFit(from: Type, to: Type): boolean {
  if (to.kind === 'typeCode') return true;
  if (to.kind !== 'primitive') return false;
  if (to.primitive === 'char') return from.kind === 'primitive' && from.primitive === 'char';
  if (to.primitive === 'wchar') return from.kind === 'primitive' && from.primitive.endsWith('char');
  return longestText(from) <= (to.bound ?? Infinity);
}

function longestText(type: Type): number {
  if (type.kind === 'primitive') return type.primitive.endsWith('char') ? 1 : (type.bound ?? Infinity);
  if (type.kind !== 'named' || type.declaration.kind !== 'enum') return Infinity;
  return type.declaration.members.reduce((longest, { name }) => Math.max(longest, name.length), 0);
}

function compareEnums(sent: Enum, read: Enum, sender: Version): Fault | undefined {
  const unknown = namesOnlyIn(sent.members, read.members);
  if (unknown.length === 0) return undefined;
  const problem = `may be ${listed(unknown)}, which the ${otherThan(sender)} '${read.name}'`;
  if (read.fallback !== undefined) return warning('unknown-member', `${problem} reads as ${read.fallback}.`);
  const remedy = sender === 'new' ? 'Upgrade its readers first' : 'Keep it, or mark a member @default_literal';
  return breaking('unknown-member', `${problem} refuses. ${remedy}.`);
}

function compareBitmasks(sent: Bitmask, read: Bitmask, sender: Version): Fault | undefined {
  const unknown = namesOnlyIn(sent.flags, read.flags);
  if (unknown.length === 0) return undefined;
  return warning(
    'unknown-flag',
    `may hold ${listed(unknown)}, which the ${otherThan(sender)} '${read.name}' leaves out.`,
  );
}

function namesOnlyIn(these: readonly { name: string }[], others: readonly { name: string }[]): string[] {
  const known = new Set(others.map(({ name }) => name));
  return these.map(({ name }) => name).filter((name) => !known.has(name));
}

function isKindOf(sent: ObjectType, read: ObjectType): boolean {
  if (read.name === undefined || read.name === sent.name) return true;
  const family = new Set<Interface>(sent.declaration?.bases);
  for (const member of family) for (const base of member.bases) family.add(base);
  return [...family].some((base) => scopedName(base) === read.name);
}

// A union travels as its member's name, its discriminator and its value. The reader selects by the discriminator, and
// refuses the value if that gives another name.

/** Stands for the values of the discriminator that neither version names. */
const OTHER_LABELS = Symbol('other labels');
type Label = string | typeof OTHER_LABELS;

/** What each version selects for some value of the discriminator. */
export interface Selection {
  readonly sent: UnionCase | undefined;
  readonly read: UnionCase | undefined;
  /** Absent if both select a member of one name. */
  readonly fault: Fault | undefined;
}

/** One for each way in which the members pair up. */
export function selections(sent: Union, read: Union, sender: Version): Selection[] {
  const [sends, reads] = [selector(sent), selector(read)];
  const readable = valuesOf(read);
  const labels = valuesOf(sent) ?? new Set<Label>([...sends.keys(), ...reads.keys()]);
  const found = new Map<string, Selection>();
  for (const label of labels) {
    // A member that the reader's enum lacks is refused, or replaced, before it selects anything.
    const arrives = !readable || readable.has(label) ? label : standInOf(read);
    if (arrives === undefined) continue;
    const [from, to] = [sends.get(label) ?? sends.get(OTHER_LABELS), reads.get(arrives) ?? reads.get(OTHER_LABELS)];
    const key = `${from?.name ?? ''} ${to?.name ?? ''}`;
    if (!found.has(key)) found.set(key, { sent: from, read: to, fault: faultOf(from, to, label, sender) });
  }
  return [...found.values()];
}

function faultOf(
  sent: UnionCase | undefined,
  read: UnionCase | undefined,
  label: Label,
  sender: Version,
): Fault | undefined {
  if (sent?.name === read?.name) return undefined;
  const under = label === OTHER_LABELS ? 'a label that has no case' : `the label ${label}`;
  const reader = `the ${otherThan(sender)} version`;
  if (!read) return warning('unknown-case', `may hold '${sent?.name}', which ${reader} reads as no member.`);
  if (!sent)
    return warning('claimed-label', `is refused if sent empty under ${under}, where ${reader} has '${read.name}'.`);
  return breaking('changed-case', `holds '${sent.name}' under ${under}, where ${reader} wants '${read.name}'.`);
}

function selector({ cases }: Union): Map<Label, UnionCase> {
  const selected = new Map<Label, UnionCase>();
  for (const member of cases) {
    for (const label of member.labels)
      selected.set(Array.isArray(label) ? label.toSorted().join() : String(label), member);
    if (member.isDefault) selected.set(OTHER_LABELS, member);
  }
  return selected;
}

/** All the values of the discriminator, where they are few. */
function valuesOf({ discriminator }: Union): Set<Label> | undefined {
  const type = underlying(discriminator);
  if (type.kind === 'primitive' && type.primitive === 'boolean') return new Set(['true', 'false']);
  if (type.kind !== 'named' || type.declaration.kind !== 'enum') return undefined;
  return new Set(type.declaration.members.map(({ name }) => name));
}

function standInOf({ discriminator }: Union): string | undefined {
  const type = underlying(discriminator);
  return type.kind === 'named' && type.declaration.kind === 'enum' ? type.declaration.fallback : undefined;
}
