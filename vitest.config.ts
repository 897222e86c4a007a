import { availableParallelism } from 'node:os';
import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const src = fileURLToPath(new URL('./src/', import.meta.url));

export default defineConfig({
  resolve: {
    // Generated code imports the package by name, and must share its classes with the source under test.
    alias: [
      { find: /^esperanto-broker$/, replacement: `${src}index.ts` },
      { find: /^esperanto-broker\/(\w+)$/, replacement: `${src}$1/index.ts` },
    ],
  },
  test: {
    // Generous, because a timeout is here to end a hang and not to judge speed on a busy machine.
    testTimeout: 60_000,
    hookTimeout: 60_000,
    // Many tests wait on real sockets and processes, so even two cores are best shared by three.
    maxWorkers: Math.max(3, availableParallelism() - 1),
    projects: [
      {
        extends: true,
        test: {
          name: 'source',
          include: ['test/**/*.test.ts'],
          exclude: ['test/e2e/**', 'test/soak/**', 'test/install/**'],
        },
      },
      {
        extends: true,
        test: {
          name: 'e2e',
          include: ['test/{e2e,soak}/**/*.test.ts'],
          globalSetup: ['test/support/compile-interfaces.ts'],
          expect: { poll: { timeout: 30_000 } },
        },
      },
    ],
  },
});
