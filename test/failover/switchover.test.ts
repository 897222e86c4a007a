import { expect, onTestFinished, test } from 'vitest';
import { PATIENTLY, reader, upTo } from '../disk/site.js';
import { connectDevice } from '../support/devices.js';
import { poolerFor, query, relayTo, withPostgres } from '../support/postgres.js';
import { start } from './site.js';

const ABSENT = 'till@north';

async function write(address: string, ...numbers: number[]) {
  const clerk = await connectDevice('clerk@north', address);
  for (const n of numbers) await clerk.space.write({ to: ABSENT, params: { n } });
  await clerk.close();
}

withPostgres('what stands between a mediator and its primary', (primary) => {
  /** A database with a replica, and a name that leads to the primary until `promote` moves it. */
  async function replicated() {
    const url = await primary.createDatabase();
    const [replica, name] = [await primary.replicate(), await relayTo(url)];
    return {
      url,
      replica,
      name,
      async catchUp() {
        const [{ at }] = await primary.asAdministrator('SELECT pg_current_wal_flush_lsn() AS at');
        const hasIt = () => replica.asAdministrator(`SELECT pg_last_wal_replay_lsn() >= '${at}' AS "hasIt"`);
        await expect.poll(hasIt, PATIENTLY).toEqual([{ hasIt: true }]);
      },
      async promote() {
        await replica.asAdministrator('SELECT pg_promote()');
        name.port = replica.port;
      },
    };
  }
  const endLeaseSessions = () =>
    primary.asAdministrator(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name ~ 'lease'`);
  const storedIn = async (url: string) => (await query(url, 'SELECT FROM esperanto.tuples')).length;

  test.each(['is read-only', 'still takes writes'])(
    'after a switchover, writes go to the new primary though the old one %s',
    async (old) => {
      const { url, replica, name, catchUp, promote } = await replicated();
      const mediator = await start('north', { store: name.url, failoverAfter: '10s' });
      await write(mediator.address, 0);
      await catchUp();
      await promote();
      if (old === 'is read-only') {
        onTestFinished(() => primary.configure('default_transaction_read_only = off'));
        await primary.configure('default_transaction_read_only = on');
      } else {
        await endLeaseSessions();
        const renewals = `SELECT FROM pg_stat_activity WHERE application_name ~ 'lease' AND query ~ 'esperanto'`;
        await expect.poll(() => replica.asAdministrator(renewals), PATIENTLY).toHaveLength(1);
      }

      await write(mediator.address, 1, 2);
      expect([await storedIn(url), await storedIn(replica.url(new URL(url).pathname.slice(1)))]).toEqual([1, 3]);
      const received = await reader(ABSENT, mediator.address);
      await expect.poll(() => received, PATIENTLY).toEqual(upTo(3));
    },
  );

  test('a replica that lagged is promoted after the lease has run out, and both mediators log the loss', async () => {
    const { url, replica, name, catchUp, promote } = await replicated();
    const options = { store: name.url, failoverAfter: '2s' };
    const [active, standby] = [await start('north', options), await start('north', options)];
    await write(active.address, 0);
    await catchUp();
    await replica.configure("primary_conninfo = ''");
    await expect.poll(() => replica.asAdministrator('SELECT FROM pg_stat_wal_receiver'), PATIENTLY).toEqual([]);
    await write(active.address, ...upTo(20).map((n) => n + 1));
    // The standby looks twice in the time of one renewal.
    const beat = async () => Number((await query(url, 'SELECT beat FROM esperanto.leases'))[0].beat);
    const before = await beat();
    await expect.poll(beat, PATIENTLY).toBeGreaterThan(before + 2);

    await primary.stop('crash');
    onTestFinished(() => primary.start());
    await expect.poll(active.log, PATIENTLY).toContain('The lease ran out');
    await promote();
    await expect.poll(() => active.active || standby.active, PATIENTLY).toBe(true);
    const losses = () => [active, standby].map(({ log }) => log().match(/"data_loss".*Replicate sync/g)?.length);
    await expect.poll(losses, PATIENTLY).toEqual([1, 1]);
    const received = await reader(ABSENT, (active.active ? active : standby).address);
    await expect.poll(() => received, PATIENTLY).toEqual([0]);
  });

  test.for(['transaction', 'transaction\nserver_round_robin = 1', 'transaction\ndefault_pool_size = 1', 'statement'])(
    'PgBouncer in mode %j is refused by name, and keeps none of our settings',
    async (mode, context) => {
      const store = await poolerFor(context, await primary.createDatabase(), `pool_mode = ${mode}`);
      const seenByOthers = () =>
        Promise.all(upTo(4).map(() => query(store, `SELECT current_setting('enable_sort') AS sorts, pg_sleep(0.02)`)));
      const before = await seenByOthers();
      await expect(start('north', { store })).rejects.toMatchObject({
        code: 'failed_precondition',
        message: expect.stringMatching(/PgBouncer .*transaction.*pool_mode = session/),
      });
      expect(await seenByOthers()).toEqual(before);
    },
  );

  test.for([20, 2])('PgBouncer in session mode will do, with a pool of %i', async (size, context) => {
    const url = await primary.createDatabase();
    const store = await poolerFor(context, url, 'pool_mode = session', `default_pool_size = ${size}`);
    await write((await start('north', { store })).address, 0, 1);
    expect(await storedIn(url)).toBe(2);
  });

  test('each way in which TLS fails names a remedy, and the remedies work', async () => {
    const url = await primary.createDatabase();
    const open = (store: string) => start('north', { store });
    await expect(open(`${url}?sslmode=verify-full`)).rejects.toThrow('Set ssl = on');
    const certificate = await primary.useTls();
    const trusting = `${url}?sslmode=verify-full&sslrootcert=${certificate}`;
    await expect
      .poll(() => open(`${url}?sslmode=require`).catch(String), PATIENTLY)
      .toMatch(/self-signed.*sslrootcert=FILE.*sslmode=no-verify/);
    await expect(open(`${trusting}.gone`)).rejects.toThrow('Check the paths');
    await expect(open(trusting)).rejects.toThrow("a host that the server's certificate names");
    await open(trusting.replace('127.0.0.1', 'localhost'));
    await open(`${url}?sslmode=no-verify`);
  });
});
