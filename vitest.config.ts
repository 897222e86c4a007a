import { existsSync, readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { dirname, join, relative, resolve, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { defineConfig, type Plugin } from 'vitest/config';

const root = fileURLToPath(new URL('.', import.meta.url));
const readJson = (name: string) => JSON.parse(readFileSync(join(root, name), 'utf8'));
const { exports } = readJson('package.json');
const { include: sourceFolders } = readJson('tsconfig.json');

/** What needs database servers, a browser, network namespaces, many processes or a long run. */
const SLOW = [
  'test/{e2e,soak,failover,fuzz,operations}/**/*.test.ts',
  'test/*/{command,programs}.test.ts',
  'test/agent/*.test.ts',
  'test/compiler/generated-{code,names}.test.ts',
  'test/disk/{damage,full-disk}.test.ts',
  'test/field/load.test.ts',
  'test/files/{resuming,sending}.test.ts',
  'test/maintenance/rolling-restart.test.ts',
  'test/realm/{admin-token,admission,links,reload,short-lived}.test.ts',
  'test/sim/{apps,live,report,runs}.test.ts',
  'test/store/{postgres-*,sqlite-store}.test.ts',
  'test/sweep/{invariants,sweep}.test.ts',
  'test/transport/urgent-calls.test.ts',
  'test/qos/watch.test.ts',
  'test/usage/export.test.ts',
  'test/web/!(urls).test.ts',
];

/** What has real sockets or real ciphers. It runs a second time as it does where `koffi` is of no use. */
const WITHOUT_FFI = [
  'test/transport/{flood,identity,large-packets,offload,sockets,udp,websocket}.test.ts',
  'test/e2e/{lossy-roaming,namespaces,several-addresses}.test.ts',
];

/** Tests name the source and run its build, which Node loads by itself: Vitest's own loader slows every call. */
const built: Plugin = {
  name: 'built',
  enforce: 'pre',
  resolveId(name, importer = '') {
    // Generated code imports the package by name, and must share its classes with the modules under test.
    const [isPackage, entry = ''] = /^esperanto-broker(\/\w+)?$/.exec(name) ?? [];
    if (isPackage) return join(root, exports[`.${entry}`].types.replace(/\.d\.ts$/, '.js'));
    if (!name.startsWith('.')) return undefined;
    const path = relative(root, resolve(dirname(importer), name));
    const isSource = sourceFolders.includes(path.split(sep)[0]) && !existsSync(join(root, path));
    return isSource ? join(root, 'dist', path) : undefined;
  },
};

export default defineConfig({
  plugins: [built],
  test: {
    server: { deps: { external: [/\/dist\//] } },
    // Node parses these at every start of a process, and no test needs them.
    env: { NODE_EXTRA_CA_CERTS: '' },
    // Generous, because a timeout is here to end a hang and not to judge speed on a busy machine.
    testTimeout: 60_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 30_000 } },
    // Many tests wait on real sockets and processes, so even two cores are best shared by three.
    maxWorkers: Math.max(3, availableParallelism() - 1),
    // A worker keeps its modules, and their optimised code, from one file to the next. So tests undo what they change.
    isolate: false,
    // No test runs for long enough to earn back what V8 spends on inlining.
    execArgv: ['--no-turbo-inlining'],
    restoreMocks: true,
    unstubEnvs: true,
    projects: [
      {
        extends: true,
        test: { name: 'fast', include: ['test/**/*.test.ts'], exclude: [...SLOW, 'test/install/**'] },
      },
      {
        extends: true,
        test: { name: 'slow', include: SLOW, globalSetup: ['test/support/compile-interfaces.ts'] },
      },
      {
        extends: true,
        test: { name: 'without-ffi', include: WITHOUT_FFI, env: { ESPERANTO_NO_FFI: '1' } },
      },
    ],
  },
});
