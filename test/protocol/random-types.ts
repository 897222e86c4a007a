// Random IDL types, each with a source of its values, built from the whole of `wire`.
import fc from 'fast-check';
import { typed, wire, type WireType } from '../../device/index.js';

export interface Sample {
  type: WireType<unknown>;
  values: fc.Arbitrary<unknown>;
}

const sample = (type, values): Sample => ({ type, values });
const whole = (min, max) => fc.integer({ min, max });
const text = (maxLength = 8) => fc.string({ unit: 'binary', maxLength });
const bytes = (minLength, maxLength) => fc.uint8Array({ minLength, maxLength });
const size = whole(1, 3);
const names = fc.uniqueArray(fc.constantFrom('a', 'b', 'value', 'kind', 'constructor', '__proto__', 'größe'), {
  minLength: 1,
  maxLength: 4,
});

function decimal(scale: number, units: bigint) {
  const digits = String(units < 0n ? -units : units).padStart(scale + 1, '0');
  const point = digits.length - scale;
  return `${units < 0n ? '-' : ''}${digits.slice(0, point)}${scale > 0 ? '.' : ''}${digits.slice(point)}`;
}

const { untyped } = fc.letrec((tie) => ({
  untyped: fc.oneof(
    { maxDepth: 2 },
    fc.oneof(
      fc.constant(null),
      fc.boolean(),
      fc.double(),
      text(),
      bytes(0, 4),
      fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n),
    ),
    fc.constantFrom(typed('long', -3), typed('octet', 255), typed('enum', 'RED'), typed('fixed', '-0.10')),
    fc.array(tie('untyped'), { maxLength: 3 }),
    fc.array(fc.tuple(text(), tie('untyped')), { maxLength: 3 }).map(Object.fromEntries),
    fc.array(fc.tuple(tie('untyped'), tie('untyped')), { maxLength: 3 }).map((pairs) => new Map(pairs)),
  ),
}));

const Tree = wire.struct('t.Tree', { n: wire.long, children: wire.sequence(wire.lazy('t.Tree', () => Tree)) });
const { tree } = fc.letrec((tie) => ({
  tree: fc
    .tuple(fc.integer(), fc.oneof({ maxDepth: 3 }, fc.constant([]), fc.array(tie('tree'), { maxLength: 2 })))
    .map(([n, children]) => ({ n, children })),
}));

const discriminators = fc.oneof(
  fc.constantFrom(
    sample(wire.boolean, fc.boolean()),
    sample(wire.char, whole(0, 255).map(String.fromCharCode)),
    sample(wire.wchar, fc.string({ unit: 'binary', minLength: 1, maxLength: 1 })),
    sample(wire.octet, whole(0, 255)),
    sample(wire.int8, whole(-128, 127)),
    sample(wire.short, whole(-32768, 32767)),
    sample(wire.unsignedShort, whole(0, 65535)),
    sample(wire.long, fc.integer()),
    sample(wire.unsignedLong, whole(0, 2 ** 32 - 1)),
    sample(wire.longLong, fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n)),
    sample(wire.unsignedLongLong, fc.bigInt(0n, 2n ** 64n - 1n)),
  ),
  names.map((members) => sample(wire.enumeration('t.Enum', members), fc.constantFrom(...members))),
  names.map((flags) =>
    sample(
      wire.bitmask('t.Mask', flags),
      fc.subarray(flags).map((some) => new Set(some)),
    ),
  ),
);

const leaves = fc.oneof(
  { arbitrary: discriminators, weight: 3 },
  {
    arbitrary: fc.constantFrom(
      sample(wire.float, fc.float()),
      sample(wire.longDouble, fc.double()),
      sample(wire.string, text()),
      sample(wire.octets, bytes(0, 200)),
      sample(wire.any, untyped),
      sample(wire.typeCode, fc.constantFrom(Tree.name, 'sequence<long>')),
      sample(wire.reference('t.Peer'), fc.constantFrom(null, 'hub@north/shop', 'group:pickers')),
      sample(Tree, tree),
    ),
    weight: 4,
  },
  size.map((bound) => sample(wire.boundedString(bound), text(bound))),
  size.map((bound) => sample(wire.boundedOctets(bound), bytes(0, bound))),
  size.map((length) => sample(wire.octetArray(length), bytes(length, length))),
  whole(1, 32).map((width) => sample(wire.bits(width), whole(0, 2 ** width - 1))),
  whole(1, 64).map((width) => sample(wire.bigBits(width), fc.bigInt(0n, 2n ** BigInt(width) - 1n))),
  fc.tuple(whole(1, 31), whole(0, 31)).map(([digits, wanted]) => {
    const [scale, most] = [Math.min(digits, wanted), 10n ** BigInt(digits) - 1n];
    return sample(
      wire.fixed(digits, scale),
      fc.bigInt(-most, most).map((units) => decimal(scale, units)),
    );
  }),
);

function structOf(fields: [string, Sample, boolean][]) {
  const types = fields.map(([name, { type }, isOptional]) => [name, isOptional ? wire.optional(type) : type]);
  const entries = fields.map(([name, { values }, isOptional]) =>
    fc.tuple(values, fc.boolean()).map(([value, leftOut]) => (isOptional && leftOut ? [] : [[name, value]])),
  );
  const values = fc.tuple(...entries).map((each) => Object.fromEntries(each.flat()));
  return sample(wire.struct('t.Struct', Object.fromEntries(types)), values);
}

/** The labels are dealt out among the members in turn. */
function unionOf(discriminator: Sample, drawn: unknown[], members: [string, Sample][], hasDefault: boolean) {
  const keyOf = (label) => fc.stringify(label);
  const labels = [...new Map(drawn.map((label) => [keyOf(label), label])).values()];
  const cases = members.map(([kind, { type }], at) => [
    kind,
    { type, labels: labels.filter((_, index) => index % members.length === at), isDefault: hasDefault && at === 0 },
  ]);
  const values = fc.oneof(fc.constantFrom(...labels), discriminator.values).chain((label) => {
    const index = labels.findIndex((other) => keyOf(other) === keyOf(label));
    if (index < 0 && !hasDefault) return fc.constant({ kind: null, discriminator: label });
    const [kind, member] = members[Math.max(index, 0) % members.length];
    return member.values.map((value) => ({ kind, discriminator: label, value }));
  });
  return sample(wire.union('t.Union', discriminator.type, Object.fromEntries(cases)), values);
}

const { samples } = fc.letrec<{ samples: Sample }>((tie) => {
  const inner = tie('samples');
  const named = (...rest) => names.chain((all) => fc.tuple(...all.map((name) => fc.tuple(fc.constant(name), ...rest))));
  return {
    samples: fc.oneof(
      { maxDepth: 3 },
      leaves,
      inner.map(({ type, values }) => sample(wire.sequence(type), fc.array(values, { maxLength: 3 }))),
      fc
        .tuple(inner, size)
        .map(([{ type, values }, n]) => sample(wire.sequence(type, n), fc.array(values, { maxLength: n }))),
      fc
        .tuple(inner, size)
        .map(([{ type, values }, n]) => sample(wire.array(type, n), fc.array(values, { minLength: n, maxLength: n }))),
      fc.tuple(inner, inner).map(([key, value]) => {
        const pairs = fc.array(fc.tuple(key.values, value.values), { maxLength: 3 });
        return sample(
          wire.map(key.type, value.type, 3),
          pairs.map((each) => new Map(each)),
        );
      }),
      inner.map(({ type, values }) => sample(wire.nullable(type), fc.option(values))),
      named(inner, fc.boolean()).map(structOf),
      discriminators.chain((discriminator) =>
        fc
          .tuple(fc.array(discriminator.values, { minLength: 1, maxLength: 5 }), named(inner), fc.boolean())
          .map((parts) => unionOf(discriminator, ...parts)),
      ),
    ),
  };
});

export const typesWithValues = samples.chain(({ type, values }) => values.map((value) => ({ type, value })));
