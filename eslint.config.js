import { builtinModules } from 'node:module';
import { readdirSync } from 'node:fs';
import js from '@eslint/js';
import { defineConfig, globalIgnores } from 'eslint/config';
import { createNodeResolver, importX } from 'eslint-plugin-import-x';
import globals from 'globals';
import tseslint from 'typescript-eslint';

/** In each list, a folder or file may import those before it, and no other of the list. */
const ORDERS = {
  shared: ['base', 'protocol', 'match', 'transport', 'node'],
  device: ['core', 'api', 'node', 'browser'],
  mediator: [
    'api-views.ts',
    'contracts.ts',
    'store',
    'links',
    'queues',
    'routing',
    'services',
    'sessions',
    'features',
    'host',
    'index.ts',
  ],
};
const SOURCE = ['shared', 'compiler', 'device', 'mediator', 'tools'];
const SIDES = ['compiler', 'device', 'mediator'];
const TOOLS = ['agent', 'sim', 'otel', 'correlate', 'forward', 'documents'];
const FEATURES = readdirSync(new URL('mediator/features', import.meta.url)).map((name) => `mediator/features/${name}`);
/** All of the mediator but its host, its admin port, and the adapters of its store and its links. */
const PORTABLE_MEDIATOR = [
  'mediator/*.ts',
  'mediator/store/{journal,store}.ts',
  'mediator/links/!(grpc-*|link-acceptor|link-tls|sockets).ts',
  'mediator/{queues,routing,services,sessions}/**',
  'mediator/features/!(admin)/**',
];

const forbid = (target, from, message) => (from.length === 0 ? [] : [{ target, from, message }]);
const layerZones = [
  ...forbid('shared', [...SIDES, 'tools'], 'shared/ imports nothing outside itself.'),
  ...SIDES.flatMap((side) =>
    forbid(side, [...SIDES.filter((other) => other !== side), 'tools'], `${side}/ imports only shared/.`),
  ),
  ...TOOLS.flatMap((tool) =>
    forbid(
      `tools/${tool}`,
      [...TOOLS.filter((other) => other !== tool), 'cli'].map((other) => `tools/${other}`),
      'Only tools/cli/ imports another tool.',
    ),
  ),
  ...FEATURES.flatMap((feature) =>
    forbid(
      feature,
      FEATURES.filter((other) => other !== feature),
      'A feature declares the interface that it needs of another, and mediator/host/ supplies it.',
    ),
  ),
  ...forbid('tools', ['mediator/features'], 'Tools reach a feature through mediator/host/ or mediator/index.ts.'),
  ...forbid(
    PORTABLE_MEDIATOR,
    ['shared/node'],
    'Only the host and the store, link and admin adapters import shared/node/.',
  ),
  ...Object.entries(ORDERS).flatMap(([top, order]) =>
    order.flatMap((folder, place) =>
      forbid(
        `${top}/${folder}`,
        order.slice(place + 1).map((later) => `${top}/${later}`),
        `In ${top}/, imports go one way: ${order.toReversed().join(' > ')}.`,
      ),
    ),
  ),
];

/** The simulator replays these folders from a seed, which works only while time and chance are handed to them. */
const PROTOCOL_FOLDERS = ['tools/correlate', 'mediator', 'device', 'shared/{transport,match,protocol}'];
const USE_INJECTED = 'Protocol logic takes time and chance from the Clock and Random that it is handed.';

const noTimerModules = { regex: '^(node:)?(timers|perf_hooks)(/|$)', message: USE_INJECTED };
const noGrpc = { regex: '^@grpc/', message: 'A device loads no gRPC. It belongs to the mediator.' };

/** These run in a browser as well. */
const PORTABLE_FOLDERS = ['shared/{base,protocol,match,transport}', 'device/{core,api}'];
const USE_PLATFORM = "The device's core needs no Node. Take this from #platform, or from the device's environment.";
const NODE_GLOBALS = ['NodeJS', ...Object.keys(globals.node).filter((name) => !(name in globals.browser))];

export default defineConfig(
  globalIgnores(['dist/', 'coverage/', '**/gen/']),
  js.configs.recommended,
  { languageOptions: { globals: globals.nodeBuiltin }, rules: { eqeqeq: 'error' } },
  { files: ['examples/dispatch/{page,view}.js'], languageOptions: { globals: globals.browser } },
  {
    files: ['**/*.{ts,tsx}'],
    extends: [tseslint.configs.recommended],
    rules: {
      '@typescript-eslint/no-unused-vars': [
        'error',
        { argsIgnorePattern: '^_', varsIgnorePattern: '^_$', ignoreRestSiblings: true },
      ],
    },
  },
  {
    files: SOURCE.map((folder) => `${folder}/**/*.{ts,tsx}`),
    extends: [tseslint.configs.recommendedTypeCheckedOnly],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    plugins: { 'import-x': importX },
    settings: {
      'import-x/extensions': ['.ts', '.tsx'],
      'import-x/parsers': { '@typescript-eslint/parser': ['.ts', '.tsx'] },
      'import-x/resolver-next': [createNodeResolver({ extensionAlias: { '.js': ['.ts', '.tsx', '.js'] } })],
    },
    rules: {
      '@typescript-eslint/consistent-type-assertions': ['error', { assertionStyle: 'never' }],
      '@typescript-eslint/no-non-null-assertion': 'error',
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      // An async method with no await still turns a throw into a rejection, which its callers rely on.
      '@typescript-eslint/require-await': 'off',
      // Passing on what was caught, or a signal's reason, is as sound in a rejection as in a throw.
      '@typescript-eslint/prefer-promise-reject-errors': ['error', { allowThrowingUnknown: true }],
      'import-x/no-cycle': ['error', { ignoreExternal: true }],
      'import-x/no-restricted-paths': ['error', { basePath: import.meta.dirname, zones: layerZones }],
    },
  },
  {
    files: PROTOCOL_FOLDERS.map((folder) => `${folder}/**/*.ts`),
    ignores: ['mediator/features/admin/console/page/**', 'device/browser/**'],
    rules: {
      'no-restricted-globals': [
        'error',
        ...['setTimeout', 'setInterval', 'setImmediate', 'performance'].map((name) => ({
          name,
          message: USE_INJECTED,
        })),
      ],
      'no-restricted-properties': [
        'error',
        ...['Date.now', 'Math.random', 'process.nextTick', 'process.hrtime', 'AbortSignal.timeout'].map((name) => {
          const [object, property] = name.split('.');
          return { object, property, message: USE_INJECTED };
        }),
      ],
      'no-restricted-syntax': [
        'error',
        { selector: 'NewExpression[callee.name="Date"][arguments.length=0]', message: USE_INJECTED },
      ],
      'no-restricted-imports': ['error', { patterns: [noTimerModules] }],
    },
  },
  {
    files: ['device/**/*.ts', 'shared/{transport,match,protocol}/**/*.ts'],
    rules: { 'no-restricted-imports': ['error', { patterns: [noTimerModules, noGrpc] }] },
  },
  { files: ['shared/{base,node}/**/*.ts'], rules: { 'no-restricted-imports': ['error', { patterns: [noGrpc] }] } },
  {
    // Not the rules that are used above, because a later block replaces a rule's options.
    files: PORTABLE_FOLDERS.map((folder) => `${folder}/**/*.ts`),
    languageOptions: { globals: Object.fromEntries(NODE_GLOBALS.map((name) => [name, 'off'])) },
    rules: {
      'no-undef': ['error', { typeof: true }],
      '@typescript-eslint/no-restricted-imports': [
        'error',
        {
          paths: builtinModules.map((name) => ({ name, message: USE_PLATFORM })),
          patterns: [{ regex: '^node:|/node/', message: USE_PLATFORM }],
        },
      ],
    },
  },
);
