import { defineConfig } from 'vitest/config';

// Apart from `npm test`, because each install needs the npm registry and may compile SQLite.
export default defineConfig({ test: { include: ['test/install/*.test.ts'], testTimeout: 30 * 60_000 } });
