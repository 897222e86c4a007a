import { expect } from 'vitest';
import { Shop, upTo } from '../device/site.js';

/** A server and a client that use all four styles between them. Each `round` makes one call of each. */
export async function pairUp(server, client) {
  const ran = { ask: [], tell: [], announce: [], poll: [] };
  const note =
    (method, answer = (_n): unknown => undefined) =>
    ({ n }) => (ran[method].push(n), answer(n));
  const address = `${server.id}/shop`;
  const shop = await server.serve(Shop, 'shop', { ask: note('ask', (n) => 2 * n), tell: note('tell') });
  await client.listen(Shop, address, { announce: note('announce'), poll: note('poll', (n) => ({ answer: 3 * n })) });
  const stub = client.stub(Shop, address);
  const failures = [];
  let [rounds, pending] = [0, 0];
  const check = (what, promise) => {
    pending++;
    promise.catch((error) => failures.push(`${what}: ${error.message}`)).finally(() => pending--);
  };
  return {
    round(options = {}) {
      const n = rounds++;
      const ask = async () => expect(await stub.ask({ n }, options)).toBe(2 * n);
      const poll = async () => {
        const answers = [];
        for await (const answer of shop.clients.poll({ n }, options)) answers.push(answer);
        expect(answers).toMatchObject([{ value: { answer: 3 * n } }]);
      };
      check(`ask ${n}`, ask());
      check(`tell ${n}`, stub.tell({ n }));
      check(`announce ${n}`, shop.clients.announce({ n }));
      check(`poll ${n}`, poll());
    },
    isSettled: () => pending === 0 && Object.values(ran).every((list) => list.length >= rounds),
    expectAllOnceInOrder() {
      expect(failures).toEqual([]);
      const all = upTo(rounds);
      expect(ran).toEqual({ ask: all, tell: all, announce: all, poll: all });
      return 4 * rounds;
    },
  };
}
