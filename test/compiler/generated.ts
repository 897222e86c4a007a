import { copyFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import ts from 'typescript';
import { expect, onTestFinished } from 'vitest';
import { compile, formatDiagnostic, writeOutputs, type Input } from '../../compiler/index.js';
import { startMediator } from '../../mediator/index.js';
import { connectDevice } from '../support/devices.js';
import { scratchFolder } from '../support/scratch.js';

export const here = (path: string) => fileURLToPath(new URL(path, import.meta.url));
export const TARGETS = ['ts', 'js'] as const;

/** Compiles to both targets under `gen/<folder>`, beside programs that use the result. Returns the typed files. */
export function generateBoth(folder: string, sources: readonly Input[], programs: readonly string[] = []) {
  rmSync(here(`gen/${folder}`), { recursive: true, force: true });
  return TARGETS.flatMap((target) => {
    const out = here(`gen/${folder}/${target}`);
    const { outputs, diagnostics } = compile(sources, { target });
    expect(diagnostics.filter(({ severity }) => severity === 'error').map(formatDiagnostic)).toEqual([]);
    writeOutputs(outputs, out);
    for (const program of programs) copyFileSync(here(`${program}.txt`), join(out, program));
    const paths = [...programs, ...outputs.map(({ path }) => path)];
    return paths.filter((path) => path.endsWith('.ts')).map((path) => join(out, path));
  });
}

export const RESOLUTIONS = {
  nodenext: { module: ts.ModuleKind.NodeNext, moduleResolution: ts.ModuleResolutionKind.NodeNext },
  bundler: { module: ts.ModuleKind.ESNext, moduleResolution: ts.ModuleResolutionKind.Bundler },
};

const parsed = new Map<string, ts.SourceFile | undefined>();

/** Parses the declarations of installed packages once, and skips their comments. */
function hostFor(options: ts.CompilerOptions): ts.CompilerHost {
  const host = ts.createCompilerHost(options);
  return {
    ...host,
    jsDocParsingMode: ts.JSDocParsingMode.ParseForTypeErrors,
    getSourceFile(path, how) {
      if (!path.includes('/node_modules/')) return host.getSourceFile(path, how);
      const key = `${path} ${typeof how === 'object' && how.impliedNodeFormat}`;
      if (!parsed.has(key)) parsed.set(key, host.getSourceFile(path, how));
      return parsed.get(key);
    },
  };
}

/** What the strictest TypeScript has against these files. */
export function typeErrors(paths: readonly string[], resolution = RESOLUTIONS.nodenext) {
  const options = {
    ...resolution,
    target: ts.ScriptTarget.ES2023,
    lib: ['lib.es2023.d.ts'],
    // The package's own entry point must ask for Node's types.
    types: [],
    paths: { 'esperanto-broker': [here('../../dist/device/index.d.ts')] },
    strict: true,
    exactOptionalPropertyTypes: true,
    noUncheckedIndexedAccess: true,
    noPropertyAccessFromIndexSignature: true,
    verbatimModuleSyntax: true,
    erasableSyntaxOnly: true,
    noUnusedLocals: true,
    noUnusedParameters: true,
    noImplicitOverride: true,
    noEmit: true,
  };
  const program = ts.createProgram(paths, options, hostFor(options));
  return paths.flatMap((path) => {
    const file = program.getSourceFile(path);
    return [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)].map(
      ({ messageText, start = 0 }) =>
        `${path}:${file!.getLineAndCharacterOfPosition(start).line + 1}: ${ts.flattenDiagnosticMessageText(messageText, '\n')}`,
    );
  });
}

/** Two devices on real sockets, and the mediator between them. */
export async function hubAndRobot() {
  const mediator = await startMediator({ domain: 'north', listen: '127.0.0.1:0', data: scratchFolder() });
  onTestFinished(() => mediator.close());
  return {
    hub: await connectDevice('hub@north', mediator.address),
    robot: await connectDevice('robot@north', mediator.address),
  };
}
