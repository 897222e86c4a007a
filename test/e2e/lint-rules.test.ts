import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { ESLint } from 'eslint';
import ts from 'typescript';
import { expect, test } from 'vitest';
import { ROOT } from '../support/paths.js';

const parserOptions = {
  // With CI set, typescript-eslint assumes that it lints once, and reads each file from disk instead of from us.
  disallowAutomaticSingleRunInference: true,
  // A project of the files named here, which spares TypeScript reading all the others and their packages.
  projectService: false,
  project: 'test/e2e/lint-rules.tsconfig.json',
};
const eslint = new ESLint({ cwd: ROOT, overrideConfig: { languageOptions: { parserOptions } } });

/** Lints `code` as though it were the text of a source file. Nothing is written. */
async function rulesBrokenBy(filePath: string, code: string) {
  const [{ messages }] = await eslint.lintText(code, { filePath });
  return messages.map(({ ruleId, message }) => ruleId ?? message);
}

test('an import may point down', async () => {
  expect(await rulesBrokenBy('shared/transport/carrier.ts', "export * from '../base/errors.js';")).toEqual([]);
});

test.each([
  ['up', 'shared/protocol/address.ts', "export * from '../transport/carrier.js';", 'import-x/no-restricted-paths'],
  ['sideways', 'compiler/index.ts', "export * from '../mediator/contracts.js';", 'import-x/no-restricted-paths'],
  [
    'up lazily',
    'shared/protocol/address.ts',
    "await import('../../tools/sim/plan.js');",
    'import-x/no-restricted-paths',
  ],
  ['in a circle', 'shared/base/errors.ts', "export { parseDuration } from './duration.js';", 'import-x/no-cycle'],
  ['from a device to gRPC', 'shared/protocol/address.ts', "export * from '@grpc/grpc-js';", 'no-restricted-imports'],
])('an import may not point %s', async (_, file, code, rule) => {
  expect(await rulesBrokenBy(file, code)).toContain(rule);
});

const typeImport = (from: string, path: string) =>
  `export type * from './${relative(dirname(from), path).replace(/\.ts$/, '.js')}';`;

test.each([
  ['mediator/contracts.ts', 'mediator/store/store.ts'],
  ['mediator/links/mesh.ts', 'mediator/routing/routes.ts'],
  ['mediator/routing/routes.ts', 'mediator/sessions/permit.ts'],
  ['mediator/routing/routes.ts', 'mediator/features/usage/usage.ts'],
  ['mediator/features/usage/usage.ts', 'mediator/features/inspect/history.ts'],
  ['mediator/features/usage/usage.ts', 'mediator/host/mediator.ts'],
  ['mediator/features/usage/usage.ts', 'shared/node/files.ts'],
  ['mediator/routing/routes.ts', 'shared/node/files.ts'],
  ['mediator/links/mesh.ts', 'shared/node/files.ts'],
  ['tools/cli/main.ts', 'mediator/features/usage/usage.ts'],
])('%s may not import even a type of %s', async (file, path) => {
  expect(await rulesBrokenBy(file, typeImport(file, path))).toContain('import-x/no-restricted-paths');
});

test.each([
  ['mediator/features/usage/usage.ts', 'mediator/routing/routes.ts'],
  ['mediator/links/sockets.ts', 'shared/node/files.ts'],
  ['tools/cli/main.ts', 'mediator/host/feature-exports.ts'],
])('%s may import %s', async (file, path) => {
  expect(await rulesBrokenBy(file, typeImport(file, path))).toEqual([]);
});

/** The first circle of imports among the files. `import-x/no-cycle` overlooks those of types. */
function circleIn(sources: Map<string, string>) {
  const cleared = new Set<string>();
  const visit = (file: string, path: string[]): string[] | undefined => {
    if (path.includes(file)) return path.slice(path.indexOf(file));
    if (cleared.has(file)) return undefined;
    for (const { fileName } of ts.preProcessFile(sources.get(file) ?? '').importedFiles) {
      const circle = visit(join(dirname(file), fileName).replace(/\.js$/, '.ts'), [...path, file]);
      if (circle !== undefined) return circle;
    }
    cleared.add(file);
  };
  return [...sources.keys()].map((file) => visit(file, [])).find(Boolean);
}

test("the mediator's files import each other in no circle, not even for types", () => {
  const files = readdirSync(join(ROOT, 'mediator'), { recursive: true }).filter((file) => file.endsWith('.ts'));
  const sources = new Map(files.map((file) => [file, readFileSync(join(ROOT, 'mediator', file), 'utf8')]));
  expect(circleIn(sources)).toBeUndefined();
  sources.set('routing/directory.ts', "import type { Routes } from './routes.js';");
  expect(circleIn(sources)).toContain('routing/directory.ts');
});

test.each([
  ['Date.now();', 'no-restricted-properties'],
  ['Math.random();', 'no-restricted-properties'],
  ['setTimeout(() => {});', 'no-restricted-globals'],
  ['Promise.resolve();', '@typescript-eslint/no-floating-promises'],
  ['export const size = JSON.parse("1") as number;', '@typescript-eslint/consistent-type-assertions'],
])('protocol code may not say %s', async (code, rule) => {
  expect(await rulesBrokenBy('shared/transport/carrier.ts', code)).toContain(rule);
});
