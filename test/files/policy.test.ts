import { expect, test } from 'vitest';
import { realmFleet } from '../realm/fleet.js';
import { scratchFolder } from '../support/scratch.js';
import { LOGS, MB, sourceOf } from './site.js';

const POLICY = `
roles:
  hub: { serve: esperanto.Files }
  van: { call: esperanto.Files }
`;

test('the policy says who may send files, and who may receive them', async () => {
  const fleet = await realmFleet();
  const north = await fleet.mediator('north', { policy: fleet.setPolicy(POLICY) });
  const hub = await fleet.device('hub@north', north, { roles: ['hub'] });
  const van = await fleet.device('van@north', north, { roles: ['van'] });
  const senders = [];
  await hub.receiveFiles('logs', { directory: scratchFolder() }, (_file, { from }) => senders.push(from));
  const denied = { code: 'permission_denied', mayHaveRun: false, message: expect.stringContaining('esperanto.Files') };

  for (const size of [10, MB]) {
    await expect(hub.sendFile(LOGS, sourceOf(size).path)).rejects.toMatchObject(denied);
    await van.sendFile(LOGS, sourceOf(size).path);
  }
  await expect(van.receiveFiles('logs', { directory: scratchFolder() }, () => {})).rejects.toMatchObject(denied);
  expect(senders).toEqual(['van@north', 'van@north']);
});
