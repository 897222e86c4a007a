import { EsperantoError, quote } from '../../base/errors.js';
import { MAX_DEPTH } from './format.js';

const IDENTIFIER = /^[\p{L}_$][\p{L}\p{N}_$]{0,79}$/u;
const LONGEST_PATH = 12;

/** A field, an index, or a piece of a path as it is printed. */
type Step = string | number | { readonly printed: string };

/** A value that does not fit its type. It gathers its path on the way out, so that good values pay for none. */
export class Misfit extends Error {
  readonly steps: Step[] = [];
}

/** Adds the field or index in which `thrown` arose to its path. */
export function within(step: Step, thrown: unknown): unknown {
  if (thrown instanceof Misfit) thrown.steps.unshift(step);
  return thrown;
}

/** Turns a misfit into the error that users see. `subject` is what was at fault: "Bad arguments for a.B.c". */
export function refusal(subject: string, thrown: unknown): unknown {
  if (!(thrown instanceof Misfit)) return thrown;
  const stop = /[?…]$/.test(thrown.message) ? '' : '.';
  return new EsperantoError('invalid_argument', `${subject}: ${pathOf(thrown.steps)} ${thrown.message}${stop}`);
}

function pathOf(steps: readonly Step[]): string {
  if (steps.length === 0) return 'the value';
  const parts = steps.slice(0, LONGEST_PATH).map((step, index) => {
    if (typeof step === 'object') return step.printed;
    if (typeof step === 'number' || !IDENTIFIER.test(step)) return `[${quote(step)}]`;
    return index === 0 ? step : `.${step}`;
  });
  return parts.join('') + (steps.length > LONGEST_PATH ? '…' : '');
}

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== 'object' || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  // The last test admits objects from other realms, such as a test runner's sandbox.
  return prototype === Object.prototype || prototype === null || Object.getPrototypeOf(prototype) === null;
}

function describe(value: unknown): string {
  if (typeof value === 'symbol') return 'a symbol';
  if (typeof value !== 'object' || value === null || Array.isArray(value) || isPlainObject(value)) return quote(value);
  const name: unknown = value.constructor?.name;
  return typeof name === 'string' && IDENTIFIER.test(name) ? `an instance of ${name}` : 'an instance of a class';
}

export function mismatch(value: unknown, expected: string): Misfit {
  return new Misfit(`is ${describe(value)}, but must be ${expected}`);
}

/** The depth of what lies inside a struct or sequence that is being written at `depth`. */
export function deeper(depth: number): number {
  if (depth < MAX_DEPTH) return depth + 1;
  throw new Misfit(`is nested more than ${MAX_DEPTH} deep. Flatten it, or see whether it contains itself`);
}
