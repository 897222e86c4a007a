import { readdirSync, readFileSync } from 'node:fs';
import { join, posix } from 'node:path';
import fc from 'fast-check';
import { beforeAll, describe, expect, test } from 'vitest';
import { compile, writeOutputs, type Output } from '../../compiler/index.js';
import { ByteWriter } from '../../shared/base/bytes.js';
import { scratchFolder } from '../support/scratch.js';
import { generateBoth, here, hubAndRobot, RESOLUTIONS, TARGETS, typeErrors } from './generated.js';

const SOURCES = [
  'warehouse.eidl',
  'features.eidl',
  'awkward.eidl',
  '../../idl/my-service.eidl',
  '../../idl/measure.eidl',
];
let typed: string[] = [];

function generate(text: string, path = 'a.eidl'): readonly Output[] {
  const { outputs, diagnostics } = compile([{ path, text }]);
  expect(diagnostics).toEqual([]);
  return outputs;
}

beforeAll(() => {
  typed = generateBoth('all', SOURCES.map(here), ['usage.ts', 'features-usage.ts']);
});

test.each(Object.entries(RESOLUTIONS))(
  'under %s, both targets pass the strictest type check, which catches a wrong argument or a missing handler',
  (_, resolution) => expect(typeErrors(typed, resolution)).toEqual([]),
);

describe.each(TARGETS)('the %s target', (target) => {
  const load = (name: string) => import(/* @vite-ignore */ here(`gen/all/${target}/${name}.${target}`));

  function written(write: (writer: ByteWriter) => void): Uint8Array {
    const writer = new ByteWriter();
    write(writer);
    return writer.finish();
  }

  test("describes the paper's MyService in its four styles", async () => {
    const { MyService } = await load('my-service');
    const styles = [...MyService.methods.values()].map(({ name, kind }) => `${kind} ${name}`);
    expect(styles).toEqual(['oneway fooA', 'reqres fooB', 'solres fooC', 'notify fooD']);
    const fooB = MyService.methods.get('fooB');
    const result = { returnValue: 1, result: 2 };
    expect(fooB.readResult(written((writer) => fooB.writeResult(writer, result)))).toEqual(result);
  });

  test('gives a method the lease that it declares, also where it is inherited', async () => {
    const { Desk } = await load('depot');
    const priorities = ['ring', 'set_count', 'weigh'].map((name) => Desk.methods.get(name).priority);
    expect(priorities).toEqual(['urgent', 'low', undefined]);
    const leases = ['ring', 'get_count', 'set_count', 'weigh'].map((name) => Desk.methods.get(name).leaseMs);
    expect(leases).toEqual([30_000, 1_100, 1_100, undefined]);
  });

  test('carries an inout parameter both ways, and checks it', async () => {
    const shorten = (await load('warehouse')).Dispatch.methods.get('shorten');
    const value = { route: [{ x: 1.5, y: 2 }] };
    expect(shorten.kind).toBe('reqres');
    expect(shorten.readArguments(written((writer) => shorten.writeArguments(writer, value)))).toEqual(value);
    expect(shorten.readResult(written((writer) => shorten.writeResult(writer, value)))).toEqual(value);
    expect(() => written((writer) => shorten.writeArguments(writer, { route: [{ x: 1 }] }))).toThrow('route[0].y');
  });

  test('brings an exception back as its class', async () => {
    const { Dispatch, OutOfStock } = await load('warehouse');
    const reserve = Dispatch.methods.get('reserve');
    const body = written((writer) => reserve.writeException(writer, new OutOfStock({ sku: 'bolt' })));
    const caught = reserve.readException('warehouse.OutOfStock', body);
    expect(caught).toBeInstanceOf(OutOfStock);
    expect(caught.sku).toBe('bolt');
  });

  test('exports names that JavaScript or the runtime also uses as they were written', async () => {
    const names = await load('names');
    const method = names.Call.methods.get('new');
    const args = {
      args: { then: 1, constructor: 'c', class: true, in: 2 },
      options: { bytes: Uint8Array.of(7) },
      call: 3,
    };
    expect(method.readArguments(written((writer) => method.writeArguments(writer, args)))).toEqual(args);
    const fields = { message: 'm', name: 'n', code: 4, cause: 5 };
    expect(new names.DeclaredException(fields)).toMatchObject(fields);
    expect(new names.Object()).toBeInstanceOf(Error);
    expect(new names.fields({ type: 6 }).type).toBe(6);
    expect(names.Call_Busy.type.name).toBe('names.Call.Busy');
    expect((await load('other')).class.name).toBe('other.class');
  });

  test('loads modules that use each other', async () => {
    expect(Object.keys(await load('fleet/robots')).sort()).toEqual(['Crew', 'Robot']);
    const fleet = await load('fleet');
    expect(Object.keys(fleet).sort()).toEqual(['Id', 'Roster', 'Team']);
    const crewOf = fleet.Roster.methods.get('crewOf');
    const crew = { members: [{ id: { value: 7 } }] };
    expect(crewOf.readResult(written((writer) => crewOf.writeResult(writer, crew)))).toEqual(crew);
  });

  test('exports constants with their exact values', async () => {
    expect({ ...(await load('depot')) }).toMatchObject({
      RACKS: 7,
      FAR: -(2n ** 40n),
      HALF: 0.5,
      OPEN: true,
      QUOTE: "'",
      MOTTO: 'it\'s "here"\n\\ ${x} */',
      USUAL: 'LARGE',
      Desk_LIMIT: 9,
    });
  });

  async function openDesk() {
    const depot = await load('depot');
    const { hub, robot } = await hubAndRobot();
    let count = 0;
    const server = await hub.serve(depot.Desk, 'desk', {
      get_name: () => 'front',
      get_count: () => count,
      set_count: ({ value }) => (count = value),
      weigh({ parcel }) {
        if (parcel.count > 9) throw new depot.Full({ room: 9 });
        return parcel;
      },
      usual: ({ habits, handling }) => ({ returnValue: habits, handling }),
      sort: ({ bin }) => bin,
      label: ({ text, copies, ink = '' }) => text.repeat(copies) + ink,
      book: ({ booking }) => hub.stub(depot.Courier, booking.courier).collect({ parcel: 'p1' }),
      forward: ({ courier }) => courier,
      grab() {},
      pack: ({ boxes }) => boxes[0],
    });
    return { depot, robot, address: server.address, desk: robot.stub(depot.Desk, server.address) };
  }

  test('supplies the defaults and discriminators that a sender leaves out, at any depth', async () => {
    const { desk } = await openDesk();
    const items = new Map([['a', { sku: 'a' }]]);
    expect(await desk.pack({ boxes: [{ items, seal: { kind: null } }] })).toStrictEqual({
      items: new Map([['a', { sku: 'a', count: 1 }]]),
      seal: { kind: null, discriminator: false },
    });
    const { seal } = await desk.pack({ boxes: [{ items, seal: { kind: 'wax', value: 'red' } }] });
    expect(seal).toStrictEqual({ kind: 'wax', discriminator: true, value: 'red' });
  });

  test('carries a value of every type through a real call and back', async () => {
    const { depot, desk } = await openDesk();
    const parcel = {
      sku: 'bolt',
      count: 2,
      tilt: -128,
      id: 2n ** 64n - 1n,
      mark: '📦',
      sign: 'häßl',
      mass: 0.1,
      price: '-12.50',
      size: 'LARGE',
      care: new Set(['FRAGILE', 'UPRIGHT']),
      stamp: { paid: true, zone: 7, serial: 2n ** 39n },
      grid: [
        [1, 2, 3],
        [4, 5, 6],
      ],
      digest: Uint8Array.of(1, 2, 3, 4),
      seal: Uint8Array.of(9),
      contents: new Map([['top', [{ sku: 'nut', count: 1, note: 'loose' }]]]),
      measure: { kind: 'radius', discriminator: -2, value: 1.5 },
      wrapping: { kind: 'crates', discriminator: 'OTHER', value: 3 },
      answer: { kind: 'no', discriminator: false, value: 0 },
      serial: { kind: 'first', discriminator: 1n, value: 'a' },
      extra: { tags: ['a', 'b'] },
      extraType: depot.Item.name,
      remarks: ['dented', null],
      chain: { label: 'a', next: { label: 'b', next: null } },
    };
    expect(await desk.weigh({ parcel })).toStrictEqual(parcel);
    const leaf = { label: 'leaf', inner: [], numbered: new Map() };
    const bin = { label: 'root', inner: [leaf], numbered: new Map([[4, leaf]]) };
    expect(await desk.sort({ bin })).toStrictEqual(bin);

    const full = await desk.weigh({ parcel: { ...parcel, count: 10 } }).catch((thrown) => thrown);
    expect(full).toBeInstanceOf(depot.Full);
    expect(full).toMatchObject({ room: 9, retry: 'later', message: expect.stringContaining('depot.Full') });
    for (const [field, value] of Object.entries({
      sku: 'much too long',
      grid: [[], []],
      digest: Uint8Array.of(1),
      seal: new Uint8Array(9),
      price: '1000',
    })) {
      await expect(desk.weigh({ parcel: { ...parcel, [field]: value } })).rejects.toThrow(`parcel.${field}`);
    }
  });

  test('calls inherited methods and attributes, fills in defaults, and calls a reference back', async () => {
    const { depot, desk, robot, address } = await openDesk();
    await desk.set_count({ value: 4 });
    expect(await desk.get_count()).toBe(4);
    expect(await robot.stub(depot.Named, address).get_name()).toBe('front');
    expect(await desk.label({ text: 'a' })).toBe('aa');
    expect(await desk.label({ text: 'a', copies: 1, ink: '!' })).toBe('a!');
    const handling = { kind: 'degrees', discriminator: new Set(['COLD', 'UPRIGHT']), value: 4 };
    expect(await desk.usual({ habits: {}, handling })).toStrictEqual({
      returnValue: {
        size: 'SMALL',
        care: handling.discriminator,
        steps: [1n, 2n],
        words: [],
        bytes: Uint8Array.of(7),
        names: ['LARGE'],
        fee: '1.50',
      },
      handling,
    });

    const courier = await robot.serve(depot.Courier, 'van', { collect: ({ parcel }) => `took ${parcel}` });
    expect(await desk.book({ booking: { courier, anyone: null } })).toBe('took p1');
    expect(await desk.forward({ courier })).toBe('robot@north/van');
    await expect(desk.grab({ handle: 1 })).rejects.toThrow(/depot.Handle.* a native type/);
    expect(() => robot.stub(depot.Drawer, address)).toThrow('local');
  });

  test('loads modules that use each other through a type that is announced first', async () => {
    const { Warden, Snapped } = await load('twigs');
    expect(Object.keys(await load('forest')).sort()).toEqual(['Tree', 'Twig', 'Warden']);
    const prune = Warden.methods.get('prune');
    const tree = { twigs_: [{ shoots: [{ twigs_: [], own: { length: 1 } }] }], own: { length: 2 } };
    expect(prune.readResult(written((writer) => prune.writeResult(writer, tree)))).toEqual(tree);
    expect(Snapped.type.name).toBe('twigs.Snapped');
  });

  test('keeps a comment from becoming code', async () => {
    expect(Object.keys(await load('awkward'))).toEqual(['Commented']);
  });
});

test('however modules refer to each other, the files never import in a circle', () => {
  const struct = fc.tuple(fc.constantFrom('a', 'b', 'c', 'd', 'e', 'f'), fc.array(fc.nat(), { maxLength: 2 }));
  const property = fc.property(fc.array(struct, { minLength: 2, maxLength: 10, size: 'max' }), (structs) => {
    const announced = structs.map(([module], index) => `module ${module} { struct S${index}; interface I${index}; };`);
    const defined = structs.map(([module, uses], index) => {
      const fields = uses.map((use, n) => {
        const used = use % structs.length;
        return `sequence<${structs[used]?.[0]}::${use % 3 === 0 ? 'I' : 'S'}${used}> f${n};`;
      });
      return `module ${module} { struct S${index} { ${fields.join(' ')} }; interface I${index} {}; };`;
    });
    const text = [...announced, ...defined];
    const waiting = new Set(generate(text.join('\n')));
    const loaded = new Set<string>();
    const loadable = ({ text }: Output) =>
      [...text.matchAll(/^(?:im|ex)port \{[^}]*\} from '(\..*)\.js'/gm)].every(([, to]) =>
        loaded.has(posix.normalize(`${to}.ts`)),
      );
    for (let next; (next = [...waiting].find(loadable)); waiting.delete(next)) loaded.add(next.path);
    expect([...waiting]).toEqual([]);
  });
  fc.assert(property, { seed: 2, numRuns: 200 });
});

test('a module is a file, and what stands outside modules is named after its source', () => {
  const text = 'struct T {}; module a { struct U {}; module b { typedef T V; }; };';
  const outputs = generate(text, 'idl/my #1.d.eidl');
  expect(outputs.map(({ path }) => path)).toEqual(['my _1_d.ts', 'a.ts', 'a/b.ts']);
  expect(outputs[2]?.text).toContain("import { T } from '../my _1_d.js';");
});

test('a file that a file system would confuse or refuse gets another name, and a warning says which', () => {
  const long = 'x'.repeat(300);
  const text = `struct Loose {};
    module stack { struct A {}; };
    module aux { module inner { struct B { stack::A a; }; }; };
    module node_modules { module c { struct C { aux::inner::B b; }; }; };
    module ${long}1 { struct D {}; };
    module ${long}2 { struct E {}; };`;
  const { outputs, diagnostics } = compile([{ path: 'Stack.idl', text }]);
  const short = long.slice(0, 200);
  const paths = ['Stack-2', 'stack', 'aux-idl/inner', 'node_modules-idl/c', short, `${short}-2`];
  expect(outputs.map(({ path }) => path)).toEqual(paths.map((path) => `${path}.ts`));
  expect(outputs[3]?.text).toContain("from '../aux-idl/inner.js'");
  expect(diagnostics.map(({ severity, code, location }) => `${severity} ${code} ${location?.line}`)).toEqual(
    [1, 3, 4, 5, 6].map((line) => `warning renamed-file ${line}`),
  );
  writeOutputs(outputs, scratchFolder());

  const twins = compile([{ path: 'a.eidl', text: 'module geo { struct A {}; }; module Geo { struct B {}; };' }]);
  expect(twins.outputs.map(({ path }) => path)).toEqual(['geo.ts', 'Geo-2.ts']);
});

test('when one output cannot be written, the others stay as they were', () => {
  const folder = scratchFolder();
  const before = generate('module a { struct Old {}; };');
  writeOutputs(before, folder);
  const after = generate('module a { struct New {}; };');
  const unwritable = { path: `${'x'.repeat(252)}.ts`, text: 'too long a name to be written' };
  expect(() => writeOutputs([...after, unwritable], folder)).toThrow('too long');
  expect(readdirSync(folder)).toEqual(['a.ts']);
  expect(readFileSync(join(folder, 'a.ts'), 'utf8')).toBe(before[0]?.text);
});

test('a name is looked up from the innermost scope outwards', () => {
  const [, inner] = generate('typedef long T; module m { typedef T T; typedef string U; struct S { T a; ::T b; }; };');
  expect(inner?.text).toContain("import { T as $T } from './a.js';");
  expect(inner?.text).toContain('export type T = $T;');
  expect(inner?.text).toContain('a: T;\n  b: $T;');
});

test('doc comments land on what they describe, and other comments are dropped', () => {
  const [output] = generate(`
    /**
     * Two lines
     * of text.
     */
    struct S {
      long a; /// After a.
      /// Before b.
      long b; // private
      /***** banner *****/
      long c; /**< After c. */
    };
    enum E { X, ///< After X.
             Y };
    interface I { void f(/** Inside. */ in long p); };`);
  const text = output?.text.replace(/\s+/g, ' ');
  expect(text).toContain('/** * Two lines * of text. */ export interface S');
  expect(text).toContain('/** After a. */ a: number; /** Before b. */ b: number; /** After c. */ c: number;');
  expect(text).toContain("/** After X. */ | 'X' | 'Y'");
  expect(text).toContain('/** Inside. */ p: number');
  expect(text).not.toMatch(/private|banner/);
});

test('the output does not depend on where the source lies or how its lines end', () => {
  const text = readFileSync(here('warehouse.eidl'), 'utf8');
  expect(generate(`\uFEFF${text.replaceAll('\n', '\r\n')}`, '/elsewhere/a.eidl')).toEqual(generate(text));
});

test('the examples in the manual compile', () => {
  const examples = [...readFileSync(here('../../docs/reference/idl.md'), 'utf8').matchAll(/```idl\n([^]*?)```/g)];
  expect(examples).not.toEqual([]);
  for (const [, text = ''] of examples) expect(generate(text)).not.toEqual([]);
});
