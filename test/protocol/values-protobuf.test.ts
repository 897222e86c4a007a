import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { expect, test } from 'vitest';
import { ByteWriter } from '../../shared/base/bytes.js';
import { ParamsSchema, TemplateSchema } from '../../shared/protocol/gen/value_pb.js';
import { defineInterface } from '../../shared/protocol/interface.js';
import { compileTemplate, decodePattern, encodePattern, formal } from '../../shared/protocol/templates/template.js';
import { readParams, typed, writeParams } from '../../shared/protocol/values/params.js';
import { wire } from '../../shared/protocol/values/wire.js';

const numeric = [
  ['octet', 'octet', 255],
  ['short', 'short', -32768],
  ['unsigned short', 'unsignedShort', 65535],
  ['long', 'long', -(2 ** 31)],
  ['unsigned long', 'unsignedLong', 2 ** 32 - 1],
  ['long long', 'longLong', -(2n ** 63n)],
  ['unsigned long long', 'unsignedLongLong', 2n ** 64n - 1n],
  ['float', 'float', -1.5],
  ['double', 'double', Math.PI],
];
const yes = { case: 'booleanValue', value: true };

test.each([
  ...numeric.map(([idl, proto, value]) => [typed(idl, value), `${proto}Value`, value]),
  ...numeric.map(([idl, proto, value]) => [
    [typed(idl, value), typed(idl, value)],
    'sequenceValue',
    { [`${proto}s`]: [value, value] },
  ]),
  [false, 'booleanValue', false],
  [typed('char', 'é'), 'charValue', 'é'],
  [typed('enum', 'RED'), 'enumValue', 'RED'],
  ['größe'.repeat(99), 'stringValue', 'größe'.repeat(99)],
  [Uint8Array.of(0, 255), 'octetsValue', Uint8Array.of(0, 255)],
  [{ x: true }, 'structValue', { params: [{ name: 'x', kind: yes }] }],
  [[true], 'sequenceValue', { elements: [{ kind: yes }] }],
  [[], 'sequenceValue', {}],
])('a body has the very bytes that the Protocol Buffers library writes (%#, $1)', (v, kind, value) => {
  const writer = new ByteWriter();
  writeParams(writer, { v });
  const message = create(ParamsSchema, { params: [{ name: 'v', kind: { case: kind, value } }] });
  expect(new Uint8Array(writer.finish())).toEqual(toBinary(ParamsSchema, message));
});

test('another writer may reorder fields, leave numbers unpacked and use what a later version adds', () => {
  const { LengthDelimited, Varint } = WireType;
  const writer = new BinaryWriter().tag(9, Varint).uint32(1);
  writer.tag(1, LengthDelimited).fork().tag(16, LengthDelimited).fork();
  writer.tag(7, Varint).sint32(-1).tag(7, Varint).sint32(2).join();
  writer.tag(70, Varint).uint32(5).tag(1, LengthDelimited).string('v').join();
  writer.tag(1, LengthDelimited).fork().tag(1, LengthDelimited).string('later');
  const body = writer.tag(30, LengthDelimited).string('?').join().finish();

  const reading = (types) => defineInterface('I', { m: { kind: 'oneway', in: types } }).methods.get('m');
  expect(readParams(body)).toEqual({ v: [-1, 2] });
  expect(reading({ v: wire.sequence(wire.long) }).readArguments(body)).toEqual({ v: [-1, 2] });
  expect(() => reading({ later: wire.long }).readArguments(body)).toThrow('this version does not know');
});

test('a pattern is a Template message', () => {
  const pattern = compileTemplate({ to: 'space:n', from: 'a@n', open: true, params: { x: true, n: formal('long') } });
  const message = fromBinary(TemplateSchema, encodePattern(pattern));
  expect(message).toMatchObject({
    to: 'space:n',
    from: 'a@n',
    open: true,
    actuals: { params: [{ name: 'x', kind: yes }] },
    formals: [{ name: 'n', type: 'long' }],
  });
  expect(decodePattern(toBinary(TemplateSchema, message))).toEqual(pattern);
});
