import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { compile, formatDiagnostic } from '../../compiler/index.js';

// For a long search: FUZZ_RUNS=200000 FUZZ_SEED=2 npx vitest run test/compiler/fuzz.test.ts --testTimeout 0
const settings = { seed: Number(process.env.FUZZ_SEED ?? 1), numRuns: Number(process.env.FUZZ_RUNS ?? 300) };

const sample = readFileSync(new URL('everything.idl', import.meta.url), 'utf8');
const pieces = sample.match(/\w+|\s+|[^]/g) ?? [];
const awkward = [
  '\n#include "a.idl"\n',
  '\n#if ',
  '\n#define ',
  '\\\n',
  '/*',
  '>>',
  '##',
  '-',
  '0',
  '1e308',
  '__proto__',
];
const piece = fc.oneof(fc.constantFrom(...pieces), fc.constantFrom(...awkward), fc.string({ unit: 'binary' }));

function compilesOrExplains(text: string): void {
  const { ok, outputs, diagnostics } = compile([{ path: 'a.idl', text }]);
  const errors = diagnostics.filter(({ severity }) => severity === 'error');
  expect(ok).toBe(errors.length === 0);
  if (ok) expect(compile([{ path: 'a.idl', text }], { target: 'proto' }).ok).toBe(true);
  if (ok) return;
  expect(outputs).toEqual([]);
  expect(diagnostics.map(formatDiagnostic).join('\n')).toMatch(/^a\.idl:\d+:\d+: error .*\n.*\n.*\^$/m);
}

test('the sample that is mangled below compiles', () => {
  const { diagnostics } = compile([{ path: 'a.idl', text: sample }]);
  expect(diagnostics.filter(({ severity }) => severity === 'error')).toEqual([]);
});

test('a file with pieces added and removed compiles or gets a located error', () => {
  const edits = fc.array(fc.tuple(fc.nat(pieces.length), fc.nat(4), piece), { minLength: 1, maxLength: 4 });
  const mangled = edits.map((all) => all.reduce((text, edit) => text.toSpliced(...edit), pieces).join(''));
  fc.assert(fc.property(mangled, compilesOrExplains), settings);
});

// These mostly still parse, and so reach the checker and the emitter.
test('so does one with names and numbers swapped', () => {
  const isValue = (text: string) => /^(?:[A-Z]|\d|double|long|any|char|boolean)/.test(text);
  const places = pieces.flatMap((text, index) => (isValue(text) ? [index] : []));
  const values = [...new Set(pieces.filter(isValue)), '-1', '4294967296', '1.5d', '"s"', 'Object', 'then', 'depot'];
  const swaps = fc.array(fc.tuple(fc.constantFrom(...places), fc.constantFrom(...values)), {
    minLength: 1,
    maxLength: 2,
  });
  const swapped = swaps.map((all) => all.reduce((text, swap) => text.with(...swap), pieces).join(''));
  fc.assert(fc.property(swapped, compilesOrExplains), settings);
});

test('so does a soup of tokens', () => {
  const soup = fc.array(piece, { maxLength: 60, size: 'max' }).map((all) => all.join(' '));
  fc.assert(fc.property(soup, compilesOrExplains), settings);
});
