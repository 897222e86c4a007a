// Compiled XPaths against the xpath package, which shares no code with them.
import { DOMParser } from '@xmldom/xmldom';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import oracle from 'xpath';
import { compileXPath, fromXml } from '../../tools/documents/index.js';
import { Matcher } from '../../shared/match/index.js';

const { constantFrom: oneOf, tuple, array, oneof } = fc;
const ROUNDS = Number(process.env.XPATH_ROUNDS ?? 1);
const namespaces = { n: 'urn:n' };
const glued = (...parts) =>
  tuple(...parts.map((part) => (typeof part === 'string' ? oneOf(part) : part))).map((all) => all.join(''));

const text = oneOf('1', '2', '2.0', ' 2 ', '-1', '.5', '02', '+2', '1e1', '0x2', 'x', 'x  y', '&lt;', '&#50;');
const attribute = (name) => oneof(oneOf(''), glued(` ${name}="`, oneof(text, oneOf('', 'x\ny')), '"'));
function element(depth, names = oneOf('a', 'a', 'b', 'p:c')) {
  const leaves = [text, text, oneOf('<!-- c -->', '<?pi x?>', '\n')];
  const part = depth === 0 ? oneof(...leaves) : oneof(oneof(...leaves), { arbitrary: element(depth - 1), weight: 3 });
  const content = array(part, { minLength: depth, maxLength: 2 + 2 * depth }).map((parts) => parts.join(''));
  return tuple(names, attribute('k'), attribute('p:m'), content).map(
    ([name, k, m, inner]) => `<${name}${k}${m}${name === 'r' ? ' xmlns:p="urn:n"' : ''}>${inner}</${name}>`,
  );
}

/** Many values at each path. */
const list = glued('<r>', ...Array(4).fill(glued('<a k="', text, '"><b>', text, '</b><a>', text, '</a></a>')), '</r>');

const operator = oneOf(' = ', ' = ', ' != ', ' < ', ' <= ', ' > ', ' >= ');
const string = oneOf('"2"', '"x"', '""', '"2.0"', '"x y"', '"<"', '" 2 "');
const value = oneof(string, oneOf('0', '1', '2', '-1', '.5', '10'));
const plain = oneOf('.', 'a', 'b', '@k', 'text()');
const position = oneOf('', '', '', '[1]', '[2]', '[last()]', '[position() < last()]', '[position() > 1]');
function path(depth) {
  const predicate = depth === 0 ? oneOf('') : oneof(oneOf(''), glued('[', condition(depth - 1), ']'));
  const step = oneof(
    glued(oneOf('a', 'child::b'), position, predicate),
    glued(oneOf('a', '*', 'n:c', 'n:*'), predicate),
  );
  const last = oneOf('.', '@k', '@*', '@n:m', 'text()', 'text()[2]');
  return oneof(step, last, glued(step, '/', step), glued(step, '/', last));
}
function condition(depth) {
  const paths = path(depth);
  const simple = oneof(
    paths,
    { arbitrary: glued(paths, operator, value), weight: 4 },
    glued(value, operator, paths),
    glued(oneOf('contains(', 'starts-with('), plain, ', ', string, ')'),
    glued(oneOf('string(', 'number(', 'normalize-space('), plain, ')', operator, value),
    glued('count(', oneOf('a', '@k', 'text()'), ')', operator, value),
    glued(oneOf('local-name()', 'namespace-uri()'), oneOf(' = ', ' != '), oneOf('"a"', '"c"', '"urn:n"', '""')),
  );
  return oneof(simple, glued('not(', simple, ')'), glued(simple, oneOf(' and ', ' or '), simple));
}

test('the index and the oracle agree on which XPaths match which documents', { timeout: 20_000 * ROUNDS }, () => {
  let [matched, pairs] = [0, 0];
  for (let seed = 1; seed <= ROUNDS; seed++) {
    const xpaths = fc.sample(glued(oneOf('/r[', '/r/a[', '/*/*['), condition(1), ']'), { seed, numRuns: 70 });
    // These are what the index narrows by, and the grammar above seldom gives one alone.
    const indexed = glued(oneOf('/r/a/@k', '/r/a/a', '/r/a/b', '/r/b/@n:m'), operator, value);
    xpaths.push(...fc.sample(indexed, { seed, numRuns: 30 }));
    const matcher = new Matcher<string>();
    for (const each of xpaths) matcher.add(each, compileXPath(each, { namespaces }));
    const parsed = xpaths.map((each) => oracle.parse(each));
    for (const xml of [element(2, oneOf('r')), list].flatMap((xml) => fc.sample(xml, { seed, numRuns: 12 }))) {
      const node = new DOMParser().parseFromString(xml, 'text/xml');
      // XPath has no attribute nodes for declarations, but this oracle does.
      node.documentElement.removeAttribute('xmlns:p');
      const found = new Set(matcher.match(fromXml(xml)));
      const expected = parsed.map((each) => each.evaluateBoolean({ node, namespaces }));
      expect(
        xpaths.filter((each, index) => found.has(each) !== expected[index]),
        xml,
      ).toEqual([]);
      [matched, pairs] = [matched + found.size, pairs + xpaths.length];
    }
  }
  expect(matched / pairs).toBeGreaterThan(0.25);
  expect(matched / pairs).toBeLessThan(0.75);
});
