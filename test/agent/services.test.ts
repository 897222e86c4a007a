import { readFileSync, writeFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { status } from '@grpc/grpc-js';
import { publicKey, typed } from 'esperanto-broker';
import { startMediator } from 'esperanto-broker/mediator';
import { expect, onTestFinished, test } from 'vitest';
import { noise } from '../support/noise.js';
import { numbers } from '../support/numbers.js';
import { deadlineIn, failure, rig, TO_HUB, Till } from './rig.js';

async function site(...flags) {
  const scene = await rig();
  return { ...scene, ...(await scene.agent(...flags)) };
}
/** Resolves once the first message has said that the stream is in force. */
async function opened(stream) {
  await expect.poll(() => stream.messages.length).toBeGreaterThan(0);
  return { stream, items: () => stream.messages.slice(1), first: stream.messages[0] };
}
const noted = ({ event }) => `${event.attributes.n.doubleValue}${event.redelivered ? ' again' : ''}`;
const JOBS = { to: 'space:north', formals: { n: 'double' } };

test('an event keeps its types and its metadata on the way to a program, and back', async () => {
  const { rpc, hub } = await site();
  const { items } = await opened(rpc.subscribe({ filter: 'unit == "a"' }));
  const attributes = { unit: 'a', n: typed('long', 3), big: 2n ** 40n, at: { xs: [1.5, 2] }, raw: noise(3), no: null };
  await hub.publish(attributes, { metadata: { tenantId: 'acme' }, priority: 'high', key: 'k' });
  await expect.poll(items).toHaveLength(1);
  const [{ event }] = items();
  expect(event).toMatchObject({ sender: 'hub@north', key: 'k', priority: 'high', metadata: { tenantId: 'acme' } });
  expect(event.attributes).toMatchObject({ n: { longValue: 3 }, big: { longLongValue: 2 ** 40 } });

  await rpc.publish({ attributes: event.attributes, retain: 'a' }, { 'esperanto-meta-tenant': 'acme' });
  const heard = [];
  await hub.subscribe('true', (one) => heard.push(one));
  await expect.poll(() => heard).toMatchObject([{ retained: true, metadata: { tenant: 'acme' } }]);
  expect(heard[0].attributes).toEqual({ ...attributes, n: 3, raw: new Uint8Array(attributes.raw) });
  expect(await failure(rpc.publish({ attributes: { n: {} } }))).toMatchObject({ code: status.INVALID_ARGUMENT });
});

test('a named subscription loses no event that was not acknowledged, whether its program or its agent dies', async () => {
  const { agent, hub, at } = await rig();
  const first = await agent('--state', at('robot.db'));
  const request = { filter: 'true', name: 'log', concurrency: 2 };
  const one = await opened(first.rpc.subscribe(request));
  for (const n of numbers(1, 5)) await hub.publish({ n }, { retain: `unit-${n}` });
  await expect.poll(() => one.items().map(noted)).toEqual(['1', '2']);
  await first.rpc.acknowledge({ receipts: [one.items()[0].event.receipt] });
  await expect.poll(() => one.items().map(noted)).toEqual(['1', '2', '3']);
  one.stream.cancel();

  const two = await opened(first.rpc.subscribe(request));
  await expect.poll(() => two.items().map(noted)).toEqual(['2 again', '3 again']);
  const receipts = [one.items()[2], two.items()[0]].map(({ event }) => event.receipt);
  expect((await failure(first.rpc.acknowledge({ receipts }))).code).toBe(status.ABORTED);
  await expect.poll(() => two.items().map(noted)).toEqual(['2 again', '3 again', '4']);
  await first.stop('SIGKILL');

  const second = await agent('--state', at('robot.db'));
  const stuck = await opened(second.rpc.subscribe(request));
  const three = await opened(second.rpc.subscribe({ ...request, autoAcknowledge: true }));
  await expect.poll(() => three.items().map(noted)).toEqual(['3 again', '4 again', '5']);
  expect((await stuck.stream.ended).code).toBe(status.ABORTED);
});

test('a subscriber that stops reading is sent no more, and then gets everything in order', async () => {
  const { rpc, hub } = await site();
  const { stream, items } = await opened(rpc.subscribe({ filter: 'true', autoAcknowledge: true }));
  stream.pause();
  let consumed = 0;
  const load = noise(50_000);
  const sent = numbers(0, 300).map((n) => hub.publish({ n, load }, { until: 'consumed' }).then(() => consumed++));
  await expect.poll(() => consumed).toBeGreaterThan(0);
  await setTimeout(1_000);
  expect(consumed).toBeLessThan(100);
  stream.resume();
  await Promise.all(sent);
  await expect.poll(() => items().map(noted)).toEqual(numbers(0, 300).map(String));
});

test('a filter is replaced, keys narrow it, a publisher is quenched, and a name is given up', async () => {
  const { rpc, hub } = await site();
  const quench = rpc.quench({ attributes: ['n'] });
  await expect.poll(() => quench.messages.at(-1)).toMatchObject({ wanted: false });
  await hub.subscribe('n == 7 || n > 100', () => {});
  await expect
    .poll(() => quench.messages.at(-1)?.attributes.n)
    .toMatchObject({ values: [{ doubleValue: 7 }], ranges: [{ min: 100, max: Infinity, minInclusive: false }] });

  const keys = [{ producer: Buffer.from(publicKey('secret')) }];
  const { stream, items, first } = await opened(rpc.subscribe({ filter: 'n == 1', name: 'log', keys }));
  await rpc.replaceFilter({ subscription: first.subscribed, filter: 'n >= 2' });
  await hub.publish({ n: 2 });
  const owned = { keys: [{ producer: Buffer.from('secret') }] };
  for (const n of [1, 3]) await rpc.publish({ attributes: { n: { doubleValue: n } }, ...owned });
  await expect.poll(() => items().map(noted)).toEqual(['3']);
  stream.cancel();
  await stream.ended;

  await rpc.unsubscribe({ name: 'log' });
  const anew = await opened(rpc.subscribe({ filter: 'true', name: 'log' }));
  await hub.publish({ n: 4 });
  await expect.poll(() => anew.items().map(noted)).toEqual(['4']);
});

test('a program writes, reads, takes and claims in a shared space', async () => {
  const { rpc } = await site();
  for (const n of [1, 2]) await rpc.write({ to: 'space:north', params: { n: { doubleValue: n } } });
  expect((await rpc.read({ template: JOBS })).tuple).toMatchObject({ sender: 'robot@north', to: 'space:north' });
  const exact = { to: 'space:north', params: { n: { doubleValue: 2 } } };
  expect((await rpc.take({ template: exact })).tuple.params).toMatchObject(exact.params);
  expect((await rpc.take({ template: exact, waitMs: 600_000 }, deadlineIn(6_000))).tuple).toBeNull();
  const vague = { to: 'space:north', params: { n: {} } };
  expect((await failure(rpc.take({ template: vague }))).code).toBe(status.INVALID_ARGUMENT);

  const lapsing = await rpc.claim({ template: JOBS, holdMs: 100 });
  const released = await rpc.claim({ template: JOBS, waitMs: 20_000 });
  expect((await failure(rpc.finishClaim(lapsing))).code).toBe(status.ABORTED);
  await rpc.releaseClaim(released);
  const last = await rpc.claim({ template: JOBS });
  await rpc.extendClaim({ claim: last.claim, holdMs: 60_000 });
  await rpc.finishClaim(last);
  expect([lapsing, released, last].map(({ attempt }) => attempt)).toEqual([1, 2, 3]);
  expect((await rpc.read({ template: JOBS })).tuple).toBeNull();
});

test.each(['space:north', 'robot@north'])('a tuple for %s that its worker died with is offered again', async (to) => {
  const { rpc, hub } = await site();
  for (const n of [1, 2]) await hub.space.write({ to, params: { n } });
  const request = { template: { ...JOBS, to } };
  const shown = ({ items }) => items().map(({ tuple, redelivered }) => [tuple.params.n.doubleValue, redelivered]);
  const doomed = await opened(rpc.subscribeTuples(request));
  await expect.poll(() => shown(doomed)).toEqual([[1, false]]);
  doomed.stream.cancel();
  await doomed.stream.ended;

  const next = await opened(rpc.subscribeTuples(request));
  for (const count of [1, 2]) {
    await expect.poll(next.items).toHaveLength(count);
    await rpc.acknowledge({ receipts: [next.items().at(-1).receipt] });
  }
  expect(shown(next).sort().join(' ')).toBe('1,true 2,false');
  next.stream.cancel();
  expect((await rpc.read(request)).tuple).toBeNull();
});

test('a program sends a file, and receives one that comes again until it is acknowledged', async () => {
  const { rpc, hub, at } = await site();
  const contents = noise(300_000);
  writeFileSync(at('day.log'), contents);
  await hub.receiveFiles('logs', { directory: at('hub') }, () => {});
  const watch = await opened(rpc.watchProgress({ name: 'upload' }));
  const entries = { 'esperanto-progress': 'upload', 'esperanto-until': 'consumed' };
  const sent = await rpc.sendFile({ to: 'hub@north/logs', path: at('day.log') }, entries);
  expect(sent).toMatchObject({ name: 'day.log', size: 300_000, delivered: true });
  expect(readFileSync(at('hub/day.log')).equals(contents)).toBe(true);
  await expect.poll(watch.items).not.toEqual([]);
  expect((await failure(rpc.sendFile({ to: 'hub@north/logs', path: 'day.log' }))).code).toBe(status.INVALID_ARGUMENT);

  const request = { name: 'updates', directory: at('robot') };
  const doomed = await opened(rpc.receiveFiles(request));
  const sending = hub.sendFile(doomed.first.receiving, at('day.log'), { until: 'consumed' });
  await expect.poll(doomed.items).toMatchObject([{ file: { path: at('robot/day.log'), redelivered: false } }]);
  doomed.stream.cancel();
  await doomed.stream.ended;
  const next = await opened(rpc.receiveFiles(request));
  await expect.poll(next.items).toMatchObject([{ file: { path: at('robot/day.log'), redelivered: true } }]);
  await rpc.acknowledge({ receipts: [next.items()[0].file.receipt] });
  expect((await sending).delivered).toBe(true);
});

test('a program moves its device, and watches its status, its notices, the fleet and a path', async () => {
  const { rpc, mediator, at } = await site();
  const south = await startMediator({
    domain: 'south',
    listen: '127.0.0.1:0',
    data: at('south'),
    join: [mediator.federation],
  });
  onTestFinished(() => south.close());
  const { items, first } = await opened(rpc.watchStatus());
  expect(first.status).toMatchObject({ state: 'connected', domain: 'north' });
  await rpc.moveOut();
  await rpc.tell({}, { ...TO_HUB, 'esperanto-until': 'queued', 'esperanto-lease': '50ms', 'esperanto-key': 'k' });
  await expect
    .poll(items)
    .toMatchObject([
      { status: { state: 'offline', reason: 'moved out' } },
      { expired: { key: 'k', method: 'tell', mayHaveRun: false, failure: { code: status.DEADLINE_EXCEEDED } } },
    ]);
  await rpc.moveIn({ mediator: south.address });
  expect(await rpc.getStatus()).toMatchObject({ id: 'robot@north', status: { domain: 'south' } });

  const [devices, path] = [rpc.watchDevices(), rpc.watchQos({ to: 'hub@north' })];
  await expect
    .poll(() => devices.messages)
    .toContainEqual(expect.objectContaining({ id: 'hub@north', domain: 'north', online: true }));
  await expect.poll(() => path.messages.at(-1)?.met).toBe(true);
});

test('an agent has labels, and a program watches the devices with one', async () => {
  const { agent } = await rig();
  const { rpc } = await agent('--label', 'app=2.1=b');
  const { messages } = rpc.watchDevices({ labels: { app: '2.1=b' } });
  await expect.poll(() => messages).toMatchObject([{ id: 'robot@north', labels: { app: '2.1=b' } }]);
});

test('a program finds who serves an interface, and is found', async () => {
  const { agent, hub, serveFlag } = await rig();
  const { rpc } = await agent(...serveFlag);
  await hub.serve(Till, 'till', { ask() {}, tell() {} });
  const first = await rpc.findPeers({ interface: 'Till', limit: 1 });
  const where = { device: 'hub@north', peer: 'till', domain: 'north', online: true };
  expect(first.peers).toEqual([{ address: 'hub@north/till', interface: 'shop.Till', service: '', ...where }]);
  expect(await rpc.findPeers({ interface: 'Till', after: first.next })).toMatchObject({
    peers: [{ address: 'robot@north/till' }],
    unreachableDomains: [],
    next: '',
  });
});
