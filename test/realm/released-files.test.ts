// The files in fixtures/ were written by `esperanto realm` of release 0.1.0. Their keys guard nothing.
import { chmodSync, cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { connect } from '../../device/index.js';
import { startMediator } from '../../mediator/index.js';
import { openCredentials } from '../../shared/node/identity/credentials.js';
import { RealmFolder } from '../../shared/node/identity/realm-folder.js';
import { openRealm } from '../../shared/node/identity/realm.js';
import { scratchFolder } from '../support/scratch.js';
import { Door, doorman } from './fleet.js';

function releasedFiles() {
  const folder = scratchFolder();
  cpSync(new URL('fixtures', import.meta.url), folder, { recursive: true });
  for (const name of ['north.pem', 'robot.pem', 'stolen.pem', 'realm/realm.key']) chmodSync(join(folder, name), 0o600);
  return (name: string) => join(folder, name);
}

test('the credentials of release 0.1.0 say what its realm recorded of them', () => {
  const path = releasedFiles();
  const held = ['north.pem', 'robot.pem', 'stolen.pem'].map((name) => openCredentials(path(name))());
  expect(held.map(({ identity }) => identity)).toEqual(new RealmFolder(path('realm')).issued());
  const { keyPem, certificatePem, realmPem } = held[1].tls;
  expect(readFileSync(path('robot.pem'), 'utf8')).toContain(keyPem + certificatePem + realmPem);
});

test('a realm of release 0.1.0 admits its members, keeps out the revoked, and issues short-lived credentials', async () => {
  const path = releasedFiles();
  const files = { credentials: path('north.pem'), revocations: path('realm/revocations.txt'), data: path('data') };
  const north = await startMediator({ ...files, listen: '127.0.0.1:0' });
  onTestFinished(() => north.close());
  async function join(credentials) {
    const device = await connect({ credentials, mediators: [north.address] });
    onTestFinished(() => device.close());
    return device;
  }

  await (await join(path('robot.pem'))).serve(Door, 'door', doorman());
  const tablet = await join(({ publicKey }) => openRealm(path('realm')).issue({ device: 'tablet@north', publicKey }));

  expect(await tablet.stub(Door, 'rôbot@north/door').open({ text: 'open' })).toBe('open for tablet@north');
  await expect(join(path('stolen.pem'))).rejects.toThrow(/revoked/);
});
