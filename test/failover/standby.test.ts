import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { connect } from '../../device/index.js';
import { status } from '../../tools/cli/status-actions.js';
import { backup, restore } from '../../tools/cli/backup-actions.js';
import { GatedCarrier, GatedLinkCarrier } from '../../mediator/host/failover/gates.js';
import { startMediator } from '../../mediator/index.js';
import { encodeHello, encodeRefusal, STANDING_BY } from '../../shared/transport/packets.js';
import { systemClock } from '../../shared/node/platform.js';
import { PATIENTLY, reader, upTo } from '../disk/site.js';
import { Door, doorman, realmFleet } from '../realm/fleet.js';
import { connectDevice } from '../support/devices.js';
import { query, relayTo, withPostgres } from '../support/postgres.js';
import { scratchFolder } from '../support/scratch.js';
import { start } from './site.js';

test('once its lease may have run out, a core hears nothing and says nothing', async () => {
  const tenure = { holds: true };
  const [from, hello] = [{ host: '127.0.0.1', port: 1 }, encodeHello(7, Buffer.alloc(32))];
  const port = { send: vi.fn() };
  const carrier = Object.assign(new GatedCarrier(port, tenure), { receive: vi.fn() });
  const wire = { send: vi.fn(), close: vi.fn() };
  const link = new GatedLinkCarrier({ address: '', accept: undefined, dial: () => wire }, tenure).dial('south');
  const heard = (link.reader = { frame: vi.fn(), closed: vi.fn() });
  const exchange = () => {
    port.receive(hello, from);
    carrier.send(Buffer.from('stored'), from);
    wire.reader.frame(Buffer.from('tuple'));
    link.send(Buffer.from('stored'));
  };

  exchange();
  tenure.holds = false;
  exchange();
  for (const passed of [carrier.receive, heard.frame, wire.send]) expect(passed).toHaveBeenCalledOnce();
  expect(port.send.mock.calls.map(([bytes]) => bytes)).toEqual([Buffer.from('stored'), encodeRefusal(7, STANDING_BY)]);
  await expect.poll(() => heard.closed).toHaveBeenCalledOnce();
});

test.each([
  [{ data: 'postgres://me:secret@db/fleet' }, 'Give it as --store'],
  [{ data: 'data', failoverAfter: '4s' }, 'needs store'],
  [{ store: 'postgres://127.0.0.1/fleet', failoverAfter: '4' }, 'not a time'],
  [{ store: 'postgres://127.0.0.1/fleet', failoverAfter: '1ms' }, 'from 500ms to 10m'],
])('%j is refused', async (options, remedy) => {
  await expect(startMediator({ domain: 'north', ...options })).rejects.toThrow(remedy);
});

withPostgres('standbys', (cluster) => {
  let store = '';
  beforeAll(async () => void (store = await cluster.createDatabase()));

  test('of several that start together one is active, and the others are alive but not ready', async () => {
    const all = await Promise.all(upTo(3).map(() => start('north', { store })));
    const [active, standby] = all.sort((a, b) => Number(b.active) - Number(a.active));
    expect(all.map((mediator) => mediator.active)).toEqual([true, false, false]);
    expect(await active.get('/readyz')).toEqual([200, { status: 'ready' }]);
    expect(await standby.get('/readyz')).toEqual([503, { status: 'standby' }]);
    expect(await standby.get('/healthz')).toMatchObject([200, { status: 'ok' }]);
    const write = vi.spyOn(process.stdout, 'write').mockReturnValue(true);
    onTestFinished(() => write.mockRestore());
    await expect.poll(() => standby.get('/healthz'), PATIENTLY).toMatchObject([200, { active: active.address }]);
    await expect(status({ admin: standby.admin })).rejects.toThrow('not ready (standby)');
    expect(write).toHaveBeenCalledWith(
      `Mediator north: standby\nThe active mediator takes devices at ${active.address}.\n`,
    );
    const dial = () => connect({ id: 'robot@north', mediators: [standby.address], timeout: 200 }).catch(String);
    await expect.poll(dial, PATIENTLY).toContain('it is a standby');

    await expect(backup(`${scratchFolder()}/north.db`, { admin: active.admin })).rejects.toThrow(
      /pg_dump --schema esperanto postgres:\/\/mediator@127/,
    );
    expect(active.log()).toContain('postgres://mediator@127');
    expect(active.log() + standby.log()).not.toContain('hunter');
    await expect(start('north', { store, limits: { queues: -1 } })).rejects.toThrow('queues');
  });

  test('a dump restored over the store is refused, and the documented commands bring it back', async () => {
    const [url, dump] = [await cluster.createDatabase(), `${scratchFolder()}/fleet.sql`];
    const first = await start('west', { store: url });
    const clerk = await connectDevice('clerk@west', first.address);
    await clerk.space.write({ to: 'till@west', params: { n: 1 } });
    await clerk.close();
    await first.close();
    await cluster.run('pg_dump', '--schema', 'esperanto', '--file', dump, url);
    await expect(restore(dump, {})).rejects.toThrow(/is a PostgreSQL dump.+with psql/);

    await cluster.run('psql', '--file', dump, url);
    await expect(start('west', { store: url })).rejects.toThrow(/restored over its store.+DROP SCHEMA/);
    const drop = ['--command', 'DROP SCHEMA IF EXISTS esperanto CASCADE'];
    await cluster.run('psql', '--single-transaction', '--set', 'ON_ERROR_STOP=1', ...drop, '--file', dump, url);
    const second = await start('west', { store: url });
    expect(await second.get('/healthz')).toMatchObject([200, { counters: { backlog: 1 } }]);
  });

  test('a device that was given only the first address follows to the standby, which has what was stored', async () => {
    const first = await start('east', { store });
    const second = await start('east', { store });
    const [clerk, robot] = await Promise.all(
      ['clerk', 'robot'].map((id) => connectDevice(`${id}@east`, first.address)),
    );
    await Promise.all(upTo(20).map((n) => clerk.space.write({ to: 'till@east', params: { n } })));
    await clerk.close();
    // The active one learns of standbys as it renews its lease, and has told its devices by the renewal after that.
    const beat = async () => Number((await query(store, 'SELECT sum(beat) FROM esperanto.leases'))[0].sum);
    const before = await beat();
    await expect.poll(beat, PATIENTLY).toBeGreaterThan(before + 1);

    await first.close();
    await robot.space.write({ to: 'till@east', params: { n: 20 } });
    expect([first.active, second.active]).toEqual([false, true]);
    const atTill = await reader('till@east', second.address);
    await expect.poll(() => atTill, PATIENTLY).toEqual(upTo(21));
  });

  test('in a realm a successor links to the others, under the policy that it read as a standby', async () => {
    const fleet = await realmFleet();
    const policy = fleet.setPolicy('roles:\n  "*": { serve: home.Door }\n');
    const first = await fleet.mediator('west', { store, policy });
    const second = await fleet.mediator('west', { store, policy });
    const south = await fleet.mediator('south', { join: first.federation });
    await (await fleet.device('door@south', south)).serve(Door, 'door', doorman());
    fleet.setPolicy('roles:\n  "*": { call: home.Door }\n');
    second.reload();
    fleet.setPolicy('roles: [');
    await first.close();

    const door = (await fleet.device('phone@west', second)).stub(Door, 'door@south/door');
    expect(await door.open({ text: 'open' })).toBe('open for phone@west');
  });

  test('a mediator that is cut off from the database falls silent before its standby takes over', async () => {
    const relay = await relayTo(store);
    const first = await start('cut', { store: relay.url, failoverAfter: '2s' });
    await expect.poll(() => first.active, PATIENTLY).toBe(true);
    const clerk = await connect({ id: 'clerk@cut', mediators: [first.address] });
    onTestFinished(() => clerk.close({ timeout: 0 }));
    relay.isCut = true;
    const written = clerk.space.write({ to: 'till@cut', params: { n: 1 } });
    const second = await start('cut', { store });
    for (; !second.active; await sleep(1)) expect(await Promise.race([written, 'waiting'])).toBe('waiting');
    expect(first.active).toBe(false);

    relay.isCut = false;
    await clerk.moveIn(second.address);
    await written;
    await expect.poll(first.log, PATIENTLY).toContain('now a standby');
    expect([first.active, second.active]).toEqual([false, true]);
  });

  test('a mediator that stood still for its lease is silent until it has renewed it, and stays if nobody took over', async () => {
    const lone = await start('lone', { store });
    const now = systemClock.now.bind(systemClock);
    const ahead = vi.spyOn(systemClock, 'now').mockImplementation(() => now() + 4_000);
    expect(lone.active).toBe(false);
    await expect.poll(() => lone.active, PATIENTLY).toBe(true);
    ahead.mockRestore();
    expect(lone.log()).not.toContain('now a standby');
  });

  test('without its database the active one steps down, and it returns with the database', async () => {
    const mediator = await start('outage', { store, failoverAfter: '2s' });
    const clerk = await connectDevice('clerk@outage', mediator.address);
    await cluster.stop('cleanly');
    let isStored = false;
    const written = clerk.space.write({ to: 'till@outage', params: { n: 1 } }).then(() => (isStored = true));
    await expect.poll(mediator.log, PATIENTLY).toContain('cannot take over');
    expect([isStored, await mediator.get('/readyz')]).toEqual([false, [503, { status: 'standby' }]]);

    await cluster.start();
    await written;
    await clerk.close();
    const atTill = await reader('till@outage', mediator.address);
    await expect.poll(() => atTill, PATIENTLY).toEqual([1]);
    expect(mediator.log()).not.toContain('hunter');
  });
});
