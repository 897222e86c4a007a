import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { ByteWriter, MalformedError } from '../../shared/base/bytes.js';
import { EsperantoError } from '../../shared/base/errors.js';
import { DeclaredException, defineInterface } from '../../shared/protocol/interface.js';
import { Candidate } from '../../shared/protocol/templates/template.js';
import { readParams, readTypedParams, typed, writeParams } from '../../shared/protocol/values/params.js';
import { wire } from '../../shared/protocol/values/wire.js';

function written(write) {
  const writer = new ByteWriter();
  write(writer);
  return writer.finish();
}
const method = (definition) => defineInterface('t.I', { m: { kind: 'reqres', ...definition } }).methods.get('m');
const encode = (types, args) => written((writer) => method({ in: types }).writeArguments(writer, args));
const decode = (types, body) => method({ in: types }).readArguments(body);
const untyped = (params) => written((writer) => writeParams(writer, params));
const convey = (sentAs, v, readAs = sentAs) => decode({ v: readAs }, encode({ v: sentAs }, { v })).v;
const refused = (text) => expect.objectContaining({ code: 'invalid_argument', message: expect.stringContaining(text) });

const text = fc.string({ unit: 'binary', maxLength: 40 });
const name = fc.oneof(fc.constantFrom('a', 'b', 'größe', 'then', 'length', '__proto__'), text);
const leaves = [
  [wire.boolean, fc.boolean()],
  [wire.octet, fc.nat(255)],
  [wire.char, fc.nat(255).map((code) => String.fromCharCode(code))],
  [wire.short, fc.integer({ min: -32768, max: 32767 })],
  [wire.unsignedShort, fc.nat(65535)],
  [wire.long, fc.integer()],
  [wire.unsignedLong, fc.integer({ min: 0, max: 2 ** 32 - 1 })],
  [wire.longLong, fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n)],
  [wire.unsignedLongLong, fc.bigInt(0n, 2n ** 64n - 1n)],
  [wire.float, fc.float()],
  [wire.double, fc.double()],
  [wire.string, text],
  [wire.octets, fc.uint8Array({ maxLength: 300 })],
  [wire.enumeration('t.E', ['A', 'B']), fc.constantFrom('A', 'B')],
];
const { anyType } = fc.letrec((tie) => ({
  anyType: fc.oneof({ maxDepth: 3 }, fc.constantFrom(...leaves), tie('sequence'), tie('struct')),
  sequence: tie('anyType').map(([type, values]) => [wire.sequence(type), fc.array(values, { maxLength: 5 })]),
  struct: fc
    .uniqueArray(fc.tuple(name, tie('anyType')), { selector: ([key]) => key, maxLength: 4 })
    .map((fields) => [
      wire.struct('t.S', Object.fromEntries(fields.map(([key, [type]]) => [key, type]))),
      fc
        .tuple(...fields.map(([, [, values]]) => values))
        .map((values) => Object.fromEntries(fields.map(([key], index) => [key, values[index]]))),
    ]),
}));
const anyValue = anyType.chain(([type, values]) => values.map((value) => ({ type, value })));

describe('values', () => {
  test('any value of any type comes back exactly, with or without its type at hand', () => {
    fc.assert(
      fc.property(anyValue, ({ type, value }) => {
        const body = encode({ v: type }, { v: value });
        expect(decode({ v: type }, body).v).toStrictEqual(value);
        expect(readParams(body).v).toStrictEqual(value);
        expect(untyped(readTypedParams(body))).toEqual(body);
      }),
      { seed: 1, numRuns: 600 },
    );
  });

  test('the extremes survive', () => {
    for (const v of [NaN, -0, Infinity, Number.MIN_VALUE]) expect(convey(wire.double, v)).toBe(v);
    for (const v of [NaN, -0, -Infinity]) expect(convey(wire.float, v)).toBe(v);
    for (const v of [-(2n ** 63n), 2n ** 63n - 1n, 2n ** 48n, 2n ** 52n]) expect(convey(wire.longLong, v)).toBe(v);
    for (const v of [2n ** 64n - 1n, 2n ** 49n, 2n ** 53n]) expect(convey(wire.unsignedLongLong, v)).toBe(v);
    for (const v of ['', '\ufeffa', '\ufffd\0', '🦾'.repeat(50_000)]) expect(convey(wire.string, v)).toBe(v);
  });

  test('fields called __proto__ and constructor are just fields', () => {
    const types = { ['__proto__']: wire.struct('t.S', { x: wire.long }), constructor: wire.long };
    const args = JSON.parse('{"__proto__":{"x":1},"constructor":2}');
    for (const read of [decode(types, encode(types, args)), readParams(untyped(args))]) {
      expect(JSON.stringify(read)).toBe(JSON.stringify(args));
      expect(Object.getPrototypeOf(read)).toBe(Object.prototype);
    }
    expect(() => encode(types, {})).toThrow(refused('__proto__ is missing'));
    expect(() => decode({ constructor: wire.long }, untyped({}))).toThrow(refused('constructor is missing'));
  });

  test('bytes arrive as a plain copy', () => {
    const body = untyped({ v: Buffer.from([1, 2]) });
    const copies = [readParams(body).v, decode({ v: wire.octets }, body).v];
    body.fill(0);
    expect(copies).toStrictEqual([Uint8Array.of(1, 2), Uint8Array.of(1, 2)]);
  });

  test('numbers in a sequence are packed', () => {
    expect(encode({ v: wire.sequence(wire.long) }, { v: Array(1000).fill(-3) }).length).toBeLessThan(1020);
    expect(untyped({ v: Array(1000).fill(0.5) }).length).toBeLessThan(8020);
  });

  test.each([
    [wire.long, 2 ** 31],
    [wire.long, 1.5],
    [wire.long, '1'],
    [wire.octet, -1],
    [wire.longLong, 2n ** 63n],
    [wire.longLong, 2 ** 53],
    [wire.unsignedLongLong, -1n],
    [wire.float, 1e39],
    [wire.double, 1n],
    [wire.boolean, 0],
    [wire.char, 'ab'],
    [wire.char, '€'],
    [wire.string, '\ud800'],
    [wire.string, null],
    [wire.octets, [1]],
    [wire.sequence(wire.string), 'ab'],
    [wire.enumeration('t.E', ['A']), 'toString'],
    [wire.struct('t.S', {}), []],
  ])('a value outside its type is refused (%#)', (type, v) => {
    expect(() => encode({ v: type }, { v })).toThrow(refused('Bad arguments for t.I.m: v '));
  });

  test('a refusal gives the path, at the sender and at the receiver', () => {
    const items = wire.sequence(wire.struct('t.Item', { count: wire.long }));
    const types = { order: wire.struct('t.Order', { items }) };
    const args = { order: { items: [1, 2, 3, 4.5].map((count) => ({ count })) } };
    expect(() => encode(types, args)).toThrow(refused('order.items[3].count is 4.5'));
    expect(() => decode(types, untyped(args))).toThrow(refused('order.items[3].count is 4.5'));
  });

  test('a receiver takes a number of another type only if it fits', () => {
    expect(convey(wire.double, 7, wire.longLong)).toBe(7n);
    expect(convey(wire.longLong, 7n, wire.octet)).toBe(7);
    expect(convey(wire.octets, Uint8Array.of(200), wire.sequence(wire.longLong))).toEqual([200n]);
    expect(convey(wire.sequence(wire.long), [200], wire.octets)).toEqual(Uint8Array.of(200));
    expect(() => convey(wire.long, 256, wire.octet)).toThrow(refused('v is 256'));
    expect(() => convey(wire.longLong, 2n ** 53n + 1n, wire.double)).toThrow(refused('v is'));
    expect(() => convey(wire.long, 2 ** 24 + 1, wire.float)).toThrow(refused('v is'));
    expect(() => convey(wire.string, '1', wire.long)).toThrow(refused('v was sent as string'));
  });

  test('fields match by name in any order, and unknown ones are ignored', () => {
    const body = untyped({ extra: [1], b: 'x', a: 1, more: {} });
    expect(decode({ a: wire.long, b: wire.string }, body)).toStrictEqual({ a: 1, b: 'x' });
  });

  test('damaged bytes give a MalformedError or invalid_argument and nothing else', () => {
    fc.assert(
      fc.property(anyValue, fc.nat(), fc.nat(255), fc.boolean(), ({ type, value }, at, byte, cut) => {
        const whole = Uint8Array.from(encode({ v: type }, { v: value }));
        if (cut) {
          const short = whole.subarray(0, 1 + (at % (whole.length - 1)));
          return void expect(() => decode({ v: type }, short)).toThrow(MalformedError);
        }
        whole[at % whole.length] = byte;
        for (const read of [
          () => decode({ v: type }, whole),
          () => readParams(whole),
          () => new Candidate('', '', whole),
        ]) {
          try {
            read();
          } catch (error) {
            expect(error instanceof MalformedError || error instanceof EsperantoError).toBe(true);
          }
        }
      }),
      { seed: 2, numRuns: 1500 },
    );
    const body = untyped({ v: 'abc' });
    body[body.length - 1] = 0xff;
    expect(() => readParams(body)).toThrow('not UTF-8');
  });
});

describe('untyped parameters', () => {
  test('typed() sets the type and checks the range', () => {
    const params = { n: typed('long', 3), f: typed('float', 0.1), s: typed('sequence<short>', [1]), gone: undefined };
    expect(readParams(untyped(params))).toStrictEqual({ n: 3, f: Math.fround(0.1), s: [1] });
    expect(readTypedParams(untyped(params))).toStrictEqual({ n: params.n, f: params.f, s: [typed('short', 1)] });
    expect(() => typed('octet', 256)).toThrow(refused('from 0 to 255'));
    expect(() => typed('int32', 1)).toThrow(refused('"int32" is not a type'));
  });

  test.each([new Date(0), new Set(), () => 1, Symbol('s'), new Float32Array(1), undefined, 2n ** 63n])(
    'what cannot travel is refused with its path (%#)',
    (value) => expect(() => untyped({ a: { 'b c': [1, value] } })).toThrow(refused('a["b c"][1] is ')),
  );

  test('nesting stops at 100, for the writer and the reader', () => {
    const nested = (depth) => (depth === 0 ? 1 : [nested(depth - 1)]);
    expect(readParams(untyped({ v: nested(100) })).v).toEqual(nested(100));
    expect(() => untyped({ v: nested(101) })).toThrow(refused('more than 100 deep'));
    const loop = {};
    loop.self = loop;
    expect(() => untyped(loop)).toThrow(refused('contains itself'));

    let body = untyped({ v: nested(100) });
    body = written((writer) => writer.byte(0x0a).bytes(written((inner) => inner.byte(0x7a).bytes(body))));
    expect(() => readParams(body)).toThrow(MalformedError);
    expect(() => new Candidate('', '', body)).toThrow(MalformedError);
  });

  test('a tuple has at most 10,000 parameters', () => {
    const wide = (length) => untyped(Object.fromEntries(Array.from({ length }, (_, n) => [`p${n}`, true])));
    expect(() => wide(10_001)).toThrow(refused('more than 10000'));
    expect(() => new Candidate('', '', Buffer.concat([wide(10_000), untyped({ q: 1 })]))).toThrow(MalformedError);
  });
});

describe('methods', () => {
  class OutOfStock extends DeclaredException {
    static type = wire.struct('warehouse.OutOfStock', { sku: wire.string });
    constructor(fields) {
      super(OutOfStock.type, fields);
    }
  }
  const resultOf = (m, result) => m.readResult(written((writer) => m.writeResult(writer, result)));

  test('a result is nothing, the return value, or an object of outs', () => {
    expect(resultOf(method({}), 'ignored')).toBeUndefined();
    expect(resultOf(method({ returns: wire.long }), 0)).toBe(0);
    const both = method({ out: { shelf: wire.string }, returns: wire.long });
    expect(resultOf(both, { shelf: 'a', returnValue: 4 })).toEqual({ shelf: 'a', returnValue: 4 });
    expect(() => resultOf(both, 4)).toThrow(refused('an object like { returnValue, shelf }'));
    expect(() => resultOf(method({ returns: wire.long }), undefined)).toThrow(refused('returnValue is missing'));
    expect(() => method({ out: { returnValue: wire.long }, returns: wire.long })).toThrow(refused('Rename'));
  });

  test('arguments may be absent or have more properties, and a misspelt one is pointed out', () => {
    expect(encode({}, undefined)).toHaveLength(0);
    expect(readParams(encode({ count: wire.long }, { count: 1, other: null }))).toEqual({ count: 1 });
    expect(() => encode({ count: wire.long }, { conut: 1 })).toThrow(
      refused('count is missing (long). There is "conut"'),
    );
    expect(() => encode({ count: wire.long }, undefined)).toThrow(refused('an object like { count }'));
  });

  test('a declared exception arrives as its class, and others are left to the caller', () => {
    const m = method({ raises: [OutOfStock] });
    const writer = new ByteWriter();
    expect(m.writeException(writer, new Error('other'))).toBeUndefined();
    expect(writer.length).toBe(0);
    const error = m.readException(m.writeException(writer, new OutOfStock({ sku: 'bolt' })), writer.finish());
    expect(error).toBeInstanceOf(OutOfStock);
    expect(error).toMatchObject({ name: 'OutOfStock', sku: 'bolt', message: 'warehouse.OutOfStock (sku: "bolt")' });
    expect(m.readException('warehouse.Later', new Uint8Array())).toBeUndefined();
  });

  test('exception fields called name and message win', () => {
    const type = wire.struct('t.Oops', { name: wire.string, message: wire.string });
    expect({ ...new DeclaredException(type, { name: 'n', message: 'm' }) }).toEqual({ name: 'n', message: 'm' });
  });
});
