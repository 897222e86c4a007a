import { readFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { startMediator } from '../../mediator/index.js';
import { watchMesh } from './backbone.js';
import { GrpcCarrier } from '../../mediator/links/grpc-carrier.js';
import { openCredentials } from '../../shared/node/identity/credentials.js';
import { systemClock, systemRandom } from '../../shared/node/platform.js';
import { testRealm } from '../support/realm.js';
import { scratchFolder } from '../support/scratch.js';

const eventually = <T>(read: () => T) => expect.poll(read, { timeout: 30_000, interval: 20 });

async function mediator(credentials: string, join: string[] = []) {
  const logs: Record<string, unknown>[] = [];
  const keep = (fields: object, message: string) => void logs.push({ ...fields, message });
  const log = { debug: keep, info: keep, warn: keep, error: keep };
  const options = { credentials, join, mesh: false, listen: '127.0.0.1:0', data: scratchFolder(), log };
  const running = await startMediator(options);
  onTestFinished(() => running.close());
  const headers = { authorization: `Bearer ${readFileSync(running.adminTokenFile, 'utf8').trim()}` };
  const linkTo = async (other: string) => {
    const { domains } = await (await fetch(`http://${running.admin}/api/status`, { headers })).json();
    const { link, via = [] } = domains.find(({ domain }) => domain === other) ?? {};
    return [link, ...via].join(' ');
  };
  const revoke = ([signed]: Uint8Array[]) =>
    fetch(`http://${running.admin}/revocations`, { method: 'POST', body: Buffer.from(signed).toString('base64') });
  return { ...running, linkTo, revoke, said: () => JSON.stringify(logs) };
}

/** Relays, but takes no part in what goes over pipes, and so never hears of a revocation. */
async function bareMesh(domain: string, path: string, join: string[] = []) {
  const credentials = openCredentials(path);
  const carrier = await GrpcCarrier.listen({ host: '127.0.0.1', port: 0 }, { credentials });
  const node = watchMesh({ clock: systemClock, random: systemRandom, carrier, domain, join, members: [], mesh: false });
  onTestFinished(() => (node.mesh.close(), carrier.close()));
  return { ...node, address: carrier.address, identity: credentials().identity };
}

test("each end of a relayed pipe knows the serial and expiry of the other's certificate", async () => {
  const realm = await testRealm();
  const hub = await bareMesh('hub', await realm.mediator('hub'));
  const north = await bareMesh('north', await realm.mediator('north', { validMs: 3_600_000 }), [hub.address]);
  const south = await bareMesh('south', await realm.mediator('south'), [hub.address]);
  await eventually(() => [north.pipes.get('south')?.peer, south.pipes.get('north')?.peer]).toEqual([
    south.identity,
    north.identity,
  ]);
});

test('a revocation spreads through a relay, and cuts its holder off even though the relay still trusts it', async () => {
  const realm = await testRealm();
  const { address: hub } = await bareMesh('hub', await realm.mediator('hub'));
  const [east, north, south] = await Promise.all(
    ['east', 'north', 'south'].map(async (domain) => mediator(await realm.mediator(domain), [hub])),
  );
  const ways = () => Promise.all([east.linkTo('north'), south.linkTo('north'), south.linkTo('east')]);
  await eventually(ways).toEqual(['up hub', 'up hub', 'up hub']);

  // The north opens its circuit to the south, and accepts that from the east.
  await south.revoke(realm.revoke('north'));
  await eventually(ways).toEqual(['down', 'down', 'up hub']);
  for (const { said } of [east, south, north]) await eventually(said).toMatch(/credentials of north have been revoked/);
  expect(await ways()).toEqual(['down', 'down', 'up hub']);
});
