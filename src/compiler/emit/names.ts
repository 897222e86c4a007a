import type { Declaration } from '../model.js';

export const ROLES = ['StubC', 'SkelS', 'StubS', 'SkelC'] as const;
export type Role = (typeof ROLES)[number];

/** What generated code imports from the runtime, in the order it does so. */
export const RUNTIME_NAMES = [
  'DeclaredException',
  'defineInterface',
  'wire',
  'Call',
  'CallOptions',
  'InterfaceDescriptor',
  'RollCall',
  'WireType',
  'WriteOptions',
] as const;
export type RuntimeName = (typeof RUNTIME_NAMES)[number];

const JAVASCRIPT_WORDS = `arguments await break case catch class const continue debugger default delete do else enum eval
  export extends false finally for function if implements import in instanceof interface let new null package private
  protected public return static super switch this throw true try typeof var void while with yield`;
const TYPESCRIPT_WORDS = `abstract accessor any as asserts async bigint boolean declare from global infer intrinsic is
  keyof namespace never number object of out readonly satisfies string symbol type undefined unique unknown using`;
/** Those that generated code uses, and those that a transpiler to CommonJS does. */
const GLOBALS = 'Promise Record ReturnType Uint8Array Object Symbol globalThis exports require';

const UNAVAILABLE = new Set([...`${JAVASCRIPT_WORDS} ${TYPESCRIPT_WORDS} ${GLOBALS}`.split(/\s+/), ...RUNTIME_NAMES]);

/** `Busy` inside the interface `Door` is `Door_Busy`. */
export function exportName({ owners, name }: Declaration): string {
  return [...owners, name].join('_');
}

export function exportsOf(declaration: Declaration): string[] {
  const name = exportName(declaration);
  return declaration.kind === 'interface' ? [name, ...ROLES.map((role) => name + role)] : [name];
}

/** What an export is called inside a generated file. No IDL name contains `$`, so the suffix cannot collide. */
export function localName(exported: string): string {
  return UNAVAILABLE.has(exported) ? `${exported}$` : exported;
}
