import { expect, test } from 'vitest';
import { Door, doorman, realmFleet } from '../realm/fleet.js';
import { connectDevice } from '../support/devices.js';
import { esperanto, startFederation } from '../support/processes.js';
import { MyService } from './gen/my-service.js';

const HANDLERS = { fooA() {}, fooB() {} };

test('a one-way call to a mistyped device or peer gets a warning, and one to a device that may yet come gets none', async () => {
  const [north] = await startFederation('north');
  for (const id of ['hub@north', 'van-7@north', 'arm-a@north', 'truck@north', 'trucks@north']) {
    const device = await connectDevice(id, north.address);
    await device.serve(MyService, 'desk', HANDLERS);
    if (id === 'truck@north') await device.moveOut();
  }
  const warningFor = async (to: string) => {
    const { code, stderr } = await esperanto(
      'call',
      'idl/my-service.eidl',
      to,
      'fooA',
      '{"name":"x"}',
      '-m',
      north.address,
    );
    expect(code).toBe(0);
    return stderr;
  };
  expect(await warningFor('hbu@north/desk')).toContain('did you mean hub@north?');
  expect(await warningFor('vna-7@north/desk')).toContain('did you mean van-7@north?');
  expect(await warningFor('hub@north/dsek')).toContain('did you mean desk?');
  for (const to of ['truck@north/desk', 'van-8@north/desk', 'arm-b@north/desk', 'crane@north/desk', 'hub@north/till'])
    expect(await warningFor(to), to).toBe('');
});

test('under a policy, the sender is not told the name that it came near', async () => {
  const fleet = await realmFleet();
  const north = await fleet.mediator('north', {
    policy: fleet.setPolicy('roles: { "*": { call: true, serve: true } }'),
  });
  await (await fleet.device('owner@north', north)).serve(Door, 'door', doorman());
  const door = (await fleet.device('guest@north', north)).stub(Door, 'onwer@north/door');
  await expect.poll(() => door.open({ text: '' }, { timeout: 500 }).catch(String)).toContain('check the address.');
});
