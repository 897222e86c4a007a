// What a file of ours looks like, and how one that is damaged differs from one that is newer or someone else's.
import Database from 'better-sqlite3';
import { EsperantoError, systemCodeOf } from '../base/errors.js';

/** SQLite's `application_id`, which tells our files from everyone else's, and from each other. */
export const APPLICATION_IDS = {
  store: 0x45_53_50_4d, // "ESPM"
  device: 0x45_73_70_44, // "EspD"
  correlator: 0x45_73_70_43, // "EspC"
} as const;

/** A kind of SQLite file. */
export interface FileFormat {
  /** Names the kind in errors, as in "a mediator's store". */
  readonly what: string;
  readonly applicationId: number;
  /** Script n takes a file from version n to n + 1. Add to the end; never edit one that was released. */
  readonly migrations: readonly string[];
  /** The remedy when another process has the file. */
  readonly whenInUse: string;
  /** Checks the values in a file of any version, before it is migrated. SQLite has no checksums of its own. */
  readonly isSound?: (database: Database.Database, version: number) => boolean;
}

export function damaged(path: string, { what }: FileFormat, cause?: unknown): EsperantoError {
  const message = `${JSON.stringify(path)} is damaged, or is not ${what}. Restore it from a backup, or move it away.`;
  return new EsperantoError('data_loss', message, { cause });
}

/** Reads a whole file and writes nothing. Returns its version, which is 0 if it holds nothing yet. */
export function checkContents(database: Database.Database, path: string, format: FileFormat): number {
  try {
    const version = versionOf(database, path, format);
    if (version === 0) return version;
    const isWhole = database.pragma('integrity_check(1)', { simple: true }) === 'ok';
    if (isWhole && format.isSound?.(database, version) !== false) return version;
  } catch (error) {
    // The queries are right for every sound file, so it is the file that SQLite cannot make sense of.
    if (!['SQLITE_ERROR', 'SQLITE_TOOBIG'].includes(systemCodeOf(error) ?? '')) throw error;
  }
  throw damaged(path, format);
}

export function migrate(database: Database.Database, from: number, { applicationId, migrations }: FileFormat): void {
  database.transaction(() => {
    for (const script of migrations.slice(from)) database.exec(script);
    // No two versions may have the same schema, which is the only witness to a changed bit in `user_version`.
    if (migrations.length > 1) {
      database.exec(`DROP VIEW IF EXISTS format; CREATE VIEW format AS SELECT ${migrations.length} AS version`);
    }
    database.pragma(`application_id = ${applicationId}`);
    database.pragma(`user_version = ${migrations.length}`);
  })();
}

function versionOf(database: Database.Database, path: string, format: FileFormat): number {
  const applicationId = Number(database.pragma('application_id', { simple: true }));
  const version = Number(database.pragma('user_version', { simple: true }));
  const schema = schemaOf(database);
  if (schema === '[]' && applicationId === 0 && version === 0) return 0;
  const newest = format.migrations.length;
  const versionBySchema = format.migrations.findIndex((_, index) => schemaAt(index + 1, format) === schema) + 1;
  if (applicationId !== format.applicationId) {
    const isAnotherKind = Object.values<number>(APPLICATION_IDS).includes(applicationId);
    if (versionBySchema > 0 && !isAnotherKind) throw damaged(path, format);
    throw new EsperantoError(
      'failed_precondition',
      `${JSON.stringify(path)} is a database, but not ${format.what}. Move it away, or choose another place.`,
    );
  }
  if (version > newest && versionBySchema === 0) {
    throw new EsperantoError(
      'failed_precondition',
      `${JSON.stringify(path)} has format ${version}, and this release reads up to ${newest}. Upgrade esperanto-broker.`,
    );
  }
  if (version < 1 || version !== versionBySchema) throw damaged(path, format);
  return version;
}

function schemaAt(version: number, format: FileFormat): string {
  const model = new Database(':memory:');
  try {
    migrate(model, 0, { ...format, migrations: format.migrations.slice(0, version) });
    return schemaOf(model);
  } finally {
    model.close();
  }
}

function schemaOf(database: Database.Database): string {
  const query = "SELECT type, name, tbl_name, sql FROM sqlite_schema WHERE name NOT LIKE 'sqlite_stat%' ORDER BY name";
  return JSON.stringify(database.prepare(query).all());
}
