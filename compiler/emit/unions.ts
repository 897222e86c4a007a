import { underlying, type Union, type Value } from '../model.js';
import type { FileContext } from './file-context.js';
import { block, braces, documented, indent, list, quoted } from './text.js';
import { keyOf, literal, typeOf, wireOf } from './types.js';

const CASE_COLUMNS = 96;

/** What follows the `=` of a union's type: an object for each member, and one for none if that can be. */
export function unionType(union: Union, file: FileContext): string {
  const { cases, discriminator } = union;
  const unlabelled = unlabelledValues(union);
  const selectorOf = (labels: readonly Value[] | undefined): string =>
    labels?.every((label) => typeof label !== 'object')
      ? labels.map((label) => literal(label, discriminator)).join(' | ') || 'never'
      : typeOf(discriminator, file);
  const variant = (members: readonly string[]): string => `| ${braces(members, ';', CASE_COLUMNS)}`;

  const variants = cases.map(({ name, doc, type, labels, isDefault }) => {
    const selector = selectorOf(isDefault ? unlabelled && [...labels, ...unlabelled] : labels);
    return documented(
      doc,
      variant([`kind: ${quoted(name)}`, `discriminator: ${selector}`, `value: ${typeOf(type, file)}`]),
    );
  });
  if (!cases.some(({ isDefault }) => isDefault) && unlabelled?.length !== 0) {
    variants.push(variant(['kind: null', `discriminator: ${selectorOf(unlabelled)}`]));
  }
  return `\n${indent(variants.join('\n'))}`;
}

/** The values of the discriminator that no label names, if they are few enough to be listed. */
function unlabelledValues({ discriminator, cases }: Union): Value[] | undefined {
  const labelled = new Set(cases.flatMap(({ labels }) => labels));
  const type = underlying(discriminator);
  const unlabelled = (values: readonly Value[]): Value[] => values.filter((value) => !labelled.has(value));
  if (type.kind === 'primitive' && type.primitive === 'boolean') return unlabelled([true, false]);
  if (type.kind !== 'named' || type.declaration.kind !== 'enum') return undefined;
  return unlabelled(type.declaration.members.map(({ name }) => name));
}

/** The table that describes a union's members to the runtime. */
export function caseTable({ cases, discriminator }: Union, file: FileContext): string {
  const entries = cases.map(({ name, type, labels, isDefault }) => {
    const parts = [
      list(
        'labels: [',
        labels.map((label) => literal(label, discriminator)),
        ']',
      ),
      ...(isDefault ? ['isDefault: true'] : []),
      `type: ${wireOf(type, file)}`,
    ];
    return `${keyOf(name)}: ${braces(parts, ',', CASE_COLUMNS)}`;
  });
  return block(entries, ',');
}
