import { EsperantoError, invalid, messageOf, systemCodeOf } from '../../../platform/errors.js';
import type { PostgresTarget } from './target.js';

/** SQLSTATEs that the schema's own function raises. */
export const FENCED = 'ES001';
export const REWOUND = 'ES002';
export const LOCK_TIMEOUT = '55P03';

const PASSWORD = 'Check the user and the password in --store, or PGPASSWORD';
const ADDRESS = 'Check the host and the port in --store, and that PostgreSQL is running';
const RESTORE = 'Restore the database from a backup';

/** By SQLSTATE, or by Node's code. */
const ADVICE = new Map<string, readonly [code: string, remedy: string]>([
  ['28P01', ['unauthenticated', PASSWORD]],
  ['28000', ['unauthenticated', "Check the user in --store, and the server's pg_hba.conf"]],
  ['3D000', ['not_found', 'Create it with "createdb", or correct its name in --store']],
  ['42501', ['permission_denied', "Give all mediators one user, which owns the database or the schema 'esperanto'"]],
  ['25006', ['failed_precondition', 'Point --store at the primary']],
  ['53100', ['resource_exhausted', "Free some space on the database's disk"]],
  ['53300', ['unavailable', 'Raise max_connections: a mediator needs two']],
  ['XX001', ['data_loss', RESTORE]],
  ['XX002', ['data_loss', RESTORE]],
  ['ECONNREFUSED', ['unavailable', ADDRESS]],
  ['ENOTFOUND', ['unavailable', ADDRESS]],
  ['ETIMEDOUT', ['unavailable', ADDRESS]],
]);

/** The original is not kept as the cause, since nobody vouches for what the client puts in its errors. */
export function explainPostgresError(error: unknown, target: PostgresTarget): EsperantoError {
  if (error instanceof EsperantoError) return error;
  if (error instanceof URIError) return invalid('store has a stray % in its URL. Write it as %25.');
  const said = (messageOf(error) || (systemCodeOf(error) ?? 'it failed')).replace(/\.$/, '');
  // The client says this, and gives no code, when the server asks for a password and it has none.
  const lacksPassword = /password must be a/.test(said);
  const [code = 'unavailable', remedy] = ADVICE.get(lacksPassword ? '28P01' : (systemCodeOf(error) ?? '')) ?? [];
  const cause = lacksPassword ? 'it asks for a password' : said;
  return new EsperantoError(code, `Cannot use ${target.label}: ${cause}.${remedy === undefined ? '' : ` ${remedy}.`}`);
}
