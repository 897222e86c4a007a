import { fromBinary, toJson } from '@bufbuild/protobuf';
import { describe, expect, test } from 'vitest';
import { defineInterface, formal, typed, wire } from '../../device/index.js';
import { checkAgainst } from '../../shared/match/language/check-names.js';
import { parseFilter } from '../../shared/match/language/filter.js';
import { ByteWriter } from '../../shared/base/bytes.js';
import { ParamsSchema } from '../../shared/protocol/gen/value_pb.js';
import { Candidate, compileTemplate, matches } from '../../shared/protocol/templates/template.js';

const methodOf = (types) => defineInterface('t.T', { m: { kind: 'oneway', in: types } }).methods.get('m');

function encode(types, args) {
  const writer = new ByteWriter();
  methodOf(types).writeArguments(writer, args);
  return writer.finish();
}

const sent = (type, v, readAs = type) => methodOf({ v: readAs }).readArguments(encode({ v: type }, { v })).v;
const refused = (text) => expect.objectContaining({ code: 'invalid_argument', message: expect.stringContaining(text) });

const radius = { labels: [1, 2], type: wire.double };
const Shape = wire.union('t.Shape', wire.long, { radius, label: { labels: [3], type: wire.string } });
const Access = wire.bitmask('t.Access', ['READ', 'WRITE']);
const Stock = wire.map(wire.string, wire.struct('t.Bin', { count: wire.octet }), 2);

test.each([
  [wire.int8, 128, 'v is 128, but must be a whole number from -128 to 127 (int8)'],
  [wire.bits(3), 8, 'from 0 to 7 (bitfield<3>)'],
  [wire.wchar, 'ab', 'must be one Unicode character'],
  [wire.wchar, '\ud800', 'half of a surrogate pair'],
  [wire.boundedString(2), '😀😀😀', 'v has 3 characters, but may have at most 2 (string<2>)'],
  [wire.sequence(wire.long, 1), [1, 2], 'v has 2 elements, but must have at most 1 (sequence<long,1>)'],
  [wire.boundedOctets(1), new Uint8Array(2), 'must have at most 1'],
  [wire.octetArray(4), new Uint8Array(3), 'must have exactly 4 (octet[4])'],
  [wire.array(wire.array(wire.long, 1), 2), [[1]], 'v has 1 element, but must have exactly 2 (long[2][1])'],
  [wire.array(wire.array(wire.long, 1), 2), [[1], []], 'v[1] has 0 elements'],
  [Stock, { bolt: {} }, 'must be a Map'],
  [Stock, new Map([['bolt', { count: 256 }]]), 'v.get("bolt").count is 256'],
  [Stock, new Map([[7, { count: 1 }]]), 'v.keys()[0] is 7'],
  [Stock, new Map(['a', 'b', 'c'].map((key) => [key, { count: 1 }])), 'must have at most 2'],
  [Access, new Set(['EXECUTE']), 'v holds "EXECUTE", but may hold only READ, WRITE'],
  [Access, 3, 'must be a Set'],
  [wire.fixed(4, 2), '100', 'at most 2 digits before the point and 2 after'],
  [wire.fixed(4, 2), '0.125', '(fixed<4,2>)'],
  [wire.fixed(4, 2), 0.5, 'a decimal in a string'],
  [Shape, { kind: 'side', value: 1 }, 'v.kind is "side", but must be one of radius, label'],
  [Shape, { kind: 'radius', value: 'wide' }, 'v.value is "wide"'],
  [Shape, { kind: 'radius', discriminator: 3, value: 1 }, 'v.discriminator is 3, which selects "label"'],
  [Shape, { kind: 'radius', discriminator: 9, value: 1 }, 'selects no member'],
  [Shape, { kind: null, discriminator: 1 }, 'selects "radius"'],
  [wire.any, [new Date(0)], 'v[0] is an instance of Date'],
  [wire.typeCode, 3, '(TypeCode)'],
  [wire.reference('t.Peer'), 'hub@north', 'a server, a stub or null (t.Peer)'],
  [wire.unsupported('t.Handle', 'a native type'), 1, 'v cannot travel between devices, because t.Handle is a native'],
  [wire.long, null, 'v is null'],
])('a value that does not fit is refused before sending, with its path (%#)', (type, v, message) => {
  expect(() => encode({ v: type }, { v })).toThrow(refused(message));
});

test('a value that contains itself is refused', () => {
  const Node = wire.struct('t.Node', { next: wire.optional(wire.lazy('t.Node', () => Node)) });
  const loop = {};
  loop.next = loop;
  expect(() => sent(Node, loop)).toThrow(refused('contains itself'));
});

test('a sender may use a shorter form, and the receiver gets the full one', () => {
  expect(sent(Shape, { kind: 'radius', value: 4 })).toStrictEqual({ kind: 'radius', discriminator: 1, value: 4 });
  expect(sent(Access, ['WRITE', 'READ'])).toEqual(new Set(['READ', 'WRITE']));
  expect(['1.5', '-0.000', '007'].map((price) => sent(wire.fixed(3, 2), price))).toEqual(['1.50', '0.00', '7.00']);
  expect(sent(wire.typeCode, Shape)).toBe('t.Shape');
});

test('null is absent in an optional field, unless it is a value of the type', () => {
  expect(sent(wire.optional(wire.long), null)).toBeUndefined();
  expect(sent(wire.optional(wire.nullable(wire.long)), null)).toBeNull();
  expect(sent(wire.withDefault(wire.any, 3), null)).toBeNull();
});

test('a default is a fresh copy each time, down to the defaults inside it', () => {
  const Inner = wire.struct('t.Inner', { tags: wire.withDefault(wire.sequence(wire.string), ['new']) });
  const method = methodOf({ inner: wire.withDefault(Inner, {}) });
  method.readArguments(new Uint8Array(0)).inner.tags.push('spoilt');
  expect(method.readArguments(new Uint8Array(0))).toEqual({ inner: { tags: ['new'] } });
});

describe('a reader with another version of the type', () => {
  test('checks its own bounds', () => {
    expect(() => sent(wire.string, 'long', wire.boundedString(2))).toThrow(refused('at most 2'));
    expect(() => sent(wire.sequence(wire.long), [1], wire.array(wire.long, 2))).toThrow(refused('exactly 2'));
    expect(() => sent(wire.fixed(4, 2), '1.25', wire.fixed(4, 1))).toThrow(refused('fixed<4,1>'));
  });

  test('passes over flags and union members that it does not know', () => {
    expect(sent(Access, ['READ', 'WRITE'], wire.bitmask('t.Access', ['WRITE']))).toEqual(new Set(['WRITE']));
    const Old = wire.union('t.Shape', wire.long, { radius });
    expect(sent(Shape, { kind: 'label', value: 'x' }, Old)).toStrictEqual({ kind: null, discriminator: 3 });
  });

  test('never takes one union member for another', () => {
    const Old = wire.union('t.Shape', wire.long, { radius, other: { labels: [], isDefault: true, type: wire.string } });
    expect(() => sent(Shape, { kind: 'label', value: 'x' }, Old)).toThrow(refused('selects "other"'));
  });

  test('loses no entry of a map', () => {
    const close = new Map([
      [0.1, 1],
      [Math.fround(0.1), 2],
    ]);
    const [wide, narrow] = [wire.double, wire.float].map((key) => wire.map(key, wire.long));
    expect(() => sent(wide, close, narrow)).toThrow(refused('keys that are equal as float'));
  });
});

describe('maps, decimals and null without the interface', () => {
  const body = encode(
    { m: wire.map(wire.string, wire.boolean), f: wire.fixed(4, 2), n: wire.nullable(wire.long) },
    {
      m: new Map([
        ['a', true],
        ['b', false],
      ]),
      f: '1.5',
      n: null,
    },
  );

  test('any Protocol Buffers library reads them', () => {
    const elements = [{ stringValue: 'a' }, { booleanValue: true }, { stringValue: 'b' }, { booleanValue: false }];
    expect(toJson(ParamsSchema, fromBinary(ParamsSchema, body)).params).toEqual([
      { name: 'm', mapValue: { elements } },
      { name: 'f', fixedValue: '1.50' },
      { name: 'n', nullValue: true },
    ]);
  });

  test.each([
    [{ m: formal('map'), f: formal('fixed'), n: formal('null') }, true],
    [
      {
        m: new Map([
          ['b', false],
          ['a', true],
        ]),
        f: typed('fixed', '1.5'),
        n: null,
      },
      true,
    ],
    [
      {
        m: new Map([
          ['a', false],
          ['b', true],
        ]),
      },
      false,
    ],
    [{ f: '1.50' }, false],
    [{ f: null }, false],
  ])('templates match them by content (%#)', (params, expected) => {
    const to = 'space:north';
    expect(matches(compileTemplate({ to, params, open: true }), new Candidate(to, 'hub@north', body))).toBe(expected);
  });
});

describe('a filter on such parameters', () => {
  const { parameters } = methodOf({
    zone: wire.optional(wire.boundedString(4)),
    level: wire.withDefault(wire.int8, 0),
    shape: wire.lazy('t.Shape', () => Shape),
    extra: wire.any,
    mac: wire.octetArray(6),
    stock: Stock,
  });
  const check = (text) => () => checkAgainst(parseFilter(text), [parameters], 't.T');

  test.each([
    'zone == "A" && level > 2 && size(mac) == 6 && exists(stock)',
    'shape.kind == "radius" && shape.value > 2 && shape.discriminator == 1',
    'extra == true || extra > 1 || extra.deep.inside == "x"',
  ])('accepts %s', (text) => expect(check(text)).not.toThrow());

  test.each([
    ['zone > 1', 'has type string<4>'],
    ['level == 200', 'never equals 200'],
    ['shape.kind == "radios"', 'Did you mean "radius"?'],
    ['stock == 1', 'has type map<'],
  ])('refuses %s', (text, message) => expect(check(text)).toThrow(refused(message)));
});
