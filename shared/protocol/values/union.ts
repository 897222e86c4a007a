import { isSet } from 'node:util/types';
import { quote } from '../../base/errors.js';
import { enumeration, listed } from './enums.js';
import { isRecord } from './fields.js';
import { Misfit, mismatch, within } from './misfit.js';
import { nullable } from './modifiers.js';
import { any } from './params.js';
import { string } from './scalars.js';
import { struct } from './struct.js';
import type { WireType } from './wire-type.js';

export interface UnionCase {
  /** The values of the discriminator that select this member. */
  readonly labels: readonly unknown[];
  /** Whether every value that no case names selects it too. */
  readonly isDefault?: boolean;
  readonly type: WireType<unknown>;
}

/** The same for equal discriminators of one type, whether a 64-bit one is given as a `number` or a `bigint`. */
function labelKey(label: unknown): string {
  return isSet(label) || Array.isArray(label) ? [...new Set<unknown>(label)].sort().join() : String(label);
}

function describe(kind: unknown): string {
  return kind === null ? 'no member' : quote(kind);
}

/**
 * Values are `{ kind, discriminator, value }`, where `kind` names the member, or is null if the discriminator selects
 * none. They travel as just such a struct, so that filters and untyped readers see what a handler sees.
 */
export function union<T>(
  name: string,
  discriminator: WireType<unknown>,
  cases: Readonly<Record<string, UnionCase>>,
): WireType<T>;
export function union(
  name: string,
  discriminator: WireType<unknown>,
  cases: Readonly<Record<string, UnionCase>>,
): WireType<unknown> {
  const entries = Object.entries(cases);
  const kinds = Object.keys(cases);
  const head = { kind: nullable(string), discriminator };
  const memberless = struct(name, head);
  const members = entries.map(([kind, { labels, isDefault = false, type }]) => ({
    kind,
    labels,
    isDefault,
    whole: struct(name, { ...head, value: type }),
  }));
  type Member = (typeof members)[number];
  const byKind = new Map<unknown, Member>(members.map((member) => [member.kind, member]));
  const byLabel = new Map(members.flatMap((member) => member.labels.map((label) => [labelKey(label), member])));
  const fallback = members.find(({ isDefault }) => isDefault);
  const select = (label: unknown): Member | undefined => byLabel.get(labelKey(label)) ?? fallback;

  function disagreement(label: unknown, kind: unknown, remedy = ''): unknown {
    const selected = describe(select(label)?.kind ?? null);
    const problem = `is ${quote(isSet(label) ? [...label] : label)}, which selects ${selected} in ${name}, but kind is ${quote(kind)}`;
    return within('discriminator', new Misfit(problem + remedy));
  }

  const { fields } = struct(name, { kind: enumeration(name, kinds), discriminator, value: any });
  return {
    name,
    fields,
    write(writer, given, depth) {
      if (!isRecord(given)) throw mismatch(given, `an object like { kind, discriminator, value } (${name})`);
      const { kind, value } = given;
      const member = byKind.get(kind);
      if (member === undefined && kind !== null)
        throw within('kind', mismatch(kind, `one of ${listed(kinds)} (${name})`));
      if (given.discriminator === undefined) fields.checkSpelling(given, ['discriminator']);
      const label = given.discriminator ?? member?.labels[0];
      (member?.whole ?? memberless).write(writer, { kind, discriminator: label, value }, depth);
      if (select(label) !== member) throw disagreement(label, kind);
    },
    read(reader, tag, depth) {
      const start = reader.position;
      const { kind, discriminator: label } = memberless.read(reader, tag, depth);
      const member = select(label);
      // A member that a later version added is as unknown as a field that it added.
      if (member === undefined) return { kind: null, discriminator: label };
      if (member.kind !== kind) throw disagreement(label, kind, '. Give both devices the same version of the union');
      reader.position = start;
      return member.whole.read(reader, tag, depth);
    },
  };
}
