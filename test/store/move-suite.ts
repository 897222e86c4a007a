import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { startMediator } from '../../mediator/index.js';
import { moveToPostgres } from '../../mediator/store/postgres/move.js';
import { PostgresTarget } from '../../mediator/store/postgres/target.js';
import { openSqliteStore } from '../../mediator/store/sqlite-store.js';
import type { Store } from '../../mediator/store/store.js';
import { type Cluster, query } from '../support/postgres.js';
import { esperanto } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';
import { ALL, batch, LANE, row } from './store-suite.js';

const refusal = (code: string, cause: string) => ({ code, message: expect.stringContaining(cause) });
const listen = '127.0.0.1:0';

async function folderOf(domain: string, tuples: number) {
  const data = scratchFolder();
  await (await startMediator({ domain, data, listen })).close();
  const store = await openSqliteStore(data);
  const puts = Array.from({ length: tuples }, (_, n) => row(`t${n}`, { rank: n, expiresAt: 1e15 + 0.5 }));
  const records = [{ table: 'of a later release', key: 'k', value: Buffer.from('v') }];
  await store.commit(batch({ puts: [...puts, row('gone', { rank: 1e6 }), row('x', { lane: 'leg' })], records }));
  await store.commit(batch({ deletes: [row('gone')] }));
  await store.close();
  return data;
}

/** `esperanto migrate`, on the server of the store's tests. */
export function testMoves(cluster: Cluster, open: (url: string, domain: string) => Promise<Store>) {
  let url = '';
  beforeAll(async () => void (url = await cluster.createDatabase()));
  const move = (data: string, progress = () => {}) => moveToPostgres(data, new PostgresTarget(url), progress);
  const has = async (name: string) => (await query(url, `SELECT FROM esperanto.domains WHERE name = '${name}'`)).length;

  test('migrate moves every row and table, and the folder is not started again by mistake', async () => {
    const data = await folderOf('north', 2_100);
    const { code, stdout, stderr } = await esperanto('migrate', '--data', data, '--store', url);
    expect(code, stderr).toBe(0);
    expect(stdout).toMatch(/^Moved north \(2,101 stored tuples, 4 records\) to postgres:\/\/mediator@127/);
    expect(stderr).toContain('Verifying: 2,105 of 2,105 rows');
    expect(stdout + stderr + readFileSync(join(data, 'mediator.moved'))).not.toContain('hunter');

    const store = await open(url, 'north');
    expect(await store.survey()).toMatchObject({ lanes: [{ count: 2_100 }, { count: 1 }], highestRank: 1e6 });
    const { rows } = await store.page(LANE, { rank: 2_098, id: 'z' }, ALL);
    expect(rows).toEqual([row('t2099', { rank: 2_099, expiresAt: 1e15 + 0.5 })]);
    expect(await store.records('of a later release')).toEqual([{ key: 'k', value: Buffer.from('v') }]);
    await expect(startMediator({ domain: 'north', data, listen })).rejects.toMatchObject(
      refusal('failed_precondition', 'was moved to postgres://mediator@'),
    );
  });

  test('a running source, an occupied target and a forgotten move are refused', async () => {
    const data = scratchFolder();
    await expect(move(data)).rejects.toMatchObject(refusal('not_found', 'holds no store'));
    const running = await startMediator({ domain: 'south', data, listen });
    await expect(move(data)).rejects.toMatchObject(refusal('failed_precondition', 'Stop its mediator'));
    await running.close();
    await expect(startMediator({ domain: 'south', data, store: url, listen })).rejects.toThrow('esperanto migrate');

    await (await startMediator({ domain: 'south', store: url, listen })).close();
    const error = await move(data).catch((thrown) => thrown);
    expect(error).toMatchObject(refusal('already_exists', 'has the domain south'));
    await query(url, /DELETE FROM .*/.exec(error.message)![0]);
    expect(await move(data)).toMatchObject({ domain: 'south' });
  });

  test('a move that breaks off, or is read back wrong, leaves nothing; one that was not confirmed is finished', async () => {
    const data = await folderOf('east', 3);
    const note = join(data, 'mediator.moved');
    await expect(move(data, () => expect.unreachable('interrupted'))).rejects.toThrow('interrupted');
    await query(
      url,
      `CREATE FUNCTION spoil() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.note = 'x'; RETURN NEW; END $$;
       CREATE TRIGGER spoil BEFORE INSERT ON esperanto.tuples FOR EACH ROW EXECUTE FUNCTION spoil()`,
    );
    await expect(move(data)).rejects.toMatchObject(refusal('data_loss', 'Nothing was moved'));
    await query(url, 'DROP FUNCTION spoil CASCADE');
    expect(await has('east')).toBe(0);
    await (await openSqliteStore(data)).close();

    await move(data);
    writeFileSync(note, readFileSync(note, 'utf8').replace('done', 'begun'));
    await expect(openSqliteStore(data)).rejects.toThrow('may have been moved');
    expect(await move(data)).toMatchObject({ tuples: 4 });
    await query(url, "DELETE FROM esperanto.domains WHERE name = 'east'");
    await expect(move(data)).rejects.toThrow('was moved');
    rmSync(note);
    await (await openSqliteStore(data)).close();
  });
}
