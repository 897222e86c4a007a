// The stock programs that read what `--target proto` writes.
import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { compile, type Input, writeOutputs } from '../../compiler/index.js';
import { ROOT } from '../support/paths.js';
import { startProgram } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';

export const BUF = join(ROOT, 'node_modules/.bin/buf');

const works = (program: string, ...args: string[]) => spawnSync(program, args).status === 0;

function obstacle(isMet: boolean, what: string, packages: string) {
  if (!isMet) console.warn(`Skipping the tests that need ${what}. On Debian, install ${packages}.`);
  return !isMet;
}

/** Debian's packages are for its own Python, which need not be the first on the path. */
export const PYTHON = ['python3', '/usr/bin/python3'].find((python) =>
  works(python, '-c', 'import grpc, google.protobuf'),
);
export const lacksProtoc = () =>
  obstacle(works('protoc', '--version'), 'protoc', 'protobuf-compiler and libprotobuf-dev');
export const lacksPython = () =>
  obstacle(
    PYTHON !== undefined && works('sh', '-c', 'command -v protoc && command -v grpc_python_plugin'),
    'gRPC for Python',
    'python3-grpcio, python3-protobuf and protobuf-compiler-grpc',
  );
export const lacksCpp = () =>
  obstacle(
    works('sh', '-c', 'command -v make && command -v c++ && command -v grpc_cpp_plugin && pkg-config grpc++ protobuf'),
    'gRPC for C++',
    'g++, make, pkg-config, libgrpc++-dev and protobuf-compiler-grpc',
  );

/** Runs a program that must succeed and complain of nothing, and gives what it printed. */
export async function run(folder: string, program: string, ...args: string[]) {
  const { code, stdout, stderr } = await startProgram(program, args, folder).exited;
  expect({ code, stderr, stdout: code === 0 ? '' : stdout }).toEqual({ code: 0, stderr: '', stdout: '' });
  return stdout;
}

/** Compiles into a new folder that is a buf module. `own` lacks the broker's files. */
export function writeProto(input: Input) {
  const folder = scratchFolder();
  const { outputs, diagnostics } = compile([input], { target: 'proto' });
  expect(diagnostics.filter(({ severity }) => severity === 'error')).toEqual([]);
  writeOutputs(outputs, folder);
  writeFileSync(join(folder, 'buf.yaml'), 'version: v2\nlint:\n  use: [STANDARD]\n');
  const paths = outputs.map(({ path }) => path);
  return { folder, paths, own: paths.filter((path) => !path.startsWith('esperanto/')) };
}

/** Has protoc write messages and stubs beside the `.proto` files. */
export function generate(language: 'python' | 'cpp', folder: string, paths: string[]) {
  const plugin = `--plugin=protoc-gen-grpc="$(command -v grpc_${language}_plugin)"`;
  return run(folder, 'sh', '-c', `protoc --${language}_out=. --grpc_out=. ${plugin} ${paths.join(' ')}`);
}
