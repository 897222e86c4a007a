// A device that roams, calls one neighbour and serves another, and may be killed at any instant. It appends what it
// sees to two files before it goes on, and a later process takes up from them.
import { existsSync, openSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'esperanto-broker';
import { seededRandom } from '../../dist/tools/sim/seeded-random.js';
import { MyService } from '../e2e/gen/my-service.js';
import { readRecords } from './records.js';

const KINDS = ['queued', 'stored', 'stored', 'consumed', 'keyed'];
const BURST = 5;
const BURST_EVERY_MS = 25;
const MOST_PENDING = 500;
const ANSWERS_ASKED_AGAIN = 10;
const LEASE_MS = 3_600_000;

const { id, to, mediators, folder, life, seed, stays = false, everyMs = BURST_EVERY_MS } = JSON.parse(process.argv[2]);
const random = seededRandom(seed, `${id} ${life}`);
const below = (limit) => Math.floor(random.fraction() * limit);

function appender(suffix) {
  const file = openSync(join(folder, `${id}.${suffix}`), 'a');
  // The kill may have cut the last line short.
  writeSync(file, '\n');
  return (event, fields) => writeSync(file, `${JSON.stringify({ event, life, ...fields })}\n`);
}
const earlier = readRecords(join(folder, `${id}.sent`));
const [logSent, logReceived] = [appender('sent'), appender('received')];

const device = await connect({ id, mediators, state: join(folder, `${id}.db`), wait: false });
for (const name of ['expired', 'dropped', 'handlerError']) {
  device.on(name, (detail) => logSent('failed', { error: `${name}: ${detail.error ?? detail.reason}` }));
}
process.once('SIGTERM', () => device.close().then(() => process.exit()));

async function handle(n, call) {
  logReceived('started', { n, id: call.id, redelivered: call.redelivered });
  // Long enough for most kills to find a handler running.
  await sleep(below(40));
  logReceived('ended', { n });
  return { returnValue: life, result: n * 2 };
}
await device.serve(MyService, 'service', {
  fooA: ({ name }, call) => handle(Number(name), call),
  fooB: ({ op }, call) => handle(op, call),
});

const service = device.stub(MyService, `${to}/service`);
const pending = new Set();

function send(n, kind) {
  logSent('sending', { n, kind });
  const outcome =
    kind === 'keyed'
      ? service.fooB({ op: n }, { key: `call-${n}`, timeout: LEASE_MS })
      : service.fooA({ name: String(n) }, { until: kind, lease: LEASE_MS });
  const logged = outcome
    .then((answer) => logSent('acknowledged', { n, kind, answer }))
    .catch((error) => logSent('failed', { n, error: String(error) }))
    .finally(() => pending.delete(logged));
  pending.add(logged);
}

/** Every keyed call without an answer is made again, and so are the last few with one, which must not change. */
function resumeKeyedCalls() {
  const keyed = (event) => new Set(earlier.filter((r) => r.event === event && r.kind === 'keyed').map((r) => r.n));
  const answered = keyed('acknowledged');
  const repeated = [...answered].slice(-ANSWERS_ASKED_AGAIN);
  for (const n of keyed('sending')) if (!answered.has(n) || repeated.includes(n)) send(n, 'keyed');
}

const isOver = () => existsSync(join(folder, 'over'));

async function roam() {
  for (await sleep(below(2_000)); !isOver(); await sleep(below(2_000))) {
    if (below(5) === 0) await device.moveOut().then(() => sleep(below(200)));
    try {
      await device.moveIn(mediators[below(mediators.length)], { timeout: 1_000 });
      logSent('moved');
    } catch (error) {
      // That mediator is down.
      if (error.code !== 'unavailable') throw error;
    }
  }
}

resumeKeyedCalls();
const roaming = stays || roam();
let last = earlier.reduce((highest, { n = 0 }) => Math.max(highest, n), 0);
while (!isOver()) {
  for (let count = 0; count < BURST && pending.size < MOST_PENDING; count++) send(++last, KINDS[below(KINDS.length)]);
  await sleep(everyMs);
}
// Nothing overtakes, so once this one is consumed all that will ever start has started.
send(++last, 'consumed');
await Promise.all([...pending, roaming]);
console.log('drained');
