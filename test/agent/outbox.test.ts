import { status } from '@grpc/grpc-js';
import { expect, test } from 'vitest';
import { numbers } from '../support/numbers.js';
import { deadlineIn, failure, NO_LOAD, rig, SoldOut, Till, TO_HUB } from './rig.js';

const QUEUED = { 'esperanto-until': 'queued' };
const keyed = (key: string) => ({ ...TO_HUB, 'esperanto-key': key });

async function listed(rpc, request = {}) {
  const stream = rpc.listOutbox(request);
  expect(await stream.ended).toMatchObject({ code: status.OK });
  return stream.messages;
}

test('a program sees what an earlier agent left unfinished, and takes a call back', async () => {
  const { agent, hub, at, unpack } = await rig();
  await hub.moveOut();
  const first = await agent('--state', at('robot.db'));
  await first.rpc.tell({ n: 1 }, keyed('scan-1'));
  await first.rpc.tell({ n: 2 }, TO_HUB);
  await first.rpc.write({ to: 'hub@north', params: { n: { longValue: 3 } } });
  await first.stop('SIGKILL');

  const { rpc } = await agent('--state', at('robot.db'));
  const entries = await listed(rpc);
  expect(entries).toMatchObject([
    { key: 'scan-1', to: 'hub@north/till', method: 'tell' },
    { key: '', method: 'tell' },
    { to: 'hub@north', method: '', request: null, params: { n: { longValue: 3 } } },
  ]);
  expect(unpack(entries[0].request)).toMatchObject({ n: 1 });
  await expect.poll(async () => (await listed(rpc)).map(({ stage }) => stage)).toEqual(['stored', 'stored', 'stored']);

  const watch = rpc.watchOutbox();
  await expect.poll(() => watch.messages).toHaveLength(1);
  expect(await rpc.cancelCall({ idOrKey: 'scan-1' })).toEqual({ mayHaveRun: false });
  await expect.poll(() => watch.messages[1]).toMatchObject({ id: entries[0].id, key: 'scan-1', stage: 'finished' });
  expect(await failure(rpc.getResult({ key: 'scan-1' }))).toMatchObject({ code: status.CANCELLED });
  const ran = [];
  await hub.moveIn();
  await hub.serve(Till, 'till', { ask() {}, tell: ({ n }) => void ran.push(n) });
  await expect.poll(() => ran).toEqual([2]);
});

test('a long outbox is listed whole, or by pages', async () => {
  const { agent, unpack } = await rig();
  const { rpc } = await agent();
  await rpc.moveOut();
  await Promise.all(numbers(1, 300).map((n) => rpc.tell({ n }, { ...TO_HUB, ...QUEUED })));
  const all = await listed(rpc);
  expect(all.map(({ request }) => unpack(request).n)).toEqual(numbers(1, 300));
  const page = await listed(rpc, { limit: 260, after: all[9].id });
  expect(page.map(({ id }) => id)).toEqual(all.slice(10, 270).map(({ id }) => id));
  expect(await rpc.listOutbox({ after: 'nonsense' }).ended).toMatchObject({ code: status.INVALID_ARGUMENT });
});

test('a later agent gives the result or the declared exception of a request by its key alone', async () => {
  const { agent, hub, at, unpack, raisedIn, failureIn } = await rig();
  const first = await agent('--state', at('robot.db'));
  for (const n of [1, 2]) first.rpc.ask({ n }, { ...keyed(`ask-${n}`), 'esperanto-lease': '5m' }).catch(() => {});
  await expect.poll(async () => (await listed(first.rpc)).map(({ stage }) => stage)).toEqual(['stored', 'stored']);
  await first.stop('SIGKILL');

  const { rpc } = await agent('--state', at('robot.db'));
  const impatient = await failure(rpc.getResult({ key: 'ask-1' }, deadlineIn(300)));
  expect(impatient.code).toBe(status.DEADLINE_EXCEEDED);
  const result = rpc.getResult({ key: 'ask-1' });
  const ask = ({ n }) => (n === 1 ? { returnValue: 7, echo: NO_LOAD } : Promise.reject(new SoldOut({ sku: 'nut' })));
  await hub.serve(Till, 'till', { ask, tell() {} });
  expect(unpack((await result).response)).toMatchObject({ returnValue: 7 });
  expect(raisedIn(failureIn(await failure(rpc.getResult({ key: 'ask-2' }))))).toMatchObject({ sku: 'nut' });

  await rpc.tell({ n: 3 }, keyed('tell'));
  expect(await rpc.getResult({ key: 'tell' })).toEqual({ response: null });
  for (const [call, remedy] of [
    [() => rpc.getResult({ key: 'none' }), 'ListCalls'],
    [() => rpc.cancelCall({ idOrKey: 'none' }), 'ListOutbox'],
  ])
    expect(await failure(call())).toMatchObject({ code: status.NOT_FOUND, details: expect.stringContaining(remedy) });
});
