import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { create, type DescField, type DescMessage, fromBinary, ScalarType, toBinary } from '@bufbuild/protobuf';
import { build } from 'esbuild';
import fc from 'fast-check';
import * as vite from 'vite';
import { expect, test } from 'vitest';
import * as onNode from '../../device/index.js';
import * as pdus from '../../shared/protocol/gen/pdu_pb.js';
import * as records from '../../shared/protocol/gen/records_pb.js';
import { isForDevices, leanProtobuf } from '../../tools/scripts/lean-protobuf.js';
import { ROOT } from '../support/paths.js';
import { scratchFolder } from '../support/scratch.js';
import { pageOf, project } from './site.js';

const MOST_BYTES = 150_000;
const EVERYTHING = `import * as broker from 'esperanto-broker'; globalThis.broker = broker;`;

const gzippedIn = (folder: string) =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .reduce((sum, { parentPath, name }) => sum + gzipSync(readFileSync(join(parentPath, name))).length, 0);

test('with every export, all that esbuild or Vite writes is at most 150 KB gzipped', async ({ annotate }) => {
  const root = project({ 'index.html': pageOf('page.js'), 'page.js': EVERYTHING });
  const options = { bundle: true, minify: true, splitting: true, format: 'esm', outdir: 'out' } as const;
  await build({ absWorkingDir: root, entryPoints: ['page.js'], ...options });
  await vite.build({ root, configFile: false, logLevel: 'error' });
  const sizes = [gzippedIn(join(root, 'out')), gzippedIn(join(root, 'dist'))];
  await annotate(`esbuild ${sizes[0]} bytes, Vite ${sizes[1]} bytes`);
  expect(Math.max(...sizes)).toBeLessThanOrEqual(MOST_BYTES);
});

test('the build has the same exports as on Node, and loads where there is no page, as on a server that renders one', async () => {
  expect(Object.keys(await import('../../dist/bundle/browser.js'))).toEqual(Object.keys(onNode).sort());
});

test.for(['DOM', 'WebWorker'])("its types and generated code need only the library %s, and not Node's", (library) => {
  const compilerOptions = { strict: true, noEmit: true, module: 'esnext', moduleResolution: 'bundler', types: [] };
  const files = {
    'tsconfig.json': JSON.stringify({ compilerOptions: { ...compilerOptions, lib: ['ES2022', library] } }),
    'page.ts': `import { connect } from 'esperanto-broker'; import { Dispatch } from './gen/warehouse.js';
      const tablet = await connect({ mediators: [], credentials: ({ signal }) => fetch('/', { signal }).then(String) });
      await tablet.sendFile('hub@north/photos', new File([], 'dent.jpg'));
      // @ts-expect-error The types are real, so a string is no count.
      await tablet.stub(Dispatch, 'hub@north/dispatch').reserve({ sku: 'bolt', count: 'two' });
      await tablet[Symbol.asyncDispose]();
      // @ts-expect-error Nothing has brought in Node's.
      Buffer.alloc(1);`,
  };
  const tsc = [join(ROOT, 'node_modules/typescript/bin/tsc')];
  const cwd = project(files, { target: 'ts' });
  expect(() => execFileSync(process.execPath, tsc, { cwd, stdio: ['ignore', 2, 2] })).not.toThrow();
});

const SCALARS = {
  [ScalarType.DOUBLE]: fc.double(),
  [ScalarType.FLOAT]: fc.float(),
  [ScalarType.UINT32]: fc.nat(2 ** 32 - 1),
  [ScalarType.UINT64]: fc.maxSafeNat().map(BigInt),
  [ScalarType.BOOL]: fc.boolean(),
  [ScalarType.STRING]: fc.string({ unit: 'grapheme', maxLength: 200, size: 'medium' }),
  [ScalarType.BYTES]: fc.uint8Array(),
};

function anyValue({ message, scalar, fieldKind }: DescField, depth: number) {
  const one = message ? anyInit(message, depth + 1) : scalar ? SCALARS[scalar] : fc.nat(9);
  return fieldKind === 'list' ? fc.array(one, { maxLength: 3 }) : one;
}

function anyInit({ members }: DescMessage, depth = 0) {
  if (depth > 3) return fc.constant({});
  const anyCase = (field: DescField) =>
    fc.record({ case: fc.constant(field.localName), value: anyValue(field, depth) });
  const entries = members.map((member) => [
    member.localName,
    fc.option(
      member.kind === 'oneof' ? fc.oneof(...member.fields.filter(isForDevices).map(anyCase)) : anyValue(member, depth),
      {
        nil: undefined,
      },
    ),
  ]);
  return fc.record(Object.fromEntries(entries), { requiredKeys: [] });
}

test("the build's own codec makes, writes and reads every message as Protobuf-ES does", async () => {
  const outfile = join(scratchFolder(), 'lean.mjs');
  const modules = ['device/browser/protobuf', 'shared/protocol/gen/pdu_pb', 'shared/protocol/gen/records_pb'];
  const stdin = { contents: modules.map((path) => `export * from './${path}.js';`).join(''), resolveDir: ROOT };
  const tsconfig = 'device/browser/tsconfig.json';
  const alias = { 'sodium-universal': './shared/base/portable-sodium.ts' };
  await build({
    stdin,
    outfile,
    tsconfig,
    alias,
    bundle: true,
    format: 'esm',
    plugins: [leanProtobuf],
    logLevel: 'error',
  });
  const lean = await import(outfile);
  const used = readFileSync(join(ROOT, 'dist/bundle/browser.js'), 'utf8');
  const schemas = Object.entries({ ...pdus, ...records }).filter(
    ([, { kind, typeName }]) => kind === 'message' && used.includes(`"${typeName}"`),
  );
  expect(schemas.length).toBeGreaterThan(50);

  // Field 1000, as a varint.
  const unknown = [0xc0, 0x3e, 7];
  for (const [name, schema] of schemas) {
    const agrees = fc.property(anyInit(schema), anyInit(schema), (init, later) => {
      const bytes = toBinary(schema, create(schema, init));
      expect(lean.create(lean[name], init)).toStrictEqual(create(schema, init));
      // Either may write a list of numbers packed, and both must read both.
      expect(toBinary(schema, fromBinary(schema, lean.toBinary(lean[name], lean.create(lean[name], init))))).toEqual(
        bytes,
      );
      const merged = Uint8Array.from([...bytes, ...unknown, ...toBinary(schema, create(schema, later))]);
      expect(lean.fromBinary(lean[name], merged)).toStrictEqual(
        fromBinary(schema, merged, { readUnknownFields: false }),
      );
    });
    fc.assert(agrees, { seed: 1, numRuns: name === 'ControlSchema' ? 400 : 25 });
  }
  expect(() => lean.fromBinary(lean.ControlSchema, Uint8Array.of(10, 5, 1))).toThrow('cut short');
});
