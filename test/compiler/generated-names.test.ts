import { defineInterface, wire } from 'esperanto-broker';
import ts from 'typescript';
import { beforeAll, describe, expect, test } from 'vitest';
import { compile } from '../../compiler/index.js';
import { generateBoth, here, hubAndRobot, TARGETS, typeErrors } from './generated.js';

const { FirstKeyword, LastKeyword } = ts.SyntaxKind;
const KEYWORDS = Array.from({ length: LastKeyword - FirstKeyword + 1 }, (_, n) => ts.tokenToString(FirstKeyword + n)!);
const OTHERS = `Object Array Error Date Promise Map Set Record Uint8Array NaN Infinity Symbol Function String globalThis
  then toString toJSON valueOf hasOwnProperty __proto__ prototype arguments eval exports name message stack cause length
  wire defineInterface DeclaredException Call Value Reference WireType StructType fields args call options kind value`;
const WORDS = [...KEYWORDS, ...OTHERS.split(/\s+/)];

/** Ways to use a word. The underscore is IDL's escape, which lets its own keywords be tried as well. */
const USES = {
  structs: (word: string, n: number) => `struct _${word} { long x; }; typedef sequence<_${word}> List${n};`,
  unions: (word: string) => `union _${word} switch (long) { case 1: long x; };`,
  exceptions: (word: string) => `exception _${word} { long x; };`,
  interfaces: (word: string) => `interface _${word} { void f(); };`,
  constants: (word: string) => `const long _${word} = 1;`,
  fields: (word: string, n: number) => `struct S${n} { long _${word}; }; struct O${n} { @optional long _${word}; };`,
  cases: (word: string, n: number) => `union U${n} switch (long) { case 1: long _${word}; };`,
  details: (word: string, n: number) => `exception E${n} { @optional long _${word}; };`,
  methods: (word: string) => `long _${word}();`,
  parameters: (word: string, n: number) => `void m${n}(inout long _${word});`,
};
type Use = keyof typeof USES;

/** Needs every global and runtime name that generated code uses, so that one that is shadowed shows. */
const BYSTANDERS = `bitmask Flags { UP }; const Flags RAISED = UP; struct Empty {}; exception Oops {};
  interface Bystander { any f(in map<long, Flags> a, in sequence<octet> b, in Bystander c) raises (Oops); };`;

function moduleOf(use: Use, words: readonly string[], bystanders = '') {
  const body = words.map((word) => USES[use](word, WORDS.indexOf(word))).join('\n');
  const inInterface = use === 'methods' || use === 'parameters';
  return {
    path: `${use}.eidl`,
    text: `module ${use} { ${inInterface ? `interface I { ${body} };` : body} ${bystanders} };`,
  };
}

const uses = Object.keys(USES) as Use[];
const accepted = {} as Record<Use, string[]>;
const refused = {} as Record<Use, string[]>;
let typed: string[] = [];

beforeAll(() => {
  for (const use of uses) {
    const errors = WORDS.map((word) =>
      compile([moduleOf(use, [word])]).diagnostics.find(({ severity }) => severity === 'error'),
    );
    accepted[use] = WORDS.filter((_, n) => !errors[n]);
    refused[use] = WORDS.filter((word, n) =>
      errors[n]?.location?.lineText.slice(errors[n].location.column - 1).startsWith(`_${word}`),
    );
  }
  typed = generateBoth(
    'names',
    uses.map((use) => moduleOf(use, accepted[use], BYSTANDERS)),
  );
});

test('the few names that cannot work get an error that points at them', () => {
  for (const use of uses) expect([...accepted[use], ...refused[use]].sort()).toEqual(WORDS.toSorted());
  const type = ['default', '__proto__'];
  expect(refused).toEqual({
    structs: type,
    unions: type,
    interfaces: type,
    constants: type,
    exceptions: ['default', 'then', '__proto__'],
    fields: ['__proto__'],
    cases: ['__proto__'],
    parameters: ['__proto__'],
    details: ['__proto__'],
    methods: ['constructor', 'then', 'toJSON', '__proto__'],
  });
});

test('all the others pass the strictest type check', () => {
  expect(typeErrors(typed)).toEqual([]);
});

describe.each(TARGETS)('in the %s target', (target) => {
  const load = (use: Use) => import(/* @vite-ignore */ here(`gen/names/${target}/${use}.${target}`));

  test('declarations are exported as they were written', async () => {
    const [structs, unions, exceptions, interfaces, constants] = await Promise.all(uses.map(load));
    for (const word of accepted.structs) expect(structs[word].name).toBe(`structs.${word}`);
    for (const word of accepted.unions) expect(unions[word].name).toBe(`unions.${word}`);
    for (const word of accepted.exceptions) expect(new exceptions[word]({ x: 1 })).toMatchObject({ name: word, x: 1 });
    for (const word of accepted.interfaces) expect(interfaces[word].name).toBe(`interfaces.${word}`);
    for (const word of accepted.constants) expect(constants[word]).toBe(1);
  });

  test('methods and parameters make a real call', async () => {
    const { hub, robot } = await hubAndRobot();
    const [methods, parameters] = [(await load('methods')).I, (await load('parameters')).I];
    await hub.serve(methods, 'm', Object.fromEntries(accepted.methods.map((word, n) => [word, () => n])));
    await hub.serve(
      parameters,
      'p',
      Object.fromEntries([...parameters.methods.keys()].map((name) => [name, (args) => args])),
    );
    const [byMethod, byParameter] = [robot.stub(methods, 'hub@north/m'), robot.stub(parameters, 'hub@north/p')];

    expect(await Promise.all(accepted.methods.map((word) => byMethod[word]()))).toEqual([...accepted.methods.keys()]);
    const calls = accepted.parameters.map((word) => byParameter[`m${WORDS.indexOf(word)}`]({ [word]: 7 }));
    expect((await Promise.all(calls)).map(Object.entries)).toEqual(accepted.parameters.map((word) => [[word, 7]]));
  });

  test('fields, union members and the fields of exceptions make a real call', async () => {
    const { hub, robot } = await hubAndRobot();
    const [fields, cases, details] = await Promise.all([load('fields'), load('cases'), load('details')]);
    const of = (module, prefix: string, word: string) => module[prefix + WORDS.indexOf(word)];
    const samples = [
      ...accepted.fields.map((word) => [of(fields, 'S', word), { [word]: 7 }]),
      ...accepted.fields.map((word) => [of(fields, 'O', word), {}]),
      ...accepted.cases.map((word) => [of(cases, 'U', word), { kind: word, discriminator: 1, value: 7 }]),
    ];
    const types = Object.fromEntries(samples.map(([type], n) => [`p${n}`, type]));
    const raises = accepted.details.map((word) => of(details, 'E', word));
    const fieldOf = (word: string) => (/^(constructor|toString|name|message|stack)$/.test(word) ? `${word}_` : word);
    const Echo = defineInterface('Echo', {
      echo: { kind: 'reqres', in: types, out: types },
      fail: { kind: 'reqres', in: { word: wire.string }, raises },
    });
    await hub.serve(Echo, 'echo', {
      echo: (args) => args,
      fail({ word }) {
        throw new (of(details, 'E', word))({ [fieldOf(word)]: 7 });
      },
    });
    const stub = robot.stub(Echo, 'hub@north/echo');

    const echoed = await stub.echo(Object.fromEntries(samples.map(([, value], n) => [`p${n}`, value])));
    expect(Object.values(echoed).map(Object.entries)).toEqual(samples.map(([, value]) => Object.entries(value)));
    const caught = await Promise.all(
      accepted.details.map((word) => stub.fail({ word }).catch((thrown) => thrown[fieldOf(word)])),
    );
    expect(caught).toEqual(accepted.details.map(() => 7));
  });
});
