import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { eventually, recordsIn, startTool } from '../cli/shell.js';
import { fillDisk, smallDisk } from '../disk/site.js';
import { COMMAND } from '../support/paths.js';
import { esperanto, startMediatorProcess, startNode } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';
import { filesIn, LOGS, MB, sha256Of, sourceOf } from './site.js';

const receiving = (directory: string, address: string, ...flags: string[]) => [
  ...['receive', 'logs', directory, '--id', 'hub@north', '-m', address],
  ...flags,
];

test('send stores files for a receiver that is away, and receive prints each', async () => {
  const { address } = await startMediatorProcess('north');
  const [directory, first, second] = [scratchFolder(), sourceOf(2 * MB), sourceOf(10, 'note.txt')];

  const sent = await esperanto('send', LOGS, first.path, second.path, '-m', address);
  const received = await esperanto(...receiving(directory, address, '--count', '2', '--json'));

  expect(sent).toMatchObject({ code: 0, stdout: expect.stringContaining(`day.log (1.9 MiB) is stored for ${LOGS}.`) });
  expect(received.code).toBe(0);
  expect(recordsIn(received).sort((a, b) => b.size - a.size)).toMatchObject([
    { path: join(directory, 'day.log'), sha256: first.sha256, redelivered: false },
    { name: 'note.txt', size: 10 },
  ]);
});

test('both show a bar on a terminal, and after Ctrl-C the same command goes on', { timeout: 180_000 }, async () => {
  const { address } = await startMediatorProcess('north');
  const [directory, { path, sha256 }] = [scratchFolder(), sourceOf(150 * MB)];
  const receiver = startTool(receiving(directory, address, '--count', '1'), { isTTY: true });
  await eventually(() => expect(receiver.output.stderr).toContain(`Receiving at ${LOGS}.`));

  const first = startTool(['send', LOGS, path, '-m', address], { isTTY: true });
  await eventually(() => expect(first.output.stderr).toMatch(/\r\[#{4,}-+\] +\d+% [\d.]+ MiB of 143.1 MiB day.log/));
  const before = receiver.output.stderr;
  expect(await first.interrupt()).toMatchObject({
    code: 130,
    stderr: expect.stringContaining('Send that again to go on'),
  });
  expect(filesIn(directory).some((name) => name.endsWith('.part'))).toBe(true);
  const second = await esperanto('send', LOGS, path, '-m', address, '--json');

  expect(recordsIn(second)).toMatchObject([{ ok: true, delivered: true, sha256 }]);
  const { code, stdout, stderr } = await receiver.exited;
  expect({ code, stdout }).toEqual({ code: 0, stdout: `${join(directory, 'day.log')}\n` });
  const percents = [...stderr.matchAll(/\] +(\d+)%/g)].map(([, percent]) => Number(percent));
  expect(before).toContain('%');
  expect(percents).toEqual(percents.toSorted((a, b) => a - b));
});

test('a file arrives although each of the three processes is killed on the way', async () => {
  let mediator = await startMediatorProcess('north');
  const { address, data } = mediator;
  const [directory, { path, sha256 }] = [scratchFolder(), sourceOf(200 * MB)];
  const receive = () => startNode(COMMAND, ...receiving(directory, address, '--takeover', 'replace'));
  const send = () => startNode(COMMAND, 'send', LOGS, path, '-m', address, '--until', 'consumed');
  const hasArrived = (bytes: number) =>
    eventually(() => {
      const marks = filesIn(directory).find((name) => name.endsWith('.have'));
      expect(readFileSync(join(directory, marks)).length * 32 * 1024).toBeGreaterThan(bytes);
    });
  let [receiver, sender] = [receive(), send()];

  await hasArrived(20 * MB);
  await receiver.stop('SIGKILL');
  receiver = receive();
  await hasArrived(60 * MB);
  await sender.stop('SIGKILL');
  sender = send();
  await hasArrived(120 * MB);
  await mediator.stop('SIGKILL');
  mediator = startNode(COMMAND, 'mediator', '--domain', 'north', '--listen', address, '--data', data);

  expect(await sender.exited).toMatchObject({ code: 0 });
  expect(receiver.lines()).toEqual([join(directory, 'day.log')]);
  expect(sha256Of(readFileSync(join(directory, 'day.log')))).toBe(sha256);
});

test('a disk that is too small, or that fills midway, is named at both ends', async (context) => {
  const { address } = await startMediatorProcess('north');
  const directory = smallDisk(context, 24);
  const receiver = startTool(receiving(directory, address));
  await eventually(() => expect(receiver.output.stderr).toContain('Receiving'));

  const tooLarge = await esperanto('send', LOGS, sourceOf(30 * MB).path, '-m', address);
  const sender = startTool(['send', LOGS, sourceOf(24 * MB).path, '-m', address]);
  await eventually(() => expect(filesIn(directory).join()).toContain('.have'));
  fillDisk(join(directory, 'other'));

  expect(tooLarge).toMatchObject({ code: 1, stderr: expect.stringContaining('The disk of hub@north is too full') });
  expect(await sender.exited).toMatchObject({ code: 1, stderr: expect.stringContaining('disk of hub@north is full') });
  expect(receiver.output.stderr).toContain('the disk is full');
  expect(filesIn(directory)).toEqual(['other']);
});

test.for([
  [['send', LOGS, 'absent.log'], 'absent.log'],
  [['send', 'hub@north', 'package.json'], 'one peer'],
  [['send', LOGS, 'package.json', 'README.md', '--name', 'one'], '--name is for one file'],
  [['send', LOGS, 'package.json', '--state', 'state.db'], '--id'],
  [['receive', 'logs', 'package.json'], 'package.json'],
] as const)('%j is refused without a mediator', async ([args, text]) => {
  expect(await startTool([...args]).exited).toMatchObject({ code: 2, stderr: expect.stringContaining(text) });
});
