import { ESLint } from 'eslint';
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
  ['sideways', 'compiler/index.ts', "export * from '../mediator/settings.js';", 'import-x/no-restricted-paths'],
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

test.each([
  ['Date.now();', 'no-restricted-properties'],
  ['Math.random();', 'no-restricted-properties'],
  ['setTimeout(() => {});', 'no-restricted-globals'],
  ['Promise.resolve();', '@typescript-eslint/no-floating-promises'],
  ['export const size = JSON.parse("1") as number;', '@typescript-eslint/consistent-type-assertions'],
])('protocol code may not say %s', async (code, rule) => {
  expect(await rulesBrokenBy('shared/transport/carrier.ts', code)).toContain(rule);
});
