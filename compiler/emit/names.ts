import type { Declaration } from '../model.js';

export const ROLES = ['StubC', 'SkelS', 'StubS', 'SkelC'] as const;
export type Role = (typeof ROLES)[number];
/** Tells a declaration's exports apart. That without a suffix has a value; the others are only types. */
export type Suffix = Role | '';

const JAVASCRIPT_WORDS = `arguments await break case catch class const continue debugger default delete do else enum eval
  export extends false finally for function if implements import in instanceof interface let new null package private
  protected public return static super switch this throw true try typeof var void while with yield`;
const TYPESCRIPT_WORDS = `abstract accessor any as asserts async bigint boolean declare from global infer intrinsic is
  keyof namespace never number object of out readonly satisfies string symbol type undefined unique unknown using`;
/** Those that generated code uses, and those that a transpiler to CommonJS does. */
const GLOBALS = 'Infinity Map NaN Promise Record Set Uint8Array Object Symbol globalThis exports module require';

const UNAVAILABLE = new Set(`${JAVASCRIPT_WORDS} ${TYPESCRIPT_WORDS} ${GLOBALS}`.split(/\s+/));

/** `Busy` inside the interface `Door` is `Door_Busy`. */
export function exportName({ owners, name }: Declaration): string {
  return [...owners, name].join('_');
}

export function suffixesOf(declaration: Declaration): readonly Suffix[] {
  return declaration.kind === 'interface' ? ['', ...ROLES] : [''];
}

/** The names that are bound in one file. No IDL name contains `$`, so those made here never displace a user's. */
export class Bindings {
  readonly #taken = new Set<string>();

  /** `qualifier` is put before a name that is taken, to say whose this one is. */
  bind(wanted: string, qualifier?: readonly string[]): string {
    let name = UNAVAILABLE.has(wanted) ? `${wanted}$` : wanted;
    if (qualifier && this.#taken.has(name)) name = `${qualifier.join('$')}$${wanted}`;
    while (this.#taken.has(name)) name += '$';
    this.#taken.add(name);
    return name;
  }
}
