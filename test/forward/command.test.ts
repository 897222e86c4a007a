import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { eventually } from '../cli/shell.js';
import { COMMAND, ROOT } from '../support/paths.js';
import { startNode } from '../support/processes.js';
import { mailServer, MOSQUITTO, mosquitto, webServer } from './servers.js';
import { site, upTo, withoutRepeats } from './site.js';

const EXAMPLE = join(ROOT, 'examples/forward');

function start(file: string, mediator: string) {
  const flags = ['-m', mediator, '--id', 'forward@north', '--connect-timeout', '30s'];
  return startNode(COMMAND, 'forward', file, ...flags);
}

test('a forwarder that is killed in mid-request repeats that event under its key, and loses none', async () => {
  const web = await webServer((_, response) => (web.posts.length === 4 ? first.child.kill('SIGKILL') : response.end()));
  const { file, forward, mediator, publish } = await site({ hook: { filter: 'true', webhook: web.url } });
  const first = start(file, mediator.address);
  expect(await first.firstLine()).toBe('Forwarding: hook');
  await publish(...upTo(8).map((n) => ({ n })));
  await first.exited;
  await publish({ n: 8 });
  await forward();
  await eventually(() => expect(withoutRepeats(web.posts.map(({ data }) => data.n))).toEqual(upTo(9)));
  expect(web.posts.filter(({ data }) => data.n === 3)).toHaveLength(2);
  expect(withoutRepeats(web.posts.map(({ headers, body }) => headers['webhook-id'] + body))).toHaveLength(9);
});

test.skipIf(MOSQUITTO === undefined)(
  'the example takes a reading from MQTT to a webhook and a mailbox, and an order back',
  async () => {
    const [broker, smtp] = [await mosquitto(), await mailServer()];
    const { folder, file, mediator, publish } = await site({});
    writeFileSync(join(folder, 'webhook.secret'), `whsec_${Buffer.alloc(32, 7).toString('base64')}\n`);
    copyFileSync(join(EXAMPLE, 'receiver.js'), join(folder, 'receiver.mjs'));
    const receiver = startNode(join(folder, 'receiver.mjs'), '0');
    const [webhook] = /http:\S+/.exec(await receiver.firstLine())!;
    const example = readFileSync(join(EXAMPLE, 'forward.yaml'), 'utf8')
      .replaceAll('mqtt://127.0.0.1:1883', broker.url)
      .replace('smtp://127.0.0.1:2525', smtp.url)
      .replace('http://127.0.0.1:8080', webhook);
    writeFileSync(file, example);
    const forwarder = start(file, mediator.address);
    await forwarder.firstLine();
    await eventually(() => expect(forwarder.stderr()).toContain('Subscribed at the broker.'));

    const freezer = await broker.client('freezer', 'freezers/+/set');
    await freezer.send('freezers/dock-4/reading', '{"temp": -9}');
    await publish({ unit: 'dock-4', target: -20 });
    await eventually(() => expect(receiver.lines()[1]).toBe('/freezers/dock-4 {"temp":-9,"unit":"dock-4"}'));
    await eventually(() => expect(smtp.mails[0].header('Subject')).toBe('dock-4 is at -9 degrees'));
    await eventually(() => expect(freezer.messages).toMatchObject([{ topic: 'freezers/dock-4/set', text: '-20' }]));
    expect(await forwarder.stop()).toMatchObject({ code: 0, stderr: expect.stringContaining('Stopped.') });
  },
);
