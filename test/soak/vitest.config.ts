import { defineConfig } from 'vitest/config';

// The tests that `npm run test:slow` runs with a few faults, here with many and a new seed each time.
export default defineConfig({
  test: {
    include: [
      'test/soak/kills.test.ts',
      'test/soak/failover.test.ts',
      'test/maintenance/upheaval.test.ts',
      'test/e2e/lossy-roaming.test.ts',
    ],
    fileParallelism: false,
    globalSetup: ['test/support/compile-interfaces.ts'],
    expect: { poll: { timeout: 30_000 } },
    env: {
      SOAK_CALLS_PER_MOVE: process.env.SOAK_CALLS_PER_MOVE ?? '500',
      SOAK_KILLS: process.env.SOAK_KILLS ?? '200',
      SOAK_FAILOVERS: process.env.SOAK_FAILOVERS ?? '3',
      SOAK_UPHEAVALS: process.env.SOAK_UPHEAVALS ?? '200',
      SOAK_SEED: process.env.SOAK_SEED ?? String(Math.floor(Math.random() * 1e9)),
    },
  },
});
