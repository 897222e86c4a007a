import { once } from 'node:events';
import { copyFileSync } from 'node:fs';
import { connect, createServer, type AddressInfo } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { GrpcCarrier } from '../../mediator/links/grpc-carrier.js';
import { decodeFrame } from '../../mediator/links/frames.js';
import { startMediator } from '../../mediator/index.js';
import { openCredentials } from '../../shared/node/identity/credentials.js';
import { systemClock, systemRandom } from '../../shared/node/platform.js';
import { watchMesh } from '../federation/backbone.js';
import { testRealm } from '../support/realm.js';
import { scratchFolder } from '../support/scratch.js';

const eventually = <T>(read: () => T) => expect.poll(read, { timeout: 30_000, interval: 10 });

async function listen(path?: string) {
  const credentials = path === undefined ? undefined : openCredentials(path);
  const carrier = await GrpcCarrier.listen({ host: '127.0.0.1', port: 0 }, { credentials });
  onTestFinished(() => carrier.close());
  return { carrier, credentials };
}

/** Links with whatever credentials it is given, which a whole mediator would refuse to start with. */
async function bareMesh(domain: string, path: string | undefined, join: string[] = []) {
  const { carrier, credentials } = await listen(path);
  const node = watchMesh({ clock: systemClock, random: systemRandom, carrier, domain, join, members: [] });
  onTestFinished(() => node.mesh.close());
  return Object.assign(node, { credentials });
}

async function mediator(credentials: string, join: string[] = []) {
  const logs: Record<string, unknown>[] = [];
  const keep = (fields: object, message: string) => void logs.push({ ...fields, message });
  const log = { debug: keep, info: keep, warn: keep, error: keep };
  const running = await startMediator({ credentials, join, listen: '127.0.0.1:0', data: scratchFolder(), log });
  onTestFinished(() => running.close());
  const revoke = (signed: Uint8Array[]) =>
    fetch(`http://${running.admin}/revocations`, {
      method: 'POST',
      body: signed.map((bytes) => Buffer.from(bytes).toString('base64')).join('\n'),
    });
  return { ...running, logs, revoke };
}

const refusals = ({ logs }) => logs.filter(({ message }) => message.includes('refused')).map(({ cause }) => cause);

test('members link, know who the other is, and show nothing on the wire', async () => {
  const realm = await testRealm();
  const north = await bareMesh('north', await realm.mediator('north'));
  const captured: Buffer[] = [];
  const tap = createServer((near) => {
    const far = connect(north.carrier.local.port, '127.0.0.1');
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      from
        .on('data', (bytes) => captured.push(bytes))
        .on('error', () => to.destroy())
        .pipe(to);
    }
  }).listen(0, '127.0.0.1');
  onTestFinished(() => void tap.close());
  await once(tap, 'listening');
  const south = await bareMesh('south', await realm.mediator('south'), [
    `127.0.0.1:${(tap.address() as AddressInfo).port}`,
  ]);
  await eventually(() => [north.linked(), south.linked()]).toEqual([['south'], ['north']]);
  expect(north.pipes.get('south')!.peer).toMatchObject({ kind: 'mediator', name: 'south' });
  expect(south.pipes.get('north')!.peer).toMatchObject({ kind: 'mediator', name: 'north' });

  const secret = 'the combination '.repeat(20_000);
  south.pipes.get('north')!.send(Buffer.from(secret), 0);
  await eventually(() => north.texts()[0] === secret).toBe(true);
  expect(Buffer.concat(captured).length).toBeGreaterThan(secret.length);
  expect(Buffer.concat(captured).includes('combination')).toBe(false);
});

const intruders = [
  ['no credentials', async () => undefined, /no credentials.+realm issue/],
  ["another realm's", async () => (await testRealm()).mediator('south'), /another realm/],
  ["a device's", (realm) => realm.device('robot@south'), /robot@south are a device's.+realm issue/],
  ['expired ones', (realm) => realm.mediator('south', { validMs: -60_000 }), /south expired.+realm issue/],
  ["another domain's", (realm) => realm.mediator('east'), /impostor claims the domain south.+of east/],
] as const;

test.each(
  intruders.flatMap(([what, issue, cause]) => ['dials', 'is dialled'].map((how) => [how, what, issue, cause] as const)),
)('a peer that %s with %s is refused, and both ends say why', async (how, _what, issue, cause) => {
  const realm = await testRealm();
  const [own, theirs] = [await realm.mediator('north'), await issue(realm)];
  const waiting = how === 'dials' ? undefined : await bareMesh('south', theirs);
  const north = await mediator(own, waiting ? [waiting.carrier.address] : []);
  const south = waiting ?? (await bareMesh('south', theirs, [north.federation]));
  for (const end of [north, south]) await eventually(() => refusals(end)).toEqual([expect.stringMatching(cause)]);
  expect([south.history, south.members]).toEqual([[], []]);
});

test('a revoked mediator loses its link, and is then told why and nothing else, however often it tries', async () => {
  const realm = await testRealm();
  const north = await mediator(await realm.mediator('north'));
  const credentials = await realm.mediator('south');
  const south = await bareMesh('south', credentials, [north.federation]);
  await eventually(south.linked).toEqual(['north']);
  expect(await (await north.revoke(realm.revoke('south'))).json()).toEqual({ added: 1 });
  await eventually(south.linked).toEqual([]);

  const { carrier } = await listen(credentials);
  for (let attempt = 0; attempt < 3; attempt++) {
    const frames: unknown[] = [];
    await new Promise((closed) => {
      carrier.dial(north.federation).reader = { frame: (bytes) => frames.push(decodeFrame(bytes)), closed };
    });
    expect(frames).toMatchObject([{ case: 'close', value: { message: expect.stringContaining('revoked') } }]);
  }
  for (const end of [north, south]) await eventually(() => refusals(end)).toEqual([expect.stringContaining('revoked')]);
});

test('renewed credentials are shown on new links, dialled or accepted, without a restart', async () => {
  const realm = await testRealm();
  const path = await realm.mediator('south', { validMs: -60_000 });
  const north = await mediator(await realm.mediator('north'));
  const south = await bareMesh('south', path, [north.federation]);
  await eventually(() => refusals(south)).toEqual([expect.stringContaining('expired')]);

  copyFileSync(await realm.mediator('south'), path);
  await eventually(south.linked).toEqual(['north']);
  const east = await bareMesh('east', await realm.mediator('east'), [south.carrier.address]);
  await eventually(() => east.pipes.get('south')?.peer?.expiresAtMs).toBeGreaterThan(Date.now());
});
