import { dirname } from 'node:path';
import { expect, test } from 'vitest';
import { compile } from '../../compiler/index.js';
import * as runtime from '../../device/index.js';
import { eventually, fileOf, recordsIn, shell } from './shell.js';

const IDL = `module shop {
  enum Colour { RED, GREEN };
  bitmask Flags { FRAGILE, COLD };
  bitset Bits { bitfield<3> low; bitfield<40> wide; bitfield<1> on; };
  union Choice switch (Colour) { case RED: long long big; default: string text; };
  struct Tree { long n; sequence<Tree> children; };
  typedef octet Mac[2];
  typedef fixed<20,2> Price;
  struct All {
    unsigned long long id; float ratio; double real; char letter; string<5> code; Colour colour; Flags flags;
    Bits bits; Choice choice; Tree tree; Mac mac; sequence<octet> blob; Price price; map<long, boolean> stock;
    any extra; Object peer; @optional string note; @default(7) short size;
  };
  exception Refused { string message; };
  interface Base { reqres All echo(in All all); };
  interface Till : Base {
    reqres long ring(in long count, @optional in string coupon, out string receipt) raises (Refused);
    oneway void report(@min(0) in double level);
    notify void alarm(in string zone);
    solres long count() raises (Refused);
  };
  interface Other { oneway void report(); };
};`;

/** The server runs generated code, so these tests also show that both agree on every type. */
function generated() {
  const { outputs, diagnostics } = compile([{ path: 'shop.eidl', text: IDL }], { target: 'js' });
  expect(diagnostics.filter(({ severity }) => severity === 'error')).toEqual([]);
  const code = outputs.find(({ path }) => path.endsWith('.js')).text.replace(/^import [^;]*;|^export /gm, '');
  return new Function(...Object.keys(runtime), `${code}; return { Till, Refused };`)(...Object.values(runtime));
}
const { Till, Refused } = generated();
const TILL = 'hub@north/till';

async function scene() {
  const tools = await shell();
  const file = fileOf('shop.eidl', IDL);
  const received = [];
  async function serve() {
    const hub = (await tools.device('hub@north')).on('handlerError', () => {});
    await hub.serve(Till, 'till', {
      echo: ({ all }) => (received.push(all), all),
      report: (args) => received.push(args),
      ring({ count }, { signal }) {
        if (count > 9) throw new Refused({ message: 'too\x1b many' });
        if (count < 0) throw new Error('bad\x1b[2J\u202e');
        if (count > 0) return { returnValue: count, receipt: 'paid' };
        received.push(signal);
        return new Promise(() => {});
      },
    });
    return hub;
  }
  return { ...tools, file, received, serve, call: (...args: string[]) => tools.run('call', file, ...args) };
}

test('every type goes in as plain JSON, and what comes out goes in again unchanged', async () => {
  const { call, pipe, serve, file, received } = await scene();
  await serve();
  const first = await call(
    TILL,
    'echo',
    `{"all": {"id": 18446744073709551615, "ratio": 0.5, "real": "NaN", "letter": "x", "code": "007", "colour": "RED",
      "flags": ["COLD"], "bits": {"low": 5, "wide": 1099511627775, "on": true}, "choice": {"kind": "big", "value": "-5"},
      "tree": {"n": 1, "children": [{"n": 2, "children": []}]}, "mac": [0, 255], "blob": {"$bytes": "AAE="},
      "price": 123456789012345678.91, "stock": {"4": true}, "extra": [{"$short": 1}], "peer": null}}`,
  );
  expect(first.stderr).toBe('');
  await pipe(`{"all": ${first.stdout}}`, 'call', file, TILL, 'shop::Till::echo', '-');
  const all = {
    ...{ id: 2n ** 64n - 1n, ratio: 0.5, real: NaN, letter: 'x', code: '007', colour: 'RED', flags: new Set(['COLD']) },
    bits: { low: 5, wide: 2n ** 40n - 1n, on: true },
    choice: { kind: 'big', discriminator: 'RED', value: -5n },
    tree: { n: 1, children: [{ n: 2, children: [] }] },
    ...{ mac: Uint8Array.of(0, 255), blob: Uint8Array.of(0, 1), price: '123456789012345678.91' },
    ...{ stock: new Map([[4, true]]), extra: [runtime.typed('short', 1)], peer: null, size: 7 },
  };
  expect(received).toEqual([all, all]);
});

test('a result, a declared exception, a failure and a timeout each have their output and exit code', async () => {
  const { call, serve } = await scene();
  await serve();
  expect(await call(TILL, 'ring', '{"count": 2}')).toEqual({
    code: 0,
    stdout: '{"returnValue":2,"receipt":"paid"}\n',
    stderr: '',
  });
  const raised = await call(TILL, 'ring', '{"count": 10}', '--json');
  expect(raised).toMatchObject({ code: 5, stderr: 'ring raised shop.Refused {"message":"too\\u001b many"}\n' });
  expect(recordsIn(raised)).toEqual([{ ok: false, exception: 'shop.Refused', fields: { message: 'too\x1b many' } }]);
  expect(await call(TILL, 'ring', '{"count": -1}')).toEqual({
    code: 1,
    stdout: '',
    stderr: 'error: bad\\u001b[2J\\u202e\n',
  });
  const late = await call('absent@north/till', 'ring', '{"count": 1}', '--timeout', '50ms', '--json');
  expect([late.code, recordsIn(late)]).toMatchObject([3, [{ ok: false, error: { code: 'deadline_exceeded' } }]]);
});

test("Ctrl-C fires the running handler's signal", async () => {
  const { start, serve, file, received } = await scene();
  await serve();
  const tool = start(['call', file, TILL, 'ring', '{"count": 0}']);
  await eventually(() => expect(received).toHaveLength(1));
  expect((await tool.interrupt()).code).toBe(130);
  await eventually(() => expect(received[0].aborted).toBe(true));
});

test('a stand-in notifies the listeners, and leaves the waiting calls to the real server', async () => {
  const { call, device, serve, received } = await scene();
  const zones = [];
  await (await device('robot@north')).listen(Till, TILL, { alarm: ({ zone }) => zones.push(zone), count: () => 0 });
  expect((await call(TILL, 'Till.report', `@${fileOf('report.json', '\ufeff{"level": 1,}\r\n')}`)).code).toBe(0);
  expect((await call(TILL, 'alarm', '{"zone": "A"}', '--id', 'hub@north', '--until', 'consumed')).code).toBe(0);
  expect(zones).toEqual(['A']);
  await serve();
  await eventually(() => expect(received).toEqual([{ level: 1 }]));
});

test('a group call is retained, names the devices that ran it, and is cleared', async () => {
  const { call, device } = await scene();
  const join = async (id: string, report) =>
    (await device(id))
      .on('handlerError', () => {})
      .serve(Till, 'till', { echo() {}, ring() {}, report }, { groups: ['tills'] });
  const report = (level: number, ...flags: string[]) =>
    call('group:tills', 'Till.report', JSON.stringify({ level }), ...flags);
  const levels = [];
  expect((await report(1, '--retain', 'level')).code).toBe(0);
  await join('one@north', ({ level }, { retained }) => levels.push([level, retained]));
  await join('two@north', () => Promise.reject(new Error('jammed')));
  const outcome = await report(2, '--until', 'consumed', '--json');
  const failed = [{ device: 'two@north', code: 'unknown', message: 'jammed' }];
  expect([outcome.code, recordsIn(outcome)]).toEqual([1, [{ ok: false, done: ['one@north'], failed }]]);

  expect((await call('group:tills', 'Till.report', '--clear', 'level')).code).toBe(0);
  await join('three@north', ({ level }) => levels.push(level));
  expect((await report(3, '--until', 'consumed')).stderr).toContain('two@north failed: jammed\n2 done, 1 failed.');
  expect(levels.map(String).sort()).toEqual(['1,true', '2,false', '3', '3,false']);

  const mistyped = await call('group:tilsl', 'Till.report', '{"level": 1}', '--until', 'consumed');
  expect(mistyped.stderr).toContain('did you mean group:tills?');
  expect((await call(TILL, 'Till.report', '{"level": 1}', '--retain', 'level')).stderr).toContain('--retain is for a');
  expect((await call('till', 'alarm', '{"zone": "A"}', '--retain', 'zone')).stderr).toContain('belongs to its server');
});

test('a roll call shows each answer, and who gave none', async () => {
  const { call, device } = await scene();
  expect(await call('till', 'count')).toEqual({ code: 4, stdout: '', stderr: 'Nobody is listening.\n' });
  const [one, two] = [await device('one@north'), await device('two@north')];
  await one.listen(Till, '*', { alarm() {}, count: () => 1 });
  expect(await call('till', 'count')).toEqual({ code: 0, stdout: 'one@north 1\n', stderr: '1 answer.\n' });

  await two.listen(Till, '*', { alarm() {}, count: () => Promise.reject(new Refused({ message: 'no' })) });
  const mixed = await call('till', 'count', '--json');
  expect(mixed.code).toBe(5);
  expect(recordsIn(mixed)).toContainEqual({
    from: two.id,
    ok: false,
    exception: 'shop.Refused',
    fields: { message: 'no' },
  });
  expect(recordsIn(mixed).at(-1)).toEqual({
    summary: { answered: 2, complete: true, missing: [], unreachableDomains: [] },
  });

  await two.moveOut();
  const partial = await call('till', 'count', '--timeout', '2s');
  expect([partial.code, partial.stderr]).toEqual([3, expect.stringMatching(/No answer from: .*two@north/)]);
});

test('mistakes are named, with what was probably meant', async () => {
  const { call, run, file } = await scene();
  for (const [args, message] of [
    [[TILL, 'rnig'], 'has no method "rnig". Did you mean "ring"?'],
    [[TILL, 'report'], 'shop.Till.report, shop.Other.report'],
    [[TILL, 'ring', '{"count": 1, "cuopon": "x"}'], 'cuopon is not a parameter. Did you mean "coupon"?\n'],
    [[TILL, 'echo', '{"all": {"tree": {"childern": []}}}'], 'all.tree.childern is not a field of Tree. Did you mean'],
    [[TILL, 'ring', '{"count": 1.5}'], 'count is 1.5, but must be a whole number'],
    [[TILL, 'Till.report', '{"level": -1}'], 'level is -1, but must be at least 0'],
    [[TILL, 'ring'], 'count is missing'],
    [[TILL, 'alarm', '{"zone": "A"}'], 'add --id hub@north'],
    [['hub@north', 'ring', '{"count": 1}'], 'is no peer, group or service'],
  ]) {
    expect(await call(...args)).toEqual({ code: 2, stdout: '', stderr: expect.stringContaining(message) });
  }
  const outer = fileOf('outer.eidl', '#ifdef SHOP\n#include <shop.eidl>\n#endif\n');
  expect((await run('call', outer, 'till', 'count', '-D', 'SHOP', '-I', dirname(file))).code).toBe(4);
  expect(await run('call', outer, 'till', 'count', '-D', 'SHOP')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('outer.eidl:2'),
  });
});

test("a request shows its handler's progress on stderr, and only its result on stdout", async () => {
  const { device, call } = await scene();
  await (
    await device('hub@north')
  ).serve(Till, 'till', {
    echo() {},
    report() {},
    ring(_args, { progress }) {
      progress({ step: 'counting\x1b[2J', done: 3n });
      return { returnValue: 1, receipt: 'paid' };
    },
  });
  expect(await call(TILL, 'ring', '{"count": 1}')).toEqual({
    code: 0,
    stdout: '{"returnValue":1,"receipt":"paid"}\n',
    stderr: 'Progress: {"step":"counting\\u001b[2J","done":{"$long long":"3"}}\n',
  });
});

test('a call to a service takes an affinity or none, and no other call does', async () => {
  const { run, device } = await shell();
  const [file, levels] = [fileOf('shop.eidl', IDL), []];
  const handlers = { echo() {}, ring() {}, report: ({ level }) => void levels.push(level) };
  await (await device('hub@north')).serve(Till, 'till', handlers, { service: 'till' });
  const report = (to, level, ...flags) =>
    run('call', file, to, 'Till.report', JSON.stringify({ level }), '--until', 'consumed', ...flags);
  expect((await report('service:till', 1)).code).toBe(0);
  expect((await report('service:till', 2, '--affinity', 'order-17')).code).toBe(0);
  expect((await report('service:till', 3, '--spread')).code).toBe(0);
  expect((await report('service:till', 4, '--affinity', 'x'.repeat(257))).stderr).toContain('1 to 256 characters');
  expect(await report(TILL, 5, '--spread')).toMatchObject({ code: 2, stderr: expect.stringContaining('a service') });
  expect(levels).toEqual([1, 2, 3]);
});
