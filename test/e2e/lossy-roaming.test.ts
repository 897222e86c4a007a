import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { startUdpRelay } from '../../tools/sim/live/udp-relay.js';
import { connectDevice } from '../support/devices.js';
import { numbers, runsOf } from '../support/numbers.js';
import { startFederationWith } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';
import { MyService } from './gen/my-service.js';

const LEGS = 20;
const CALLS_PER_LEG = Number(process.env.SOAK_CALLS_PER_MOVE ?? 100);
const TOTAL = LEGS * CALLS_PER_LEG;
const PATIENCE_MS = 180_000;

async function startLossySites() {
  // By default an event goes ahead of one that is 2 s overdue, and a busy machine can hold a mediator up for that long.
  const config = join(scratchFolder(), 'mediator.yaml');
  writeFileSync(config, 'limits:\n  causalWaitMs: Infinity\n');
  const mediators = await startFederationWith({ config }, 'north', 'south', 'east');
  return Promise.all(
    mediators.map(async ({ domain, address }, seed) => {
      const relay = await startUdpRelay({
        target: address,
        loss: 0.1,
        duplicate: 0.05,
        reorder: 0.1,
        delayMs: 1,
        seed,
      });
      onTestFinished(() => relay.close());
      return { domain, relay };
    }),
  );
}

test(
  `${TOTAL} calls and as many notifications run once and in order while both ends roam over a lossy network`,
  { timeout: PATIENCE_MS },
  async () => {
    const sites = await startLossySites();
    const hub = await connectDevice('hub@north', sites[0].relay.address);
    const robot = await connectDevice('robot@south', sites[1].relay.address);

    const called: number[] = [];
    const notified: number[] = [];
    const server = await hub.serve(MyService, 'service', {
      fooA: ({ name }) => void called.push(Number(name)),
      fooB({ op }) {
        called.push(op);
        return { returnValue: op, result: op * 2 };
      },
    });
    const service = robot.stub(MyService, 'hub@north/service');
    // An answer shows that the mediators have met, so the subscription reaches the hub's.
    await service.fooB({ op: 0 });
    await robot.listen(MyService, 'hub@north/service', {
      fooC: () => ({ position: '' }),
      fooD: ({ weather }) => void notified.push(Number(weather)),
    });

    async function call(n: number) {
      if (n % 4 === 0) return service.fooA({ name: String(n) });
      expect(await service.fooB({ op: n }, { timeout: PATIENCE_MS })).toEqual({ returnValue: n, result: n * 2 });
    }
    const send = (n: number) => Promise.all([call(n), server.clients.fooD({ weather: String(n) })]);

    async function move(device: typeof hub, siteNumber: number, dropsOff: boolean) {
      const { domain, relay } = sites[siteNumber % sites.length];
      if (dropsOff) await device.moveOut();
      await device.moveIn(relay.address);
      expect(device.status).toMatchObject({ state: 'connected', domain });
    }

    // Each move starts with a leg's traffic on its way and the leg before it not yet awaited. The two ends circle in
    // opposite directions, so they are sometimes in one domain and sometimes apart.
    let legBefore: Promise<unknown> = Promise.resolve();
    for (const leg of numbers(1, LEGS)) {
      const traffic = Promise.all(numbers((leg - 1) * CALLS_PER_LEG + 1, CALLS_PER_LEG).map(send));
      traffic.catch(() => {}); // Awaited in the next turn, which reports the failure.
      await Promise.all([legBefore, move(hub, leg, leg % 5 === 0), move(robot, 1 + leg * 2, leg % 4 === 0)]);
      legBefore = traffic;
    }
    await legBefore;

    await expect.poll(() => called.includes(TOTAL) && notified.includes(TOTAL)).toBe(true);
    await Promise.all([hub.close(), robot.close()]);
    expect(runsOf(called), 'calls').toBe(`0-${TOTAL}`);
    expect(runsOf(notified), 'notifications').toBe(`1-${TOTAL}`);
  },
);
