import { EsperantoError } from '../../../shared/base/errors.js';
import { FENCED, REWOUND } from './errors.js';
import type { Session } from './session.js';
import type { PostgresTarget } from './target.js';

/** The first half of our advisory locks' keys: "ESPM". The second is a domain's number, or 0 for the schema. */
export const LOCK_CLASS = 0x4553504d;
const MIGRATION_PATIENCE_MS = 600_000;

/**
 * Script n takes the schema from format n to n + 1. Add to the end; never edit one that was released.
 *
 * Names and keys are UTF-8 in `bytea`, which holds any character and sorts alike under every encoding and collation.
 * An index cannot hold a long key, so records are found by a hash. The condition on `tuples_by_rank` is always true:
 * it keeps the planner from looking for an id there.
 */
export const MIGRATIONS: readonly string[] = [
  `CREATE TABLE esperanto.format (version integer NOT NULL);
   INSERT INTO esperanto.format VALUES (0);
   CREATE TABLE esperanto.domains (
     number integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name text NOT NULL UNIQUE,
     commits bigint NOT NULL DEFAULT 0, highest_rank bigint NOT NULL DEFAULT 0, move text
   );
   CREATE TABLE esperanto.leases (
     domain integer PRIMARY KEY REFERENCES esperanto.domains ON DELETE CASCADE,
     term bigint NOT NULL DEFAULT 0, holder text, beat bigint NOT NULL DEFAULT 0, length_ms integer NOT NULL DEFAULT 0
   );
   CREATE TABLE esperanto.candidates (
     domain integer NOT NULL REFERENCES esperanto.domains ON DELETE CASCADE,
     address text NOT NULL, federation text NOT NULL, seen_at timestamptz NOT NULL, holder text,
     PRIMARY KEY (domain, address)
   );
   CREATE TABLE esperanto.lanes (
     number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
     domain integer NOT NULL REFERENCES esperanto.domains ON DELETE CASCADE,
     mailbox bytea NOT NULL, lane bytea NOT NULL, count bigint NOT NULL, bytes bigint NOT NULL,
     UNIQUE (domain, mailbox, lane)
   );
   CREATE TABLE esperanto.tuples (
     lane bigint NOT NULL REFERENCES esperanto.lanes ON DELETE CASCADE, rank bigint NOT NULL CHECK (rank >= 0),
     revision float8 NOT NULL, expires_at float8 NOT NULL, domain integer NOT NULL,
     id bytea NOT NULL, note bytea NOT NULL, tuple bytea NOT NULL, PRIMARY KEY (lane, id)
   );
   CREATE INDEX tuples_by_rank ON esperanto.tuples (lane, rank, id) WHERE rank >= 0;
   CREATE INDEX tuples_by_expiry ON esperanto.tuples (domain, expires_at);
   CREATE TABLE esperanto.records (
     domain integer NOT NULL REFERENCES esperanto.domains ON DELETE CASCADE,
     "table" bytea NOT NULL, key_hash bytea NOT NULL, key bytea NOT NULL, value bytea NOT NULL,
     PRIMARY KEY (domain, "table", key_hash)
   );

   -- Deletes and puts come lane by lane, and the "ends" say where each lane's stop. Returns each lane's totals.
   CREATE FUNCTION esperanto.commit_batch(
     of_domain integer, in_term bigint, by_holder text, commit_number bigint,
     mailboxes bytea[], lane_names bytea[], delete_ends integer[], put_ends integer[], deleted_ids bytea[],
     ids bytea[], ranks bigint[], revisions float8[], expiries float8[], notes bytea[], bodies bytea[],
     record_tables bytea[], record_keys bytea[], record_values bytea[]
   ) RETURNS TABLE (lane_count bigint, lane_bytes bigint) LANGUAGE plpgsql AS $$
   DECLARE
     done bigint; is_new boolean; lane_number bigint; freed integer; top_rank bigint := 0;
   BEGIN
     PERFORM FROM esperanto.leases WHERE domain = of_domain AND term = in_term AND holder = by_holder;
     IF NOT FOUND THEN RAISE 'term % is over', in_term USING ERRCODE = '${FENCED}'; END IF;
     SELECT commits INTO STRICT done FROM esperanto.domains WHERE number = of_domain FOR NO KEY UPDATE;
     is_new := done = commit_number - 1;
     IF NOT is_new AND done <> commit_number THEN
       RAISE 'commit % does not follow commit %', commit_number, done USING ERRCODE = '${REWOUND}';
     END IF;

     FOR l IN 1 .. cardinality(mailboxes) LOOP
       SELECT number, count, bytes INTO lane_number, lane_count, lane_bytes FROM esperanto.lanes
         WHERE domain = of_domain AND mailbox = mailboxes[l] AND lane = lane_names[l];
       IF NOT FOUND THEN lane_count := 0; lane_bytes := 0; END IF;
       IF is_new THEN
         FOR d IN coalesce(delete_ends[l - 1], 0) + 1 .. delete_ends[l] LOOP
           DELETE FROM esperanto.tuples WHERE lane = lane_number AND id = deleted_ids[d]
             RETURNING length(tuple) INTO freed;
           IF FOUND THEN lane_count := lane_count - 1; lane_bytes := lane_bytes - freed; END IF;
         END LOOP;
         FOR p IN coalesce(put_ends[l - 1], 0) + 1 .. put_ends[l] LOOP
           IF lane_number IS NULL THEN
             INSERT INTO esperanto.lanes VALUES (DEFAULT, of_domain, mailboxes[l], lane_names[l], 0, 0)
               RETURNING number INTO lane_number;
           END IF;
           LOOP
             INSERT INTO esperanto.tuples
               VALUES (lane_number, ranks[p], revisions[p], expiries[p], of_domain, ids[p], notes[p], bodies[p])
               ON CONFLICT DO NOTHING;
             IF FOUND THEN
               lane_count := lane_count + 1; lane_bytes := lane_bytes + length(bodies[p]);
               top_rank := greatest(top_rank, ranks[p]);
               EXIT;
             END IF;
             DELETE FROM esperanto.tuples WHERE lane = lane_number AND id = ids[p] AND revision < revisions[p]
               RETURNING length(tuple) INTO freed;
             EXIT WHEN NOT FOUND;
             lane_count := lane_count - 1; lane_bytes := lane_bytes - freed;
           END LOOP;
         END LOOP;
         IF lane_count = 0 THEN DELETE FROM esperanto.lanes WHERE number = lane_number;
         ELSE UPDATE esperanto.lanes SET count = lane_count, bytes = lane_bytes WHERE number = lane_number;
         END IF;
       END IF;
       RETURN NEXT;
     END LOOP;

     FOR r IN 1 .. CASE WHEN is_new THEN cardinality(record_keys) ELSE 0 END LOOP
       IF record_values[r] IS NULL THEN
         DELETE FROM esperanto.records
           WHERE domain = of_domain AND "table" = record_tables[r] AND key_hash = sha256(record_keys[r]);
       ELSE
         INSERT INTO esperanto.records
           VALUES (of_domain, record_tables[r], sha256(record_keys[r]), record_keys[r], record_values[r])
           ON CONFLICT (domain, "table", key_hash) DO UPDATE SET value = excluded.value;
       END IF;
     END LOOP;
     -- A repeat writes this too, and so waits for the replicas that the first try may not have reached.
     UPDATE esperanto.domains SET commits = commit_number, highest_rank = greatest(highest_rank, top_rank)
       WHERE number = of_domain;
   END $$;`,
  // The tables stay. Format 2 has lanes for priorities and stand-ins, which an older release would strand.
  '',
  // Behind proxies of their own, two processes can listen at one loopback address.
  `ALTER TABLE esperanto.candidates ADD url text NOT NULL DEFAULT '',
     DROP CONSTRAINT candidates_pkey, ADD PRIMARY KEY (domain, address, url)`,
];

/** Creates the schema or brings it up to date, whole or not at all. After a failure, drop the session. */
export async function prepareSchema(session: Session, target: PostgresTarget, migrations = MIGRATIONS): Promise<void> {
  const { patienceMs } = session;
  if ((await formatOf(session, target, migrations.length)) === migrations.length) return;
  session.patienceMs = MIGRATION_PATIENCE_MS;
  // Taken before the transaction begins, which would otherwise miss tables that were made during the wait.
  await session.run(`SELECT pg_advisory_lock(${LOCK_CLASS}, 0)`);
  await session.run('BEGIN');
  const format = await formatOf(session, target, migrations.length);
  if (format === undefined) await session.run('CREATE SCHEMA esperanto');
  for (const script of migrations.slice(format ?? 0)) await session.run(script);
  await session.run(`UPDATE esperanto.format SET version = ${migrations.length}; COMMIT`);
  await session.run(`SELECT pg_advisory_unlock(${LOCK_CLASS}, 0)`);
  session.patienceMs = patienceMs;
}

/** Undefined without the schema, and 0 for an empty one, as an administrator may have made for us. */
async function formatOf(session: Session, target: PostgresTarget, newest: number): Promise<number | undefined> {
  const [schema] = await session.rows<{ isOurs: boolean | null }>(
    `SELECT (SELECT bool_or(relname = 'format') FROM pg_class WHERE relnamespace = pg_namespace.oid) AS "isOurs"
     FROM pg_namespace WHERE nspname = 'esperanto'`,
  );
  if (schema === undefined) return undefined;
  if (schema.isOurs === null) return 0;
  const rows = schema.isOurs ? await session.rows<{ version: number }>('SELECT version FROM esperanto.format') : [];
  if (rows.length === 0) {
    throw new EsperantoError(
      'failed_precondition',
      `${target.label} has a schema 'esperanto' that is not a mediator's store. Choose another database.`,
    );
  }
  return checkFormat(rows, target, newest);
}

/** No constraint forbids a second row: it is the only sure sign that a dump was mixed into the other tables. */
export function checkFormat(
  rows: readonly { version: number }[],
  target: PostgresTarget,
  newest = MIGRATIONS.length,
): number {
  if (rows.length > 1) {
    throw new EsperantoError(
      'failed_precondition',
      `${target.label} had a dump restored over its store, and holds a mixture of the two. Stop its mediators, run "DROP SCHEMA esperanto CASCADE", and restore the dump again.`,
    );
  }
  const format = rows[0]?.version ?? 0;
  if (format <= newest) return format;
  throw new EsperantoError(
    'failed_precondition',
    `${target.label} has format ${format}, and this release reads up to ${newest}. Upgrade esperanto-broker.`,
  );
}

/** Returns the new domain's number, or undefined if the database has the domain already. */
export async function addDomain(session: Session, name: string, move?: string): Promise<number | undefined> {
  const [added] = await session.rows<{ domain: number }>(
    `WITH added AS (INSERT INTO esperanto.domains (name, move) VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING number)
     INSERT INTO esperanto.leases (domain) SELECT number FROM added RETURNING domain`,
    [name, move],
  );
  return added?.domain;
}
