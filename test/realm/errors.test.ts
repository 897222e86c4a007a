import { expect, test } from 'vitest';
import { EsperantoError } from '../../device/index.js';
import { eventsOf, outcomeOf } from '../device/site.js';
import { Door, realmFleet } from './fleet.js';

const SECRET = 'postgres://app:hunter2@db/stock';
const leak = () => {
  throw new Error(`Cannot reach ${SECRET}`);
};

async function callWith(open, options = {}) {
  const fleet = await realmFleet();
  const north = await fleet.mediator('north');
  const hub = await fleet.device('hub@north', north, options);
  const failures = eventsOf(hub, 'handlerError');
  await hub.serve(Door, 'door', { open, knock() {} });
  const robot = await fleet.device('robot@north', north);
  return { error: await outcomeOf(robot.stub(Door, 'hub@north/door').open({ text: 'hi' })), failures };
}

test.each([
  ['a handler threw', 'unknown', leak, {}],
  ['an interceptor threw', 'internal', () => '', { interceptors: [{ incoming: leak }] }],
  ['a result that does not fit held', 'internal', () => `\ud800${SECRET}`, {}],
])("in a realm, what %s stays with the server, and the caller gets the call's id", async (_, code, open, options) => {
  const { error, failures } = await callWith(open, options);
  expect([error.code, failures.length]).toEqual([code, 1]);
  expect(error.message).toContain(failures[0].id);
  expect(error.message).not.toContain(failures[0].error.message);
  expect(error.message).not.toContain('hunter2');
});

test("in a realm too, the handler's own EsperantoError arrives whole", async () => {
  const { error } = await callWith(() => Promise.reject(new EsperantoError('permission_denied', 'Not your door.')));
  expect(error).toMatchObject({ code: 'permission_denied', message: 'Not your door.' });
});
