import { expect, test } from 'vitest';
import { defineInterface, wire } from '../../device/index.js';
import { answersOf, openShop, recorder, Shop, upTo } from '../device/site.js';
import { CONSUMED, hear } from './fleet.js';

const announceAll = (server, count: number) =>
  Promise.all(upTo(count).map((n) => server.clients.announce({ n }, CONSUMED)));

test('where keeps the notifications that a listener does not want off its link, and can be replaced', async () => {
  const { robot, server, south } = await openShop();
  const { ran, handlers } = recorder();
  const listening = await robot.listen(Shop, 'hub@north/shop', handlers, { where: 'n >= 8' });
  await announceAll(server, 10);
  await listening.replace('n == 1');
  await announceAll(server, 10);
  expect(ran).toEqual([8, 9, 1]);
  expect(south.counters()).toMatchObject({ eventsFromLinks: 3, delivered: 3 });
});

test('a roll call is complete without the listeners whose where does not match', async () => {
  const { world, robot, server } = await openShop();
  const absent = await world.connect({ id: 'absent@east' });
  await robot.listen(Shop, '*', recorder().handlers, { where: 'n == 1' });
  await absent.listen(Shop, '*', recorder().handlers, { where: 'n == 2' });
  await absent.moveOut();
  const rollCall = server.clients.poll({ n: 1 });
  expect(await answersOf(rollCall)).toEqual([{ from: 'robot@south', ok: true, value: { answer: 2 } }]);
  expect(rollCall.summary).toMatchObject({ complete: true, missing: [] });
});

test('a named listener holds its notifications for the next process', async () => {
  const { world, robot, server } = await openShop();
  const [{ ran, handlers }, options] = [recorder(), { name: 'alarms', where: 'n > 0' }];
  await robot.listen(Shop, '*', recorder().handlers, options);
  await robot.close();
  for (const n of upTo(3)) await server.clients.announce({ n });
  await (await world.connect({ id: 'robot@south' })).listen(Shop, '*', handlers, options);
  await world.advance(1_000);
  expect(ran).toEqual([1, 2]);
});

test('subscribe does not hear notifications, nor listen published events', async () => {
  const { hub, robot, server } = await openShop();
  const { ran, handlers } = recorder();
  await robot.listen(Shop, '*', handlers, { where: 'n > 0' });
  const { heard } = await hear(robot, 'n > 0');
  await server.clients.announce({ n: 1 }, CONSUMED);
  await hub.publish({ n: 2 }, CONSUMED);
  expect([ran, heard]).toEqual([[1], [2]]);
});

const Alarms = defineInterface('site.Alarms', {
  reset: { kind: 'oneway', in: { code: wire.long } },
  alarm: { kind: 'notify', in: { zone: wire.string, level: wire.long } },
  cleared: { kind: 'notify', in: { zone: wire.string } },
});

test('a method that lacks a parameter is not heard by a where that needs it', async () => {
  const { hub, robot } = await openShop();
  const [{ clients }, heard] = [await hub.serve(Alarms, 'alarms', { reset() {} }), []];
  const handlers = { alarm: ({ level }) => heard.push(level), cleared: ({ zone }) => heard.push(zone) };
  const listening = await robot.listen(Alarms, '*', handlers, { where: 'zone == "A" && level > 2' });
  await clients.alarm({ zone: 'A', level: 3 }, CONSUMED);
  await clients.alarm({ zone: 'B', level: 4 }, CONSUMED);
  await clients.cleared({ zone: 'A' }, CONSUMED);
  expect(heard).toEqual([3]);
  await listening.replace('!exists(level) || level > 2');
  await clients.cleared({ zone: 'A' }, CONSUMED);
  expect(heard).toEqual([3, 'A']);
});

test.each([
  ['zoen == "A"', /zoen/],
  ['code == 1', /code/],
  ['zone > 3', /zone/],
  ['level == "high"', /level/],
  ['zone == ', /column 9/],
  [7, /filter/i],
])('where %s is refused, by listen and by replace', async (where, message) => {
  const { robot } = await openShop();
  const handlers = { alarm() {}, cleared() {} };
  const refusal = { code: 'invalid_argument', message: expect.stringMatching(message) };
  await expect(robot.listen(Alarms, '*', handlers, { where })).rejects.toMatchObject(refusal);
  await expect((await robot.listen(Alarms, '*', handlers)).replace(where)).rejects.toMatchObject(refusal);
});
