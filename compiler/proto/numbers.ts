// Devices match members by name, in any order. So a member's number comes from its name, and no other member moves it.
import { createHash } from 'node:crypto';
import type { Reporter } from '../diagnostics.js';
import type { Member } from '../model.js';
import type { Numbered } from './schema.js';

const HASHES = 2 ** 28;
const LARGEST = 2 ** 29 - 1;
/** Protocol Buffers keeps these for itself. */
const KEPT = { first: 19_000, last: 19_999 };

function isAllowed(number: number): boolean {
  return number >= 1 && number <= LARGEST && (number < KEPT.first || number > KEPT.last);
}

/** The hash is that of `@hashid` in DDS-XTypes. Changing it would renumber every program's fields. */
export function numberOf({ name, id }: Pick<Member, 'name' | 'id'>): number {
  if (id !== undefined && isAllowed(id)) return id;
  const hash = createHash('md5').update(name).digest().readUInt32LE() % HASHES;
  return isAllowed(hash) ? hash : hash + HASHES;
}

/** A clash is an error, since moving either member to a free number could move the one that programs already use. */
export function checkNumbers(members: readonly Numbered[], reporter: Reporter): void {
  const taken = new Map<number, Numbered>();
  for (const numbered of members) {
    const { key, number } = numbered;
    const other = taken.get(number);
    const span = (numbered.member ?? other?.member)?.span;
    if (other && span) reporter.report(span, 'proto-number-clash', key, other.key, number);
    else taken.set(number, numbered);
  }
}
