import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readConfigFile } from '../../tools/cli/config-file.js';
import { connectDevice } from '../support/devices.js';
import { COMMAND } from '../support/paths.js';
import { startProgram } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';

function saved(contents: string | Buffer, folder = scratchFolder()) {
  const file = join(folder, 'north.yaml');
  writeFileSync(file, contents);
  return file;
}

const FULL = `# The north gate, at the café
domain: no
data: data/north
listen: 127.0.0.1:7400
join: 127.0.0.1:7411, [::1]:7421
adminToken: 007
insecure: off
keepalive: 60s
logLevel: Debug
limits:
  mailboxBytes: 1.5 GiB
  tupleBytes: 2MB
  leaseMs: 7d
  causalWaitMs: Infinity
  connections: 10_000
`;

test('a file means the same however it was saved, and its paths start beside it', () => {
  const folder = scratchFolder();
  const windows = FULL.replaceAll('\n', '  \r\n');
  const utf16 = Buffer.from(`\ufeff${windows}`, 'utf16le');
  for (const contents of [FULL, `\ufeff${windows}`, utf16, Buffer.from(utf16).swap16()]) {
    expect(readConfigFile(saved(contents, folder))).toEqual({
      domain: 'no',
      data: join(folder, 'data/north'),
      listen: '127.0.0.1:7400',
      join: ['127.0.0.1:7411', '[::1]:7421'],
      adminToken: '007',
      insecure: false,
      keepalive: '60s',
      logLevel: 'debug',
      limits: {
        mailboxBytes: 1.5 * 2 ** 30,
        tupleBytes: 2e6,
        leaseMs: 7 * 86_400_000,
        causalWaitMs: Infinity,
        connections: 1e4,
      },
    });
  }
  expect(readConfigFile(saved('# domain: north\n'))).toEqual({});
});

test.each([
  ['lisen: 127.0.0.1:1', ':2: lisen is not a known key. Did you mean "listen"?'],
  ['tuplesPerSecond: 9', ':2: tuplesPerSecond is not a known key. Limits go under limits, as in limits: {'],
  ['admin-token: x', ':2: admin-token is not a known key. Did you mean "adminToken"?'],
  ['limits:\n  mailboxByte: 1', ':3: limits.mailboxByte is not a known key. Did you mean "mailboxBytes"?'],
  ['limits:\n  leaseMs: 5MB', ':3: limits.leaseMs is "5MB". Give a time'],
  ['limits:\n  connections: 1.000', ':3: limits.connections is "1.000". Give a whole number'],
  ['limits:\n  datagramBytes: 1KiB', ':3: limits.datagramBytes is "1KiB". Give a size of 1200B or more'],
  ['listen: 7400', ':2: listen is "7400". Give HOST:PORT'],
  ['join:\n  - 127.0.0.1:1\n  - south', ':4: join[1] is "south". Give HOST:PORT'],
  ['policy:', ':2: policy is empty'],
  ['insecure: maybe', ':2: insecure is "maybe". Give true or false'],
  ['domain: south', ':2: This key is given twice'],
])('%j is refused with its line', (mistake, message) => {
  expect(() => readConfigFile(saved(`domain: north\n${mistake}\n`))).toThrow(`north.yaml${message}`);
});

test('a missing file, or a folder, is named', () => {
  expect(() => readConfigFile(join(scratchFolder(), 'absent.yaml'))).toThrow(/absent\.yaml": there is no such file/);
  expect(() => readConfigFile(scratchFolder())).toThrow(/is not a file/);
});

test('a flag beats a variable, which beats the file, whose limits take effect', async () => {
  const folder = scratchFolder();
  mkdirSync(join(folder, 'secrets'));
  writeFileSync(join(folder, 'secrets/token'), '\ufeffsesame\r\n');
  const settings = 'domain: file\ndata: data\nlisten: 127.0.0.1:1\ninsecure: true\nadminTokenFile: secrets/token\n';
  const file = saved(`${settings}limits: { tupleBytes: 1KiB }`, folder);
  const variables = [`CONFIG=${file}`, 'DOMAIN=variable', 'LISTEN=127.0.0.1:0', 'DATA=', 'INSECURE=false'];
  const command = [process.execPath, COMMAND, 'mediator', '--domain=flag', '--json'];
  const running = startProgram('env', [...variables.map((text) => `ESPERANTO_${text}`), ...command]);
  const { domain, address, admin } = JSON.parse(await running.firstLine());

  expect(domain).toBe('flag');
  expect(existsSync(join(folder, 'data/mediator.db'))).toBe(true);
  expect((await fetch(`http://${admin}/metrics`)).status).toBe(401);
  expect((await fetch(`http://${admin}/metrics`, { headers: { authorization: 'Bearer sesame' } })).status).toBe(200);
  const device = await connectDevice('hub@flag', address);
  const tuple = { to: 'robot@flag', params: { load: new Uint8Array(2_000) } };
  await expect(device.space.write(tuple)).rejects.toMatchObject({ code: 'resource_exhausted' });
  expect((await running.stop()).stderr).not.toContain('Insecure');
});
