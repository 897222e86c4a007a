// An annotation that guards calls is an error where it would guard nothing, since its author relies on it.
import type { Reporter } from '../diagnostics.js';
import type { AnnotationNode, DefinitionNode, NamedNode, ValueTypeNode } from '../parse/syntax.js';
import { checkAnnotationSpelling } from './annotations.js';

/** What an annotation stands on: a method or an attribute, which is `callable`, or anything else. */
type Place = 'callable' | 'other';

type Item = DefinitionNode | ValueTypeNode['body'][number];

const PLACES = new Map<string, { readonly places: readonly Place[]; readonly remedy: string }>([
  ['lease', { places: ['callable'], remedy: 'Put it on each method or attribute whose calls go stale' }],
]);

export function checkPlacement(definitions: readonly DefinitionNode[], reporter: Reporter): void {
  // The names of one declaration share its annotations, which deserve one complaint.
  const seen = new Set<AnnotationNode>();
  function visit({ annotations }: Pick<NamedNode, 'annotations'>, place: Place): void {
    for (const annotation of annotations) {
      if (seen.has(annotation)) continue;
      seen.add(annotation);
      checkAnnotationSpelling(annotation, reporter);
      const { name, span } = annotation;
      const rule = PLACES.get(name.toLowerCase());
      if (rule && !rule.places.includes(place)) {
        reporter.report(span, 'bad-annotation', name, `means nothing here. ${rule.remedy}`);
      }
    }
  }
  function walk(item: Item): void {
    visit(item, item.kind === 'method' || item.kind === 'attribute' ? 'callable' : 'other');
    for (const member of membersOf(item)) visit(member, 'other');
    for (const inner of 'body' in item ? item.body : 'nested' in item ? item.nested : []) walk(inner);
  }
  definitions.forEach(walk);
}

function membersOf(item: Item): readonly NamedNode[] {
  if ('parameters' in item) return item.parameters;
  if ('fields' in item) return item.fields;
  if ('cases' in item) return item.cases;
  if ('members' in item) return item.members;
  return 'bitfields' in item ? item.bitfields.flatMap(({ names }) => names) : [];
}
