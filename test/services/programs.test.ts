import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { connect, defineInterface, wire } from '../../device/index.js';
import { startMediator } from '../../mediator/index.js';
import { Processes } from '../bench/processes.js';
import { Files, upTo } from '../device/site.js';
import { noise } from '../support/noise.js';
import { ROOT } from '../support/paths.js';
import { scratchFolder } from '../support/scratch.js';

const Work = defineInterface('bench.Work', { run: { kind: 'reqres', in: { n: wire.long }, returns: wire.string } });
const PATIENT = { timeout: 120_000 };

async function backEnd() {
  const mediator = await startMediator({ domain: 'north', listen: '127.0.0.1:0', data: scratchFolder() });
  const connectAs = (id: string) => connect({ id, mediators: [mediator.address] });
  const [van, processes] = [await connectAs('van@north'), new Processes()];
  onTestFinished(async () => {
    await Promise.all([processes.stopAll(), van.close({ timeout: 0 })]);
    await mediator.close();
  });
  async function member(id: string, workMs = 10, concurrency = 4) {
    const args = [join(ROOT, 'test/bench/services-member.js'), id, mediator.address, workMs, concurrency];
    const child = processes.start(process.execPath, args);
    await child.receive();
    return child;
  }
  return { van, work: van.stub(Work, 'service:work'), member, connectAs };
}

test('a rolling deploy of real processes under load fails and repeats no call', { timeout: 180_000 }, async () => {
  const { work, member } = await backEnd();
  const running = [await member('old-0@north'), await member('old-1@north')];
  const answers = [];
  let isOver = false;
  const load = upTo(16).map(async (index) => {
    while (!isOver) answers.push(await work.run({ n: 1 }, { ...PATIENT, affinity: index % 2 ? null : undefined }));
  });
  for (const [index, old] of running.entries()) {
    await expect.poll(() => answers).toContain(`old-${index}@north`);
    await member(`new-${index}@north`);
    await old.kill('SIGTERM');
    await expect.poll(() => answers).toContain(`new-${index}@north`);
  }
  isOver = true;
  await Promise.all(load);
  expect(answers.filter((answer) => answer.endsWith('again'))).toEqual([]);
});

test('the calls of a member that is killed go to another, marked', { timeout: 180_000 }, async () => {
  const { work, member } = await backEnd();
  const doomed = await member('a@north', 600_000, 2);
  const started = [];
  const calls = upTo(4).map((n) => work.run({ n }, { ...PATIENT, onProgress: () => started.push(n) }));
  await expect.poll(() => started).toHaveLength(2);
  await doomed.kill('SIGKILL');
  await member('b@north');
  expect(await Promise.all(calls)).toEqual(['b@north again', 'b@north again', 'b@north', 'b@north']);
});

test('a call and a reply as large as a tuple may be pass through a service', { timeout: 180_000 }, async () => {
  const { van, connectAs } = await backEnd();
  const hub = await connectAs('hub@north');
  onTestFinished(() => hub.close());
  await hub.serve(Files, 'files', { resize: ({ data }) => data }, { service: 'files' });
  for (const data of [noise(16 * 1024 * 1024 - 32, 1), new Uint8Array(16 * 1024 * 1024 - 32)]) {
    const answer = await van.stub(Files, 'service:files').resize({ data, size: 1 }, PATIENT);
    expect(Buffer.compare(answer, data)).toBe(0);
  }
});
