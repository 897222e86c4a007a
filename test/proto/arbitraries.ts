// Random IDL with every kind of type in every position, and random values of its types.
import fc from 'fast-check';
import { analyse } from '../../compiler/compile.js';
import { formatDiagnostic } from '../../compiler/diagnostics.js';
import { type Field, isPrimitive, limitsOf, type Type, underlying } from '../../compiler/model.js';
import { integerRange } from '../../compiler/type-facts.js';
import { typed } from '../../shared/protocol/values/params.js';

export function modelOf(input: string | { path: string; text: string }) {
  const { model, diagnostics } = analyse([input]);
  if (!model) throw new Error(diagnostics.map(formatDiagnostic).join('\n'));
  return model;
}

export const modelFrom = (text: string) => modelOf({ path: 'a.eidl', text });

const LEAVES = `boolean, octet, int8, char, wchar, short, unsigned short, long, unsigned long, long long, unsigned long long,
  float, double, long double, string, wstring<4>, Money, any, Object, CORBA::TypeCode, Grip, Care, Stamp, Note, Link`;
const PRELUDE = `typedef fixed<5, 2> Money; enum Grip { OPEN, CLOSED }; bitmask Care { COLD, UPRIGHT };
  bitset Stamp { bitfield<1, boolean> paid; bitfield<40> serial; }; valuetype Note string;
  valuetype Link { public string label; public Link next; };`;

/** Look alike after a change of case, are reserved somewhere, or spell another's accessor. */
const FIELD_NAMES =
  `a, fooBar, foo_bar, foobar, FOO_BAR, from, class, errno, data, data_size, has_a, kind, discriminator,
  value, values, toString, x1, x_1, X1Y, b__9_, lambda`.split(/,\s*/);

/** A module called `name` whose interface `Echo` passes a chain of random declarations. */
export function randomModule(name = 'm'): fc.Arbitrary<string> {
  const typeBefore = (count: number) =>
    fc.letrec<{ type: string }>((tie) => ({
      type: fc.oneof(
        { maxDepth: 3 },
        fc.constantFrom(...LEAVES.split(/,\s*/)),
        count === 0 ? fc.constant('long') : fc.nat(count - 1).map((index) => `T${index}`),
        tie('type').map((element) => `sequence<${element} >`),
        fc.tuple(tie('type'), tie('type')).map(([key, value]) => `map<${key}, ${value} >`),
      ),
    })).type;
  const members = (count: number, minLength: number) =>
    fc.uniqueArray(
      fc.record({ name: fc.constantFrom(...FIELD_NAMES), type: typeBefore(count), optional: fc.boolean() }),
      {
        selector: (member) => member.name,
        minLength,
        maxLength: 5,
      },
    );
  const declaration = (index: number) =>
    fc.oneof(
      members(index, 0).map((fields) => {
        const body = fields.map((each) => `${each.optional ? '@optional ' : ''}${each.type} ${each.name};`);
        return `struct T${index} { ${body.join(' ')} };`;
      }),
      members(index, 1).map((cases) => {
        const body = cases.map((each, at) => `case ${at}: case ${-1 - at}: ${each.type} ${each.name};`);
        return `union T${index} switch (short) { ${body.join(' ')} };`;
      }),
      typeBefore(index).map((type) => `typedef ${type} T${index};`),
      typeBefore(index).map((type) => `typedef ${type} T${index}[2][1];`),
      typeBefore(index).map((type) => `valuetype T${index} sequence<${type} >;`),
    );
  return fc.tuple(...[0, 1, 2, 3].map(declaration)).map(
    (declarations) => `module ${name} { ${PRELUDE} ${declarations.join('\n')}
      exception Oops { T2 detail; };
      interface Echo { T3 echo(inout T3 a, @optional inout T2 b, in T1 c) raises (Oops); solres T0 ask(in T3 d); }; };`,
  );
}

const text = (maxLength = 6) =>
  fc.oneof(
    fc.string({ unit: 'binary', maxLength }),
    fc.constantFrom('', '\ufeff', '__proto__').filter((each) => each.length <= maxLength),
  );

const anyValue = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 2 },
    fc.oneof(fc.constant(null), fc.boolean(), fc.double(), fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n), text()),
    fc.constantFrom(typed('short', -3), typed('float', 0.5), typed('enum', 'RED'), typed('sequence<long>', [1, -1])),
    fc.uint8Array({ maxLength: 3 }),
    fc.array(tie('value'), { maxLength: 3 }),
    fc.dictionary(fc.constantFrom('a', 'b', ''), tie('value'), { noNullPrototype: true }),
    tie('value').map((value) => new Map([[1, value]])),
  ),
})).value;

export function recordOf(fields: readonly (Field & { bits?: number })[], depth = 0): fc.Arbitrary<object> {
  const entries = fields.map(({ name, type, optional, defaultValue, bits }) => {
    const mayBeAbsent = optional || defaultValue !== undefined;
    if (mayBeAbsent && depth > 4) return fc.constant([]);
    const present = valueOf(type, depth + 1, bits).map((value) => [[name, value]]);
    return mayBeAbsent ? fc.oneof(fc.constant([]), present) : present;
  });
  return fc.tuple(...entries).map((chosen) => Object.fromEntries(chosen.flat()));
}

function scalarOf(type: Extract<Type, { kind: 'primitive' }>, bits?: number): fc.Arbitrary<unknown> {
  const range = integerRange(type);
  if (range) {
    const { min = bits ? 0n : range.min, max = bits ? 2n ** BigInt(bits) - 1n : range.max } = limitsOf(type) ?? {};
    const whole = fc.oneof(fc.bigInt(BigInt(min), BigInt(max)), fc.constantFrom(BigInt(min), BigInt(max)));
    return range.max > 2 ** 32 ? whole : whole.map(Number);
  }
  if (type.primitive === 'boolean') return fc.boolean();
  if (type.primitive === 'char') return fc.nat(255).map((code) => String.fromCharCode(code));
  if (type.primitive === 'wchar') return fc.string({ unit: 'binary', minLength: 1, maxLength: 1 });
  if (type.primitive.endsWith('string')) return text(type.bound ?? 40);
  return type.primitive === 'float' ? fc.float() : fc.double();
}

/** Past a few levels, whatever may be empty is, so that a type which holds itself ends. */
export function valueOf(declared: Type, depth = 0, bits?: number): fc.Arbitrary<unknown> {
  const type = underlying(declared);
  const inner = (held: Type) => valueOf(held, depth + 1);
  const few = (bound = 3) => ({ maxLength: depth > 4 ? 0 : Math.min(bound, 3) });
  switch (type.kind) {
    case 'primitive':
      return scalarOf(type, bits);
    case 'sequence':
    case 'array': {
      const lengths = type.kind === 'array' ? { minLength: type.length, maxLength: type.length } : few(type.bound);
      const items = lengths.maxLength === 0 ? fc.constant([]) : fc.array(inner(type.element), lengths);
      return isPrimitive(type.element, 'octet') ? items.map((octets) => Uint8Array.from(octets, Number)) : items;
    }
    case 'map':
      if (depth > 4) return fc.constant(new Map());
      return fc.array(fc.tuple(inner(type.key), inner(type.value)), few(type.bound)).map((pairs) => new Map(pairs));
    case 'nullable':
      return depth > 4 ? fc.constant(null) : fc.option(inner(type.element), { freq: 3 });
    case 'fixed':
      return fc.constantFrom('0.00', '1.50', '-9.99');
    case 'any':
      return anyValue;
    case 'typeCode':
      return fc.constantFrom('long', 'sequence<m.T>');
    case 'object':
      return fc.constantFrom(null, 'hub@north/dispatch', 'group:pickers');
    case 'unusable':
      throw new Error(`${type.name} has no values.`);
  }
  const { declaration } = type;
  if (declaration.kind === 'enum') return fc.constantFrom(...declaration.members.map(({ name }) => name));
  if (declaration.kind === 'bitmask')
    return fc.subarray(declaration.flags.map(({ name }) => name)).map((f) => new Set(f));
  if (declaration.kind !== 'union') return recordOf('fields' in declaration ? declaration.fields : [], depth);
  const { cases, discriminator } = declaration;
  const labelled = cases.flatMap(({ labels }) =>
    labels.map((label) => (Array.isArray(label) ? new Set(label) : label)),
  );
  const keyOf = (label: unknown) => String(label instanceof Set ? [...label] : label);
  return fc.oneof(fc.constantFrom(...labelled), inner(discriminator)).chain((label) => {
    const member =
      cases.find(({ labels }) => labels.map(keyOf).includes(keyOf(label))) ?? cases.find(({ isDefault }) => isDefault);
    if (!member) return fc.constant({ kind: null, discriminator: label });
    return inner(member.type).map((value) => ({ kind: member.name, discriminator: label, value }));
  });
}
