// Makes what is missing of the demo's realm, so it can run at every start. Usage: node make-realm.js REALM OUT
import { randomBytes } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { initRealm, issueCredentials } from '../../dist/shared/node/identity/issue.js';
import { writeKeyFile } from '../../dist/shared/node/identity/key-file.js';
import { RealmFolder, realmFiles } from '../../dist/shared/node/identity/realm-folder.js';
import { certificatePemOf } from '../../dist/shared/protocol/identity/key-text.js';
import { parseCredentials } from '../../dist/shared/protocol/identity/membership.js';

const DOMAINS = ['north', 'south', 'east'];
const ROBOTS = 6;
const RENEW_WITHIN_MS = 30 * 86_400_000;

const [realm, out] = process.argv.slice(2);
if (!existsSync(realmFiles(realm).key)) {
  await initRealm(realm);
  console.log('Made a realm.');
}
const authority = certificatePemOf(new RealmFolder(realm).certificate.der);

function isCurrent(file) {
  try {
    const { identity, tls } = parseCredentials(readFileSync(file, 'utf8'));
    return tls.realmPem === authority && identity.expiresAtMs > Date.now() + RENEW_WITHIN_MS;
  } catch {
    return false;
  }
}

async function provide(kind, name, file) {
  if (isCurrent(file)) return;
  writeKeyFile(file, (await issueCredentials(realm, { kind, name })).text, { replace: true });
  console.log(`Issued the credentials of ${name}.`);
}

const tokenFile = join(realm, 'admin-token');
if (!existsSync(tokenFile)) writeKeyFile(tokenFile, `${randomBytes(32).toString('hex')}\n`, { replace: false });

for (const domain of DOMAINS) {
  await provide('mediator', domain, join(out, domain, 'mediator.pem'));
  writeKeyFile(join(out, domain, 'admin-token'), readFileSync(tokenFile, 'utf8'), { replace: true });
}
const robots = Array.from({ length: ROBOTS }, (_, n) => `robot-${n + 1}@${DOMAINS[n % DOMAINS.length]}`);
for (const id of ['hub@north', ...robots]) await provide('device', id, join(out, 'fleet', `${id}.pem`));
console.log('The realm is ready.');
