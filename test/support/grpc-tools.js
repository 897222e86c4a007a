// Finds gRPC for Python and for C++, for the tests and the benchmark.
import { spawnSync } from 'node:child_process';

const works = (program, ...args) => spawnSync(program, args).status === 0;
const has = (...programs) => works('sh', '-c', programs.map((program) => `command -v ${program}`).join(' && '));

/** Debian's packages are for its own Python, which need not be the first on the path. */
export const findPython = () =>
  ['python3', '/usr/bin/python3'].find((python) => works(python, '-c', 'import grpc, google.protobuf'));

const NEEDS = {
  protoc: { isMet: () => has('protoc'), packages: 'protobuf-compiler and libprotobuf-dev' },
  python: {
    isMet: () => has('make', 'protoc', 'grpc_python_plugin') && findPython() !== undefined,
    packages: 'make, python3-grpcio, python3-protobuf, protobuf-compiler-grpc and libprotobuf-dev',
  },
  cpp: {
    isMet: () => has('make', 'c++', 'protoc', 'grpc_cpp_plugin') && works('pkg-config', 'grpc++', 'protobuf'),
    packages: 'make, g++, pkg-config, libgrpc++-dev and protobuf-compiler-grpc',
  },
};

/** Why `protoc`, `python` or `cpp` cannot be used here, or undefined. */
export function grpcObstacle(need) {
  const { isMet, packages } = NEEDS[need];
  return isMet() ? undefined : `gRPC's tools are missing. On Debian, install ${packages}.`;
}

/** A shell command that writes messages and stubs beside the `.proto` files. */
export function protocCommand(language, paths) {
  const plugin = `--plugin=protoc-gen-grpc="$(command -v grpc_${language}_plugin)"`;
  return `protoc --${language}_out=. --grpc_out=. ${plugin} ${paths.join(' ')}`;
}
