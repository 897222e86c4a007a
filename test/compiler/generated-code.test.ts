import { copyFileSync, readFileSync, rmSync } from 'node:fs';
import { posix } from 'node:path';
import { fileURLToPath } from 'node:url';
import fc from 'fast-check';
import ts from 'typescript';
import { beforeAll, describe, expect, test } from 'vitest';
import { compile, writeOutputs, type Output } from '../../src/compiler/index.js';
import { ByteWriter } from '../../src/platform/bytes.js';

const here = (path: string) => fileURLToPath(new URL(path, import.meta.url));
const SOURCES = ['warehouse.eidl', 'awkward.eidl', '../../idl/my-service.eidl', '../../idl/measure.eidl'].map(here);
const TARGETS = ['ts', 'js'] as const;
const typed: string[] = [];

function generate(text: string, path = 'a.eidl'): readonly Output[] {
  const { outputs, diagnostics } = compile([{ path, text }]);
  expect(diagnostics).toEqual([]);
  return outputs;
}

beforeAll(() => {
  rmSync(here('gen'), { recursive: true, force: true });
  for (const target of TARGETS) {
    const { outputs, diagnostics } = compile(SOURCES, { target });
    expect(diagnostics).toEqual([]);
    writeOutputs(outputs, here(`gen/${target}`));
    copyFileSync(here('usage.ts.txt'), here(`gen/${target}/usage.ts`));
    const paths = ['usage.ts', ...outputs.map(({ path }) => path).filter((path) => path.endsWith('.ts'))];
    typed.push(...paths.map((path) => here(`gen/${target}/${path}`)));
  }
});

test('both targets pass the strictest type check, which catches a wrong argument or a missing handler', () => {
  const program = ts.createProgram(typed, {
    target: ts.ScriptTarget.ES2023,
    module: ts.ModuleKind.NodeNext,
    lib: ['lib.es2023.d.ts'],
    types: ['node'],
    paths: { 'esperanto-broker': [here('../../src/index.ts')] },
    strict: true,
    verbatimModuleSyntax: true,
    erasableSyntaxOnly: true,
    noUnusedLocals: true,
    noUnusedParameters: true,
    noImplicitOverride: true,
    noEmit: true,
  });
  const complaints = typed.flatMap((path) => {
    const file = program.getSourceFile(path);
    return [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)].map(
      ({ messageText }) => `${path}: ${ts.flattenDiagnosticMessageText(messageText, '\n')}`,
    );
  });
  expect(complaints).toEqual([]);
});

describe.each(TARGETS)('the %s target', (target) => {
  const load = (name: string) => import(/* @vite-ignore */ here(`gen/${target}/${name}.${target}`));

  function written(write: (writer: ByteWriter) => void): Uint8Array {
    const writer = new ByteWriter();
    write(writer);
    return writer.finish();
  }

  test("describes the paper's MyService in its four styles", async () => {
    const { MyService } = await load('my-service');
    const styles = [...MyService.methods.values()].map(({ name, kind }) => `${kind} ${name}`);
    expect(styles).toEqual(['oneway fooA', 'reqres fooB', 'solres fooC', 'notify fooD']);
    const fooB = MyService.methods.get('fooB');
    const result = { returnValue: 1, result: 2 };
    expect(fooB.readResult(written((writer) => fooB.writeResult(writer, result)))).toEqual(result);
  });

  test('carries an inout parameter both ways, and checks it', async () => {
    const shorten = (await load('warehouse')).Dispatch.methods.get('shorten');
    const value = { route: [{ x: 1.5, y: 2 }] };
    expect(shorten.kind).toBe('reqres');
    expect(shorten.readArguments(written((writer) => shorten.writeArguments(writer, value)))).toEqual(value);
    expect(shorten.readResult(written((writer) => shorten.writeResult(writer, value)))).toEqual(value);
    expect(() => written((writer) => shorten.writeArguments(writer, { route: [{ x: 1 }] }))).toThrow('route[0].y');
  });

  test('brings an exception back as its class', async () => {
    const { Dispatch, OutOfStock } = await load('warehouse');
    const reserve = Dispatch.methods.get('reserve');
    const body = written((writer) => reserve.writeException(writer, new OutOfStock({ sku: 'bolt' })));
    const caught = reserve.readException('warehouse.OutOfStock', body);
    expect(caught).toBeInstanceOf(OutOfStock);
    expect(caught.sku).toBe('bolt');
  });

  test('exports names that JavaScript or the runtime also uses as they were written', async () => {
    const names = await load('names');
    const method = names.Call.methods.get('new');
    const args = {
      args: { then: 1, constructor: 'c', class: true, in: 2 },
      options: { bytes: Uint8Array.of(7) },
      call: 3,
    };
    expect(method.readArguments(written((writer) => method.writeArguments(writer, args)))).toEqual(args);
    const fields = { message: 'm', name: 'n', code: 4, cause: 5 };
    expect(new names.DeclaredException(fields)).toMatchObject(fields);
    expect(new names.Object()).toBeInstanceOf(Error);
    expect(new names.fields({ type: 6 }).type).toBe(6);
    expect(names.Call_Busy.type.name).toBe('names.Call.Busy');
    expect((await load('other')).class.name).toBe('other.class');
  });

  test('loads modules that use each other', async () => {
    expect(Object.keys(await load('fleet/robots')).sort()).toEqual(['Crew', 'Robot']);
    const fleet = await load('fleet');
    expect(Object.keys(fleet).sort()).toEqual(['Id', 'Roster', 'Team']);
    const crewOf = fleet.Roster.methods.get('crewOf');
    const crew = { members: [{ id: { value: 7 } }] };
    expect(crewOf.readResult(written((writer) => crewOf.writeResult(writer, crew)))).toEqual(crew);
  });

  test('keeps a comment from becoming code', async () => {
    expect(Object.keys(await load('awkward'))).toEqual(['Commented']);
  });
});

test('however modules refer to each other, the files never import in a circle', () => {
  const struct = fc.tuple(fc.constantFrom('a', 'b', 'c', 'd'), fc.array(fc.nat(), { maxLength: 2 }));
  const property = fc.property(fc.array(struct, { minLength: 2, maxLength: 20, size: 'max' }), (structs) => {
    const text = structs.map(([module, uses], index) => {
      const fields = index === 0 ? [] : uses.map((use, n) => `${structs[use % index]?.[0]}::S${use % index} f${n};`);
      return `module ${module} { struct S${index} { ${fields.join(' ')} }; };`;
    });
    const waiting = new Set(generate(text.join('\n')));
    const loaded = new Set<string>();
    const loadable = ({ text }: Output) =>
      [...text.matchAll(/from '(\..*)\.js'/g)].every(([, to]) => loaded.has(posix.normalize(`${to}.ts`)));
    for (let next; (next = [...waiting].find(loadable)); waiting.delete(next)) loaded.add(next.path);
    expect([...waiting]).toEqual([]);
  });
  fc.assert(property, { seed: 2, numRuns: 200 });
});

test('a module is a file, and what stands outside modules is named after its source', () => {
  const text = 'struct T {}; module a { struct U {}; module b { typedef T V; }; };';
  const outputs = generate(text, 'idl/my #1.d.eidl');
  expect(outputs.map(({ path }) => path)).toEqual(['my _1_d.ts', 'a.ts', 'a/b.ts']);
  expect(outputs[2]?.text).toContain("import { T } from '../my _1_d.js';");
});

test('a name is looked up from the innermost scope outwards', () => {
  const [, inner] = generate('typedef long T; module m { typedef T T; typedef string U; struct S { T a; ::T b; }; };');
  expect(inner?.text).toContain("import { T as $T } from './a.js';");
  expect(inner?.text).toContain('export type T = $T;');
  expect(inner?.text).toContain('a: T;\n  b: $T;');
});

test('doc comments land on what they describe, and other comments are dropped', () => {
  const [output] = generate(`
    /**
     * Two lines
     * of text.
     */
    struct S {
      long a; /// After a.
      /// Before b.
      long b; // private
      /***** banner *****/
      long c; /**< After c. */
    };
    enum E { X, ///< After X.
             Y };
    interface I { void f(/** Inside. */ in long p); };`);
  const text = output?.text.replace(/\s+/g, ' ');
  expect(text).toContain('/** * Two lines * of text. */ export interface S');
  expect(text).toContain('/** After a. */ a: number; /** Before b. */ b: number; /** After c. */ c: number;');
  expect(text).toContain("/** After X. */ | 'X' | 'Y'");
  expect(text).toContain('/** Inside. */ p: number');
  expect(text).not.toMatch(/private|banner/);
});

test('the output does not depend on where the source lies or how its lines end', () => {
  const text = readFileSync(here('warehouse.eidl'), 'utf8');
  expect(generate(`\uFEFF${text.replaceAll('\n', '\r\n')}`, '/elsewhere/a.eidl')).toEqual(generate(text));
});

test('the examples in the manual compile', () => {
  const examples = [...readFileSync(here('../../docs/idl.md'), 'utf8').matchAll(/```idl\n([^]*?)```/g)];
  expect(examples).not.toEqual([]);
  for (const [, text = ''] of examples) expect(generate(text)).not.toEqual([]);
});
