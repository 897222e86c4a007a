import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { stringify } from 'yaml';
import { readConfigFile } from '../../tools/cli/config-file.js';
import { parseConfig } from '../../tools/forward/config.js';
import { connect } from '../../device/index.js';
import { startMediator } from '../../mediator/index.js';
import { openCredentials } from '../../shared/node/identity/credentials.js';
import { COMMAND } from '../support/paths.js';
import { esperanto, startNode } from '../support/processes.js';
import { testRealm } from '../support/realm.js';
import { scratchFolder } from '../support/scratch.js';

async function texts() {
  const realm = await testRealm();
  const [north, robot] = [await realm.mediator('north'), await realm.device('robot@north')];
  return { north: readFileSync(north, 'utf8'), robot: readFileSync(robot, 'utf8') };
}

function configFile(text: string) {
  const file = join(scratchFolder(), 'north.yaml');
  writeFileSync(file, text);
  return file;
}

test('a mediator, a device and a command each take the text of their credentials', async () => {
  const { north, robot } = await texts();
  const config = configFile(stringify({ credentials: north, data: 'data', listen: '127.0.0.1:0' }));
  const mediator = startNode(COMMAND, 'mediator', '--config', config, '--json');
  const { address } = JSON.parse(await mediator.firstLine());
  expect(await esperanto('publish', '{"n": 1}', '--credentials', robot, '-m', address)).toMatchObject({ code: 0 });
  const device = await connect({ credentials: robot, mediators: [address] });
  onTestFinished(() => device.close());
  expect(device.id).toBe('robot@north');
  expect(JSON.stringify(await mediator.stop())).not.toContain('PRIVATE');
});

test("a forwarder's route takes the text too, and so do variables that have lost their line breaks", async () => {
  const { robot } = await texts();
  const yaml = stringify({ routes: { out: { filter: 'true', webhook: 'http://127.0.0.1:9/', credentials: robot } } });
  const [route] = parseConfig(yaml, 'forward.yaml', { env: {}, readFile: () => '' }).routes;
  for (const text of [route.credentials, ...['\\n', '\r\n', ' '].map((gap) => robot.replaceAll('\n', gap))])
    expect(openCredentials(text)().identity.name).toBe('robot@north');
});

test('no error repeats the key, whatever is wrong with the text or its place', async () => {
  const { north, robot } = await texts();
  const blocksAlone = north.slice(north.indexOf('-----BEGIN'));
  const start = (options: object) => startMediator({ data: scratchFolder(), listen: '127.0.0.1:0', ...options });
  const read = async (text: string) => readConfigFile(configFile(text));
  const command = (...args: string[]) => esperanto(...args).then(({ stderr }) => Promise.reject(new Error(stderr)));
  const mistakes: [() => Promise<unknown>, RegExp][] = [
    [() => start({ credentials: robot }), /in the given text are a device's/],
    [() => start({ credentials: north, domain: 'south' }), /in the given text are those of north/],
    [() => start({ credentials: north.slice(0, -200) }), /the given text: it is damaged/],
    [() => start({ credentials: blocksAlone }), /the given text: it lacks the line/],
    [() => start({ credentials: btoa(north) }), /the given text: it lacks the line/],
    [() => start({ credentials: north, policy: north }), /policy holds the text of a file/],
    [() => start({ domain: blocksAlone }), /^domain/],
    [() => read(`${stringify({ credentials: north })}listen: [\n`), /not valid YAML/],
    [() => read(stringify({ domain: north })), /holds a private key/],
    [() => command('mediator', '--config', north), /Cannot read the configuration/],
    [() => command('status', blocksAlone), /unknown option/],
  ];
  // The first characters of every such key are the same.
  const secrets = [north, robot].map((text) => /PRIVATE KEY-----\n.{24}(.{12})/.exec(text)[1]);
  for (const [make, cause] of mistakes) {
    const message = await make().then(String, (error) => error.message);
    expect(message).toMatch(cause);
    for (const secret of [...secrets, btoa(north).slice(200, 240)]) expect(message).not.toContain(secret);
  }
});
