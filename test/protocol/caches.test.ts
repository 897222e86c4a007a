import { setImmediate } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, test } from 'vitest';
import { parseFilter } from '../../shared/match/language/filter.js';
import { seededRandom } from '../../tools/sim/seeded-random.js';
import { Kind } from '../../shared/protocol/gen/pdu_pb.js';
import { decodeRoute, Route } from '../../shared/protocol/tuple.js';

setFlagsFromString('--expose-gc');
const collect = runInNewContext('gc');

async function mebibytesKeptBy(work: () => void) {
  const used = async () => (await setImmediate(), collect(), process.memoryUsage().heapUsed / 2 ** 20);
  const before = await used();
  work();
  return (await used()) - before;
}

const routeOf = (n: number, method: string) =>
  new Route({ kind: Kind.ONEWAY, stream: `s${n}`, from: 'robot@north', to: 'hub@north/desk', method }).bytes;

test('routes with long names take no more memory than the cache has', async () => {
  const kept = await mebibytesKeptBy(() => {
    for (let n = 0; n < 10_000; n++) decodeRoute(routeOf(n, `€${'m'.repeat(4_000)}`));
  });
  expect(kept).toBeLessThan(56);
  const [first] = [1, 2].map((n) => decodeRoute(routeOf(n, 'order')));
  expect(decodeRoute(routeOf(1, 'order'))).toBe(first);
});

test('patterns share one budget for the states that they remember, and match as before', async () => {
  const random = seededRandom(1, 'text');
  const text = Array.from({ length: 20_000 }, () => (random.fraction() < 0.5 ? 'a' : 'b')).join('');
  const filters = Array.from({ length: 10 }, () => parseFilter('regex(text, "a[ab]{16}[cd]")'));
  const kept = await mebibytesKeptBy(() => filters.forEach((filter) => expect(filter.test({ text })).toBe(false)));
  expect(kept).toBeLessThan(40);
  expect(filters.every((filter) => filter.test({ text: `a${'b'.repeat(16)}c` }))).toBe(true);
});
