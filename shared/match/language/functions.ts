/** Makes the tree's nodes for calls of the language's functions. */
import { quote } from '../../base/errors.js';
import { suggest } from '../../base/spelling.js';
import { checkComparable, type Expression, familyOf } from './build.js';
import { type Argument, type Call, graded } from './graded.js';
import { literalOf } from './literals.js';
import { compare, sizeOf, transformText } from './operations.js';
import { Mistake, type Name, type Predicate, type Term, type TextTest, type Transform } from './syntax.js';

type Build = (call: Call) => Expression;

function onlyArgument({ name, offset, args }: Call): Argument {
  const [first, extra] = args;
  if (first !== undefined && extra === undefined) return first;
  throw new Mistake(extra?.offset ?? offset, `${name} takes one argument, not ${args.length}. Write ${name}(name).`);
}

function subjectAndRest({ name, offset, args }: Call): [Argument, Argument[]] {
  const [subject, ...rest] = args;
  if (subject !== undefined && rest.length > 0) return [subject, rest];
  throw new Mistake(offset, `${name} takes two or more arguments. Write ${name}(name, "text").`);
}

function onlyName(call: Call): Name {
  const { term, offset } = onlyArgument(call);
  if (term.kind === 'name') return term;
  throw new Mistake(offset, `${call.name} takes the name of an attribute. Write it bare, as in ${call.name}(name).`);
}

function asText({ name }: Call, { term, offset }: Argument): Term {
  const family = familyOf(term);
  if (family === undefined || family === 'string') return term;
  throw new Mistake(offset, `${name} does not work on a ${family}. Give it a name or a string.`);
}

function size(call: Call): Term {
  const operand = asText(call, onlyArgument(call));
  const bytes = operand.kind === 'literal' ? sizeOf(operand) : undefined;
  return bytes === undefined ? { kind: 'size', operand } : literalOf(bytes, call.offset);
}

function transformed(transform: Transform, call: Call): Term {
  const operand = asText(call, onlyArgument(call));
  if (operand.kind !== 'literal' || operand.type !== 'string') return { kind: 'transform', transform, operand };
  return literalOf({ type: 'string', value: transformText(transform, operand.value) }, call.offset);
}

function equals(call: Call): Predicate {
  const [{ term: subject }, rest] = subjectAndRest(call);
  for (const { term, offset } of rest) checkComparable(subject, term, offset);
  const candidates = rest.map(({ term }) => term);
  if (subject.kind !== 'literal') return { kind: 'equals', subject, candidates };
  if (candidates.some((term) => term.kind === 'literal' && compare('==', subject, term))) {
    return { kind: 'constant', value: true };
  }
  const open = candidates.filter((term) => term.kind !== 'literal');
  return open.length > 0 ? { kind: 'equals', subject, candidates: open } : { kind: 'constant', value: false };
}

function textTest(test: TextTest, call: Call): Predicate {
  const [first, rest] = subjectAndRest(call);
  const subject = asText(call, first);
  const patterns = rest.map(({ term, offset }) => {
    if (term.kind === 'literal' && term.type === 'string') return term.value;
    throw new Mistake(offset, `${test} takes only strings after its first argument. Put this one in quotes.`);
  });
  const predicate: Predicate = { kind: 'text', test, subject, patterns };
  const offsets = rest.map(({ offset }) => offset);
  const fits = call.patterns.compile(predicate, offsets);
  if (subject.kind !== 'literal' || subject.type !== 'string') return predicate;
  return { kind: 'constant', value: fits(subject.value) };
}

function family<const Member extends string>(
  names: readonly Member[],
  build: (name: Member, call: Call) => Expression,
): [string, Build][] {
  return names.map((name) => [name, (call) => build(name, call)]);
}

const FUNCTIONS: ReadonlyMap<string, Build> = new Map([
  ...family(['exists', 'require'], (kind, call) => ({ kind, subject: onlyName(call) })),
  ['equals', equals],
  ['size', size],
  ...family(['begins-with', 'ends-with', 'contains', 'wildcard', 'regex'], textTest),
  ...family(['about', 'at-most', 'at-least', 'near'], graded),
  ...family(['fold-case', 'decompose', 'decompose-compat'], transformed),
  ...family(['int32', 'int64', 'real64', 'string', 'opaque', 'nan'], (test, call) => ({
    kind: 'type',
    test,
    subject: onlyName(call),
  })),
]);

const MISTAKEN_FUNCTIONS = new Map([
  ['not', 'Use ! to negate.'],
  ['startswith', 'Use begins-with.'],
  ['includes', 'Use contains.'],
]);

export function functionNamed(name: string, offset: number): Build {
  const build = FUNCTIONS.get(name);
  if (build !== undefined) return build;
  const hint = MISTAKEN_FUNCTIONS.get(name.toLowerCase()) ?? suggest(name, [...FUNCTIONS.keys()]);
  throw new Mistake(offset, `there is no function ${quote(name)}. ${hint}`);
}
