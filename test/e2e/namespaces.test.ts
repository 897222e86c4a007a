import { beforeEach, test } from 'vitest';
import { createNetwork, namespaceObstacle, type Network } from '../support/namespaces.js';
import { numbers, runsOf } from '../support/numbers.js';
import { startPuppet } from '../support/puppet.js';

const obstacle = namespaceObstacle();
if (obstacle !== undefined) console.warn(`Skipping the tests in network namespaces. ${obstacle}`);
beforeEach(({ skip }) => skip(obstacle !== undefined, obstacle));

const doubles = (first: number, last: number) => numbers(first, last - first + 1).map((n) => n * 2);

async function addDevice(network: Network, address: string, id: string, mediator: { address: string }) {
  const host = await network.addHost(address);
  return { host, ...(await startPuppet({ id, mediators: [mediator.address], insecure: true }, host.startNode)) };
}

// These run side by side, because each spends most of its time waiting for silence to be noticed.
test.concurrent(
  'calls, one of them running all along, survive a change of IP address at each end',
  async ({ expect, onTestFinished }) => {
    const network = await createNetwork(onTestFinished);
    const north = await (await network.addHost('10.77.0.1')).startMediator('north');
    const [robot, hub] = await Promise.all([
      addDevice(network, '10.77.0.10', 'robot@north', north),
      addDevice(network, '10.77.0.20', 'hub@north', north),
    ]);
    const longCall = robot.ask('hub@north', 0);
    await expect.poll(() => hub.started).toEqual([0]);

    let last = 0;
    const askMore = () => robot.ask('hub@north', last + 1, (last += 500));
    for (const [{ host }, address] of [
      [robot, '10.77.0.11'],
      [hub, '10.77.0.21'],
    ] as const) {
      const first = last + 1;
      const onTheirWay = askMore();
      await robot.status();
      host.loseAddress();
      const withNoAddress = askMore();
      await robot.status();
      host.takeAddress(address);
      expect((await Promise.all([onTheirWay, withNoAddress, askMore()])).flat()).toEqual(doubles(first, last));
    }

    await hub.release();
    expect(await longCall).toEqual([0]);
    await expect.poll(() => runsOf(hub.started)).toBe(`0-${last}`);
  },
);

test.concurrent(
  'across a partition local calls go on, and the rest run once and in order when it heals',
  async ({ expect, onTestFinished }) => {
    const network = await createNetwork(onTestFinished);
    const [northHost, southHost] = await Promise.all([network.addHost('10.77.0.1'), network.addHost('10.77.0.2')]);
    const north = await northHost.startMediator('north');
    const south = await southHost.startMediator('south', north.federation);
    const [hub, robot, visitor] = await Promise.all([
      addDevice(network, '10.77.0.10', 'hub@north', north),
      addDevice(network, '10.77.0.20', 'robot@south', south),
      addDevice(network, '10.77.0.30', 'visitor@north', south),
    ]);
    const longCall = robot.ask('hub@north', 0);
    await Promise.all([robot.ask('hub@north', 1, 100), hub.ask('robot@south', 1, 100), hub.ask('visitor@north', 1)]);

    northHost.drop(`ip saddr ${southHost.address}`);
    southHost.drop(`ip saddr ${northHost.address}`);

    // These go into a link that both mediators still believe in.
    const unnoticed = robot.ask('hub@north', 101, 200);
    await hub.write('robot@south', 101, 200, 'queued');
    expect(await robot.ask('visitor@north', 2, 100)).toEqual(doubles(2, 100));

    for (const { log } of [north, south]) await expect.poll(log).toContain('Lost the link');
    await Promise.all([robot.write('hub@north', 201, 300, 'stored'), hub.release()]);
    const noticed = hub.ask('robot@south', 201, 300);
    expect(await robot.ask('visitor@north', 101, 200)).toEqual(doubles(101, 200));
    expect([runsOf(hub.started), runsOf(robot.started)], 'nothing crosses').toEqual(['0-100', '1-100']);

    northHost.heal();
    southHost.heal();

    expect(await Promise.all([longCall, unnoticed, noticed])).toEqual([[0], doubles(101, 200), doubles(201, 300)]);
    await Promise.all([robot.ask('hub@north', 301), hub.ask('robot@south', 301)]);
    await expect
      .poll(() => [hub, robot, visitor].map(({ started }) => runsOf(started)))
      .toEqual(['0-301', '1-301', '1-200']);
  },
);

test.concurrent(
  'calls go on over a WebSocket when a firewall starts to drop UDP, and through a change of address',
  async ({ expect, onTestFinished }) => {
    const network = await createNetwork(onTestFinished);
    const northHost = await network.addHost('10.77.0.1');
    const north = await northHost.startMediator('north');
    const robot = await addDevice(network, '10.77.0.10', 'robot@north', north);
    const longCall = robot.ask('robot@north', 0);
    await expect.poll(() => robot.started).toEqual([0]);

    northHost.drop('meta l4proto udp');
    const hub = await addDevice(network, '10.77.0.20', 'hub@north', north);
    expect(await hub.ask('robot@north', 1, 100)).toEqual(doubles(1, 100));

    hub.host.loseAddress();
    const withNoAddress = hub.ask('robot@north', 101, 200);
    await hub.status();
    hub.host.takeAddress('10.77.0.21');
    expect(await withNoAddress).toEqual(doubles(101, 200));

    await robot.release();
    expect(await longCall).toEqual([0]);
    await expect.poll(() => runsOf(robot.started)).toBe('0-200');
  },
);
