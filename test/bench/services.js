// Calls a service whose members are real processes: how it scales, and what its dispatcher costs beside a direct call.
// Usage: npm run bench:services -- [SECONDS]
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { connect, defineInterface, wire } from 'esperanto-broker';
import { Processes } from './processes.js';

const COMMAND = fileURLToPath(new URL('../../dist/bundle/esperanto.js', import.meta.url));
const MEMBER = fileURLToPath(new URL('services-member.js', import.meta.url));
const Work = defineInterface('bench.Work', { run: { kind: 'reqres', in: { n: wire.long }, returns: wire.string } });
const [seconds = '4'] = process.argv.slice(2);

/** Calls a second, with so many in flight. The first second warms up. */
async function rateOf(call, inFlight) {
  const [fromMs, untilMs] = [performance.now() + 1_000, performance.now() + 1_000 * (1 + Number(seconds))];
  let count = 0;
  const loop = async () => {
    while (performance.now() < untilMs) {
      await call();
      count += Number(performance.now() > fromMs && performance.now() < untilMs);
    }
  };
  await Promise.all(Array.from({ length: inFlight }, loop));
  return count / Number(seconds);
}

const folder = mkdtempSync(join(tmpdir(), 'esperanto-bench-'));
const processes = new Processes();
try {
  const flags = ['--domain', 'north', '--listen', '127.0.0.1:0', '--data', folder, '--json'];
  const { address } = await processes.start(process.execPath, [COMMAND, 'mediator', ...flags]).receive();
  const caller = await connect({ id: 'caller@north', mediators: [address] });
  const service = caller.stub(Work, 'service:work');
  const spread = () => service.run({ n: 1 }, { affinity: null });

  async function withMembers(count, workMs, concurrency, measure) {
    const members = Array.from({ length: count }, (_, index) =>
      processes.start(process.execPath, [MEMBER, `m-${index}@north`, address, workMs, concurrency]),
    );
    await Promise.all(members.map((member) => member.receive()));
    const result = await measure();
    await Promise.all(members.map((member) => member.kill('SIGTERM')));
    return result;
  }

  for (const concurrency of [1, 8]) {
    const one = await withMembers(1, 10, concurrency, () => rateOf(spread, 256));
    const four = await withMembers(4, 10, concurrency, () => rateOf(spread, 256));
    const rates = `one member ${one.toFixed(0)} calls/s, four ${four.toFixed(0)}`;
    console.log(`A handler of 10 ms, concurrency ${concurrency}: ${rates}, ${(four / one).toFixed(2)} times`);
  }
  const direct = caller.stub(Work, 'm-0@north/work');
  await withMembers(1, 0, 256, async () => {
    for (const inFlight of [1, 256]) {
      const [byService, byPeer] = [await rateOf(spread, inFlight), await rateOf(() => direct.run({ n: 1 }), inFlight)];
      const rates = `service ${byService.toFixed(0)} calls/s, peer ${byPeer.toFixed(0)}`;
      console.log(`An empty handler, ${inFlight} in flight: ${rates}, ${(byService / byPeer).toFixed(2)} times`);
    }
  });
  await caller.close();
} finally {
  await processes.stopAll();
  rmSync(folder, { recursive: true, force: true });
}
