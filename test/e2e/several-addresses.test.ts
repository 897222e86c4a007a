import { test } from 'vitest';
import { createNamespace, createNetwork, namespaceObstacle } from '../support/namespaces.js';
import { COMMAND } from '../support/paths.js';
import { startPuppet } from '../support/puppet.js';
import { scratchFolder } from '../support/scratch.js';

const obstacle = namespaceObstacle();

/** Listens on every address of its namespace, dials one that no interface lists, and prints how it got through. */
const UNLISTED = `
  import { ConnectionManager } from './dist/shared/transport/connection-manager.js';
  import { Listener } from './dist/shared/transport/listener.js';
  import { bindPort } from './dist/shared/node/network.js';
  import { systemNetwork as network } from './dist/shared/node/network.js';
  import { systemRandom as random } from './dist/shared/node/platform.js';
  import { systemClock as clock } from './dist/shared/node/platform.js';
  const carrier = await bindPort({ host: '0.0.0.0', port: 0 });
  new Listener({ clock, random, carrier, accept: ({ remote }) => console.log(remote.overStream ? 'stream' : 'udp') });
  const mediators = [{ host: '127.0.0.9', port: carrier.local.port }];
  new ConnectionManager({ clock, random, network, mediators, connected() {}, disconnected() {} });`;

test('an address that no interface lists is served over UDP too', async ({ expect, onTestFinished, skip }) => {
  skip(obstacle !== undefined, obstacle);
  const host = await createNamespace(onTestFinished);
  host.ip('link set lo up');
  expect(await host.startNode('--input-type=module', '--eval', UNLISTED).firstLine()).toBe('udp');
});

test.concurrent.for(['0.0.0.0', '[::]'])(
  'a mediator on %s answers UDP from the address that was asked, also one that its host gains later',
  async (wildcard, { expect, onTestFinished, skip }) => {
    skip(obstacle !== undefined, obstacle);
    const network = await createNetwork(onTestFinished);
    const [server, client] = await Promise.all([network.addHost('10.77.0.1'), network.addHost('10.77.0.10')]);
    server.takeAddress('10.77.0.2');
    // A WebSocket would hide the fault.
    server.drop('tcp dport 7400');
    const flags = ['--domain', 'north', '--listen', `${wildcard}:7400`, '--data', scratchFolder(onTestFinished)];
    await server.startNode(COMMAND, 'mediator', ...flags, '--insecure').firstLine();
    server.takeAddress('10.77.0.3');
    const join = (id: string, address: string) =>
      startPuppet({ id, mediators: [`${address}:7400`], insecure: true }, client.startNode);
    const [robot] = await Promise.all([join('robot@north', '10.77.0.2'), join('hub@north', '10.77.0.3')]);
    expect(await robot.ask('hub@north', 1, 3)).toEqual([2, 4, 6]);
  },
);
