import { expect, test } from 'vitest';
import { parseRules } from '../../tools/correlate/rules-file.js';
import { typed } from '../../shared/protocol/values/params.js';

const parse = (...lines: string[]) =>
  parseRules(['rules:', '  - name: r', ...lines.map((line) => `    ${line}`)].join('\n'), 'rules.yaml');
const PUBLISH = 'publish: { a: 1 }';

test('constants have the types of JSON, or of their tags', () => {
  const publish =
    '{ n: 1.5, on: true, no: no, code: 007, text: "3", big: { $long long: 9007199254740993 }, s: [{ $short: 1 }] }';
  expect(parse('when: n > 0', `publish: ${publish}`).rules[0].constants).toEqual({
    ...{ n: 1.5, on: true, no: 'no', code: '007', text: '3' },
    ...{ big: 9007199254740993n, s: [typed('short', 1)] },
  });
});

test.each([
  [[PUBLISH], /:2: rules\[0\] has nothing to start a match/],
  [['when: n & 1', PUBLISH], /:3: rules\[0\].when is not valid. Bad filter at column/],
  [['sequence:', '  - n > 1', '  - n >', 'within: 1s', PUBLISH], /:5: rules\[0\].sequence\[1\].when is not valid/],
  [['when: n > 1', 'all: [n > 2]', PUBLISH], /:4: .*cannot stand beside "when"/],
  [['when: n > 1', 'count: 2', PUBLISH], /:2: rules\[0\].within is missing. Give/],
  [['when: n > 1', 'within: 2', PUBLISH], /:4: .*is "2". Give a time/],
  [['when: n > 1', 'witin: 2h', PUBLISH], /:4: .*Did you mean "within"/],
  [['when: n > 1', 'join: a, b', PUBLISH], /:4: .*several in brackets/],
  [['when: n > 1', 'publish: { a: { $short: 70000 } }'], /:4: rules\[0\].publish.a is not valid/],
  [['when: n > 1', 'publish:', '  a:'], /:5: .*lacks a value/],
  [['when: n > 1', 'publish: { $a: 1 }'], /:4: .*reserved name/],
  [['when: n > 1', PUBLISH, 'copy: { a: n }'], /:5: .*under "publish" too/],
  [['all: [{ name: smoke, when: n > 1 }]', PUBLISH, 'copy: { b: smok.n }'], /:5: .*Did you mean "smoke"/],
  [['all: [{ when: n > 1, join: [a, b] }]', 'join: a', PUBLISH], /:3: .*one by one/],
])('a mistake is named with its line and a remedy: %j', (lines, message) => {
  expect(() => parse(...lines)).toThrow(message);
});
