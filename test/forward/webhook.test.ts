import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { Webhook } from 'standardwebhooks';
import { expect, test } from 'vitest';
import { pauseMs } from '../../tools/forward/route-sender.js';
import { typed } from '../../device/index.js';
import { eventually } from '../cli/shell.js';
import { webServer } from './servers.js';
import { site, upTo, withoutRepeats } from './site.js';

const [OLD, NEW] = ['a', 'b'].map((letter) => `whsec_${Buffer.alloc(32, letter).toString('base64')}`);
const hook = (webhook: unknown, more = {}) => ({ filter: 'true', webhook, ...more });
const numbered = (count: number) => upTo(count).map((n) => ({ n }));

test('a webhook gets a CloudEvent that the Standard Webhooks library verifies, under either key', async () => {
  const web = await webServer();
  const webhook = {
    url: web.url,
    secret: [{ env: 'OLD' }, NEW],
    type: 'shop.{kind}',
    headers: { Authorization: { env: 'TOKEN' } },
  };
  const { forward, publish } = await site(
    { hook: hook(webhook, { filter: 'about(row, 4, 4)', threshold: 0.5 }) },
    { OLD, TOKEN: 'Bearer {abc}' },
  );
  await forward();
  await publish({ kind: 'too far', row: 1 }, { kind: 'sold', big: 2n ** 60n, row: typed('long', 3), name: 'Zoë' });
  await eventually(() => expect(web.posts).toHaveLength(1));
  const [{ body, headers }] = web.posts;
  for (const secret of [OLD, NEW]) {
    expect(new Webhook(secret).verify(body, headers as Record<string, string>)).toEqual({
      specversion: '1.0',
      id: expect.any(String),
      source: '/devices/sensor@north',
      type: 'shop.sold',
      degree: '0.75',
      datacontenttype: 'application/json',
      data: { kind: 'sold', big: { '$long long': '1152921504606846976' }, row: { $long: 3 }, name: 'Zoë' },
    });
  }
  expect(headers).toMatchObject({
    authorization: 'Bearer {abc}',
    'content-type': 'application/cloudevents+json; charset=utf-8',
    'idempotency-key': `"${headers['webhook-id']}"`,
  });
});

test('a server that stops in mid-request and returns gets every event in order, the repeat under the same key', async () => {
  const web = await webServer((_, response) => (web.posts.length === 4 ? web.stop() : response.end()));
  const { forward, publish, logs, rejected } = await site({ hook: hook(web.url) });
  await forward();
  await publish(...numbered(10));
  await eventually(() => expect(JSON.stringify(logs)).toContain('ECONNREFUSED'));
  await web.start();
  await eventually(() => expect(web.posts.map(({ data }) => data.n)).toEqual([0, 1, 2, 3, 3, 4, 5, 6, 7, 8, 9]));
  const keys = web.posts.map(({ headers }) => headers['webhook-id']);
  expect([keys[3], withoutRepeats(keys).length, rejected()]).toEqual([keys[4], 10, []]);
});

test('a dead target holds up no other route, and a restart repeats nothing to the live one', async () => {
  const [dead, live] = [await webServer(), await webServer()];
  dead.stop();
  const { forward, publish, logged, rejected } = await site({
    dead: hook(dead.url, { retry: { giveUpAfter: '1ms' } }),
    live: hook(live.url),
  });
  const first = await forward();
  await publish(...numbered(5));
  await eventually(() => expect(live.posts).toHaveLength(5));
  await logged('dead', 'Will try again.');
  await first.stop();
  await publish({ n: 5 });
  await dead.start();
  await forward();
  for (const { posts } of [dead, live])
    await eventually(() => expect(posts.map(({ data }) => data.n)).toEqual(upTo(6)));
  expect(rejected()).toEqual([]);
});

test('what a server rejects, keeps failing on, never answers or redirects is set aside, and the route goes on', async () => {
  const elsewhere = await webServer();
  const web = await webServer(({ data }, response) => {
    if (data.status !== 0) response.writeHead(Number(data.status), { location: elsewhere.url }).end();
  });
  const { forward, publish, rejected } = await site({
    hook: hook(`${web.url}/{status}`, { filter: '!exists(status) || status > 0', retry: { giveUpAfter: '1ms' } }),
    slow: hook(web.url, { filter: 'status == 0', timeout: '30ms', retry: { giveUpAfter: '1ms' } }),
  });
  await forward();
  await publish({ status: 422 }, { status: 500 }, { status: 307 }, { other: 1 }, { status: 404 }, { status: 204 });
  await eventually(() => expect(web.posts.map(({ data }) => data.status)).toEqual([422, 500, 500, 307, 307, 404, 204]));
  await publish({ status: 0 });
  await eventually(() => expect(rejected()).toHaveLength(6));
  expect(rejected()).toMatchObject([
    {
      version: 1,
      route: 'hook',
      from: 'sensor@north',
      attributes: { status: 422 },
      reason: 'The webhook answered 422.',
    },
    { attributes: { status: 500 } },
    { reason: expect.stringContaining('Redirects are not followed') },
    { reason: expect.stringContaining('has no "status"') },
    { attributes: { status: 404 } },
    { route: 'slow', reason: expect.stringContaining('timed out after 30ms') },
  ]);
  expect(elsewhere.posts).toEqual([]);
});

test('an event that cannot be set aside stays, until the file can be written again', async () => {
  const web = await webServer();
  const { forward, publish, folder, logged, rejected } = await site({ hook: hook(`${web.url}/{n}`) });
  await forward();
  const path = join(folder, 'forward.rejected.jsonl');
  rmSync(path);
  mkdirSync(path);
  await publish({ other: 1 }, { n: 1 });
  await logged('hook', 'Will try again.');
  expect(web.posts).toEqual([]);
  rmSync(path, { recursive: true });
  await eventually(() => expect(web.posts).toHaveLength(1));
  expect(rejected()).toMatchObject([{ attributes: { other: 1 } }]);
});

test('Retry-After is honoured, in seconds or as a date', async () => {
  const asked = [() => '120', () => new Date(Date.now() + 600_000).toUTCString()];
  const web = await webServer(({ url }, response) =>
    response.writeHead(429, { 'retry-after': asked[Number(url[1])]() }).end(),
  );
  const { forward, publish, logs } = await site({ seconds: hook(`${web.url}/0`), date: hook(`${web.url}/1`) });
  await forward();
  await publish({ n: 1 });
  await eventually(() => expect(logs).toHaveLength(2));
  const pauses = Object.fromEntries(logs.map(({ route, pauseMs }) => [route, pauseMs]));
  expect(pauses).toEqual({ seconds: 120_000, date: expect.closeTo(600_000, -5) });
});

test('pauses double up to the cap, with jitter', () => {
  const retry = { first: 1_000, longest: 60_000, giveUpAfter: 1 };
  expect([0, 1, 2, 6, 5_000].map((failures) => pauseMs(retry, failures, 0, 1))).toEqual([
    1_000, 2_000, 4_000, 60_000, 60_000,
  ]);
  expect([pauseMs(retry, 9, 0, 0), pauseMs(retry, 0, Infinity, 0)]).toEqual([30_000, 3_600_000]);
});

test('event text stays text in the path, the query and headers', async () => {
  const web = await webServer();
  const webhook = {
    url: `${web.url}/units/{unit}/log?q={unit}&row={shelf.row|none}`,
    headers: { 'X-Unit': 'is {unit}' },
  };
  const { forward, publish, rejected } = await site({ hook: hook(webhook) });
  await forward();
  await publish({ unit: '..' }, { unit: '.' }, { unit: '' }, { unit: 'x'.repeat(9_000) });
  await publish({ unit: '../a?b#c&d\r\nX-Evil: é', shelf: { row: 2 } }, { unit: '%2e%2e' });
  await eventually(() => expect(web.posts).toHaveLength(2));
  const escaped = '..%2Fa%3Fb%23c%26d%0D%0AX-Evil%3A%20%C3%A9';
  expect(web.posts.map(({ url }) => url)).toEqual([
    `/units/${escaped}/log?q=${escaped}&row=2`,
    '/units/%252e%252e/log?q=%252e%252e&row=none',
  ]);
  expect(web.posts[0].headers['x-unit']).toBe('is ../a?b#c&d%0D%0AX-Evil:%20%C3%A9');
  expect(rejected()).toHaveLength(4);
});

test('events that overflowed while the forwarder was away are logged when it returns', async () => {
  const web = await webServer((_, response) => response.end());
  const { forward, publish, logs } = await site(
    { hook: { filter: 'true', webhook: web.url } },
    {},
    { mailboxTuples: 2 },
  );
  await (await forward()).stop();
  for (const n of upTo(5)) await publish({ n });
  await forward();
  await eventually(() => expect(web.posts).toHaveLength(2));
  expect(logs).toContainEqual(expect.objectContaining({ route: 'hook', reason: 'overflow', count: 3 }));
});

test('forwarders of one service post each event once, and another takes over when one stops', async () => {
  const web = await webServer();
  const { forward, publish } = await site({ hook: hook({ url: web.url }, { service: 'hooks' }) });
  const [one] = [await forward('one'), await forward('two')];
  const posted = () => web.posts.map(({ body }) => JSON.parse(body).data.n);
  await publish(...numbered(5));
  await eventually(() => expect(posted()).toEqual(upTo(5)));
  await one.stop();
  await publish({ n: 5 });
  await eventually(() => expect(withoutRepeats(posted())).toEqual(upTo(6)));
  expect(new Set(web.posts.map(({ headers }) => headers['idempotency-key'])).size).toBe(6);
});
