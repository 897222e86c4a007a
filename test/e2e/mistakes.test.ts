import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer, type AddressInfo } from 'node:net';
import { join } from 'node:path';
import { connect, EsperantoError } from 'esperanto-broker';
import { describe, expect, onTestFinished, test } from 'vitest';
import { connectDevice } from '../support/devices.js';
import { COMMAND, ROOT } from '../support/paths.js';
import { esperanto, startMediatorProcess, startNode } from '../support/processes.js';
import { scratchFolder, silentSocket } from '../support/scratch.js';
import { MyService } from './gen/my-service.js';

const mediator = (...flags: string[]) =>
  esperanto('mediator', '--domain', 'north', '--data', scratchFolder(), ...flags);

async function expectOneLine(command: ReturnType<typeof esperanto>, exitCode: number, ...causes: string[]) {
  const { code, stdout, stderr } = await command;
  expect(stderr).toMatch(/^error: .+\n$/);
  for (const cause of causes) expect(stderr).toContain(cause);
  expect({ code, stdout }).toEqual({ code: exitCode, stdout: '' });
}

async function expectRefusal(attempt: () => unknown, code: string, cause: string) {
  const error = await Promise.resolve()
    .then(attempt)
    .catch((thrown) => thrown);
  expect(error).toBeInstanceOf(EsperantoError);
  expect(error).toMatchObject({ code, mayHaveRun: false, message: expect.stringContaining(cause) });
  expect(error.message).not.toContain('\n');
}

describe('the command', () => {
  test('prints its version and lists its commands', async () => {
    const { version } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
    expect(await esperanto('--version')).toMatchObject({ code: 0, stdout: `${version}\n` });
    expect(await esperanto('--help')).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/compile.+mediator.+sim/s),
    });
  });

  test('suggests the command that was meant', () => expectOneLine(esperanto('compil'), 2, "'compil'", 'compile?'));

  test('names an unknown flag', () => expectOneLine(mediator('--lisen', '127.0.0.1:0'), 2, '--lisen'));

  test('names a wrong address', () => expectOneLine(mediator('--listen', '127.0.0.1:99999'), 2, '127.0.0.1:99999'));

  test('names a missing file, even one with a line break in its name', () =>
    expectOneLine(esperanto('sim', 'no\nsuch.yaml'), 2, 'such.yaml'));

  test('names a malformed scenario', async () => {
    const scenario = join(scratchFolder(), 'broken.yaml');
    writeFileSync(scenario, 'domains: [north\n');
    await expectOneLine(esperanto('sim', scenario), 2, 'broken.yaml');
  });

  test('names a UDP port in use', async () => {
    const { address } = await silentSocket();
    const others = ['--federation', '127.0.0.1:0', '--admin', '127.0.0.1:0'];
    await expectOneLine(mediator('--listen', address, ...others), 1, address, 'in use');
  });

  test.each(['--federation', '--admin'])('names a %s port in use', async (flag) => {
    const squatter = createServer().listen(0, '127.0.0.1');
    onTestFinished(() => void squatter.close());
    await once(squatter, 'listening');
    const address = `127.0.0.1:${(squatter.address() as AddressInfo).port}`;
    await expectOneLine(mediator('--listen', '127.0.0.1:0', flag, address), 1, address, 'in use');
  });

  test('stays quiet when its reader has gone', async () => {
    const help = startNode(COMMAND, '--help');
    help.child.stdout.destroy();
    expect(await help.exited).toMatchObject({ code: 0, stderr: '' });
  });
});

describe('the library', () => {
  test('names a wrong mediator address or device id', async () => {
    const { address } = await silentSocket();
    await expectRefusal(() => connect({ id: 'a@north', mediators: ['127.0.0.1'] }), 'invalid_argument', '"127.0.0.1"');
    await expectRefusal(() => connect({ id: 'homeless', mediators: [address] }), 'invalid_argument', '"homeless"');
  });

  test('names a mediator that does not answer', async () => {
    const { address } = await silentSocket();
    await expectRefusal(() => connect({ id: 'a@north', mediators: [address], timeout: 300 }), 'unavailable', address);
  });

  test('lets a program end once connecting has failed', async () => {
    const { address } = await silentSocket();
    const program = `import { connect } from 'esperanto-broker';
      await connect({ id: 'a@north', mediators: ['${address}'], timeout: 300 }).catch(() => console.log('gave up'));`;
    expect(await startNode('--input-type=module', '--eval', program).exited).toMatchObject({
      code: 0,
      stdout: 'gave up\n',
    });
  });

  test('names a wrong peer address and a bad argument, and carries on', async () => {
    const north = await startMediatorProcess('north');
    const device = await connectDevice('a@north', north.address);
    await device.serve(MyService, 'service', { fooA() {}, fooB: ({ op }) => ({ returnValue: 0, result: op }) });
    const service = device.stub(MyService, 'a@north/service');

    await expectRefusal(() => device.stub(MyService, 'no where').fooB({ op: 1 }), 'invalid_argument', '"no where"');
    await expectRefusal(() => service.fooB({ op: 'seven' }), 'invalid_argument', '"seven"');
    await expectRefusal(() => service.fooB({ op: 2 ** 31 }), 'invalid_argument', '2147483648');
    await expectRefusal(() => service.fooA({}), 'invalid_argument', 'name');
    expect(await service.fooB({ op: 7 })).toEqual({ returnValue: 0, result: 7 });
  });
});
