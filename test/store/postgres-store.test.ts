import pg from 'pg';
import { beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { Election } from '../../mediator/host/failover/election.js';
import { startMediator } from '../../mediator/index.js';
import { LeaseClient } from '../../mediator/store/postgres/lease-client.js';
import { PostgresStore } from '../../mediator/store/postgres/postgres-store.js';
import { MIGRATIONS, prepareSchema } from '../../mediator/store/postgres/schema.js';
import { Session } from '../../mediator/store/postgres/session.js';
import { PostgresTarget } from '../../mediator/store/postgres/target.js';
import { Journal } from '../../mediator/store/journal.js';
import { silentLogger } from '../../shared/base/log.js';
import { systemClock } from '../../shared/node/platform.js';
import { query, relayTo, withPostgres } from '../support/postgres.js';
import { testMoves } from './move-suite.js';
import { expectReleasedStoreWhole, RELEASED_STORE } from './released-suite.js';
import { ALL, batch, LANE, row, testStore } from './store-suite.js';

const LONG_LEASE_MS = 60_000;
const refusal = (code: string, cause: string) => ({ code, message: expect.stringContaining(cause) });
let domains = 0;
const newDomain = () => `domain-${++domains}`;

/** Wins the domain's election, and gives its store. Closing that resigns. */
async function open(url: string, domain: string) {
  const leaseClient = await LeaseClient.open(new PostgresTarget(url), domain, LONG_LEASE_MS);
  const tenure = (await new Election(leaseClient).stand(async () => {}))!;
  const store = new PostgresStore(leaseClient, tenure);
  const closeStore = store.close.bind(store);
  let closing: Promise<void> | undefined;
  store.close = () => (closing ??= closeStore().then(() => tenure.close().then(() => leaseClient.close())));
  onTestFinished(() => store.close());
  return Object.assign(store, { tenure });
}

test.each([
  'mysql://me:secret@db/fleet',
  'postgres://me:secret/x@db/fleet',
  'postgres://me:12/secret@db/fleet',
  'postgres://me:12?secret@db/fleet',
  'postgres://me:secret#@db/fleet',
  'postgres://me:secret@db:99999/fleet',
  'postgres://me:secret@one,two/fleet',
  'postgres://me:secret/fleet',
  'postgres://me:secret%E0%A4@127.0.0.1/fleet',
  'host=db password=secret',
])('%s is refused without being shown', async (store) => {
  const error = await startMediator({ domain: 'north', store, listen: '127.0.0.1:0' }).catch((thrown) => thrown);
  expect(error.code).toBe('invalid_argument');
  expect(error.message).not.toContain('secret');
});

test('a label keeps the place of a database and leaves out its secrets', () => {
  const labelOf = (url: string) => new PostgresTarget(url).label;
  expect(labelOf(' postgresql://me:s@cret@[::1]:5433/fleet?sslpassword=x\r\n')).toBe('postgres://me@[::1]:5433/fleet');
  expect(labelOf('postgres://me@/fleet?password=x&host=/run/pg')).toBe('postgres://me@/fleet?host=/run/pg');
  expect(JSON.stringify(new PostgresTarget('postgres://me:secret@db/fleet'))).not.toContain('secret');
});

withPostgres('the store on PostgreSQL', (cluster) => {
  let url = '';
  // Neither the encoding nor the defaults are those that the store needs.
  beforeAll(async () => {
    url = await cluster.createDatabase("TEMPLATE template0 ENCODING 'LATIN1'");
    const settings = ['synchronous_commit = off', 'bytea_output = escape', 'extra_float_digits = -5'];
    await query(url, settings.map((setting) => `ALTER DATABASE fleet1 SET ${setting}`).join(';'));
  });
  const start = (store: string) => startMediator({ domain: 'north', store, listen: '127.0.0.1:0' });

  // Each of these has a domain of its own in the one database.
  testStore(() => {
    const domain = newDomain();
    return () => open(url, domain);
  });

  testMoves(cluster, open);

  test('a dump of format 1 opens whole', async () => {
    const store = await cluster.createDatabase();
    await cluster.run('psql', '--set', 'ON_ERROR_STOP=1', '--file', RELEASED_STORE.dump, store);
    await expectReleasedStoreWhole({ store });
  });

  test('commits are synchronous whatever the database says, and take one round trip', async () => {
    const session = await Session.open(new PostgresTarget(url), 'test', 30_000);
    onTestFinished(() => session.close());
    expect(await query(url, 'SHOW synchronous_commit')).toEqual([{ synchronous_commit: 'off' }]);
    expect(await session.rows('SHOW synchronous_commit')).toEqual([{ synchronous_commit: 'on' }]);

    const relay = await relayTo(url);
    const store = await open(relay.url, newDomain());
    await store.commit(batch({ puts: [row('a')] }));
    relay.writes = 0;
    const records = [{ table: 't', key: 'k', value: Buffer.from('v') }];
    await store.commit(batch({ deletes: [row('a')], puts: [row('b'), row('c', { lane: 'leg' })], records }));
    expect(relay.writes).toBe(1);
  });

  test.each(['request', 'answer'] as const)('a commit whose %s is lost takes effect once', async (lost) => {
    const [relay, domain] = [await relayTo(url), newDomain()];
    const store = await open(relay.url, domain);
    await store.commit(batch({ puts: [row('old')] }));
    const wasWrittenLast = async () => {
      const mine = `domain = (SELECT number FROM esperanto.domains WHERE name = '${domain}')`;
      const [{ xmin }] = await query(url, `SELECT xmin FROM esperanto.tuples WHERE ${mine}`);
      return xmin === (await query(url, `SELECT xmin FROM esperanto.domains WHERE name = '${domain}'`))[0].xmin;
    };

    relay.breakAt = lost;
    const totals = await store.commit(batch({ deletes: [row('old'), row('newer')], puts: [row('newer')] }));
    expect([relay.breakAt, totals]).toEqual([undefined, [{ ...LANE, count: 1, bytes: 5 }]]);
    // The transaction that came last wrote the row only if no earlier one had.
    expect(await wasWrittenLast()).toBe(lost === 'request');
    expect(await store.commit(batch({ deletes: [row('newer')] }))).toEqual([{ ...LANE, count: 0, bytes: 0 }]);
  });

  /** The next commit goes in, its answer is lost, and the disk is full for so many of its repeats. */
  async function withRefusedRepeats(refusals: number) {
    const [relay, domain] = [await relayTo(url), newDomain()];
    const store = await open(relay.url, domain);
    await store.commit(batch({}));
    const name = `refuse_${refusals}`;
    await query(
      url,
      `CREATE SEQUENCE ${name};
       CREATE FUNCTION ${name}() RETURNS trigger LANGUAGE plpgsql AS $$
         BEGIN IF nextval('${name}') <= ${refusals} THEN RAISE disk_full; END IF; RETURN NEW; END $$;
       CREATE TRIGGER ${name} BEFORE UPDATE ON esperanto.domains FOR EACH ROW
         WHEN (NEW.name = '${domain}' AND NEW.commits = OLD.commits) EXECUTE FUNCTION ${name}()`,
    );
    relay.breakAt = 'answer';
    return store;
  }

  test('a commit that is in does not fail because its repeat is refused, nor lend its number to the next', async () => {
    const store = await withRefusedRepeats(1);
    const first = await store.commit(batch({ puts: [row('a')] })).catch((thrown) => thrown);
    await store.commit(batch({ puts: [row('b')] }));
    expect((await store.page(LANE, undefined, ALL)).rows).toMatchObject([{ id: 'a' }, { id: 'b' }]);
    expect(first).toMatchObject([{ count: 1 }]);
  });

  test('a commit that is in, but can never be confirmed, ends the term', async () => {
    const store = await withRefusedRepeats(1_000);
    await expect(store.commit(batch({ puts: [row('a')] }))).rejects.toMatchObject({ code: 'resource_exhausted' });
    expect(store.tenure.holds).toBe(false);
  });

  test('a commit of a term that is over is refused, though its mediator has not noticed', async () => {
    const domain = newDomain();
    const former = await open(url, domain);
    await former.commit(batch({ puts: [row('early')] }));
    const leaseClient = await LeaseClient.open(new PostgresTarget(url), domain, LONG_LEASE_MS);
    onTestFinished(() => leaseClient.close());
    await leaseClient.release((await leaseClient.claim(await leaseClient.read()))!);

    expect(former.tenure.holds).toBe(true);
    await expect(former.commit(batch({ puts: [row('late')] }))).rejects.toMatchObject(
      refusal('unavailable', 'Another'),
    );
    expect(former.tenure.holds).toBe(false);
    expect((await (await open(url, domain)).page(LANE, undefined, ALL)).rows).toMatchObject([{ id: 'early' }]);
  });

  test('a successor gets past a frozen session with the lock and an open transaction, which is undone', async () => {
    const domain = newDomain();
    await (await open(url, domain)).close();
    const frozen = new pg.Client(url).on('error', () => {});
    await frozen.connect();
    onTestFinished(() => frozen.end());
    const number = `(SELECT number FROM esperanto.domains WHERE name = '${domain}')`;
    await frozen.query(`SELECT pg_advisory_lock(${0x4553504d}, ${number}); BEGIN;
      UPDATE esperanto.leases SET beat = beat + 1 WHERE domain = ${number};
      UPDATE esperanto.domains SET highest_rank = 99 WHERE number = ${number}`);

    const successor = await startMediator({ domain, store: url, listen: '127.0.0.1:0', failoverAfter: '2s' });
    onTestFinished(() => successor.close());
    await expect.poll(() => successor.active, { timeout: 30_000 }).toBe(true);
    await expect(frozen.query('COMMIT')).rejects.toThrow();
    expect(await query(url, `SELECT highest_rank::int FROM esperanto.domains WHERE number = ${number}`)).toEqual([
      { highest_rank: 0 },
    ]);
  });

  test("a successor's commit is not held up by a predecessor's session", async () => {
    const domain = newDomain();
    const former = await open(url, domain);
    await former.commit(batch({ puts: [row('early')] }));
    await query(
      url,
      `UPDATE esperanto.leases SET holder = NULL FROM esperanto.domains WHERE number = domain AND name = '${domain}'`,
    );
    const successor = await open(url, domain);
    expect(await successor.commit(batch({ puts: [row('next')] }))).toMatchObject([{ count: 2 }]);
    await expect(former.survey()).rejects.toMatchObject(refusal('unavailable', 'Another'));
    expect(successor.tenure.holds).toBe(true);
  });

  test('a database that has forgotten confirmed commits ends the term', async () => {
    const domain = newDomain();
    const store = await open(url, domain);
    await store.commit(batch({ puts: [row('a')] }));
    await query(url, `UPDATE esperanto.domains SET commits = 0 WHERE name = '${domain}'`);
    await expect(store.commit(batch({}))).rejects.toMatchObject(refusal('data_loss', 'Replicate synchronously'));
    expect(store.tenure.holds).toBe(false);
  });

  test.each([-3_600_000, 3_600_000])('a lease keeps its length at a successor whose date is %i ms off', async (off) => {
    const domain = newDomain();
    const first = await open(url, domain);
    const journal = await Journal.open(first, systemClock, silentLogger);
    const endsAtMs = systemClock.now() + 60_000;
    const stored = journal.time.toStoreTime(endsAtMs);
    await journal.close();
    await first.close();

    vi.spyOn(systemClock, 'wall').mockImplementation(() => Date.now() + off);
    const next = await Journal.open(await open(url, domain), systemClock, silentLogger);
    // The error is a round trip, which on a busy machine may be long, but is no hour.
    expect(Math.abs(next.time.fromStoreTime(stored) - endsAtMs)).toBeLessThan(30_000);
  });

  test('the schema is made once by many, migrated whole or not at all, and refused when newer', async () => {
    const target = new PostgresTarget(await cluster.createDatabase());
    const migrate = async (...more: string[]) => {
      const session = await Session.open(target, 'test', 30_000);
      await prepareSchema(session, target, [...MIGRATIONS, ...more]).finally(() => session.close());
    };
    await Promise.all([migrate(), migrate(), migrate()]);
    await expect(migrate('DROP TABLE esperanto.candidates; nonsense')).rejects.toThrow('syntax error');
    await migrate('ALTER TABLE esperanto.candidates ADD weight integer');
    await expect(start(target.reveal())).rejects.toMatchObject(refusal('failed_precondition', 'Upgrade'));
  });

  test('a database that cannot be used is named with the remedy, and never with its password', async () => {
    await cluster.asAdministrator('CREATE SCHEMA esperanto; CREATE TABLE esperanto.verbs ()', 'template1');
    vi.stubEnv('PGPASSWORD', '');
    for (const [store, code, remedy] of [
      [url.replace('hunter2', 'hunter3'), 'unauthenticated', 'Check the user and the password'],
      [url.replace(/:hunter2.*@/, '@'), 'unauthenticated', 'PGPASSWORD'],
      [cluster.url('absent'), 'not_found', 'createdb'],
      [cluster.url('postgres'), 'permission_denied', 'owns the database'],
      [cluster.url('template1'), 'failed_precondition', "not a mediator's store"],
    ]) {
      const error = await start(store).catch((thrown) => thrown);
      expect(error).toMatchObject(refusal(code, remedy));
      expect(error.stack).toContain('postgres://mediator@127.0.0.1');
      expect(error.stack).not.toContain('hunter');
    }

    await cluster.stop('cleanly');
    await expect(start(url)).rejects.toMatchObject(refusal('unavailable', 'that PostgreSQL is running'));
    await cluster.start('fsync=off');
    await expect(start(url)).rejects.toMatchObject(refusal('failed_precondition', 'Set fsync = on'));
    await cluster.stop('cleanly');
    cluster.becomeReplica();
    await cluster.start();
    await expect(start(url)).rejects.toMatchObject(refusal('failed_precondition', 'Point --store at the primary'));
  });
});
