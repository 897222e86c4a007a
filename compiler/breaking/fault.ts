import type { Span } from '../source.js';

export type Version = 'old' | 'new';

/** Something that one version may send and the other cannot take as it was meant. */
export interface Fault {
  /** A `warning` is a change that is usually safe. */
  readonly severity: 'error' | 'warning';
  readonly code: string;
  /** Follows the name of the value or the method, and ends with a full stop. */
  readonly problem: string;
}

export interface PlacedFault extends Fault {
  /** Such as `order.items[].count`. Empty for a method or a type as a whole. */
  readonly path: string;
  readonly span: Span;
}

export function breaking(code: string, problem: string): Fault {
  return { severity: 'error', code, problem };
}

export function warning(code: string, problem: string): Fault {
  return { severity: 'warning', code, problem };
}

export function otherThan(version: Version): Version {
  return version === 'old' ? 'new' : 'old';
}

const NAMES_SHOWN = 8;

export function listed(names: readonly string[]): string {
  return names.slice(0, NAMES_SHOWN).join(', ') + (names.length > NAMES_SHOWN ? ', …' : '');
}
