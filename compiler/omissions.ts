// What a sender may leave out of a value, because the runtime can supply it.
import { type Declaration, type Type, underlying, type Union, type UnionCase, type Value } from './model.js';

/** The values of the discriminator that no label names, if they are few enough to be listed. */
export function unlabelledValues({ discriminator, cases }: Union): Value[] | undefined {
  const labelled = new Set(cases.flatMap(({ labels }) => labels));
  const type = underlying(discriminator);
  const unlabelled = (values: readonly Value[]): Value[] => values.filter((value) => !labelled.has(value));
  if (type.kind === 'primitive' && type.primitive === 'boolean') return unlabelled([true, false]);
  if (type.kind !== 'named' || type.declaration.kind !== 'enum') return undefined;
  return unlabelled(type.declaration.members.map(({ name }) => name));
}

/** The value that no label names, if there is just one. */
export function soleUnlabelled(union: Union): Value | undefined {
  const values = unlabelledValues(union);
  return values?.length === 1 ? values[0] : undefined;
}

/** The values that select the member, or that select none. Undefined if they are too many to be listed. */
export function selectorsOf(union: Union, member: UnionCase | undefined): readonly Value[] | undefined {
  if (member?.isDefault === false) return member.labels;
  const unlabelled = unlabelledValues(union);
  return unlabelled && [...(member?.labels ?? []), ...unlabelled];
}

const verdicts = new WeakMap<Declaration, boolean>();

/** Whether a sender may leave out anything in it, at any depth. */
export function allowsOmissions(declaration: Declaration): boolean {
  const known = verdicts.get(declaration);
  if (known !== undefined) return known;
  const reached = new Set([declaration]);
  for (const each of reached) {
    if (verdicts.get(each) ?? omitsOwnPart(each)) {
      verdicts.set(declaration, true);
      return true;
    }
    if (!verdicts.has(each)) for (const inner of typesIn(each).flatMap(declarationsIn)) reached.add(inner);
  }
  for (const each of reached) verdicts.set(each, false);
  return false;
}

function omitsOwnPart(declaration: Declaration): boolean {
  if (declaration.kind === 'union')
    return [...declaration.cases, undefined].some((member) => selectorsOf(declaration, member)?.length === 1);
  if (declaration.kind !== 'struct' && declaration.kind !== 'bitset') return false;
  return declaration.fields.some(({ defaultValue }) => defaultValue !== undefined);
}

function typesIn(declaration: Declaration): Type[] {
  if (declaration.kind === 'typedef') return [declaration.type];
  const members =
    declaration.kind === 'union' ? declaration.cases : declaration.kind === 'struct' ? declaration.fields : [];
  return members.map(({ type }) => type);
}

function declarationsIn(type: Type): Declaration[] {
  if (type.kind === 'named') return [type.declaration];
  if (type.kind === 'map') return [type.key, type.value].flatMap(declarationsIn);
  return 'element' in type ? declarationsIn(type.element) : [];
}
