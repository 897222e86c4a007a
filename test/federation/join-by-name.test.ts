import dns from 'node:dns/promises';
import { once } from 'node:events';
import { syncBuiltinESMExports } from 'node:module';
import { createServer, isIP } from 'node:net';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { GrpcCarrier } from '../../mediator/links/grpc-carrier.js';
import { openCredentials } from '../../shared/node/identity/credentials.js';
import { systemClock as clock, systemRandom as random } from '../../shared/node/platform.js';
import { testRealm } from '../support/realm.js';
import { watchMesh } from './backbone.js';

const PATIENTLY = { timeout: 20_000, interval: 10 };

/** Makes `fleet.test` stand for these addresses, in another order at each look-up. */
function nameThem(...addresses: string[]) {
  const { lookup } = dns;
  const spy = vi.spyOn(dns, 'lookup').mockImplementation((async (host, options) => {
    if (host !== 'fleet.test') return lookup(host, options);
    addresses.push(addresses.shift());
    return addresses.map((address) => ({ address, family: isIP(address) }));
  }) as never);
  syncBuiltinESMExports();
  onTestFinished(() => (spy.mockRestore(), syncBuiltinESMExports()));
}

async function listen(host: string, port: number, credentials?: string) {
  const carrier = await GrpcCarrier.listen(
    { host, port },
    { credentials: credentials && openCredentials(credentials) },
  );
  onTestFinished(() => carrier.close());
  return carrier;
}

function serve(domain: string, carrier: GrpcCarrier, join: string[] = []) {
  const node = watchMesh({ clock, random, carrier, domain, join, members: [] });
  onTestFinished(() => node.mesh.close());
  return node;
}

// Only Linux has all of 127.0.0.0/8.
describe.runIf(process.platform === 'linux')('a name with several addresses', () => {
  test.each(['outside a realm', 'in a realm'])(
    'is joined past one that is dead, frozen or a standby, %s',
    async (where) => {
      const realm = where === 'in a realm' ? await testRealm() : undefined;
      const northCarrier = await listen('127.0.0.5', 0, await realm?.mediator('north'));
      const { port } = northCarrier.local;
      serve('north', northCarrier);
      const frozen = createServer((socket) => socket.on('error', () => {}).resume()).listen(port, '127.0.0.3');
      onTestFinished(() => void frozen.close());
      await once(frozen, 'listening');
      (await listen('127.0.0.4', port, await realm?.mediator('north'))).accept = (stream) => stream.close();
      nameThem('127.0.0.2', '127.0.0.3', '127.0.0.4', '127.0.0.5');

      const south = serve('south', await listen('127.0.0.1', 0, await realm?.mediator('south')), [
        `fleet.test:${port}`,
      ]);
      await expect.poll(() => south.linked(), PATIENTLY).toEqual(['north']);
      expect(south.complaints()).toEqual([]);
      const connections = () => new Promise((resolve) => frozen.getConnections((_, count) => resolve(count)));
      await expect.poll(connections, PATIENTLY).toBe(0);
    },
  );

  test('makes one federation of the mediators that it stands for, when all join it', async () => {
    const hosts = ['127.0.0.2', '127.0.0.3', '127.0.0.4', '127.0.0.5'];
    const first = await listen(hosts[0], 0);
    const { port } = first.local;
    const carriers = [first, ...(await Promise.all(hosts.slice(1).map((host) => listen(host, port))))];
    nameThem(...hosts);
    const nodes = carriers.map((carrier, index) => serve(`d${index}`, carrier, [`fleet.test:${port}`]));
    await expect.poll(() => nodes.map((node) => node.linked().length), PATIENTLY).toEqual([3, 3, 3, 3]);
  });

  test('gives a cause when none of them answers', async () => {
    const carrier = await listen('127.0.0.1', 0);
    nameThem('127.0.0.2', '127.0.0.3');
    const south = serve('south', carrier, [`fleet.test:${carrier.local.port}`]);
    await expect
      .poll(() => south.complaints(), PATIENTLY)
      .toMatchObject([{ cause: expect.stringContaining('Nothing listens on TCP 127.0.0.2') }]);
  });
});
