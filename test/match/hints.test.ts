import { expect, test } from 'vitest';
import { Matcher } from '../../shared/match/index.js';

test.each([
  ['s =~ "x"', /column 3: =~ is not an operator\. Use regex/],
  ['startsWith(s, "x")', /Use begins-with/],
  ['includes(s, "x")', /Use contains/],
])('a habit from another language, %s, gets the word for it', (filter, hint) => {
  expect(() => new Matcher().add(1, filter)).toThrow(hint);
});

test('a Map is refused, where it would silently match nothing', () => {
  expect(() => new Matcher().match(new Map([['a', 1]]) as never)).toThrow(/Pass a plain object/);
});
