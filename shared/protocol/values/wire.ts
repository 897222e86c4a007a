import { platform } from '#platform';
import { quote } from '../../base/errors.js';
import { isService, tryParseAddress } from '../address.js';
import {
  bigBits,
  bits,
  boolean,
  boundedString,
  char,
  int8,
  isRecord,
  Misfit,
  mismatch,
  numbers,
  string,
  textOf,
  typeCode,
  wchar,
  type WireType,
  within,
} from './codec.js';
import {
  array,
  bitmask,
  boundedOctets,
  enumeration,
  fixed,
  lazy,
  listed,
  map,
  nullable,
  octetArray,
  octets,
  optional,
  sequence,
  struct,
  unsupported,
  withDefault,
} from './constructed.js';
import { any } from './params.js';
import { range } from './range.js';

/** A peer: its address, its `Server` or a stub for it. `null` is the nil reference. It arrives as the address. */
export type Reference<StubC = object> = string | { readonly address: string } | (StubC & object) | null;

/** A symbol, because any name in a stub might be one of its methods. Unlike a WeakMap, it shows through a Proxy. */
const STUB_ADDRESS = Symbol('address');

export function rememberAddress(stub: object, address: string): void {
  Object.defineProperty(stub, STUB_ADDRESS, { value: address });
}

/** The address of a stub or a `Server`. Anything else comes back as it is, for the caller to check. */
export function addressOf(reference: unknown): unknown {
  if (!isRecord(reference)) return reference;
  const address: unknown = Reflect.get(reference, STUB_ADDRESS) ?? reference.address;
  return typeof address === 'string' ? address : reference;
}

/** Whether a stub can call it: a peer, a group or a service. */
export function isCallable(text: unknown): text is string {
  const address = tryParseAddress(text);
  return isService(text) || address?.kind === 'group' || (address?.kind === 'device' && address.peer !== '');
}

/** An address names a device and never its whereabouts, so a reference stays good when the peer roams. */
export function reference(interfaceName: string): WireType<string | null> {
  return nullable(
    textOf(interfaceName, (value) => {
      const address = addressOf(value);
      if (isCallable(address)) return address;
      throw mismatch(value, `an address like hub@north/dispatch, a server, a stub or null (${interfaceName})`);
    }),
  );
}

export interface UnionCase {
  /** The values of the discriminator that select this member. */
  readonly labels: readonly unknown[];
  /** Whether every value that no case names selects it too. */
  readonly isDefault?: boolean;
  readonly type: WireType<unknown>;
}

/** The same for equal discriminators of one type, whether a 64-bit one is given as a `number` or a `bigint`. */
function labelKey(label: unknown): string {
  return platform.types.isSet(label) || Array.isArray(label)
    ? [...new Set<unknown>(label)].sort().join()
    : String(label);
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
  soleUnlabelled?: unknown,
): WireType<T>;
export function union(
  name: string,
  discriminator: WireType<unknown>,
  cases: Readonly<Record<string, UnionCase>>,
  soleUnlabelled?: unknown,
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
    const problem = `is ${quote(platform.types.isSet(label) ? [...label] : label)}, which selects ${selected} in ${name}, but kind is ${quote(kind)}`;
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
      const label = given.discriminator ?? member?.labels[0] ?? soleUnlabelled;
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

export type { TypeCode } from './codec.js';
export type { StructType } from './constructed.js';
export type { WireType } from './codec.js';

/** The IDL types, as generated code names them. */
export const wire = {
  boolean,
  char,
  wchar,
  ...numbers,
  int8,
  longDouble: numbers.double,
  bits,
  bigBits,
  fixed,
  range,
  string,
  boundedString,
  octets,
  boundedOctets,
  octetArray,
  sequence,
  array,
  map,
  enumeration,
  bitmask,
  struct,
  union,
  any,
  typeCode,
  reference,
  lazy,
  nullable,
  optional,
  withDefault,
  unsupported,
} as const;
