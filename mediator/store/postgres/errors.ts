import { EsperantoError, invalid, messageOf, systemCodeOf } from '../../../shared/base/errors.js';
import type { PostgresTarget } from './target.js';

/** SQLSTATEs that the schema's own function raises. */
export const FENCED = 'ES001';
export const REWOUND = 'ES002';
export const LOCK_TIMEOUT = '55P03';
/**
 * Refusals that concern the session and not the statement, so that another may fare better: its server has become
 * read-only, or a pooler has begun to share it and mixes up prepared statements.
 */
export const WRONG_SESSION = new Set(['25006', '26000', '42P05']);

const PASSWORD = 'Check the user and the password in --store, or PGPASSWORD';
const ADDRESS = 'Check the host and the port in --store, and that PostgreSQL is running';
const RESTORE = 'Restore the database from a backup';
const TRUST =
  'Every sslmode verifies the certificate: add &sslrootcert=FILE to --store, with the certificate of the server or of ' +
  'its authority. To encrypt without verifying, give sslmode=no-verify';
const UNTRUSTED = [
  'DEPTH_ZERO_SELF_SIGNED_CERT',
  'SELF_SIGNED_CERT_IN_CHAIN',
  'UNABLE_TO_VERIFY_LEAF_SIGNATURE',
  'UNABLE_TO_GET_ISSUER_CERT',
  'UNABLE_TO_GET_ISSUER_CERT_LOCALLY',
];
const DATES = "Renew the server's certificate, or correct this machine's date";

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
  ...UNTRUSTED.map((code) => [code, ['unavailable', TRUST]] as const),
  ['ERR_TLS_CERT_ALTNAME_INVALID', ['unavailable', "Give --store a host that the server's certificate names"]],
  ['CERT_HAS_EXPIRED', ['unavailable', DATES]],
  ['CERT_NOT_YET_VALID', ['unavailable', DATES]],
  ['ENOENT', ['unavailable', 'Check the paths in --store']],
]);
const NO_TLS = ['unavailable', 'Set ssl = on at the server, or take sslmode out of --store'] as const;

/** The original is not kept as the cause, since nobody vouches for what the client puts in its errors. */
export function explainPostgresError(error: unknown, target: PostgresTarget): EsperantoError {
  if (error instanceof EsperantoError) return error;
  if (error instanceof URIError) return invalid('store has a stray % in its URL. Write it as %25.');
  const said = (messageOf(error) || (systemCodeOf(error) ?? 'it failed')).replace(/\.$/, '');
  // The client gives no code when it lacks the password that the server asks for, or the server lacks TLS.
  const lacksPassword = /password must be a/.test(said);
  const advice = /does not support SSL/.test(said)
    ? NO_TLS
    : ADVICE.get(lacksPassword ? '28P01' : (systemCodeOf(error) ?? ''));
  const [code = 'unavailable', remedy] = advice ?? [];
  const cause = lacksPassword ? 'it asks for a password' : said;
  return new EsperantoError(code, `Cannot use ${target.label}: ${cause}.${remedy === undefined ? '' : ` ${remedy}.`}`);
}
