import { randomBytes } from 'node:crypto';
import { networkInterfaces } from 'node:os';
import { expect, onTestFinished, test, vi } from 'vitest';
import { ConnectionManager } from '../../shared/transport/connection-manager.js';
import { Listener } from '../../shared/transport/listener.js';
import { bindUdp, udpNetwork } from '../../shared/node/network.js';
import { systemClock as clock, systemRandom as random } from '../../shared/node/platform.js';
import { record } from './world.js';

const hasIpv6 = Object.values(networkInterfaces())
  .flat()
  .some(({ address }) => address === '::1');
const eventually = (check) => vi.waitFor(check, { timeout: 15_000, interval: 5 });

async function bind(host, port = 0) {
  const carrier = await bindUdp({ host, port });
  onTestFinished(() => carrier.close());
  return carrier;
}

function dial(mediator, maxDatagramBytes?) {
  const ends = [];
  const connected = (connection) => ends.push(record(connection));
  const manager = new ConnectionManager({
    clock,
    random,
    network: udpNetwork,
    mediators: [mediator],
    maxDatagramBytes,
    connected,
    disconnected() {},
  });
  onTestFinished(() => manager.close());
  return { manager, ends };
}

test.each(
  ['127.0.0.1', 'localhost', ...(hasIpv6 ? ['::1'] : [])].flatMap((host) => [
    [host, 60_000],
    [host, 1_200],
  ]),
)(
  'messages make the round trip over real UDP at %s, in datagrams of up to %d bytes',
  async (host, maxDatagramBytes) => {
    const carrier = await bind(host);
    const accepted = [];
    const accept = (connection) => {
      accepted.push(record(connection));
      accepted[0].onMessage = (bytes, channel) => connection.send(bytes, channel);
    };
    const listener = new Listener({ clock, random, carrier, accept, maxDatagramBytes });
    onTestFinished(() => listener.close());
    const { manager, ends } = dial({ host, port: carrier.local.port }, maxDatagramBytes);
    await eventually(() => expect(ends).toHaveLength(1));
    const sent = [Buffer.from('hello'), randomBytes(5_000_000), Buffer.alloc(0)];
    for (const bytes of sent) ends[0].connection.send(bytes, 3);
    await eventually(() => expect(ends[0].messages.length).toBe(3));
    expect(ends[0].messages.map(({ bytes }, index) => bytes.equals(sent[index]))).toEqual([true, true, true]);
    expect([listener.counters.malformed, manager.counters.malformed]).toEqual([0, 0]);
    manager.close();
    await eventually(() => expect(accepted[0].closes).toEqual([undefined]));
  },
  20_000,
);

test('a port whose mediator has stopped is reported as refused', async () => {
  const carrier = await bind('127.0.0.1');
  carrier.close();
  const { manager } = dial(carrier.local);
  await eventually(() => expect(manager.lastFailure?.message).toContain(`${carrier.local.port} (connection refused)`));
});

test('a port in use and an address of another machine each give one line with a remedy', async () => {
  const { local } = await bind('127.0.0.1');
  await expect(bindUdp(local)).rejects.toThrow(
    /^Cannot listen on UDP 127\.0\.0\.1:\d+: the port is already in use\. .*another port\.$/,
  );
  await expect(bindUdp({ host: '192.0.2.1', port: 0 })).rejects.toThrow(/no such address\. Use one of its own/);
});
