import { expect, test } from 'vitest';
import { analyse } from '../../compiler/compile.js';
import { scopedName } from '../../compiler/model.js';
import { typeName } from '../../compiler/type-facts.js';

/** The declarations of a text that has no error, by their scoped names. */
function declared(text: string) {
  const { model, diagnostics } = analyse([{ path: 'a.eidl', text }]);
  expect(diagnostics.filter(({ severity }) => severity === 'error')).toEqual([]);
  return Object.fromEntries(model.declarations.map((each) => [scopedName(each), each]));
}

const typesOf = (fields) => fields.map(({ name, type }) => `${typeName(type)} ${name}`);

test.each([
  ['const long N = 2 + 3 * 4 - (1 << 2) % 3;', 13],
  ['const long N = -7 / 2;', -3],
  ['const long N = ~0;', -1],
  ['const octet N = ~1;', 254],
  ['const unsigned long long N = (1 << 64) - 1;', 2n ** 64n - 1n],
  ['const int64 N = -9223372036854775808;', -(2n ** 63n)],
  ['const long long BIG = 9007199254740993; const long N = BIG % 10;', 3],
  ['const double N = 1 / 2;', 0.5],
  ['const double TWO = 2; const float N = -TWO * 1.5;', -3],
  ['const fixed N = 0.1d + 0.20d;', '0.30'],
  ['const fixed N = -1d / 8d;', '-0.125'],
  ['typedef fixed<6, 3> F; const F N = 1.5;', '1.500'],
  ['const boolean N = true;', true],
  ["const char C = 'x'; const wchar N = C;", 'x'],
  ['const string S = "a" "b"; const string<2> N = S;', 'ab'],
  ['enum A { X, Y }; enum B { Y, Z }; const B N = Y;', 'Y'],
  ['module m { enum A { X }; enum B { W, X }; }; const m::B N = m::X;', 'X'],
  ['enum E { @value(5) A, B, @value(B + 4) C }; const long N = E::C;', 10],
  ['bitmask M { A, @position(4) B, C }; const M N = A | C;', ['A', 'C']],
  ['interface A { const long K = 4; }; interface B : A {}; const long N = B::K;', 4],
])('%s is exact', (text, value) => {
  expect(declared(text).N.value).toEqual(value);
});

test('sized, bounded and built-in types keep what was written', () => {
  const { S } = declared(`const long N = 2; interface Later;
    struct S { uint8 a; int64 b[N][N + 1]; wstring<8> c; map<string, sequence<any, N> > d; fixed<5, 2> e;
               CORBA::TypeCode f; Object g; Later h; };`);
  expect(typesOf(S.fields)).toEqual([
    'octet a',
    'long long[2][3] b',
    'wstring<8> c',
    'map<string, sequence<any, 2>> d',
    'fixed<5, 2> e',
    'CORBA::TypeCode f',
    'Object g',
    'Later h',
  ]);
});

test('a declaration hides a built-in type, unless its name is escaped', () => {
  const { S } = declared('typedef short int32; struct _Object {}; struct S { int32 a; Object b; _Object c; };');
  expect(S.fields.map(({ type }) => type.kind)).toEqual(['named', 'object', 'named']);
});

test('a diamond inherits each method once, and each knows where it was declared', () => {
  const { D } = declared(`
    interface A { typedef long T; void a(); };
    interface B : A { typedef string T; attribute T x; };
    interface C : A { readonly attribute long y; long get_y(); };
    interface D : B, C { T d(); };`);
  expect(D.methods.map(({ name, declaredIn }) => `${declaredIn.name}.${name}`)).toEqual([
    'A.a',
    'B.get_x',
    'B.set_x',
    'C._get_y',
    'C.get_y',
    'D.d',
  ]);
  expect(typeName(D.methods.at(-1).returns)).toBe('B::T');
});

test('a type that is used early leads to its later definition', () => {
  const { Nodes, Node } = declared(`struct Node; typedef sequence<Node> Nodes;
    struct Base { long id; }; struct Node : Base { Nodes children; @optional Node next; @external Node last; };`);
  expect(Nodes.type.element.declaration).toBe(Node);
  expect(Node.fields.map(({ name, optional }) => (optional ? `${name}?` : name))).toEqual([
    'id',
    'children',
    'next?',
    'last?',
  ]);
});

test('defaults are read in the forms of DDS and of ROS 2, and unknown annotations are let be', () => {
  const { S } = declared(`enum E { A, @default_literal B }; @default(7) typedef long Seven;
    @topic @verbatim(language = "c", text = NOWHERE) struct S {
      @default(B) E a; @default(value=0.0) double b; @default(value="(1, -2)") int64 c[2];
      @default(value="('x, y', \\"z\\")") sequence<string> d; @default(value="(True,)") sequence<boolean> e;
      Seven f; @optional(FALSE) @key long g; };`);
  expect(S.fields.map((field) => field.defaultValue ?? field.optional)).toEqual([
    'B',
    0,
    [1n, -2n],
    ['x, y', 'z'],
    [true],
    7,
    undefined,
  ]);
});

test('the habits of real files are accepted', () => {
  const all = declared(`
    module geo { module msg { typedef double double__9[9]; struct Point {}; }; };
    module geo { module msg { typedef double double__9[9]; struct geo { geo::msg::Point at; }; }; };
    typedef struct Pair { long a; } Pair;
    interface I {}; interface I;
    exception Unknown { sequence<string> name; string message; };`);
  expect(typesOf(all['geo.msg.geo'].fields)).toEqual(['geo::msg::Point at']);
  expect(all.Pair.kind).toBe('struct');
  expect(all.Unknown.fields.map(({ name }) => name)).toEqual(['name_', 'message']);
});

test('state crosses the wire and behaviour does not', () => {
  const { Link, Label, Heir, Port, Holder } = declared(`
    abstract valuetype Marker {};
    valuetype Link : Marker { public long id; private Link next; factory make(in long id); };
    valuetype Label string;
    valuetype Actor { void act(); }; valuetype Heir : Actor { public long id; };
    local interface Base {}; interface Port : Base {}; struct Holder { Port port; };`);
  expect(typesOf(Link.fields)).toEqual(['long id', 'Link or null next']);
  expect(typeName(Label.type)).toBe('string or null');
  expect(Heir.type).toMatchObject({ kind: 'unusable', reason: 'a value type with behaviour' });
  expect(Port.unusable).toBe('a local interface');
  expect(Holder.fields[0].type.kind).toBe('unusable');
});
