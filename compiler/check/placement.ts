// An annotation that guards calls is an error where it would guard nothing, since its author relies on it.
import type { Reporter } from '../diagnostics.js';
import type { AnnotationNode, DefinitionNode, NamedNode, TypeNode, ValueTypeNode } from '../parse/syntax.js';
import { checkAnnotationSpelling } from './annotations.js';
import { RANGE_ANNOTATIONS } from './ranges.js';

type Annotated =
  | DefinitionNode
  | ValueTypeNode['body'][number]
  | TypeNode
  | (NamedNode & { readonly kind: 'bitfield' })
  /** A field, a parameter or a member. */
  | (NamedNode & { readonly kind?: undefined; readonly type?: TypeNode });

interface Rule {
  readonly suits: (node: Annotated) => boolean;
  readonly remedy: string;
}

const ON_CALLS: Rule = {
  suits: ({ kind }) => kind === 'method' || kind === 'attribute',
  remedy: 'Put it on each method or attribute whose calls go stale',
};
const ON_VALUES: Rule = {
  suits: (node) => node.kind === 'bitfield' || typeIn(node) !== undefined,
  remedy: 'Put it on a field, a parameter or a typedef, or on a method that returns a number',
};
const RULES = new Map([
  ['lease', ON_CALLS],
  ['priority', { ...ON_CALLS, remedy: 'Put it on each method or attribute whose calls have it' }],
  ...RANGE_ANNOTATIONS.map((name) => [name, ON_VALUES] as const),
]);

export function checkPlacement(definitions: readonly DefinitionNode[], reporter: Reporter): void {
  // The names of one declaration share its annotations, which deserve one complaint.
  const seen = new Set<AnnotationNode>();
  function walk(node: Annotated): void {
    for (const annotation of 'annotations' in node ? node.annotations : []) {
      if (seen.has(annotation)) continue;
      seen.add(annotation);
      checkAnnotationSpelling(annotation, reporter);
      const { name, span } = annotation;
      const rule = RULES.get(name.toLowerCase());
      if (rule && !rule.suits(node))
        reporter.report(span, 'bad-annotation', name, `means nothing here. ${rule.remedy}`);
    }
    const type = typeIn(node);
    if (type) walk(type);
    partsOf(node).forEach(walk);
  }
  definitions.forEach(walk);
}

/** The type of the value that it stands for, if it stands for one. */
function typeIn(node: Annotated): TypeNode | undefined {
  if ('element' in node) return node.element;
  if (node.kind === 'method') return node.returns;
  return 'type' in node ? node.type : undefined;
}

function partsOf(node: Annotated): readonly Annotated[] {
  switch (node.kind) {
    case 'module':
    case 'interface':
    case 'valuetype':
      return node.body;
    case 'method':
    case 'factory':
      return node.parameters;
    case 'struct':
    case 'exception':
      return [...node.nested, ...node.fields];
    case 'union':
      return [...node.nested, node.discriminator, ...node.cases];
    case 'enum':
    case 'bitmask':
      return node.members;
    case 'bitset':
      return node.bitfields.flatMap(({ names }) => names.map((name) => ({ kind: 'bitfield', ...name })));
    case 'map':
      return [node.key, node.value];
    default:
      return [];
  }
}
