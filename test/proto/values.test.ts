import { create, createFileRegistry, fromBinary, fromJson, toBinary, toJson } from '@bufbuild/protobuf';
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { FileDescriptorSetSchema } from '@bufbuild/protobuf/wkt';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { inputsOf, type Model, outputsOf, resultsOf, scopedName } from '../../compiler/model.js';
import { numberOf } from '../../compiler/proto/numbers.js';
import { CallFailureSchema } from '../../shared/protocol/gen/call_pb.js';
import { encodeBody } from '../../shared/protocol/values/codec.js';
import { mapModel } from '../../tools/agent/mapping/index.js';
import { modelFrom, modelOf, randomModule, recordOf } from './arbitraries.js';

/** A method as the agent has it, beside its messages as a stock protobuf library has them. */
function open(model: Model, interfaceName: string, methodName: string) {
  const { files, interfaces } = mapModel(model);
  const registry = createFileRegistry(create(FileDescriptorSetSchema, { file: [...files] }));
  const mapped = interfaces.get(interfaceName).methods.find(({ name }) => name === methodName);
  const rpcAt = (path: string) => {
    const [, service, name] = path.split('/');
    return registry.getService(service).methods.find((rpc) => rpc.name === name);
  };
  const device = interfaces.get(interfaceName).descriptor.methods.get(methodName);
  const rpc = rpcAt(mapped.path);
  const send = (args: unknown) => device.readArguments(encodeBody((writer) => device.writeArguments(writer, args)));
  const reply = (result: unknown) => device.readResult(encodeBody((writer) => device.writeResult(writer, result)));
  return {
    ...{ mapped, device, registry, rpc, rpcAt, send, reply },
    /** What a handler gets when a program sends this request. */
    heard: (json) => send(mapped.args.decode(toBinary(rpc.input, fromJson(rpc.input, json)))),
    /** What a program gets when a device sends these arguments. */
    shown: (args) => toJson(rpc.input, fromBinary(rpc.input, mapped.args.encode(send(args)))),
  };
}

const method = (types: string, signature: string) =>
  open(modelFrom(`module m { ${types} interface I { ${signature}; }; };`), 'm.I', 'f');

/** Each value goes from a device to a program, which parses it and sends it back. */
function expectRoundTrips(model: Model, interfaceName: string, methodName: string, seed: number, runs: number) {
  const { mapped, rpc, send, reply } = open(model, interfaceName, methodName);
  const owner = model.declarations.find((each) => each.kind === 'interface' && scopedName(each) === interfaceName);
  const declared = owner.methods.find(({ name }) => name === methodName);
  const echo = (schema, bytes: Uint8Array) => {
    const message = fromBinary(schema, bytes);
    expect(JSON.stringify(message, (_, value) => (typeof value === 'bigint' ? 0 : value))).not.toContain('$unknown');
    // The library keeps a map in a plain object, where this one key is lost.
    return Buffer.from(bytes).includes('__proto__') ? bytes : toBinary(schema, message);
  };
  for (const args of fc.sample(recordOf(inputsOf(declared)), { seed, numRuns: runs })) {
    const sent = send(args);
    expect(send(mapped.args.decode(echo(rpc.input, mapped.args.encode(sent))))).toStrictEqual(sent);
  }
  for (const results of fc.sample(recordOf(resultsOf(declared)), { seed, numRuns: runs })) {
    const sent = reply(outputsOf(declared).length > 0 ? results : results.returnValue);
    expect(reply(mapped.result.decode(echo(rpc.output, mapped.result.encode(sent))))).toStrictEqual(sent);
  }
}

describe('a value comes back from a program as it was', () => {
  test.each(['weigh', 'usual', 'sort', 'label', 'book', 'forward', 'set_count', 'ring'])('in Desk.%s', (name) => {
    expectRoundTrips(modelOf('test/compiler/features.eidl'), 'depot.Desk', name, 18, 40);
  });

  test('whatever its type is made of', () => {
    const roundTrips = (idl: string, seed: number) => expectRoundTrips(modelFrom(idl), 'm.Echo', 'echo', seed, 5);
    fc.assert(fc.property(randomModule(), fc.nat(), roundTrips), {
      seed: 18,
      numRuns: Number(process.env.PROTO_ROUNDS ?? 60),
    });
  });
});

describe('what a program leaves unset', () => {
  test('is zero or empty if it is required, absent if it is optional, and the default if it has one', () => {
    const { heard } = method(
      'valuetype Note string;',
      `void f(in long count, in sequence<long> all, in Object peer, in Note note,
              @optional in long maybe, @default(5) in long usual, @default("(1)") in sequence<long> steps)`,
    );
    expect(heard({})).toStrictEqual({ count: 0, all: [], peer: null, note: null, usual: 5, steps: [1] });
    expect(heard({ maybe: 0, usual: 0, steps: {}, note: '' })).toMatchObject({
      maybe: 0,
      usual: 0,
      steps: [],
      note: '',
    });
  });

  test('is told from null', () => {
    const { heard, shown } = method('valuetype Note string;', 'void f(@optional in Note note)');
    expect([heard({}), heard({ note: {} })]).toStrictEqual([{}, { note: null }]);
    expect([shown({}), shown({ note: null })]).toEqual([{}, { note: {} }]);
  });

  test('is the first label, for the discriminator of a union', () => {
    const { heard } = method('union U switch (long) { case 4: case 5: string s; };', 'void f(in U u)');
    expect(heard({ u: { s: '' } }).u).toEqual({ kind: 's', discriminator: 4, value: '' });
    expect(heard({ u: { s: '', discriminator: 5 } }).u).toEqual({ kind: 's', discriminator: 5, value: '' });
    expect(heard({ u: { discriminator: 0 } }).u).toEqual({ kind: null, discriminator: 0 });
  });

  test('is the member UNSPECIFIED of an enum that has one', () => {
    expect(method('enum E { A, UNSPECIFIED };', 'void f(in E e)').heard({})).toEqual({ e: 'UNSPECIFIED' });
  });
});

describe('a request that does not fit is refused with its path', () => {
  const TYPES = `struct Item { octet count; }; enum Grip { OPEN, CLOSED }; native Handle; bitmask Care { COLD };
    union U switch (long) { case 1: string s; case 2: long n; }; struct Node { sequence<Node> inner; };`;
  test.each([
    ['sequence<Item> a', { a: [{}, { count: 256 }] }, 'a[1].count is 256, but must be a whole number from 0 to 255'],
    ['short a', { a: -40_000 }, 'a is -40000, but must be a whole number from -32768 to 32767'],
    ['@max(80) long a', { a: 81 }, 'a is 81, but must be at most 80'],
    ['string<2> a', { a: 'abc' }, 'a has 3 characters, but may have at most 2'],
    ['char a', {}, 'a is "", but must be one character'],
    ['fixed<3, 1> a', { a: '1.25' }, 'a is "1.25", but must be a decimal'],
    ['Object a', { a: 'hub' }, 'a is "hub", but must be an address'],
    ['Item a', {}, 'a is not set, but is required (Item)'],
    ['Grip a', {}, 'a is GRIP_UNSPECIFIED, but must be one of GRIP_OPEN, GRIP_CLOSED'],
    ['map<string, Grip> a', { a: { k: 7 } }, 'a.get("k") is 7, which is no value of Grip'],
    ['map<Grip, long> a', { a: [{ value: 1 }] }, 'a.keys()[0] is GRIP_UNSPECIFIED'],
    ['Care a', { a: [0] }, 'a[0] is CARE_UNSPECIFIED, but must be one of CARE_COLD'],
    ['U a', { a: {} }, 'a has no member set. Set one of s, n, discriminator'],
    ['U a', { a: { s: '', discriminator: 2 } }, 'a.discriminator is 2, which selects "n" in m.U, but kind is "s"'],
    ['any a', { a: {} }, 'a is a Value with no kind'],
    ['any a', { a: { octetValue: 300 } }, 'a is not a valid Value: a number is out of the range of its type'],
    ['Handle a', {}, 'a has a type that cannot travel between devices'],
  ])('%s as %j', (parameter, json, message) => {
    const { heard } = method(TYPES, `void f(${parameter.replace(/^(@\S+ )?/, '$1in ')})`);
    expect(() => heard(json)).toThrow(`Bad arguments for m.I.f: ${message}`);
    expect(() => heard(json)).toThrow(expect.objectContaining({ code: 'invalid_argument' }));
  });

  const a = (wireType: WireType) => new BinaryWriter().tag(numberOf({ name: 'a' }), wireType);
  test.each([
    ['double a', a(WireType.Bit32).float(1), 'a was sent as another type than double. Build the program from'],
    ['long a', a(WireType.Varint).int64(2n ** 32n + 1n), 'a is 4294967297, but must be a whole number'],
    ['string a', a(WireType.LengthDelimited).bytes(Uint8Array.of(0xff)), 'a is not valid protobuf'],
    ['string a', a(WireType.LengthDelimited).uint32(9), 'a is not valid protobuf'],
  ])('%s from other bytes than its own', (parameter, writer, message) => {
    const { mapped, send } = method('', `void f(in ${parameter})`);
    expect(() => send(mapped.args.decode(writer.finish()))).toThrow(message);
  });

  test('however deep it is', () => {
    const writer = a(WireType.LengthDelimited).fork();
    for (let level = 0; level < 20_000; level++)
      writer.tag(numberOf({ name: 'inner' }), WireType.LengthDelimited).fork();
    for (let level = 0; level <= 20_000; level++) writer.join();
    expect(() => method(TYPES, 'void f(in Node a)').mapped.args.decode(writer.finish())).toThrow('more than 100 deep');
  });

  test('and damaged bytes give nothing but such a refusal', () => {
    const model = modelOf('test/compiler/features.eidl');
    const { mapped, send } = open(model, 'depot.Desk', 'weigh');
    const weigh = model.declarations.find(({ name }) => name === 'Desk').methods.find(({ name }) => name === 'weigh');
    const damage = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 3 });
    const codes = new Set();
    for (const [args, changes] of fc.sample(fc.tuple(recordOf(inputsOf(weigh)), damage), { seed: 18, numRuns: 200 })) {
      const bytes = mapped.args.encode(send(args));
      for (const [at, byte] of changes) bytes[at % bytes.length] = byte;
      try {
        send(mapped.args.decode(bytes));
      } catch (error) {
        codes.add(error.code ?? error);
      }
    }
    expect([...codes]).toEqual(['invalid_argument']);
  });
});

test('messages that are written one after the other merge as protobuf says, and unknown fields are passed over', () => {
  const types = 'struct P { long x; long y; }; union U switch (long) { case 1: string s; case 2: long n; };';
  const { mapped, rpc } = method(types, 'void f(in P p, in U u, in sequence<long> all)');
  const parts = [
    { p: { x: 1, y: 1 }, u: { s: 'first' }, all: [1] },
    { p: { y: 2 }, u: { n: 2 }, all: [2] },
  ].map((json) => toBinary(rpc.input, fromJson(rpc.input, json)));
  const unpacked = new BinaryWriter().tag(numberOf({ name: 'all' }), WireType.Varint).int32(-3);
  const bytes = Buffer.concat([...parts, unpacked.tag(9, WireType.LengthDelimited).string('later').finish()]);
  expect(mapped.args.decode(bytes)).toEqual({ p: { x: 1, y: 2 }, u: { kind: 'n', value: 2 }, all: [1, 2, -3] });
});

test('a declared exception passes both ways with its fields, even those that every Error has', () => {
  const types = 'exception Full { long room; string message; long fields; }; exception Other {};';
  const { mapped, device, registry } = method(types, 'void f() raises (Full)');
  const Full = registry.getMessage('m.v1.Full');
  const fields = { room: 2, message: 'no room', fields: 3 };
  const detail = { typeUrl: 'type.googleapis.com/m.v1.Full', value: toBinary(Full, fromJson(Full, fields)) };
  const stranger = { ...detail, typeUrl: 'type.googleapis.com/m.v1.Other' };

  const thrown = mapped.unpackException([stranger, detail]);
  const body = encodeBody((writer) => expect(device.writeException(writer, thrown)).toBe('m.Full'));
  const packed = mapped.packException(device.readException('m.Full', body));
  expect([packed.typeUrl, toJson(Full, fromBinary(Full, packed.value))]).toEqual([detail.typeUrl, fields]);
  expect([mapped.unpackException([stranger]), mapped.packException(new Error())]).toEqual([undefined, undefined]);
});

test('a roll call streams answers, failures and a summary', () => {
  const { mapped, rpcAt } = method('', 'solres long f(in string zone)');
  const { rollCall } = mapped;
  const { output, methodKind } = rpcAt(rollCall.path);
  const messages = [
    rollCall.answer('a@north', 7),
    rollCall.failure('b@north', create(CallFailureSchema, { code: 13, message: 'broken' })),
    rollCall.summary({ complete: false, missing: ['c@north'], unreachableDomains: ['south'] }),
  ];
  expect([rollCall.path, methodKind]).toEqual(['/m.v1.IListenerService/FAll', 'server_streaming']);
  expect(messages.map((bytes) => toJson(output, fromBinary(output, bytes)))).toEqual([
    { device: 'a@north', answer: { returnValue: 7 } },
    { device: 'b@north', failure: { code: 13, message: 'broken' } },
    { summary: { missing: ['c@north'], unreachableDomains: ['south'] } },
  ]);
});

test('an inherited method is in the service of the heir, and travels under the name of its base', () => {
  const { mapped, device } = open(modelOf('test/compiler/features.eidl'), 'depot.Desk', 'get_name');
  expect([mapped.path, device.interfaceName]).toEqual(['/depot.v1.DeskService/GetName', 'depot.Named']);
});

test('a chain of declarations may be longer than the stack is deep', () => {
  const chain = Array.from(
    { length: 3_000 },
    (_, n) => `typedef map<long, L${n}> L${n + 1}; struct S${n + 1} { @optional S${n} s; };`,
  );
  const model = modelFrom(`typedef long L0; struct S0 {}; ${chain.join('\n')} struct Last { L3000 l; };`);
  expect(mapModel(model).files.at(-1).messageType).toHaveLength(3_002 + 2_999);
});
