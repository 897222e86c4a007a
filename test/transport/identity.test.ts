import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { ConnectionManager } from '../../shared/transport/connection-manager.js';
import { Listener } from '../../shared/transport/listener.js';
import { bindPort, systemNetwork, udpNetwork } from '../../shared/node/network.js';
import { EsperantoError } from '../../shared/base/errors.js';
import { MAX_CERTIFICATE_BYTES } from '../../shared/protocol/identity/certificates.js';
import { openCredentials } from '../../shared/node/identity/credentials.js';
import { systemClock as clock, systemRandom as random } from '../../shared/node/platform.js';
import { testRealm } from '../support/realm.js';
import { record, texts, World } from './world.js';

const PATIENCE = { timeout: 20_000, interval: 10 };
const udpBlocked = { ...systemNetwork, open: async (to) => ({ local: to, send() {}, close() {} }) };
const refusal = (message, code = 'unauthenticated') => ({ code, message: expect.stringMatching(message) });
const banned = ({ name }) => new EsperantoError('revoked', `${name} is banned.`);

const cleanUps = [];
const of = { nobody: undefined };
beforeAll(async () => {
  const atEnd = (cleanUp) => cleanUps.push(cleanUp);
  const [ours, theirs] = [await testRealm(atEnd), await testRealm(atEnd)];
  of.robot = openCredentials(await ours.device('robot@north', { roles: ['picker'] }));
  of.expired = openCredentials(await ours.device('old@north', { validMs: -1_000 }));
  of.north = openCredentials(await ours.mediator('north'));
  of.foreignMediator = openCredentials(await theirs.mediator('north'));
  const stranger = openCredentials(await theirs.device('robot@north'))();
  // An honest stranger would refuse the mediator first.
  of.foreignDevice = () => ({ ...stranger, verify: (certificate) => of.robot().verify(certificate) });
  of.copiedRobot = () => ({ ...of.robot(), noiseKeys: stranger.noiseKeys });
  of.copiedNorth = () => ({ ...of.north(), noiseKeys: stranger.noiseKeys });
});
afterAll(() => Promise.all(cleanUps.map((cleanUp) => cleanUp())));

describe.each([
  ['UDP', udpNetwork, undefined],
  ['a WebSocket', udpBlocked, true],
])('over %s', (_, network, overStream) => {
  async function meet(listening, dialling) {
    const carrier = await bindPort({ host: '127.0.0.1', port: 0 });
    const seen = { far: [], near: [], rejected: [], refused: [], kinds: new Set() };
    const listener = new Listener({
      clock,
      random,
      carrier,
      accept: (connection) => seen.far.push(record(connection)),
      rejected: (cause, remote) => seen.rejected.push({ cause, remote }),
      ...listening,
    });
    const { receive } = carrier;
    carrier.receive = (datagram, from) => (seen.kinds.add(datagram[0]), receive(datagram, from));
    const manager = new ConnectionManager({
      clock,
      random,
      network,
      mediators: [carrier.local],
      connected: (connection) => (seen.near.push(record(connection)), connection.send(Buffer.from('hello'), 0)),
      disconnected() {},
      refused: (cause) => seen.refused.push(cause),
      ...dialling,
    });
    onTestFinished(() => (manager.close(), listener.close(), carrier.close()));
    return { ...seen, listener, manager };
  }

  test('members of one realm learn who the other is', async () => {
    const { near, far } = await meet({ credentials: of.north }, { credentials: of.robot });
    await expect.poll(() => far.flatMap(texts), PATIENCE).toEqual(['hello']);
    expect(far[0].connection.peer).toMatchObject({ kind: 'device', name: 'robot@north', roles: ['picker'] });
    expect(far[0].connection.remote.overStream).toBe(overStream);
    expect(near[0].connection.peer).toMatchObject({ kind: 'mediator', name: 'north' });
  });

  test.each([
    ['nobody', refusal(/refuses the device: it has no credentials.*esperanto realm issue/)],
    ['foreignDevice', refusal(/another realm.*issued from one realm/)],
    ['north', refusal(/those of the mediator of north.*esperanto realm issue/)],
    ['copiedRobot', refusal(/certificate of robot@north without holding its key/)],
    ['robot', refusal(/^robot@north is banned/, 'revoked')],
  ])('the listener refuses %s, and says why', async (who, cause) => {
    const { near, far, rejected, listener } = await meet(
      { credentials: of.north, vet: banned },
      { credentials: of[who] },
    );
    await expect.poll(() => near[0]?.closes, PATIENCE).toMatchObject([cause]);
    expect(rejected[0]).toMatchObject({ cause, remote: { host: '127.0.0.1' } });
    expect(listener.counters).toMatchObject({ rejected: rejected.length, handshakes: 0 });
    expect(far).toEqual([]);
  });

  test.each([
    ['nobody', refusal(/refuses the mediator at 127.0.0.1:\d+: it has no credentials.*start it with/)],
    ['foreignMediator', refusal(/another realm.*issued from one realm/)],
    ['robot', refusal(/those of the device robot@north.*esperanto realm issue/)],
    ['copiedNorth', refusal(/certificate of north without holding its key/)],
    ['north', refusal(/^north is banned/, 'revoked')],
  ])('the dialler refuses %s, having sent nothing but hellos', async (who, cause) => {
    const { near, refused, kinds, manager } = await meet(
      { credentials: of[who] },
      { credentials: of.robot, vet: banned },
    );
    await expect.poll(() => refused[0], PATIENCE).toMatchObject(cause);
    expect(manager.lastFailure).toMatchObject({ ...cause, code: 'unauthenticated' });
    expect([near, [...kinds]]).toEqual([[], [0xe1]]);
  });
});

test('a device passes over an impostor for a true mediator', async () => {
  const world = new World();
  const impostor = world.addMediator('10.0.0.1', { credentials: of.foreignMediator });
  const north = world.addMediator('10.0.0.2', { credentials: of.north });
  const refusals = [];
  const refused = (cause) => refusals.push(cause);
  const device = world.addDevice([impostor.endpoint, north.endpoint], { credentials: of.robot, refused });
  await world.run(100);
  expect([device.events, refusals]).toEqual([['10.0.0.2'], []]);
});

test('each handshake takes the credentials as they are then, and judges no date', async () => {
  const world = new World();
  const mediator = world.addMediator('10.0.0.1', { credentials: of.north });
  let current = of.expired;
  world.addDevice([mediator.endpoint], { credentials: () => current() });
  await world.run(100);
  current = of.robot;
  mediator.ends[0].connection.close();
  await world.run(500);
  expect(mediator.ends.map(({ connection }) => connection.peer.name)).toEqual(['old@north', 'robot@north']);
});

test('a refusal that is lost is sent again', async () => {
  const world = new World();
  let lost = 0;
  world.drops = ({ datagram }) => datagram[0] === 0xe4 && lost++ < 2;
  const device = world.addDevice([world.addMediator('10.0.0.1', { credentials: of.north }).endpoint]);
  await world.until(() => device.causes.length > 0);
  expect(device.causes).toMatchObject([refusal(/no credentials/)]);
});

test('with the largest certificates no datagram passes 1,200 bytes, and none shows a certificate', async () => {
  const padded = (credentials) => () => {
    const { certificate, identity, noiseKeys } = credentials();
    const verify = (bytes) => credentials().verify(bytes.subarray(0, 4 + Buffer.from(bytes).readUInt16BE(2)));
    return { identity, noiseKeys, verify, certificate: Buffer.concat([certificate], MAX_CERTIFICATE_BYTES) };
  };
  const world = new World();
  const mediator = world.addMediator('10.0.0.1', { credentials: padded(of.north) });
  const device = world.addDevice([mediator.endpoint], { credentials: padded(of.robot) });
  await world.until(() => device.ends.length > 0);
  device.ends[0].connection.send(Buffer.alloc(500, 'a'), 0);
  await world.run(1);
  device.ends[0].connection.close(new EsperantoError('aborted', 'long '.repeat(200)));
  await world.run(15);
  expect(texts(mediator.ends[0])).toEqual(['a'.repeat(500)]);
  expect(mediator.ends[0].closes).toMatchObject([refusal(/^long long/, 'aborted')]);
  expect(world.sent.filter(({ datagram }) => datagram.length > 1_200 || datagram.includes('north'))).toEqual([]);
});
