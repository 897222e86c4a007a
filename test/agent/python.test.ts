// gRPC's C core and Python's threads, with real kills.
import { execSync } from 'node:child_process';
import { setTimeout } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { describe, expect, test } from 'vitest';
import { findPython, grpcObstacle, protocCommand } from '../support/grpc-tools.js';
import { numbers, runsOf } from '../support/numbers.js';
import { startProgram } from '../support/processes.js';
import { Dice } from '../sweep/dice.js';
import { failure, gate, NO_LOAD, rig, Till } from './rig.js';

const PROTOS = ['shop/v1/shop.proto', 'esperanto/v1/call.proto'];
const KILLS = Number(process.env.SOAK_KILLS ?? 8);
const [PYTHON, OBSTACLE] = [findPython(), grpcObstacle('python')];

async function site() {
  const scene = await rig();
  execSync(protocCommand('python', PROTOS), { cwd: scene.at('proto') });
  const python = (script, ...args) =>
    startProgram(PYTHON, [fileURLToPath(new URL(script, import.meta.url)), scene.at('proto'), ...args]);
  return { ...scene, python, till: () => python('till.py', scene.programSocket) };
}
const asked = (n, load = '') => ({ n, load: Buffer.from(load) });

describe.skipIf(OBSTACLE)(OBSTACLE ?? 'with Python', () => {
  test("a handler's own UNAVAILABLE is an answer, however often, and so is an exception with a huge text", async () => {
    const { agent, serveFlag, robot, till } = await site();
    const program = till();
    await agent(...serveFlag);
    const errors = await Promise.all(numbers(0, 100).map((n) => failure(robot.ask(asked(n, 'unavailable')))));
    expect(new Set(errors.map(({ code, message }) => `${code}: ${message}`))).toEqual(
      new Set(['unavailable: The drawer is stuck.']),
    );
    expect((await failure(robot.ask(asked(100, 'verbose')))).code).toMatch(/internal|unknown/);
    await robot.ask(asked(101));
    await expect.poll(program.lines).toEqual(numbers(0, 102).map(String));
  });

  test.each(['SIGTERM', 'SIGKILL'])('a call that is cut short by %s comes again, marked', async (signal) => {
    const { agent, serveFlag, robot, till } = await site();
    const first = till();
    await agent(...serveFlag);
    const answer = robot.ask(asked(1, 'hang'));
    await first.firstLine();
    await first.stop(signal);
    const second = till();
    expect((await answer).returnValue).toBe(2);
    await expect.poll(second.lines).toEqual(['1 again']);
  });

  test.each([
    ['', 5],
    [',pipelined,maxAttempts=3', 3],
  ])('a call that kills its program is set aside, and the others run (%s)', async (options, attempts) => {
    const { agent, serveFlag, robot, till, mediator } = await site();
    await agent(serveFlag[0], serveFlag[1] + options);
    const outcomes = Promise.allSettled(
      numbers(0, 6).map((n) => robot.tell(asked(n, n === 2 ? 'die' : ''), { until: 'consumed' })),
    );
    let deaths = 0;
    while (await Promise.race([till().exited.then(() => true), outcomes.then(() => false)])) deaths++;
    expect((await outcomes).map(({ reason }) => reason?.code)).toEqual([...Array(2), 'aborted', ...Array(3)]);
    expect([deaths, (await mediator.deadLetters.list()).total]).toEqual([attempts, 1]);
  });

  test('a call that is more than the server takes fails with the cause, and disturbs no other', async () => {
    const { agent, serveFlag, robot, till } = await site();
    const program = till();
    await agent(...serveFlag);
    for (const [args, metadata, words] of [
      [asked(1), { baggage: 'x'.repeat(16_000) }, 'metadata'],
      [asked(2), { Odd: '\u0001'.repeat(16_000) }, 'metadata'],
      [asked(3, 'x'.repeat(5 * 2 ** 20)), {}, 'larger than max'],
    ]) {
      const { code, message } = await failure(robot.tell(args, { metadata, until: 'consumed', timeout: 20_000 }));
      expect([code, message]).toEqual(['resource_exhausted', expect.stringContaining(words)]);
    }
    await robot.ask(asked(4));
    await expect.poll(program.lines).toEqual(['4']);
  });

  test('an agent stops though its program is frozen', async () => {
    const { agent, serveFlag, robot, till } = await site();
    const program = till();
    const { stop } = await agent(...serveFlag);
    await robot.ask(asked(1));
    program.child.kill('SIGSTOP');
    expect((await stop()).code).toBe(0);
  });

  test('when a caller dies, its call with a key goes on for its successor, and any other is cancelled', async () => {
    const { agent, hub, python, socket } = await site();
    const [signals, finish] = [[], gate()];
    const ask = async (_, { signal }) => (signals.push(signal), await finish, { returnValue: 7, echo: NO_LOAD });
    await hub.serve(Till, 'till', { ask, tell() {} });
    await agent();
    for (const [index, key] of [['order-41'], []].entries()) {
      const customer = python('customer.py', socket, ...key);
      await expect.poll(() => signals).toHaveLength(index + 1);
      await customer.stop('SIGKILL');
    }
    await expect.poll(() => signals.map(({ aborted }) => aborted)).toEqual([false, true]);
    finish.open();
    expect(await python('customer.py', socket, 'order-41').firstLine()).toBe('7');
    expect(signals).toHaveLength(2);
  });

  test(
    'through kills of program and agent, every call starts, in order, and again only if marked',
    async () => {
      const { agent, serveFlag, robot, till, at } = await site();
      const dice = new Dice(Number(process.env.SOAK_SEED ?? 1), 'kills');
      const startAgent = () => agent(...serveFlag, '--state', at('robot.db'));
      const programs = [till()];
      let running = await startAgent();
      const calls = [];
      for (let kills = KILLS; kills > 0; kills--) {
        const [program, before] = [programs.at(-1), programs.at(-1).lines().length];
        for (const n of numbers(calls.length, 300))
          calls.push(
            dice.chance(0.3) ? robot.ask(asked(n), { timeout: 600_000 }) : robot.tell(asked(n), { until: 'consumed' }),
          );
        await expect.poll(() => program.lines().length, { interval: 2 }).toBeGreaterThan(before);
        await setTimeout(dice.between(0, 100));
        if (kills % 2 === 0) {
          await program.stop(dice.pick(['SIGKILL', 'SIGTERM']));
          programs.push(till());
        } else {
          await running.stop('SIGKILL');
          running = await startAgent();
        }
      }
      await Promise.all(calls);
      await programs.at(-1).stop();

      const starts = programs.flatMap(({ lines }) => lines()).map((line) => [parseInt(line), line.endsWith('again')]);
      const seen = new Set();
      const unmarkedRepeats = starts.filter(([n, isMarked]) => seen.size === seen.add(n).size && !isMarked);
      expect(unmarkedRepeats).toEqual([]);
      expect(runsOf([...seen])).toBe(`0-${calls.length - 1}`);
      expect(starts.length).toBeGreaterThan(seen.size);
    },
    60_000 + 10_000 * KILLS,
  );
});
