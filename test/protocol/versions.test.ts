import { describe, expect, test } from 'vitest';
import { DeclaredException, defineInterface, wire } from '../../device/index.js';
import { outcomeOf, site } from '../device/site.js';

class Jammed extends DeclaredException {
  static readonly type = wire.struct('shop.Jammed', {
    retryMs: wire.withDefault(wire.long, 50),
    message: wire.optional(wire.long),
  });
  constructor(fields = {}) {
    super(Jammed.type, fields);
  }
}

const SIZES = ['SMALL', 'LARGE'];
const STATES = ['UNKNOWN', 'OPEN'];
const echo = (type) => ({ kind: 'reqres', in: { v: type }, returns: type });

const Old = defineInterface('shop.Till', {
  order: echo(wire.struct('shop.Order', { sku: wire.string })),
  size: echo(wire.enumeration('shop.Size', SIZES)),
  state: echo(wire.enumeration('shop.State', STATES, 'UNKNOWN')),
  open: { kind: 'reqres' },
});

const New = defineInterface('shop.Till', {
  order: echo(
    wire.struct('shop.Order', {
      note: wire.optional(wire.string),
      sku: wire.string,
      tags: wire.withDefault(wire.sequence(wire.string), ['plain']),
    }),
  ),
  size: echo(wire.enumeration('shop.Size', ['HUGE', ...SIZES])),
  state: echo(wire.enumeration('shop.State', [...STATES, 'PAUSED'], 'UNKNOWN')),
  open: { kind: 'reqres', in: { force: wire.withDefault(wire.boolean, false) }, raises: [Jammed] },
  audit: { kind: 'reqres' },
});

/** A client of one version and a server of another, whose handlers note what they get and then do `work`. */
async function pair(Client, Served, work = ({ v }): unknown => v) {
  const { hub, robot } = await site();
  const seen = [];
  const handle = (args) => {
    seen.push(structuredClone(args));
    return work(args);
  };
  const handlers = Object.fromEntries([...Served.methods.keys()].map((name) => [name, handle]));
  return { seen, till: robot.stub(Client, await hub.serve(Served, 'till', handlers)) };
}

const jam = () => Promise.reject(new Jammed());

describe('an old client and a new server', () => {
  test('the server gets defaults, unspoilt by earlier calls, and the client ignores the new fields', async () => {
    const { till, seen } = await pair(Old, New, ({ v }) => v?.tags.push('spoilt') && { ...v, note: 'hello' });
    for (const sku of ['bolt', 'nut']) expect(await till.order({ v: { sku } })).toStrictEqual({ sku });
    await till.open();
    expect(seen).toStrictEqual([
      { v: { sku: 'bolt', tags: ['plain'] } },
      { v: { sku: 'nut', tags: ['plain'] } },
      { force: false },
    ]);
  });

  test('a new enum member in a result is the stand-in, or else a clear error', async () => {
    const { till } = await pair(Old, New, ({ v }) => (v === 'OPEN' ? 'PAUSED' : 'HUGE'));
    expect(await till.state({ v: 'OPEN' })).toBe('UNKNOWN');
    expect(await outcomeOf(till.size({ v: 'SMALL' }))).toMatchObject({
      mayHaveRun: true,
      message: expect.stringMatching(/"HUGE".*upgrade the receiver/),
    });
  });

  test('a new exception arrives as an error that names it', async () => {
    const { till } = await pair(Old, New, jam);
    expect(await outcomeOf(till.open())).toMatchObject({ code: 'unknown', message: 'shop.Jammed (retryMs: 50)' });
  });
});

describe('a new client and an old server', () => {
  test('the server ignores the new fields, and the client gets defaults', async () => {
    const { till, seen } = await pair(New, Old);
    expect(await till.order({ v: { sku: 'bolt', note: 'hello', tags: [] } })).toStrictEqual({
      sku: 'bolt',
      tags: ['plain'],
    });
    await till.open({ force: true });
    expect(seen).toStrictEqual([{ v: { sku: 'bolt' } }, {}]);
  });

  test('a new enum member is the stand-in, or else is refused without running', async () => {
    const { till, seen } = await pair(New, Old);
    expect(await till.state({ v: 'PAUSED' })).toBe('UNKNOWN');
    expect(await outcomeOf(till.size({ v: 'HUGE' }))).toMatchObject({ code: 'invalid_argument', mayHaveRun: false });
    expect(seen).toEqual([{ v: 'UNKNOWN' }]);
  });

  test('a new method is unimplemented', async () => {
    const { till } = await pair(New, Old);
    expect(await outcomeOf(till.audit())).toMatchObject({ code: 'unimplemented', mayHaveRun: false });
  });
});

test('between new devices, arguments and fields that have defaults can be left out', async () => {
  const { till, seen } = await pair(New, New, jam);
  const error = await outcomeOf(till.open());
  expect(seen).toEqual([{ force: false }]);
  expect(error).toBeInstanceOf(Jammed);
  expect(error).toMatchObject({ message: 'shop.Jammed (retryMs: 50)' });
  expect({ ...error }).toStrictEqual({ retryMs: 50 });
});
