import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { usage } from '../../tools/cli/usage-actions.js';
import { startMediator } from '../../mediator/index.js';
import { moveToPostgres } from '../../mediator/store/postgres/move.js';
import { PostgresTarget } from '../../mediator/store/postgres/target.js';
import { openSqliteStore } from '../../mediator/store/sqlite-store.js';
import { csvLine, parseUsageQuery } from '../../mediator/features/usage/formats.js';
import { connectDevice } from '../support/devices.js';
import { withPostgres } from '../support/postgres.js';
import { startNode } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';
import { totalsOf } from './roaming.js';

async function start(options) {
  const mediator = await startMediator({ domain: 'north', listen: '127.0.0.1:0', ...options });
  onTestFinished(() => mediator.close());
  return mediator;
}

async function publish(id, mediator) {
  const device = await connectDevice(id, mediator.address);
  await device.publish({ n: 1 });
  await device.close();
}

async function exported(devices, flags) {
  let text = '';
  const spy = vi.spyOn(process.stdout, 'write').mockImplementation((more, done) => ((text += more), done(), true));
  await usage(devices, flags).finally(() => spy.mockRestore());
  return text;
}

async function tuplesAt({ admin }, devices = [], flags = {}) {
  const lines = (await exported(devices, { admin, json: true, ...flags })).split('\n').slice(0, -1);
  const totals = Object.entries(totalsOf(lines.map((line) => JSON.parse(line))));
  return Object.fromEntries(totals.map(([name, { tuples }]) => [name.replace(' producer', ''), tuples]));
}

test('totals survive a restart and a backup, and an export picks devices and periods', async () => {
  const [data, restored] = [scratchFolder(), scratchFolder()];
  const first = await start({ data });
  await publish('hub@north', first);
  await first.close();
  const north = await start({ data });
  for (const id of ['hub@north', 'rôbot@south']) await publish(id, north);
  const all = { 'hub@north': 2, 'rôbot@south': 1 };
  const backup = await fetch(`http://${north.admin}/backup`);
  writeFileSync(join(restored, 'mediator.db'), await backup.bytes());
  expect(await tuplesAt(await start({ data: restored }))).toEqual(all);

  expect(await tuplesAt(north, ['@south'])).toEqual({ 'rôbot@south': 1 });
  expect(await tuplesAt(north, ['hub@north'], { from: '2020-01', to: '2200-01-01' })).toEqual({ 'hub@north': 2 });
  expect(await tuplesAt(north, [], { from: '2200-01' })).toEqual({});
  expect(await tuplesAt(north, [], { to: '2020-01' })).toEqual({});
  const csv = await exported(['@south'], { admin: north.admin });
  expect(csv).toMatch(/^start,end,.*,byteSeconds\r\n\S+Z,\S+Z,rôbot@south,south,north,producer,1,\d+,0,0,0\r\n$/);
  expect(await (await fetch(`http://${north.admin}/usage?format=csv&device=@south`)).text()).toBe(csv);
  expect((await fetch(`http://${north.admin}/usage?form=csv`)).status).toBe(400);
  await expect(exported([], { admin: `${north.admin},${north.admin}` })).rejects.toThrow('would count twice');
});

test('totals from a newer release are left alone', async () => {
  const data = scratchFolder();
  const store = await openSqliteStore(data);
  await store.commit({ deletes: [], puts: [], records: [{ table: 'usage-sheets', key: '1', value: Buffer.of(8, 2) }] });
  await store.close();
  await expect(start({ data })).rejects.toThrow('from a newer release');
  await expect(tuplesAt(await start({ data, usage: false }))).rejects.toThrow('Accounting is off at north');
});

test('an export that is cut short fails', async () => {
  const server = createServer(({ url }, response) => {
    response.writeHead(200, { 'esperanto-domain': 'north' });
    if (url.includes('to=')) response.end();
    else response.write('{"start', () => response.destroy());
  }).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  await expect(exported([], { admin: `127.0.0.1:${server.address().port}` })).rejects.toThrow('is incomplete');
});

test('CSV cells stay text', () => {
  const [start, end, device, home, domain, role] = ['=1+1', '\t@A1', 'a,"b"', 'x\r\ny', ' -2', 'a;=b'];
  const numbers = { tuples: 1, bytes: 2, matches: 3, tupleSeconds: 0.5, byteSeconds: 5 };
  expect(csvLine({ start, end, device, home, domain, role, ...numbers })).toBe(
    `'=1+1,"'\t@A1","a,""b""","x\r\ny","' -2","a;=b",1,2,3,0.5,5\r\n`,
  );
});

test('times are in UTC unless they say otherwise, and mistakes are named', async () => {
  expect(parseUsageQuery('2030-01-31 09:00', '2030-01-31T12:00:00+02:00', [])).toMatchObject({
    fromMs: Date.UTC(2030, 0, 31, 9),
    toMs: Date.UTC(2030, 0, 31, 10),
  });
  for (const from of ['2030-02-30', '2030-13', 'yesterday', '', '1/2/2030'])
    expect(() => parseUsageQuery(from, undefined, [])).toThrow('Give a time in UTC');
  expect(() => parseUsageQuery('2030-02', '2030-01', [])).toThrow('Give a later to');
  expect(() => parseUsageQuery(undefined, undefined, ['robot'])).toThrow('Give an id');
  const data = scratchFolder();
  for (const usagePeriod of ['7m', '30s', '0', '2d'])
    await expect(start({ data, usagePeriod })).rejects.toThrow('divide');
  await expect(start({ data, usageRetention: '1m' })).rejects.toThrow('usageRetention');
});

withPostgres('usage on PostgreSQL', (cluster) => {
  test('totals survive a move from SQLite, and a failover', async () => {
    const [data, store] = [scratchFolder(), await cluster.createDatabase()];
    const first = await start({ data });
    await publish('hub@north', first);
    await first.close();
    await moveToPostgres(data, new PostgresTarget(store), () => {});
    const [active, standby] = [await start({ store }), await start({ store })];
    await publish('hub@north', active);
    await active.close();
    await expect.poll(() => tuplesAt(standby), { timeout: 30_000 }).toEqual({ 'hub@north': 2 });
  });
});

test('the example bills each home for its devices, wherever they were', async () => {
  const program = startNode('examples/billing/billing.js');
  expect(await program.exited).toMatchObject({ code: 0, stderr: '' });
  expect(program.lines()).toEqual([
    'north, at home: 10 tuples and 3 matches, 13 cents',
    'north, roaming in south: 5 tuples and 2 matches, 14 cents',
    'south, at home: 5 tuples and 5 matches, 10 cents',
  ]);
});
