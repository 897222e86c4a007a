import { filter } from '../../../shared/match/language/template.js';
import { inFilter, numberOf, pathTo, TREE, valueKey, VALUES } from '../nodes.js';
import {
  type Call,
  type Comparison,
  type Expression,
  type Operator,
  type Path,
  type Step,
  unsupported,
} from './parser.js';

// An XPath as a filter on the document's tree, which is true exactly when the XPath is. Inside `some`, every field that
// is compared is present, so nothing is undefined and `!` is XPath's not().

/** The node that a condition is about. */
interface Context {
  readonly isRoot: boolean;
  readonly hasPosition: boolean;
}

/** A value that is compared, as conditions on the fields of its node. */
interface Test {
  /** Of a node's `text` and `number`. */
  readonly ofNode: string;
  /** The outcome where there is no node, whose text counts as empty. */
  readonly ofNothing: boolean;
}

const MIRRORED: Readonly<Record<Operator, Operator>> = {
  '=': '=',
  '!=': '!=',
  '<': '>',
  '<=': '>=',
  '>': '<',
  '>=': '<=',
};
const SPACE = '[ \\t\\r\\n]';
const HERE: Path = { kind: 'path', steps: [], offset: 0 };

export function conditionOf(expression: Expression): string {
  return truthOf(expression, { isRoot: true, hasPosition: false });
}

/** With a literal on the right, if it has one. A value is a number wherever XPath would make it one. */
function oriented(comparison: Comparison): { subject: Expression; operator: Operator; value?: string | number } {
  const { left, right } = comparison;
  const isMirrored = left.kind === 'literal' && right.kind !== 'literal';
  const [subject, other] = isMirrored ? [right, left] : [left, right];
  const operator = isMirrored ? MIRRORED[comparison.operator] : comparison.operator;
  if (other.kind !== 'literal') return { subject, operator };
  return { subject, operator, value: operator === '=' || operator === '!=' ? other.value : asNumber(other.value) };
}

export function joined(kind: 'and' | 'or', parts: readonly string[]): string {
  if (kind === 'or') return `(${parts.join(' || ')})`;
  return parts.filter((part) => part !== 'true').join(' && ') || 'true';
}

function compared(field: string, operator: Operator, value: string | number): string {
  return `${field} ${operator === '=' ? '==' : operator} ${filter`${value}`}`;
}

function asNumber(value: string | number): number {
  return typeof value === 'number' ? value : numberOf(value);
}

function holds(left: string | number, operator: Operator, right: string | number): boolean {
  if (operator === '=' || operator === '!=') return (left === right) === (operator === '=');
  return (operator.startsWith('<') ? left < right : left > right) || (operator.endsWith('=') && left === right);
}

function truthOf(expression: Expression, context: Context): string {
  switch (expression.kind) {
    case 'and':
    case 'or':
      return joined(
        expression.kind,
        expression.operands.map((operand) => truthOf(operand, context)),
      );
    case 'path':
      return along(expression, context, 'true');
    case 'compare':
      return comparisonOf(expression, context);
    case 'call':
      return callOf(expression, context);
    case 'literal':
      throw unsupported(expression.offset, 'a value as a condition', 'Compare a path with it.');
  }
}

/** Whether the path leads to a node of which `condition` is true. */
function along({ steps, offset }: Path, { isRoot }: Context, condition: string): string {
  if (isRoot && steps.length === 0) throw unsupported(offset, 'the root as a value', 'Name an element, as in /order.');
  return steps.reduceRight((rest, step, index) => {
    const among = isRoot && index === 0 && step.among === 'children' ? TREE : step.among;
    // An event's own attributes must not be taken for the root's, which has none.
    if (isRoot && index === 0 && among !== TREE)
      throw unsupported(offset, 'an attribute or text of the root', 'Name the element first, as in /order/@id.');
    return `some(${among}, ${joined('and', [...testsOf(step), rest])})`;
  }, condition);
}

/** Whether the step selects the siblings that `position` and `last` count. */
function isCounted({ among, name, uri }: Step): boolean {
  return among === 'texts' || (name !== undefined && uri === undefined);
}

function testsOf(step: Step): string[] {
  const { name, uri, predicates } = step;
  return [
    name === undefined ? 'true' : compared('name', '=', name),
    uri === undefined ? 'true' : inNamespace(uri),
    ...predicates.map((predicate, index) => {
      const context = { isRoot: false, hasPosition: index === 0 && isCounted(step) };
      const { offset } = predicate;
      const isPosition =
        predicate.kind === 'literal' ? typeof predicate.value === 'number' : isCallOf(predicate, 'last');
      const left: Call = { kind: 'call', name: 'position', args: [], offset };
      return truthOf(
        isPosition ? { kind: 'compare', operator: '=', left, right: predicate, offset } : predicate,
        context,
      );
    }),
  ];
}

function inNamespace(uri: string): string {
  return uri === '' ? '!exists(uri)' : `exists(uri) && ${compared('uri', '=', uri)}`;
}

function isCallOf(expression: Expression, name: string): boolean {
  return expression.kind === 'call' && expression.name === name;
}

function positionField({ name, offset }: Call, { hasPosition }: Context): string {
  if (hasPosition) return name;
  throw unsupported(
    offset,
    'a position here',
    'It goes in the first predicate after text() or a name without a prefix.',
  );
}

function comparisonOf(comparison: Comparison, context: Context): string {
  const { subject, operator, value } = oriented(comparison);
  const { right, offset } = comparison;
  if (value === undefined) {
    if (subject.kind === 'call' && subject.name === 'position' && isCallOf(right, 'last'))
      return `${positionField(subject, context)} ${operator === '=' ? '==' : operator} last`;
    if (isCallOf(right, 'true') || isCallOf(right, 'false'))
      throw unsupported(offset, 'a comparison with true() or false()', 'Compare with the text "true" or "false".');
    throw unsupported(offset, 'a comparison of two paths or functions', 'Compare with a number or a quoted string.');
  }
  if (subject.kind === 'path') return along(subject, context, valueTest(operator, value).ofNode);
  if (subject.kind === 'call') return callComparedWith(subject, operator, value, context);
  throw unsupported(offset, 'a comparison of a value or a condition', 'Put a path on one side.');
}

function valueTest(operator: Operator, value: string | number): Test {
  const [field, nothing] = typeof value === 'number' ? ['number', NaN] : ['text', ''];
  return { ofNode: compared(field, operator, value), ofNothing: holds(nothing, operator, value) };
}

function callComparedWith(call: Call, operator: Operator, value: string | number, context: Context): string {
  const { name, offset } = call;
  if (name === 'position' || name === 'last') return compared(positionField(call, context), operator, asNumber(value));
  if (name === 'string') return ofFirst(call, context, valueTest(operator, value));
  if (name === 'number') return ofFirst(call, context, valueTest(operator, asNumber(value)));
  if (name === 'count') {
    const count = asNumber(value);
    if (call.args[0]?.kind === 'path' && call.args[0].steps.length === 0)
      throw unsupported(offset, 'count(.)', 'It is always 1.');
    return ofFirst(call, context, { ofNode: compared('last', operator, count), ofNothing: holds(0, operator, count) });
  }
  if (name === 'normalize-space' && typeof value === 'number')
    return ofFirst(call, context, valueTest(operator, value));
  if (typeof value === 'string') {
    const equal = (condition: string): string => (operator === '=' ? condition : `!(${condition})`);
    const test = (ofNode: string): string => ofFirst(call, context, { ofNode, ofNothing: holds('', operator, value) });
    if (name === 'normalize-space') return test(equal(normalisesTo(value)));
    if (name === 'namespace-uri') return test(equal(inNamespace(value)));
    if (name === 'local-name')
      return test(
        equal(value === '' ? '(!exists(name) || name == "")' : `exists(name) && ${compared('name', '=', value)}`),
      );
  }
  throw unsupported(offset, `this comparison of ${name}()`, 'Use a condition alone, and compare a name with a string.');
}

function normalisesTo(value: string): string {
  const words = value === '' ? [] : value.split(' ');
  if (words.some((word) => word === '' || /[\t\r\n]/.test(word))) return 'false';
  const pattern = words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')).join(`${SPACE}+`);
  return filter`regex(text, ${`^${SPACE}*${pattern}${SPACE}*$`})`;
}

/** A function sees only the first node of its argument. */
function ofFirst({ name, args: [path = HERE], offset }: Call, context: Context, { ofNode, ofNothing }: Test): string {
  const [step, further] = path.kind === 'path' ? path.steps : [];
  if (path.kind !== 'path' || further !== undefined || (step && (!isCounted(step) || step.predicates.length > 0))) {
    const hint = `Give it ".", text(), or one name without a prefix, and put the other steps before the predicate: /a[${name}(b …) …] for ${name}(/a/b …).`;
    throw unsupported(offset, `${name}() of anything but one plain step`, hint);
  }
  const located = { ...path, offset };
  if (step === undefined) return along(located, context, ofNode);
  return ofNothing
    ? `!${along(located, context, `position == 1 && !(${ofNode})`)}`
    : along(located, context, `position == 1 && ${ofNode}`);
}

function callOf(call: Call, context: Context): string {
  const { name, args, offset } = call;
  const [first, second] = args;
  if (name === 'true' || name === 'false') return name;
  if (name === 'not' && first !== undefined) return `!(${truthOf(first, context)})`;
  if (second === undefined) throw unsupported(offset, `${name}() as a condition`, 'Compare it with a value.');
  if (second.kind !== 'literal' || typeof second.value !== 'string')
    throw unsupported(second.offset, `${name}() of anything but a string`, 'Put its second argument in quotes.');
  const ofNode = `${name === 'contains' ? name : 'begins-with'}(text, ${filter`${second.value}`})`;
  return ofFirst(call, context, { ofNode, ofNothing: second.value === '' });
}

// Conditions on a document's summaries that hold whenever the XPath does. The index reads these, and not the tree.

/** `parent` is the flattened name of the context node, or undefined at the root. */
export function guardOf(expression: Expression, parent?: string): string {
  switch (expression.kind) {
    case 'and':
    case 'or': {
      const parts = [...new Set(expression.operands.map((operand) => guardOf(operand, parent)))];
      return expression.kind === 'or' && parts.includes('true') ? 'true' : joined(expression.kind, parts);
    }
    case 'path':
      return guardAlong(expression, parent);
    case 'compare': {
      const { subject } = oriented(expression);
      return subject.kind === 'path' ? guardAlong(subject, parent, expression) : 'true';
    }
    default:
      return 'true';
  }
}

function guardAlong({ steps }: Path, parent: string | undefined, comparison?: Comparison): string {
  const parts: string[] = [];
  let path = parent;
  let isWhole = true;
  for (const { name, predicates } of steps) {
    // Summaries are kept by name, so they say nothing of `*` and text().
    isWhole = name !== undefined;
    if (name === undefined) break;
    path = pathTo(path, name);
    for (const predicate of predicates) parts.push(guardOf(predicate, path));
  }
  if (path === undefined) return 'true';
  const value = isWhole && comparison !== undefined ? valueGuard(path, comparison) : undefined;
  return joined('and', [...parts, value ?? `exists(${inFilter(`${path}:count`)})`]);
}

function valueGuard(path: string, comparison: Comparison): string | undefined {
  const { operator, value } = oriented(comparison);
  if (value === undefined || operator === '!=') return undefined;
  if (operator === '=') return `exists(${inFilter(`${VALUES}.${valueKey(path, value)}`)})`;
  return compared(inFilter(`${path}:${operator.startsWith('<') ? 'min' : 'max'}`), operator, value);
}
