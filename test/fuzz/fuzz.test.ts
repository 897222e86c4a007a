import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';

test('twenty thousand random and mutated inputs break nothing', { timeout: 300_000 }, async () => {
  const script = fileURLToPath(new URL('./run.ts', import.meta.url));
  const args = ['--expose-gc', '--import', 'tsx', script, '--seed', '1', '--inputs', '20000'];
  const output = await new Promise<string>((resolve) =>
    execFile(process.execPath, args, (_error, stdout, stderr) => resolve(stdout + stderr)),
  );
  expect(Number(/^(\d+) inputs, 0 failures$/m.exec(output)?.[1]), output).toBeGreaterThanOrEqual(20_000);
});
