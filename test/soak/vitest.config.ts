import { defineConfig } from 'vitest/config';

// The test that `npm test` runs with a few kills, here with many and a new seed each time.
export default defineConfig({
  test: {
    include: ['test/soak/kills.test.ts'],
    globalSetup: ['test/support/compile-interfaces.ts'],
    env: {
      SOAK_KILLS: process.env.SOAK_KILLS ?? '200',
      SOAK_SEED: process.env.SOAK_SEED ?? String(Math.floor(Math.random() * 1e9)),
    },
  },
});
