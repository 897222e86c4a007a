// Fields, and the declarations that are made of them.
import type { Reporter } from '../diagnostics.js';
import { scopedName, underlying } from '../model.js';
import type { Exception, Field, Scoped, Struct, Type, Union, UnionCase, Value } from '../model.js';
import type { FieldNode, RecordNode, UnionNode } from '../parse/syntax.js';
import { placeOf, type Span } from '../source.js';
import { isFloating, typeName } from '../type-facts.js';
import { argumentOf, idOf, isMarked } from './annotations.js';
import { FAULTY_TYPE } from './built-ins.js';
import type { Site } from './expressions.js';
import { checkMemberNames, exceptionFields } from './rules.js';
import type { Entry } from './scope.js';
import { declaredTypeOf, entryOf, typeOf } from './types.js';
import { valueOf, withinLimits } from './values.js';

export function fieldOf(node: FieldNode, site: Site): Field {
  const { name, span, doc } = node;
  const type = declaredTypeOf(node, site);
  const defaultValue = defaultOf(node, type, site);
  const field = { name, span, doc, type, ...idOf(node) };
  if (defaultValue !== undefined) return { ...field, defaultValue };
  // DDS lets a type hold itself through an @external field, which must be left out somewhere for the value to end.
  const optional = isMarked(node, 'optional', site) || (isMarked(node, 'external', site) && isForward(type));
  return optional ? { ...field, optional } : field;
}

/** A field's or a typedef's own `@default`, or else that of the typedef it names. */
export function defaultOf(node: FieldNode, type: Type, site: Site): Value | undefined {
  const given = argumentOf(node, 'default', site.resolver.reporter);
  if (given) return valueOf(given, type, site);
  const inherited = entryOf(node.type, site.scope)?.defaultValue;
  return inherited === undefined ? undefined : withinLimits(inherited, type, node.span, site.resolver.reporter);
}

export function fieldsOf({ declaration }: Entry): readonly Field[] {
  return declaration?.kind === 'struct' || declaration?.kind === 'exception' ? declaration.fields : [];
}

export function recordOf(node: RecordNode, scoped: Scoped, bases: readonly Entry[], site: Site): Struct | Exception {
  const { reporter } = site.resolver;
  const inherited = bases.flatMap(fieldsOf);
  checkMemberNames(node.fields, reporter, inherited);
  const own = node.fields.map((field) => fieldOf(field, site));
  const fields = node.kind === 'exception' ? exceptionFields(node, own, reporter) : own;
  return { kind: node.kind, fields: [...inherited, ...fields], ...scoped };
}

/** The scoped names of the types that a struct holds directly, and that were not complete where it named them. */
export function heldEarlyBy({ fields }: Struct): string[] {
  return fields.flatMap(({ type, optional }) => {
    const held = withoutArrays(type);
    return !optional && held.kind === 'named' && held.forward ? [scopedName(held.declaration)] : [];
  });
}

/** Walks all that the struct holds, so it is kept for those that were held early: no other can close a circle. */
export function checkThatItEnds(struct: Struct, reporter: Reporter): void {
  const seen = new Set<Struct>();
  for (const field of struct.fields) {
    const pending = [field];
    for (const { type, optional } of pending) {
      const held = optional ? undefined : structHeldBy(type);
      if (held === struct) return reporter.report(field.span, 'endless-type', struct.name);
      if (!held || seen.has(held)) continue;
      seen.add(held);
      for (const inner of held.fields) pending.push(inner);
    }
  }
}

function structHeldBy(type: Type): Struct | undefined {
  const actual = withoutArrays(type);
  return actual.kind === 'named' && actual.declaration.kind === 'struct' ? actual.declaration : undefined;
}

function isForward(type: Type): boolean {
  const actual = withoutArrays(type);
  return actual.kind === 'named' && actual.forward === true;
}

function withoutArrays(type: Type): Type {
  let actual = seenThrough(type);
  while (actual.kind === 'array') actual = seenThrough(actual.element);
  return actual;
}

/** As `underlying`, but it leaves alone a type that may not be defined yet. */
export function seenThrough(type: Type): Type {
  return type.kind === 'named' && type.forward ? type : underlying(type);
}

export function unionOf(node: UnionNode, scoped: Scoped, site: Site): Union {
  const { reporter } = site.resolver;
  const discriminator = discriminatorOf(node, site);
  checkMemberNames(node.cases, reporter);
  const used = new Map<string, Span>();
  function claim(label: string, span: Span): void {
    const first = used.get(label);
    if (first) reporter.report(span, 'duplicate-label', label, placeOf(first));
    else used.set(label, span);
  }
  const cases = node.cases.map((member): UnionCase => {
    const { name, span, doc, labels: labelNodes, defaultSpan } = member;
    const labels: Value[] = [];
    for (const labelNode of labelNodes) {
      const label = valueOf(labelNode, discriminator, site);
      if (label === undefined) continue;
      claim(`'${String(label)}'`, labelNode.span);
      labels.push(label);
    }
    if (defaultSpan) claim('default', defaultSpan);
    const type = declaredTypeOf(member, site);
    return { name, span, doc, type, labels, isDefault: defaultSpan !== undefined, ...idOf(member) };
  });
  return { kind: 'union', discriminator, cases, ...scoped };
}

function discriminatorOf({ discriminator: node }: UnionNode, site: Site): Type {
  const type = typeOf(node, site);
  const actual = underlying(type);
  if (actual === FAULTY_TYPE) return type;
  if (actual.kind === 'primitive' && !isFloating(actual) && !actual.primitive.endsWith('string')) return type;
  if (actual.kind === 'named' && ['enum', 'bitmask'].includes(actual.declaration.kind)) return type;
  const wanted = 'an integer, a character, a boolean, an enum or a bitmask';
  site.resolver.reporter.report(node.span, 'wrong-kind', typeName(type), 'no discriminator', wanted);
  return FAULTY_TYPE;
}
