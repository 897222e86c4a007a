import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { ByteWriter, MalformedError } from '../../shared/base/bytes.js';
import { PatternIndex, TupleIndex } from '../../shared/protocol/templates/indexes.js';
import {
  Candidate,
  compileTemplate,
  decodePattern,
  encodePattern,
  formal,
  matches,
} from '../../shared/protocol/templates/template.js';
import { typed, writeParams } from '../../shared/protocol/values/params.js';

const to = 'space:north';
const writer = new ByteWriter();

function tuple(params, from = 'a@north', address = to) {
  writeParams(writer, params);
  return new Candidate(address, from, writer.finish());
}
const pattern = (template) => decodePattern(encodePattern(compileTemplate({ to, ...template })));

describe('matching', () => {
  const job = tuple({ kind: 'job', n: 3 });

  test.each([
    ['no parameters', {}, true],
    ['empty parameters', { params: {} }, true],
    ['another receiver', { to: 'space:south' }, false],
    ['the sender', { from: 'a@north' }, true],
    ['another sender', { from: 'b@north' }, false],
    ['the same values in another order', { params: { n: 3, kind: 'job' } }, true],
    ['another value', { params: { n: 4, kind: 'job' } }, false],
    ['the same number as another type', { params: { n: typed('long', 3), kind: 'job' } }, false],
    ['a formal', { params: { n: formal('double'), kind: 'job' } }, true],
    ['a formal of another type', { params: { n: formal('long'), kind: 'job' } }, false],
    ['another name', { params: { m: 3, kind: 'job' } }, false],
    ['fewer parameters', { params: { kind: 'job' } }, false],
    ['fewer parameters, open', { params: { kind: 'job' }, open: true }, true],
    ['more parameters, open', { params: { kind: 'job', n: 3, m: formal('double') }, open: true }, false],
  ])('a template with %s', (_, template, expected) => expect(matches(pattern(template), job)).toBe(expected));

  const long = Array.from({ length: 5000 }, (_, n) => n);
  test.each([
    [{ x: 1, y: [2] }, { y: [2], x: 1 }, true],
    [{ x: 1 }, { x: 1, y: 2 }, false],
    [NaN, NaN, true],
    [0, -0, true],
    [typed('sequence<long>', [1]), [typed('long', 1)], true],
    [['a', 'b'], ['b', 'a'], false],
    [[[1], []], [[], [1]], false],
    [long, [...long], true],
    [long, long.with(1, 0), false],
    ['x'.repeat(999), `${'x'.repeat(998)}y`, false],
    [Uint8Array.of(1), Uint8Array.of(2), false],
    [formal('sequence'), Uint8Array.of(1), true],
    [formal('sequence<octet>'), [1], false],
    [formal('struct'), { x: 1 }, true],
  ])('values compare by content (%#)', (wanted, v, expected) => {
    expect(matches(pattern({ params: { v: wanted } }), tuple({ v }))).toBe(expected);
  });

  test.each([
    [undefined, 'A template is an object'],
    [{}, '"to" is undefined'],
    [{ to: 'north' }, 'not an address'],
    [{ to, from: 'a@north/arm' }, 'not a device id'],
    [{ to, parms: { n: 1 } }, 'Did you mean "params"?'],
    [{ to, params: { n: undefined } }, '"n" is undefined'],
    [{ to, params: [1] }, 'plain object'],
    [{ to, params: { at: { x: formal('long') } } }, 'at.x is an instance of Formal'],
    [{ to, open: 'yes' }, 'true or false'],
  ])('a bad template is refused (%#)', (template, message) => expect(() => compileTemplate(template)).toThrow(message));

  test('an unknown formal type and bytes that are no template are refused', () => {
    expect(() => formal('number')).toThrow('"number" is not a type');
    expect(() => decodePattern(new Uint8Array())).toThrow(MalformedError);
    expect(() => decodePattern(encodePattern(pattern({})).subarray(0, 5))).toThrow(MalformedError);
  });
});

describe('the indexes', () => {
  const value = fc.constantFrom(1, 2, 'x', [1], Uint8Array.of(1));
  const formals = fc.constantFrom('double', 'string', 'sequence', 'sequence<octet>').map(formal);
  const paramsOf = (values) => fc.dictionary(fc.constantFrom('a', 'b'), values, { noNullPrototype: true });
  const address = fc.constantFrom(to, to, to, to, 'space:south');
  const sender = fc.constantFrom('a@north', 'b@north');
  const tuples = fc.tuple(paramsOf(value), sender, address).map((args) => tuple(...args));
  const patterns = fc
    .record({
      to: address,
      from: fc.option(sender, { nil: undefined, freq: 2 }),
      params: paramsOf(fc.oneof(value, formals)),
      open: fc.boolean(),
    })
    .map(pattern);

  /** Adds, deletes and queries at random, beside a plain Map that says what the answers should be. */
  function churn(makeIndex, stored, asked, check) {
    const step = fc.tuple(fc.nat(9), fc.nat(399), fc.nat(39));
    const pools = [stored, asked].map((arbitrary) => fc.array(arbitrary, { minLength: 40, maxLength: 40 }));
    fc.assert(
      fc.property(...pools, fc.array(step, { minLength: 1000, maxLength: 1000 }), (keys, queries, steps) => {
        const [index, model] = [makeIndex(), new Map()];
        for (const [action, item, pick] of steps) {
          if (action < 5) {
            index.add(keys[pick], item);
            model.delete(item);
            model.set(item, keys[pick]);
          } else if (action < 6) {
            expect(index.delete(item)).toBe(model.delete(item));
          } else {
            const found = check(index, [...model], queries[pick]);
            if (action > 7) expect(index.delete(found)).toBe(model.delete(found));
          }
        }
        expect(index.size).toBe(model.size);
      }),
      { seed: 3, numRuns: 20 },
    );
  }

  test('TupleIndex finds the oldest match, as a scan does', () => {
    churn(
      () => new TupleIndex(),
      tuples,
      patterns,
      (index, model, query) => {
        const oldest = model.find(([, candidate]) => matches(query, candidate))?.[0];
        expect(index.first(query)).toBe(oldest);
        return oldest;
      },
    );
  });

  test('PatternIndex finds every match in order, as a scan does', () => {
    churn(
      () => new PatternIndex(),
      patterns,
      tuples,
      (index, model, query) => {
        const all = model.filter(([, waiting]) => matches(waiting, query)).map(([item]) => item);
        expect(index.matching(query)).toEqual(all);
        return all[0];
      },
    );
  });

  /** `matches` reads `to` once, so this counts how often it is tried. */
  function counted(subject, counter) {
    return Object.create(subject, { to: { get: () => (counter.tries++, subject.to) } });
  }

  test('takes do not pass over the same tuples again, even when each value alone is common', () => {
    const [index, counter, count] = [new TupleIndex(), { tries: 0 }, 1000];
    const rows = [
      ['job', 'A'],
      ['log', 'B'],
      ['job', 'B'],
    ].flatMap((row) => Array(count).fill(row));
    rows.forEach(([kind, zone], n) => index.add(counted(tuple({ kind, zone, n }), counter), n));

    counter.tries = 0;
    expect(index.first(pattern({ params: { n: 1234 }, open: true }))).toBe(1234);
    expect(counter.tries).toBe(1);

    const wanted = pattern({ params: { kind: 'job', zone: 'B', n: formal('double') } });
    for (let n = 2 * count; n < 3 * count; n++) {
      expect(index.first(wanted)).toBe(n);
      index.delete(n);
    }
    expect(index.first(wanted)).toBeUndefined();
    expect(counter.tries).toBeLessThan(20 * count);
    index.add(tuple({ kind: 'job', zone: 'B', n: 0 }), 'late');
    expect(index.first(wanted)).toBe('late');
  });

  test('a tuple is tried against few of many waiting templates', () => {
    const [index, counter] = [new PatternIndex(), { tries: 0 }];
    for (let n = 0; n < 2000; n++) index.add(counted(pattern({ params: { kind: 'job', n } }), counter), n);
    counter.tries = 0;
    expect(index.matching(tuple({ kind: 'job', n: 77 }))).toEqual([77]);
    expect(counter.tries).toBeLessThan(5);
  });
});
