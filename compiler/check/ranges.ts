// `@range`, `@min` and `@max`, which narrow a number, or the numbers in a sequence, an array or a box.
import { MAX_DEPTH } from '../../shared/protocol/values/format.js';
import { intersection, isAtMost, isLimit, type Limit, type Limits } from '../../shared/protocol/values/range.js';
import { type Type, underlying } from '../model.js';
import type { AnnotationNode, NamedNode } from '../parse/syntax.js';
import { integerRange, isFloating, typeName } from '../type-facts.js';
import { FAULTY_TYPE } from './built-ins.js';
import type { Site } from './expressions.js';
import { valueOf } from './values.js';

type Numeric = Extract<Type, { kind: 'primitive' | 'fixed' }>;
type End = keyof Limits;

/** For each annotation, the end that each of its arguments gives. */
const FORMS = new Map<string, { readonly ends: ReadonlyMap<string, End>; readonly usage: string }>([
  ['min', { ends: new Map([['value', 'min']]), usage: 'needs one value, as in @min(0)' }],
  ['max', { ends: new Map([['value', 'max']]), usage: 'needs one value, as in @max(9)' }],
  [
    'range',
    {
      ends: new Map([
        ['min', 'min'],
        ['max', 'max'],
      ]),
      usage: 'needs its ends by name, as in @range(min = 0, max = 9)',
    },
  ],
]);

export const RANGE_ANNOTATIONS = [...FORMS.keys()];

/** `type` within all the limits that the node sets, and any that it had from a typedef. */
export function narrowed(type: Type, { annotations }: Pick<NamedNode, 'annotations'>, site: Site): Type {
  return annotations
    .filter(({ name }) => FORMS.has(name.toLowerCase()))
    .reduce((wider, annotation) => narrowedBy(annotation, wider, site, 0), type);
}

function narrowedBy(annotation: AnnotationNode, declared: Type, site: Site, depth: number): Type {
  const type = underlying(declared);
  if (type === FAULTY_TYPE) return declared;
  if ('element' in type && depth < MAX_DEPTH)
    return { ...type, element: narrowedBy(annotation, type.element, site, depth + 1) };
  if (isNumeric(type)) return { ...type, limits: limitsFrom(annotation, type, site) ?? type.limits };
  const fault = `limits only numbers, and '${typeName(declared)}' is none. ${remedyFor(type)}`;
  site.resolver.reporter.report(annotation.span, 'bad-annotation', annotation.name, fault);
  return declared;
}

function isNumeric(type: Type): type is Numeric {
  return type.kind === 'fixed' || isFloating(type) || integerRange(type) !== undefined;
}

function remedyFor(type: Type): string {
  if (type.kind === 'map') return 'Put it before the type of the key or the value';
  return type.kind === 'primitive' && type.primitive.endsWith('string')
    ? "For a length, write 'string<8>'"
    : 'Remove it';
}

/** Undefined for a fault that has been reported. */
function limitsFrom({ name, span, arguments: given }: AnnotationNode, type: Numeric, site: Site): Limits | undefined {
  const refuse = (fault: string): undefined => void site.resolver.reporter.report(span, 'bad-annotation', name, fault);
  const { ends, usage = '' } = FORMS.get(name.toLowerCase()) ?? {};
  const limits: Partial<Record<End, Limit>> = {};
  for (const argument of given) {
    const end = ends?.get(argument.name);
    if (end === undefined || end in limits) return refuse(usage);
    const value = valueOf(argument.value, { ...type, limits: undefined }, site);
    if (!isLimit(value)) return undefined;
    limits[end] = value;
  }
  if (given.length === 0) return refuse(usage);
  const { min, max } = intersection(limits, type.limits ?? {});
  if (min === undefined || max === undefined || isAtMost(min, max)) return { min, max };
  return refuse(`leaves no value, since the least is then ${min} and the greatest ${max}`);
}
