import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { chmodSync, chownSync, copyFileSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { connect, createServer } from 'node:tls';
import { expect, onTestFinished, test, vi } from 'vitest';
import { openCredentials } from '../../shared/node/identity/credentials.js';
import { parseCredentials } from '../../shared/protocol/identity/membership.js';
import { parseRevocationFile } from '../../shared/protocol/identity/revocations.js';
import { testRealm } from '../support/realm.js';

const open = (path: string) => openCredentials(path)();
const refusal = (message: RegExp) =>
  expect.objectContaining({ code: 'unauthenticated', message: expect.stringMatching(message) });
const flipped = (bytes: Uint8Array, at: number) => Uint8Array.from(bytes, (byte, index) => byte ^ Number(index === at));

test('members learn the kind, name and roles of each other, and agree on a Noise secret', async () => {
  const realm = await testRealm();
  const id = `${'倉'.repeat(100)}@${'nörth'.repeat(10)}`;
  const robot = open(await realm.device(id, { roles: ['picker', 'größe', '007'], validMs: 60_000 }));
  const north = open(await realm.mediator('north'));

  const seen = north.verify(robot.certificate);
  expect(seen.identity).toEqual(robot.identity);
  expect(seen.identity).toMatchObject({ kind: 'device', name: id, roles: ['picker', 'größe', '007'] });
  expect(Math.abs(seen.identity.expiresAtMs - Date.now() - 60_000)).toBeLessThan(20_000);
  expect(robot.verify(north.certificate).identity).toMatchObject({ kind: 'mediator', name: 'north', roles: [] });

  const { dh } = createRequire(import.meta.url)('noise-handshake/dh');
  expect(dh(seen.noisePublicKey, north.noiseKeys)).toEqual(dh(north.noiseKeys.publicKey, robot.noiseKeys));
});

test("another realm's certificate, the realm's own and an altered one are all refused", async () => {
  const realm = await testRealm();
  const north = open(await realm.mediator('north'));
  const { certificate } = open(await realm.device('robot@north', { roles: ['picker'] }));
  const stranger = open(await (await testRealm()).device('robot@north'));

  expect(() => north.verify(stranger.certificate)).toThrow(refusal(/another realm/));
  expect(() => north.verify(new X509Certificate(north.tls.realmPem).raw)).toThrow(refusal(/realm's own/));
  expect(() => north.verify(new Uint8Array())).toThrow(refusal(/damaged/));
  expect(() => north.verify(Buffer.concat([certificate, Buffer.of(0)]))).toThrow(refusal(/damaged/));
  for (const at of certificate.keys()) {
    expect(() => north.verify(flipped(certificate, at))).toThrow(refusal(/damaged|altered/));
  }
  expect(new X509Certificate(certificate).ca).toBe(false);
});

test('expired credentials still verify, since only mediators judge by the date', async () => {
  const old = open(await (await testRealm()).device('old@north', { validMs: -5_000 }));
  expect(old.verify(old.certificate).identity.expiresAtMs).toBeLessThan(Date.now());
});

test('what would not fit a handshake, or could smuggle in a role, is not issued', async () => {
  const realm = await testRealm();
  const roles = (count: number) => Array.from({ length: count }, (_, index) => `${index}`.padEnd(16, 'r'));
  await realm.device(`${'a'.repeat(64)}@${'b'.repeat(63)}`, { roles: roles(16) });
  await expect(realm.device('robot@north', { roles: roles(17) })).rejects.toThrow(/limit of 16/);
  await expect(realm.device(`${'倉'.repeat(128)}@${'倉'.repeat(128)}`)).rejects.toThrow(/room for 900/);
  await expect(realm.device('robot@north\nOU=admin')).rejects.toThrow(/not a name or a role/);
});

test("mediators authenticate each other by mutual TLS, where a device's credentials cannot serve", async () => {
  const realm = await testRealm();
  const optionsOf = (path: string) => {
    const { tls } = open(path);
    return { ca: tls.realmPem, cert: tls.certificatePem, key: tls.keyPem };
  };
  const south = optionsOf(await realm.mediator('süd'));
  async function dial(serverPath: string) {
    const server = createServer({ ...optionsOf(serverPath), requestCert: true }, (socket) =>
      socket.end(open(serverPath).verify(socket.getPeerCertificate().raw).identity.name),
    ).listen(0, '127.0.0.1');
    onTestFinished(() => void server.close());
    await once(server, 'listening');
    const { port } = Object(server.address());
    const client = connect({ ...south, host: '127.0.0.1', port, checkServerIdentity: () => undefined });
    return String(await once(client, 'data'));
  }

  expect(await dial(await realm.mediator('north'))).toBe('süd');
  await expect(dial(await realm.device('robot@north'))).rejects.toMatchObject({ code: 'INVALID_PURPOSE' });
});

test('credentials survive any editor', async () => {
  const path = await (await testRealm()).device('rôbot@north');
  const text = readFileSync(path, 'utf8');
  const { identity } = parseCredentials(text);
  const windows = `\ufeff${text.replaceAll('\n', ' \r\n')}`;
  for (const saved of [windows, Buffer.from(windows, 'utf16le'), text.replace(/^/gm, '    ').trimEnd()]) {
    writeFileSync(path, saved);
    expect(open(path).identity).toEqual(identity);
  }
  expect(parseCredentials(windows).identity).toEqual(identity);
});

test('a file that cannot be used is named, with the cause and the remedy', async () => {
  const realm = await testRealm();
  const path = await realm.device('robot@north');
  const text = readFileSync(path, 'utf8');
  const stranger = open(await (await testRealm()).device('robot@north')).tls;
  const { tls } = open(path);

  for (const [saved, cause] of [
    ['', /lacks the line .* "esperanto realm issue"/],
    [text.slice(0, -200), /damaged or cut short/],
    [text.replace('version 1', 'version 2'), /version 2 .* Upgrade/],
    [text.replace(tls.keyPem, stranger.keyPem), /key does not match its certificate/],
    [text.replace(tls.realmPem, stranger.realmPem), /not that of a member of its realm/],
    [readFileSync(join(realm.dir, 'realm.key')), /a realm's own key/],
    [' '.repeat(100_000), /over 65536 bytes/],
  ] as const) {
    writeFileSync(path, saved);
    expect(() => open(path)).toThrow(cause);
    expect(() => open(path)).toThrow(path);
  }
  expect(() => open(`${path}.missing`)).toThrow(/no such file/);
  expect(() => open(realm.dir)).toThrow(/is a folder/);
});

test.skipIf(process.platform === 'win32')('credentials that others can read are refused', async () => {
  const path = await (await testRealm()).device('robot@north');
  if (process.getuid() === 0) chownSync(path, 1000, 1000);
  chmodSync(path, 0o640);
  expect(() => open(path)).toThrow(`chmod 600 ${path}`);
});

test.runIf(process.getuid?.() === 0)(
  'root may let a group read credentials, as in a Kubernetes Secret, and no more',
  async () => {
    const path = await (await testRealm()).device('robot@north');
    chownSync(path, 0, 1000);
    for (const mode of [0o440, 0o640]) {
      chmodSync(path, mode);
      expect(open(path).identity.name).toBe('robot@north');
    }
    for (const mode of [0o644, 0o444, 0o660, 0o650]) {
      chmodSync(path, mode);
      expect(() => open(path)).toThrow(/open to other users.*defaultMode: 0440/);
    }
  },
);

test('a renewed file comes into use, and a bad replacement leaves the last good one in force', async () => {
  const realm = await testRealm();
  const [path, renewed] = [await realm.device('robot@north'), await realm.device('robot@north')];
  const [other, foreign] = [await realm.device('hub@north'), await (await testRealm()).device('robot@north')];
  vi.useFakeTimers({ toFake: ['performance'] });
  onTestFinished(() => void vi.useRealTimers());
  const problems: string[] = [];
  const credentials = openCredentials(path, ({ message }) => problems.push(message));
  const first = credentials();
  const aSecondLater = () => (vi.advanceTimersByTime(1_000), credentials());

  expect(aSecondLater()).toBe(first);
  for (const spoil of [() => copyFileSync(other, path), () => copyFileSync(foreign, path), () => rmSync(path)]) {
    spoil();
    expect(aSecondLater()).toBe(first);
    expect(aSecondLater()).toBe(first);
  }
  expect(problems).toEqual(
    [/name the device hub@north/, /another realm/, /no such file/].map((cause) => expect.stringMatching(cause)),
  );

  copyFileSync(renewed, path);
  expect(credentials()).toBe(first);
  expect(aSecondLater().identity).toEqual(open(renewed).identity);
});

test('a revocation covers every certificate of a name, and only its own realm believes it', async () => {
  const realm = await testRealm();
  const held = [open(await realm.device('rôbot@north')), open(await realm.device('rôbot@north'))];
  const north = open(await realm.mediator('north'));
  const stranger = open(await (await testRealm()).mediator('north'));

  const signed = realm.revoke('rôbot@north');
  expect(signed.map((bytes) => ({ ...north.verifyRevocation(bytes), bytes: undefined, roles: [] }))).toEqual(
    held.map(({ identity }) => identity),
  );
  expect(() => stranger.verifyRevocation(signed[0])).toThrow(refusal(/another realm/));
  expect(() => north.verifyRevocation(north.certificate)).toThrow(refusal(/altered/));
  for (const at of signed[0].keys()) {
    expect(() => north.verifyRevocation(flipped(signed[0], at))).toThrow(refusal(/altered/));
    expect(() => north.verifyRevocation(signed[0].subarray(0, at))).toThrow(refusal(/damaged|altered/));
  }

  realm.revoke('rôbot@north');
  const text = readFileSync(join(realm.dir, 'revocations.txt'), 'utf8');
  expect(parseRevocationFile(`\ufeff# stolen\r\n\r\n ${text.replaceAll('\n', '\r\n')}`)).toEqual(signed);
  expect(() => parseRevocationFile(`${text}robot@north`)).toThrow(/Line 3 .* not a revocation/);
});
