import { expect, test } from 'vitest';
import { defineInterface, wire } from '../../device/index.js';
import { realmFleet } from './fleet.js';

const n = { n: wire.long };
const Van = defineInterface('fleet.Van', {
  configure: { kind: 'oneway', in: n },
  greet: { kind: 'oneway', in: n },
  announce: { kind: 'notify', in: n },
});
const POLICY = `
roles:
  office: { call: true, serve: true }
  van: { serve: true, listen: true, join: vans }
  guest: { call: fleet.Van.greet, serve: true, publish: true }
`;
const CONFIG = { retain: 'config' };

test('a device replaces and clears only what it could have sent', async () => {
  const fleet = await realmFleet();
  const north = await fleet.mediator('north', { policy: fleet.setPolicy(POLICY) });
  const [office, guest, van] = await Promise.all(
    ['office', 'guest', 'van'].map((role) => fleet.device(`${role}@north`, north, { roles: [role] })),
  );
  const idle = { configure() {}, greet() {} };
  await office.stub(Van, 'group:vans').configure({ n: 1 }, CONFIG);
  await (await office.serve(Van, 'desk', idle)).clients.announce({ n: 2 }, CONFIG);

  const [vans, { clients }] = [guest.stub(Van, 'group:vans'), await guest.serve(Van, 'desk', idle)];
  await expect(vans.configure({ n: 9 }, CONFIG)).rejects.toMatchObject({ code: 'permission_denied' });
  await expect(vans.configure.clear('config')).rejects.toMatchObject({ code: 'permission_denied' });
  for (const method of [vans.greet, clients.announce]) {
    await method({ n: 9 }, CONFIG);
    await method.clear('config');
  }
  await guest.publish({ n: 9 }, CONFIG);

  const got = [];
  const note = ({ n }) => got.push(n);
  await van.serve(Van, 'van', { configure: note, greet: note }, { groups: ['vans'] });
  await van.listen(Van, '*', { announce: note });
  await office.stub(Van, 'group:vans').greet({ n: 3 }, { until: 'consumed' });
  expect(got).toEqual([1, 2, 3]);
  const mistyped = office.stub(Van, 'group:vanz').greet({ n: 4 }, { until: 'consumed' });
  await expect(mistyped).rejects.toMatchObject({ code: 'not_found', message: expect.not.stringContaining('vans') });
});
