import { once } from 'node:events';
import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { Command } from 'commander';
import { expect, onTestFinished, test, vi } from 'vitest';
import { addRealmCommand } from '../../tools/cli/realm.js';
import { openCredentials } from '../../shared/node/identity/credentials.js';
import { scratchFolder } from '../support/scratch.js';

/** Runs `esperanto realm …`, and resolves to what it printed. */
async function realm(...args: string[]) {
  let printed = '';
  const stdout = vi.spyOn(process.stdout, 'write').mockImplementation((chunk) => Boolean((printed += chunk)));
  try {
    const program = new Command().exitOverride();
    addRealmCommand(program);
    await program.parseAsync(['realm', ...args], { from: 'user' });
    return printed;
  } finally {
    stdout.mockRestore();
  }
}

async function realmWithRobot() {
  const folder = scratchFolder();
  const [dir, out] = [join(folder, 'my realm'), join(folder, 'keys', 'robot.pem')];
  await realm('init', dir);
  const issue = (...args: string[]) => realm('issue', dir, '--out', out, ...args);
  const robot = JSON.parse(await issue('--device', 'robot@north', '--role', 'picker', '--role', 'arm', '--json'));
  const statuses = async () =>
    JSON.parse(await realm('list', dir, '--json')).certificates.map(({ status }: { status: string }) => status);
  return { folder, dir, out, issue, robot, statuses };
}

async function adminPort(status: number, answer: string) {
  const requests: object[] = [];
  const server = createServer(async (request, response) => {
    requests.push({ method: request.method, url: request.url, ...request.headers, body: await text(request) });
    response.writeHead(status, { connection: 'close' }).end(answer);
  }).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  return { requests, address: `127.0.0.1:${Object(server.address()).port}` };
}

test('init and issue leave secrets that only their owner can read', async () => {
  const { folder, dir, out, robot } = await realmWithRobot();
  expect(robot).toMatchObject({ kind: 'device', name: 'robot@north', roles: ['picker', 'arm'], file: out });
  expect(Math.round((Date.parse(robot.expires) - Date.now()) / 86_400_000)).toBe(365);
  expect(openCredentials(out)().identity.serial).toBe(robot.serial);
  expect(readdirSync(join(folder, 'keys'))).toEqual(['robot.pem']);
  if (process.platform !== 'win32') {
    for (const path of [out, join(dir, 'realm.key')]) expect(statSync(path).mode & 0o777).toBe(0o600);
  }
});

test("nothing overwrites a realm's key", async () => {
  const { dir } = await realmWithRobot();
  const key = join(dir, 'realm.key');
  const before = readFileSync(key);
  await expect(realm('init', dir)).rejects.toThrow(/already holds a realm/);
  await expect(realm('issue', dir, '--mediator', 'north', '--out', key, '--force')).rejects.toThrow(
    /part of the realm/,
  );
  expect(readFileSync(key)).toEqual(before);
});

test('a file is replaced only to renew it, or by force', async () => {
  const { out, issue, robot, statuses } = await realmWithRobot();
  expect(await issue('--device', 'robot@north', '--role', 'arm')).toMatch(/no longer has the roles picker/);
  expect(openCredentials(out)().identity.serial).not.toBe(robot.serial);

  await expect(issue('--device', 'hub@north')).rejects.toThrow(/holds the credentials of robot@north.*--force/);
  const other = await realmWithRobot();
  await expect(realm('issue', other.dir, '--device', 'robot@north', '--out', out)).rejects.toThrow(/another realm/);
  writeFileSync(out, 'my notes');
  await expect(issue('--mediator', 'north')).rejects.toThrow(/something other than credentials/);
  expect(await statuses()).toHaveLength(2);

  await issue('--mediator', 'north', '--force');
  expect(openCredentials(out)().identity).toMatchObject({ kind: 'mediator', name: 'north' });
});

test('revoke covers what was issued so far, and says that no mediator knows', async () => {
  const { dir, issue, robot, statuses } = await realmWithRobot();
  await issue('--device', 'robot@north');
  await realm('revoke', dir, '--serial', robot.serial.toUpperCase());
  expect(await statuses()).toEqual(['revoked', 'valid']);

  expect(await realm('revoke', dir, '--device', 'robot@north')).toMatch(/No mediator knows.*--admin.*--revocations/s);
  await issue('--device', 'robot@north');
  expect(await statuses()).toEqual(['revoked', 'revoked', 'valid']);
  expect(await realm('list', dir)).toContain(`${robot.serial}  revoked  ${robot.expires}  device    robot@north`);
});

test('revoke sends the whole file to each mediator, and fails if one did not take it', async () => {
  const { dir, statuses } = await realmWithRobot();
  const willing = await adminPort(200, '{"added":1}');
  const refusing = await adminPort(401, '{"code":"unauthenticated","message":"The token is wrong."}');
  const unrelated = await adminPort(200, '<html>');
  const revoke = (...args: string[]) => realm('revoke', dir, '--device', 'robot@north', '--admin-token', 'T', ...args);

  await expect(
    revoke(...[refusing, unrelated, willing].flatMap(({ address }) => ['--admin', address])),
  ).rejects.toThrow(/The token is wrong.*HTTP 200, not as a mediator.*run this command again/);
  expect(await statuses()).toEqual(['revoked']);
  const body = readFileSync(join(dir, 'revocations.txt'), 'utf8');
  expect(willing.requests).toMatchObject([{ method: 'POST', url: '/revocations', authorization: 'Bearer T', body }]);

  const admin = `http://${willing.address}`;
  expect(JSON.parse(await revoke('--admin', `${admin}/`, '--json')).mediators).toEqual([{ admin, added: 1 }]);
});

test('revoke takes the token from a file, and reads it before it revokes', async () => {
  const { folder, dir, statuses } = await realmWithRobot();
  const { address, requests } = await adminPort(200, '{"added":1}');
  const file = join(folder, 'token');
  const revoke = () => realm('revoke', dir, '--device', 'robot@north', '--admin', address, '--admin-token-file', file);
  await expect(revoke()).rejects.toThrow(/token file/);
  expect(await statuses()).toEqual(['valid']);

  writeFileSync(file, '\ufeffT\r\n');
  await revoke();
  expect(requests).toMatchObject([{ authorization: 'Bearer T' }]);
});

test('mistakes are named, and change nothing', async () => {
  const { folder, dir, out, issue, statuses } = await realmWithRobot();
  const robot = ['--device', 'robot@north'];
  await expect(issue()).rejects.toThrow(/exactly one of/);
  await expect(issue('--device', 'robot')).rejects.toThrow(/not a device id/);
  await expect(issue(...robot, '--role', '*')).rejects.toThrow(/--role is "\*"/);
  await expect(issue(...robot, '--valid', '1y')).rejects.toThrow(/like 12h, 90d/);
  await expect(issue(...robot, '--valid', '99999d')).rejects.toThrow(/at most 36500d/);
  await expect(realm('issue', dir, ...robot)).rejects.toThrow(/--out/);
  await expect(realm('list', folder)).rejects.toThrow(/no such file.*realm init/);
  await expect(realm('init', out)).rejects.toThrow(/Cannot make a realm/);
  await expect(realm('revoke', dir, '--device', 'robt@north')).rejects.toThrow(
    /issued nothing to a device "robt@north"/,
  );
  await expect(realm('revoke', dir, ...robot, '--admin', 'ftp://127.0.0.1')).rejects.toThrow(/--admin is/);
  expect(await statuses()).toEqual(['valid']);

  writeFileSync(join(dir, 'issued.jsonl'), '{"version":1,"kind', { flag: 'a' });
  await expect(realm('revoke', dir, ...robot)).rejects.toThrow(/issued.jsonl:2 is damaged/);
});
