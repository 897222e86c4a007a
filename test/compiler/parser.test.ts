import { describe, expect, test } from 'vitest';
import type { ExpressionNode } from '../../compiler/parse/syntax.js';
import { read } from './reading.js';

function parse(text: string) {
  const { definitions = [], faults } = read(text);
  expect(faults).toEqual([]);
  return definitions;
}

function valueOf(text: string): ExpressionNode {
  const [definition] = parse(`const T C = ${text};`);
  if (definition?.kind !== 'const') throw new Error('not a constant');
  return definition.value;
}

function bracketed(node: ExpressionNode): string {
  if (node.kind === 'binary') return `(${bracketed(node.left)} ${node.operator} ${bracketed(node.right)})`;
  if (node.kind === 'unary') return `${node.operator}${bracketed(node.operand)}`;
  return node.kind === 'name' ? node.parts.join('::') : String(node.value);
}

const name = (...parts: string[]) => ({ kind: 'name', parts });

test.each([
  ['0x1e+1', { kind: 'binary', left: { value: 30n } }],
  ['017', { value: 15n }],
  ['18446744073709551615ULL', { value: 2n ** 64n - 1n }],
  ['1.5e-3', { kind: 'float', value: 0.0015 }],
  ['2.f', { kind: 'float', value: 2 }],
  ['.50d', { kind: 'fixed', value: '0.50' }],
  ['FALSE', { kind: 'boolean', value: false }],
  ["'\\''", { kind: 'char', value: "'", wide: false }],
  ["L'\\u20ac'", { kind: 'char', value: '€', wide: true }],
  ['"a\\tb" /* and */\n "\\x4" "1\\101 // \\\\"', { kind: 'string', value: 'a\tb\x041A // \\' }],
  ['L"größe" L"!"', { kind: 'string', value: 'größe!', wide: true }],
])('the literal %s is read', (text, node) => {
  expect(valueOf(text)).toMatchObject(node);
});

test('operators bind as in C', () => {
  expect(bracketed(valueOf('1 | 2 ^ 3 & 4 >> 5 - 6 - -m::N * (7 + 8)'))).toBe(
    '(1 | (2 ^ (3 & (4 >> ((5 - 6) - (-m::N * (7 + 8)))))))',
  );
});

test("'>>' closes two templates, unless an operand follows", () => {
  const source =
    'typedef sequence<map<long, string<N>>> A; typedef sequence<string<8>> B, C; typedef string<8 >> N> D;';
  expect(parse(source)).toMatchObject([
    { type: { element: { kind: 'map', value: { kind: 'string', bound: name('N') } } } },
    { name: 'B', type: { element: { bound: { value: 8n } } } },
    { name: 'C' },
    { type: { bound: { operator: '>>' } } },
  ]);
});

test('each declarator has its own dimensions, outermost first', () => {
  expect(parse('typedef long double A[2][3], B;')).toMatchObject([
    { type: { length: { value: 2n }, element: { length: { value: 3n } } } },
    { type: { primitive: 'longDouble' } },
  ]);
});

test('a type declared in place comes before its use', () => {
  expect(parse('typedef struct A : Z { enum E { X } e; } B; typedef struct C {} C;')).toMatchObject([
    { kind: 'struct', base: name('Z'), nested: [{ name: 'E' }], fields: [{ type: name('E') }] },
    { kind: 'typedef', name: 'B', type: name('A') },
    { kind: 'struct', name: 'C' },
  ]);
});

test('unions, bitmasks and bitsets', () => {
  const source = `union U; union U switch (@key enum K { A, B, C }) { case A: case B: @id(1) fixed<5, 2> x; default: U y[2]; };
    bitmask M { @position(3) P, Q, }; bitset S : R { bitfield<3, octet> a, b; bitfield<2>; };`;
  expect(parse(source)).toMatchObject([
    { kind: 'forward', of: 'union' },
    {
      nested: [{ name: 'K' }],
      cases: [
        { labels: [name('A'), name('B')], type: { kind: 'fixed' }, annotations: [{ name: 'id' }] },
        { labels: [], defaultSpan: { text: 'default' } },
      ],
    },
    { members: [{ annotations: [{ name: 'position' }] }, { name: 'Q' }] },
    { base: name('R'), bitfields: [{ names: [{ name: 'a' }, { name: 'b' }] }, { names: [] }] },
  ]);
});

test('interfaces and value types', () => {
  const source = `local interface I : A, ::m::B {
      readonly attribute long a, b; attribute long c getraises (E) setraises (F, G);
      solres ::T f(inout any x) raises (E) context ("user*"); typeid I "IDL:I:1.0";
    };
    typeprefix m "example.org";
    custom valuetype V : truncatable W supports I { private long x; factory make(in long x) raises (E); void g(); };
    valuetype Box string; abstract valuetype X; native N;`;
  expect(parse(source)).toMatchObject([
    {
      modifier: 'local',
      bases: [name('A'), { absolute: true }],
      body: [
        { name: 'a', readonly: true },
        { name: 'b', readonly: true },
        { getRaises: [name('E')], setRaises: [name('F'), name('G')] },
        { methodKind: 'solres', parameters: [{ type: { builtIn: 'any' } }], context: expect.anything() },
      ],
    },
    { bases: [name('W')], supports: [name('I')], body: [{ kind: 'state' }, { kind: 'factory' }, { kind: 'method' }] },
    { kind: 'valuebox' },
    { kind: 'forward', modifier: 'abstract' },
    { kind: 'native' },
  ]);
});

test("annotations keep their arguments, and another tool's may hold anything", () => {
  const source = `@annotation Unit { enum K { A }; string value default "m"; };
    struct A { /** Doc. */ @range(min = 0, max = 9) @default(1) @x::y({1, (2)}) @key ::m::T t; };`;
  const annotations = [
    { name: 'range', arguments: [{ name: 'min' }, { name: 'max' }] },
    { name: 'default', arguments: [{ name: 'value', value: { value: 1n } }] },
    { name: 'x::y', arguments: [] },
    { name: 'key' },
  ];
  expect(parse(source)).toMatchObject([{ fields: [{ doc: ['Doc.'], annotations, type: name('m', 'T') }] }]);
});

describe('keywords', () => {
  test.each(['notify', 'oneway', 'map', 'bitmask', 'attribute', 'const', 'home', 'int', 'Module', 'STRING'])(
    '%s can name a type, a field and a method',
    (word) => {
      const source = `struct ${word} {}; struct S { ${word} ${word}; };
        interface I { ${word} ${word}(in ${word} ${word}); notify ${word} f(); };`;
      expect(parse(source)).toMatchObject([
        { name: word },
        { fields: [{ name: word, type: name(word) }] },
        { body: [{ name: word, methodKind: 'reqres', returns: name(word) }, { methodKind: 'notify' }] },
      ]);
    },
  );

  test('an underscore makes a name of any of them', () => {
    expect(parse('typedef _any _struct;')).toMatchObject([{ name: 'struct', escaped: true, type: name('any') }]);
    expect(parse('typedef _any A;')).not.toHaveProperty('0.type.builtIn');
  });
});

test.each([
  ['struct A { string[] t; };', 'sequence<string>'],
  ['interface I { void f() throws (X); };', 'raises ('],
  ['interface I { void f() throws X; };', 'raises ('],
  ['struct A { long t[]; };', 'sequence<T>'],
  ['struct A { Array<long> t; };', 'sequence<T>'],
  ['struct A { t?: string; };', '@optional string t'],
  ['struct A { optional long a; };', "'@optional'"],
  ['interface I { void f(optional in long a); };', "'@optional'"],
  ['interface I { void f(in optional long a); };', "'@optional'"],
  ['struct A { long[3] a; };', "'long a[3]'"],
  ['interface I { void f(in double[2][3] a); };', "'double a[2][3]'"],
  ['interface I { long[3] f(); };', 'typedef long Name[3];'],
  ['struct A { long t = 1; };', '@default'],
  ['interface I { void f(t: string); };', 'in string t'],
  ['interface I extends J {};', "':'"],
  ['export struct A {};', 'all are exported'],
  ['import { A } from "a";', '#include'],
])('%s is told to write %s', (text, remedy) => {
  expect(read(text).diagnostics).toMatchObject([{ code: 'not-idl', message: expect.stringContaining(remedy) }]);
});

test.each([
  ['const long N = 09;', 'invalid-literal 09'],
  ['const long N = 12ab;', 'invalid-literal 12ab'],
  ['const double N = 1e999;', 'invalid-literal 1e999'],
  ["const char C = 'ab';", "invalid-literal 'ab'"],
  ['const string S = "open;', 'unterminated-literal "open;'],
  ['const string S = "\\d";', 'unknown-escape "\\d"'],
  ['struct A { long ___proto__; };', 'reserved-name ___proto__'],
  ['struct A { @default(1 +) long x; };', 'expected )'],
  ['union U switch (long) { long a; };', 'expected long'],
  ['Struct A {};', 'expected Struct'],
  ['component C supports I { provides I i; };', 'skipped C'],
  ['home H manages C {};', 'skipped H'],
  ['import ::m;', 'skipped import ::m'],
  ['module M<typename T> { typedef T U; };', 'skipped M'],
  ['module M<long> N;', 'unsupported M'],
])('%s gives just %s', (text, fault) => {
  expect(read(`struct First {}; ${text}`).faults).toEqual([fault]);
});

test('parsing goes on after each mistake, and keeps the names of broken definitions', () => {
  const { definitions, diagnostics } = read(`enum E { A B }
    typedef sequence<> T;
    const long N = ;
    struct S { long; long y; };`);
  expect(diagnostics.map(({ location }) => location?.line)).toEqual([1, 2, 3, 4]);
  expect(definitions).toMatchObject([
    ...['E', 'T', 'N'].map((name) => ({ kind: 'skipped', name })),
    { fields: [{ name: 'y' }] },
  ]);
});

test.each([
  ['const long N = ', '(', 'too-deep'],
  ['const long N = ', '-', 'too-deep'],
  ['const long N = ', '1 + ', 'too-long'],
  ['typedef long A', '[1]', 'too-deep'],
  ['typedef ', 'map<long, ', 'too-deep'],
  ['', 'union U switch (', 'too-deep'],
  ['', 'struct A { ', 'too-deep'],
])('%s%s repeated without end gives %s', (start, piece, code) => {
  expect(read(start + piece.repeat(10_000)).diagnostics[0]?.code).toBe(code);
});
