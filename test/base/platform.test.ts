import fc from 'fast-check';
import { expect, test } from 'vitest';
import { platform as portable } from '../../shared/base/portable-platform.js';
import { platform as node } from '../../shared/node/platform.js';

const bytes = fc.oneof(
  fc.uint8Array(),
  fc.string({ unit: 'binary' }).map((text) => new TextEncoder().encode(`\ufeff${text}`)),
);
const text = fc.oneof(fc.string({ unit: 'binary' }), fc.constant('half a pair: \ud83d'));
const spelt = (letters: string) => fc.string({ unit: fc.constantFrom(...letters) });
const address = fc.oneof(
  fc.ipV4(),
  fc.ipV4Extended(),
  fc.ipV6(),
  fc.ipV6().map((host) => `${host}%eth0`),
  spelt('01f:.'),
);

test.each([
  [
    'turn bytes into text',
    [bytes, fc.constantFrom('utf8', 'latin1', 'hex', 'base64', 'base64url'), fc.nat(2), fc.nat(20)],
    (platform, ...args) => platform.toText(...args),
  ],
  ['encode text', [text], (platform, given) => [[...platform.fromText(given, 'utf8')], platform.utf8Length(given)]],
  ['read base64', [spelt('aZ09+/-_ !')], (platform, given) => [...platform.fromText(given, 'base64')]],
  ['read hex', [bytes], (platform, given) => [...platform.fromText(node.toText(given, 'hex'), 'hex')]],
  ['know UTF-8', [bytes], (platform, given) => platform.isUtf8(given)],
  [
    'cut text to fit',
    [text, fc.nat(12)],
    (platform, given, room) => {
      const to = new Uint8Array(16);
      return [platform.writeUtf8(given, to, 2, room), ...to];
    },
  ],
  [
    'join bytes',
    [fc.array(bytes, { minLength: 1 }), fc.option(fc.nat(40), { nil: undefined })],
    (platform, parts, length) => [...platform.concat(parts, length)],
  ],
  [
    'compare bytes',
    [fc.uint8Array({ max: 1, maxLength: 2 }), fc.uint8Array({ max: 1, maxLength: 2 })],
    (platform, a, b) => platform.isEqual(a, b),
  ],
  ['know IP addresses', [address], (platform, given) => platform.ipVersion(given)],
])("the portable platform and Node's %s alike", (_what, arbitraries, run) => {
  const agree = (...args) => void expect(run(portable, ...args)).toEqual(run(node, ...args));
  fc.assert(fc.property(...arbitraries, agree), { seed: 1, numRuns: 500 });
});

test('each platform expands what the other has compressed, and makes no more than it is allowed', () => {
  const body = new TextEncoder().encode('door 7 closed\n'.repeat(1_000));
  expect([...portable.inflate(node.deflate(body), body.length)]).toEqual([...body]);
  expect([...node.inflate(portable.deflate(body), body.length)]).toEqual([...body]);
  expect(() => node.inflate(portable.deflate(body), 100)).toThrow();
  expect(portable.inflate(node.deflate(body), 100)).toHaveLength(101);
});
