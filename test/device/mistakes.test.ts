import { expect, test } from 'vitest';
import { defineInterface } from '../../device/index.js';
import { eventsOf, openShop, outcomeOf, OutOfStock, site } from './site.js';

test.each([[42], [undefined], [Symbol('odd')], [Object.create(null)]])(
  'a handler that throws an Error whose message is not text fails only its call (%#)',
  async (message) => {
    const thrown = Object.assign(new Error(), { message });
    const work = ({ n }) => (n === 1 ? Promise.reject(thrown) : n);
    const { hub, shop } = await openShop({ work });
    const failures = eventsOf(hub, 'handlerError');
    expect(await outcomeOf(shop.ask({ n: 1 }))).toMatchObject({ code: 'unknown', mayHaveRun: true });
    expect(await shop.ask({ n: 2 })).toBe(2);
    expect(failures.map(({ method, error }) => [method, error === thrown])).toEqual([['ask', true]]);
  },
);

test('a declared exception is no handlerError', async () => {
  const { hub, shop } = await openShop({ work: () => Promise.reject(new OutOfStock({ sku: 'bolt' })) });
  const failures = eventsOf(hub, 'handlerError');
  expect([(await outcomeOf(shop.ask({ n: 1 }))).sku, failures]).toEqual(['bolt', []]);
});

test('options in the place of the arguments of a method without parameters are refused', async () => {
  const Bell = defineInterface('shop.Bell', { ring: { kind: 'reqres' }, tap: { kind: 'oneway' } });
  const { hub, robot } = await site();
  let rings = 0;
  await hub.serve(Bell, 'bell', { ring: () => void rings++, tap: () => void rings++ });
  const bell = robot.stub(Bell, 'hub@north/bell');
  await expect(bell.ring({ timeout: 100 })).rejects.toThrow('Options come second: ring({}, { timeout })');
  await expect(bell.tap({ until: 'queued' })).rejects.toMatchObject({ code: 'invalid_argument' });
  await bell.ring();
  await bell.ring({}, { timeout: 1_000 });
  expect(rings).toBe(2);
});

test('an exception made from a text says which fields it takes', () => {
  expect(() => new OutOfStock('no bolts' as never)).toThrow(/OutOfStock was given "no bolts".*one object: \{ sku \}/);
});
