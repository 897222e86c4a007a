// The stock programs that read what `--target proto` writes.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { compile, type Input, writeOutputs } from '../../compiler/index.js';
import { findPython, protocCommand } from '../support/grpc-tools.js';
import { ROOT } from '../support/paths.js';
import { startProgram } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';

export const BUF = join(ROOT, 'node_modules/.bin/buf');

export const PYTHON = findPython();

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
  return run(folder, 'sh', '-c', protocCommand(language, paths));
}
