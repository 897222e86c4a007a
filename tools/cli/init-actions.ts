import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, relative, resolve, sep } from 'node:path';
import { z } from 'zod';
import { compile, type Target, writeOutputs } from '../../compiler/index.js';
import { EsperantoError, invalid, messageOf, quote } from '../../shared/base/errors.js';
import { decodeText, packagePath, packageVersion } from '../../shared/node/files.js';

const PACKAGE = 'esperanto-broker';
const PACKAGE_FOLDER = packagePath('.');
const COMPILE = 'esperanto compile fleet.eidl --out gen --target';
const COMMON_SCRIPTS = {
  mediator: 'esperanto mediator --domain north --data data/north',
  server: 'node run.js server.js hub@north',
};

/** What the van is written in. Each has a folder in tools/starter/. */
export type Language = 'javascript' | 'python';

interface Template {
  readonly scripts: Readonly<Record<string, string>>;
  readonly targets: readonly Target[];
  /** Its .gitignore is no file of the template, because npm leaves those of this name out of a package. */
  readonly ignored: readonly string[];
  /** What must be installed besides the package. */
  readonly setUp: readonly string[];
  /** What `npm start` does. */
  readonly purpose: string;
}

const TEMPLATES: Readonly<Record<Language, Template>> = {
  javascript: {
    scripts: {
      compile: `${COMPILE} js`,
      start: 'npm run -s compile && esperanto sim scenario.yaml --report report.html',
      ...COMMON_SCRIPTS,
      device: 'node run.js device.js van-1@north',
    },
    targets: ['js'],
    ignored: ['report.html'],
    setUp: [],
    purpose: 'simulate the fleet and write report.html',
  },
  python: {
    scripts: {
      compile: `${COMPILE} js && ${COMPILE} proto && python3 generate.py`,
      start: 'npm run -s compile && node start.js',
      ...COMMON_SCRIPTS,
      agent:
        'esperanto agent --idl fleet.eidl --id van-1@north --mediator 127.0.0.1:7400 --state data/van-1.db ' +
        '--listen unix:data/agent.sock --listen-to hub@north/depot=Depot@unix:data/van.sock',
      van: 'python3 van.py',
    },
    targets: ['js', 'proto'],
    ignored: ['.venv/', '__pycache__/'],
    setUp: ['python3 -m venv .venv && . .venv/bin/activate && pip install -r requirements.txt'],
    purpose: 'run the depot, the van and its agent',
  },
};

const TEXTS = z.record(z.string(), z.string()).optional();
const MANIFEST = z.looseObject({ scripts: TEXTS, dependencies: TEXTS, devDependencies: TEXTS });

/** The starter's package.json. One that the folder already has keeps its own scripts and dependencies. */
function starterManifest(folder: string, template: Template): string {
  const { scripts, dependencies, ...rest } = readManifest(folder);
  const isListed = rest.devDependencies?.[PACKAGE] !== undefined;
  const manifest = {
    private: true,
    ...rest,
    type: 'module',
    scripts: { ...template.scripts, ...scripts },
    dependencies: { ...(isListed ? {} : { [PACKAGE]: sourceOfPackage(folder) }), ...dependencies },
  };
  return `${JSON.stringify(manifest, undefined, 2)}\n`;
}

/** Whether a program in the folder can import the package already. */
function isInstalledFor(folder: string): boolean {
  const parent = dirname(folder);
  return existsSync(join(folder, 'node_modules', PACKAGE)) || (parent !== folder && isInstalledFor(parent));
}

function readManifest(folder: string): z.infer<typeof MANIFEST> {
  const path = join(folder, 'package.json');
  if (!existsSync(path)) return {};
  try {
    return MANIFEST.parse(JSON.parse(decodeText(readFileSync(path), path)));
  } catch (error) {
    if (error instanceof EsperantoError) throw error;
    const cause = error instanceof z.ZodError ? 'it is not the manifest of a package' : messageOf(error);
    throw invalid(`Cannot read ${path}: ${cause}. Mend it, or name a new folder.`);
  }
}

/** Wherever this copy came from, so that the starter gets the same code and not a namesake from a registry. */
function sourceOfPackage(folder: string): string {
  const fromFolder = (path: string): string => `file:${relative(folder, path).replaceAll(sep, '/')}`;
  if (basename(dirname(PACKAGE_FOLDER)) !== 'node_modules') return fromFolder(PACKAGE_FOLDER);
  const host = dirname(dirname(PACKAGE_FOLDER));
  const { dependencies, devDependencies } = readManifest(host);
  const source = dependencies?.[PACKAGE] ?? devDependencies?.[PACKAGE] ?? `^${packageVersion()}`;
  return source.startsWith('file:') ? fromFolder(resolve(host, source.slice('file:'.length))) : source;
}

/** What npm, git and file managers leave in a folder that is otherwise empty. */
const HARMLESS = /^(?:\..*|package(?:-lock)?\.json|node_modules|LICENSE.*|.*\.tgz|desktop\.ini)$/;
const IGNORED = ['node_modules/', 'gen/', 'data/'];

export interface Starter {
  readonly files: readonly string[];
  /** The commands that run it. */
  readonly next: readonly string[];
  /** What they do. */
  readonly purpose: string;
}

/** Overwrites nothing of the user's, and only adds to a package.json. */
export function writeStarter(name: string, language: Language = 'javascript'): Starter {
  if (name.trim() === '') throw invalid('The folder has no name. Give one, or "." for the current folder.');
  const folder = resolve(name);
  try {
    const { setUp, purpose } = TEMPLATES[language];
    return { files: fill(folder, language), next: nextCommands(folder, setUp), purpose };
  } catch (error) {
    if (!(error instanceof Error && 'syscall' in error)) throw error;
    throw invalid(`Cannot write the starter in ${quote(name)}: ${messageOf(error)}. Name another folder.`);
  }
}

function fill(folder: string, language: Language): string[] {
  const template = TEMPLATES[language];
  const sources = ['common', language].map((part) => packagePath(`tools/starter/${part}`));
  const obstacle = existsSync(folder) ? readdirSync(folder).find((entry) => !HARMLESS.test(entry)) : undefined;
  if (obstacle !== undefined) {
    throw new EsperantoError('already_exists', `${folder} already holds ${quote(obstacle)}. Name a new folder.`);
  }
  const manifest = starterManifest(folder, template);
  const needsGitignore = !existsSync(join(folder, '.gitignore'));
  mkdirSync(folder, { recursive: true });
  for (const source of sources) cpSync(source, folder, { recursive: true });
  writeFileSync(join(folder, 'package.json'), manifest);
  if (needsGitignore) writeFileSync(join(folder, '.gitignore'), `${[...IGNORED, ...template.ignored].join('\n')}\n`);
  const outputs = template.targets.flatMap((target) => compile([join(folder, 'fleet.eidl')], { target }).outputs);
  writeOutputs(outputs, join(folder, 'gen'));
  const copied = sources.flatMap((source) => readdirSync(source)).sort();
  return [...copied, 'gen/', 'package.json', ...(needsGitignore ? ['.gitignore'] : [])];
}

function nextCommands(folder: string, setUp: readonly string[]): string[] {
  const path = relative('.', folder);
  const forShell = /^\w[\w./-]*$/.test(path) ? path : `'${folder.replaceAll("'", "'\\''")}'`;
  return [
    ...(path === '' ? [] : [`cd ${forShell}`]),
    ...(isInstalledFor(folder) ? [] : ['npm install']),
    ...setUp,
    'npm start',
  ];
}
