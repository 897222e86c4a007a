import { join } from 'node:path';
import { expect, test } from 'vitest';
import { connectDevice } from '../support/devices.js';
import { runsOf } from '../support/numbers.js';
import { startMediatorProcess } from '../support/processes.js';
import { startPuppet } from '../support/puppet.js';
import { scratchFolder, silentSocket } from '../support/scratch.js';
import { MyService } from './gen/my-service.js';

/** More than a 16-bit counter holds. */
const WRITES = 70_000;

test(
  '70,000 writes queued with no mediator survive a SIGKILL, and arrive once and in order',
  { timeout: 180_000 },
  async () => {
    const sensor = { id: 'sensor@north', state: join(scratchFolder(), 'sensor.db') };
    const before = await startPuppet({ ...sensor, mediators: [(await silentSocket()).address], wait: false });
    await before.write('hub@north', 1, WRITES, 'queued');
    await before.stop('SIGKILL');

    const north = await startMediatorProcess('north');
    const hub = await connectDevice('hub@north', north.address);
    const arrived: number[] = [];
    await hub.serve(MyService, 'service', {
      fooA: ({ name }) => void arrived.push(Number(name)),
      fooB: () => ({ returnValue: 0, result: 0 }),
    });
    const after = await startPuppet({ ...sensor, mediators: [north.address] });
    await after.write('hub@north', WRITES + 1, WRITES + 1, 'consumed');

    expect(runsOf(arrived)).toBe(`1-${WRITES + 1}`);
  },
);
