// What `compile --target proto` writes, as buf, protoc, Python and a C++ compiler read it.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fromBinary, toJson } from '@bufbuild/protobuf';
import { FileDescriptorProtoSchema, FileDescriptorSetSchema } from '@bufbuild/protobuf/wkt';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { inputsOf } from '../../compiler/model.js';
import { RESERVED } from '../../compiler/proto/reserved-words.js';
import { encodeBody } from '../../shared/protocol/values/codec.js';
import { mapModel } from '../../tools/agent/mapping/index.js';
import { grpcObstacle } from '../support/grpc-tools.js';
import { esperanto } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';
import { modelOf, randomModule, recordOf } from './arbitraries.js';
import { BUF, generate, PYTHON, run, writeProto } from './tools.js';

const obstacles = { protoc: grpcObstacle('protoc'), python: grpcObstacle('python'), cpp: grpcObstacle('cpp') };
const AWKWARD = 'test/proto/awkward.eidl';
const rounds = Number(process.env.PROTO_ROUNDS ?? 40);

const randomTypes = Array.from({ length: rounds }, (_, seed) =>
  fc.sample(randomModule(`m${seed}`), { seed, numRuns: 1 }),
);

/** Short names of few letters, so that many look alike. */
const names = fc.uniqueArray(fc.stringMatching(/^[aAB][aAB1_]{0,4}$/), { minLength: 6, maxLength: 6 });
const randomNames = fc.sample(names, { seed: 18, numRuns: rounds }).map((some, index) => {
  const each = (write: (name: string) => string, separator = ' ') => some.map(write).join(separator);
  return `module n${index} { ${each((name) => `module ${name} { struct S { ${each((field) => `map<long, long> ${field};`)} }; };`)} };
    module e${index} { ${each((name) => `enum ${name}x { ${each((member) => member, ', ')} };`)} };
    module i${index} { ${each((name) => `interface ${name} { ${each((method) => `solres void ${method}();`)} };`)} };`;
});

/** Every word that the mapping avoids, in the place where it would do harm. */
const escaped = (words: Iterable<string>, write: (word: string) => string) =>
  [...words].map((word) => write(`_${word}`)).join(' ');
const reservedWords = {
  path: 'reserved.eidl',
  text: `module words {
    struct Fields { ${escaped(RESERVED.field, (word) => `long ${word};`)} };
    ${escaped(RESERVED.type, (word) => `struct ${word} {};`)}
    interface Rpcs { ${escaped(RESERVED.rpc, (word) => `void ${word}();`)} };
    ${[...RESERVED.value].map((word) => word.replace(/(\w+?)_(\w+)/, 'module $& { enum _$1 { _$2 }; };')).join(' ')} };`,
};

const INPUTS = [
  'examples/warehouse/warehouse.eidl',
  'test/compiler/features.eidl',
  'test/compiler/everything.idl',
  'test/compiler/awkward.eidl',
  AWKWARD,
  { path: '2 Типы.eidl', text: `struct Outside {}; ${randomTypes.join('\n')}` },
  { path: 'names.eidl', text: randomNames.join('\n') },
  reservedWords,
].map((input) => [typeof input === 'string' ? input : input.path, input] as const);

test('the command writes a file for each module, and the broker’s own', async () => {
  const out = scratchFolder();
  const args = ['compile', 'examples/warehouse/warehouse.eidl', '--target', 'proto', '--out', out];
  expect(await esperanto(...args)).toMatchObject({ code: 0, stderr: '' });
  expect(await esperanto(...args)).toMatchObject({ code: 0, stderr: '' });
  const text = readFileSync(join(out, 'warehouse/v1/warehouse.proto'), 'utf8');
  expect(text.match(/^(?:service| {2}rpc) .*/gm)).toEqual([
    'service DispatchService {',
    '  rpc Reserve(ReserveRequest) returns (ReserveResponse);',
    '  rpc Report(ReportRequest) returns (ReportResponse);',
    'service DispatchListenerService {',
    '  rpc Alarm(AlarmRequest) returns (AlarmResponse);',
    '  rpc Locate(LocateRequest) returns (LocateResponse);',
    '  rpc LocateAll(LocateAllRequest) returns (stream LocateAllResponse);',
  ]);
  expect(text).toContain('// A place on the floor, in metres from the loading dock.\nmessage Position {');
  expect(readFileSync(join(out, 'esperanto/v1/agent.proto'), 'utf8')).toContain('import "esperanto/v1/value.proto";');
});

test.each(INPUTS)('%s passes buf’s standard rules, and is formatted as buf would', async (_, input) => {
  const { folder, own } = writeProto(input);
  await run(folder, BUF, 'lint');
  await run(folder, BUF, 'format', '--diff', '--exit-code');
  expect(own.length).toBeGreaterThan(0);
});

test.for(INPUTS)('protoc makes of %s the descriptors that the agent has', async ([, input], { skip }) => {
  if (obstacles.protoc) skip(obstacles.protoc);
  const { folder, paths, own } = writeProto(input);
  await run(folder, 'protoc', '--descriptor_set_out=set.bin', ...paths);
  const ownOf = (files) =>
    own.map((path) =>
      toJson(
        FileDescriptorProtoSchema,
        files.find(({ name }) => name === path),
      ),
    );
  const theirs = fromBinary(FileDescriptorSetSchema, readFileSync(join(folder, 'set.bin'))).file;
  expect(ownOf(mapModel(modelOf(input)).files)).toEqual(ownOf(theirs));
});

describe.each([
  [AWKWARD, AWKWARD],
  ['every reserved word', reservedWords],
])('the code for %s', (_, input) => {
  test('loads in Python, and every field can be set by its name', async ({ skip }) => {
    if (obstacles.python) skip(obstacles.python);
    const { folder, paths, own } = writeProto(input);
    await generate('python', folder, paths);
    const modules = own.map((path) => path.replace('.proto', '_pb2').replaceAll('/', '.'));
    const script = modules.map(
      (module) => `import ${module}, ${module}_grpc
for message in ${module}.DESCRIPTOR.message_types_by_name.values():
    eval(f"${module}.{message.name}({', '.join(f'{field.name}=None' for field in message.fields)})")`,
    );
    expect(await run(folder, PYTHON, '-W', 'error::SyntaxWarning', '-c', `${script.join('\n')}\nprint('loaded')`)).toBe(
      'loaded\n',
    );
  });

  test('compiles as C++', { timeout: 600_000 }, async ({ skip }) => {
    if (obstacles.cpp) skip(obstacles.cpp);
    const { folder, paths, own } = writeProto(input);
    await generate('cpp', folder, paths);
    // One unit for all, since the time goes into gRPC's headers.
    const headers = own.map((path) => `-include ${path.replace('.proto', '.grpc.pb.h')}`).join(' ');
    await run(
      folder,
      'sh',
      '-c',
      `c++ -std=gnu++17 -fsyntax-only -I. ${headers} ${own[0].replace('.proto', '.pb.cc')}`,
    );
  });
});

test('values of random types come back unchanged from Python’s protobuf', async ({ skip }) => {
  if (obstacles.python) skip(obstacles.python);
  const input = { path: 'random.eidl', text: randomTypes.join('\n') };
  const { folder, paths } = writeProto(input);
  await generate('python', folder, paths);
  const model = modelOf(input);
  const { interfaces } = mapModel(model);
  const samples = model.declarations
    .filter(({ kind }) => kind === 'interface')
    .flatMap(({ modules: [module], methods: [echo] }, seed) => {
      const { descriptor, methods } = interfaces.get(`${module}.Echo`);
      const device = descriptor.methods.get('echo');
      const send = (args) => device.readArguments(encodeBody((writer) => device.writeArguments(writer, args)));
      const values = fc.sample(recordOf(inputsOf(echo)), { seed, numRuns: 10 });
      return values.map((args) => ({ module, codec: methods[0].args, send, sent: send(args) }));
    });
  const lines = samples.map(
    ({ module, codec, sent }) => `${module}:${Buffer.from(codec.encode(sent)).toString('hex')}`,
  );
  writeFileSync(join(folder, 'requests.txt'), lines.join('\n'));
  const script = `import importlib
for line in open("requests.txt"):
    module, text = line.split(":")
    request = importlib.import_module(f"{module}.v1.{module}_pb2").EchoRequest.FromString(bytes.fromhex(text))
    request.DiscardUnknownFields()
    print(request.SerializeToString().hex())`;
  const echoed = (await run(folder, PYTHON, '-c', script)).split('\n');
  const returned = samples.map(({ codec, send }, index) => send(codec.decode(Buffer.from(echoed[index], 'hex'))));
  expect(returned).toStrictEqual(samples.map(({ sent }) => sent));
});
