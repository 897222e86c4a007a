import { existsSync } from 'node:fs';
import { isIPv4, isIPv6 } from 'node:net';
import { join as joinPath } from 'node:path';
import { parseDuration } from '../../shared/base/duration.js';
import { type Endpoint, formatEndpoint, isLoopback, isWildcard, parseEndpoint } from '../../shared/base/endpoint.js';
import { EsperantoError, invalid, quote } from '../../shared/base/errors.js';
import type { Credentials } from '../../shared/base/identity.js';
import { checkKeepalive, KEEPALIVE_MS } from '../../shared/base/keepalive.js';
import { withLimits } from '../../shared/base/limits.js';
import { checkLogger, type Logger, silentLogger } from '../../shared/base/log.js';
import { checkOptionNames } from '../../shared/base/spelling.js';
import { isCredentialsText, nameOfCredentials } from '../../shared/protocol/identity/credentials-text.js';
import { openCredentials } from '../../shared/node/identity/credentials.js';
import { checkName } from '../../shared/protocol/address.js';
import { isRecord } from '../../shared/protocol/values/codec.js';
import { DEFAULT_LIMITS, LEAST_LIMITS, type MediatorLimits } from '../contracts.js';
import { readMovedNote } from '../store/moved-note.js';
import { looksLikePostgres, PostgresTarget } from '../store/postgres/target.js';
import { STORE_FILE } from '../store/sqlite-store.js';
import { checkDialable, resolveHost } from '../links/sockets.js';
import type { AdminAccess, TokenPlace } from '../features/admin/access.js';
import { checkLinks, checkLinksOf, type LinkTable } from '../features/link-filters/settings.js';
import { settleUsage, type UsageTerms } from '../features/usage/formats.js';
import { type MediatorOptions, SETTINGS } from './settings.js';
import { settleWeb, type WebSettings } from './web-options.js';

const DEFAULT_LISTEN = '127.0.0.1:7400';
const TOKEN = /^[!-~]{1,1024}$/;
const OPTION_NAMES = [...Object.keys(SETTINGS), 'links', 'limits', 'log'];
const FAILOVER_AFTER_MS = { least: 500, usual: 4_000, most: 600_000 } as const;
const HIGHEST_PORT = 65_535;

/** The options, checked, with defaults filled in and the hosts to listen on resolved. */
export interface Settings {
  readonly domain: string;
  readonly storage: Storage;
  readonly listen: Endpoint;
  readonly federation: Endpoint;
  readonly admin: Endpoint;
  /** Port 0 stands for the federation port. */
  readonly advertise: Endpoint | undefined;
  readonly web: WebSettings;
  readonly join: readonly string[];
  readonly mesh: boolean;
  readonly keepaliveMs: number;
  readonly mdns: boolean;
  /** Whether addresses may be beyond loopback. */
  readonly anyAddress: boolean;
  readonly adminAccess: AdminAccess;
  /** Set if the mediator is to make its own admin token: a realm shows nothing to a mere account on this machine. */
  readonly tokenPlace: TokenPlace | undefined;
  readonly credentials: Credentials | undefined;
  readonly policy: string | undefined;
  readonly revocations: string | undefined;
  readonly links: LinkTable;
  readonly usage: UsageTerms | undefined;
  readonly limits: Partial<MediatorLimits> | undefined;
  readonly log: Logger;
}

export async function settle(options: MediatorOptions): Promise<Settings> {
  const given: unknown = options;
  if (!isRecord(given)) {
    throw invalid(
      `startMediator was given ${quote(options)}. Give it options, like { domain: 'north', data: 'data' }.`,
    );
  }
  checkOptionNames(options, OPTION_NAMES, 'startMediator');
  const { limits, mesh = true, insecure = false, log = silentLogger } = options;
  const storage = settleStorage(options);
  if (typeof mesh !== 'boolean') throw invalid(`mesh is ${quote(mesh)}. Give true or false.`);
  if (typeof insecure !== 'boolean') throw invalid(`insecure is ${quote(insecure)}. Give true or false.`);
  if (limits !== undefined && !isRecord(limits)) throw invalid(`limits is ${quote(limits)}. Give an object.`);
  // A standby would otherwise find out when it is needed.
  withLimits(DEFAULT_LIMITS, limits, LEAST_LIMITS);
  checkLogger(log);
  const keepaliveMs = checkKeepalive(options.keepalive ?? KEEPALIVE_MS.ofLinks, 'keepalive');
  const links = checkLinks(options.links);
  const usage = settleUsage(options);
  const realm = settleRealm(options, log);
  checkLinksOf(links, realm.domain);
  const anyAddress = insecure || realm.credentials !== undefined;
  const token = adminToken(options.adminToken);
  const listen = await bindable(options.listen ?? DEFAULT_LISTEN, 'listen', anyAddress);
  const federation = await bindable(options.federation ?? portAfter(listen, 1, 'federation'), 'federation', anyAddress);
  const named = parseEndpoint(options.admin ?? portAfter(onLoopback(listen), 2, 'admin'), 'admin', { anyPort: true });
  const admin = await adminEndpoint(named, token);
  const advertise = options.advertise === undefined ? undefined : await advertised(options.advertise, anyAddress);
  const join = await Promise.all([options.join ?? []].flat().map((text) => joinable(text, anyAddress)));
  const adminAccess = { token, hostNames: [named, advertise ?? []].flat().map(({ host }) => host.toLowerCase()) };
  const makesToken = realm.credentials !== undefined && token === undefined;
  const tokenPlace = makesToken ? { data: options.data, isShared: 'target' in storage } : undefined;
  const mdns = checkMdns(options.mdns ?? false, listen);
  return {
    ...realm,
    mdns,
    storage,
    listen,
    federation,
    admin,
    adminAccess,
    tokenPlace,
    advertise,
    web: settleWeb(options, anyAddress),
    join,
    mesh,
    keepaliveMs,
    anyAddress,
    links,
    usage,
    limits,
    log,
  };
}

function settleRealm(
  options: MediatorOptions,
  log: Logger,
): Pick<Settings, 'domain' | 'credentials' | 'policy' | 'revocations'> {
  const source = optionalPath(options.credentials, 'credentials');
  const policy = optionalPath(options.policy, 'policy');
  const revocations = optionalPath(options.revocations, 'revocations');
  for (const [what, path = ''] of Object.entries({ policy, revocations })) {
    if (isCredentialsText(path)) throw invalid(`${what} holds the text of a file. Give its path.`);
  }
  const issue = '"esperanto realm issue DIR --mediator DOMAIN --out FILE"';
  if (source === undefined) {
    if (policy !== undefined || revocations !== undefined) {
      throw invalid(
        `${policy === undefined ? 'revocations' : 'policy'} needs credentials, without which nobody is known. ` +
          `Make a realm with "esperanto realm init DIR" and ${issue}, and pass --credentials FILE.`,
      );
    }
    return { domain: checkName(options.domain, 'domain'), credentials: undefined, policy, revocations };
  }
  const file = nameOfCredentials(source);
  const credentials = openCredentials(source, ({ message }) =>
    log.error({ file, cause: message }, 'Cannot renew the credentials.'),
  );
  const { kind, name } = credentials().identity;
  if (kind !== 'mediator') {
    throw invalid(`The credentials in ${file} are a device's, those of ${name}. Issue a mediator's with ${issue}.`);
  }
  if (options.domain !== undefined && checkName(options.domain, 'domain') !== name) {
    throw invalid(
      `domain is ${quote(options.domain)}, but the credentials in ${file} are those of ${name}. ` +
        "Leave domain out, or give that domain's credentials.",
    );
  }
  return { domain: name, credentials, policy, revocations };
}

function optionalPath(path: unknown, what: string): string | undefined {
  if (path === undefined || (typeof path === 'string' && path.trim() !== '')) return path;
  throw invalid(`${what} is ${quote(path)}. Give the path of a file.`);
}

/** The value is a secret, so the error does not show it. */
function adminToken(token: unknown): string | undefined {
  if (token === undefined) return undefined;
  if (typeof token === 'string' && TOKEN.test(token.trim())) return token.trim();
  throw invalid('adminToken must be 1 to 1024 ASCII characters, without spaces. Make one with "openssl rand -hex 32".');
}

function checkMdns(mdns: unknown, listen: Endpoint): boolean {
  if (typeof mdns !== 'boolean') throw invalid(`mdns is ${quote(mdns)}. Give true or false.`);
  if (!mdns || isIPv4(listen.host) || isWildcard(listen.host)) return mdns;
  throw invalid(
    `mdns announces IPv4 addresses only, but listen is ${quote(formatEndpoint(listen))}. ` +
      'Listen on an IPv4 address or on 0.0.0.0, or leave mdns out.',
  );
}

export interface Database {
  readonly target: PostgresTarget;
  readonly failoverAfterMs: number;
}

export type Storage = { readonly folder: string } | Database;

function settleStorage({ data, store, failoverAfter }: MediatorOptions): Storage {
  if (store === undefined) {
    if (failoverAfter === undefined) return { folder: checkFolder(data) };
    throw invalid('failoverAfter needs store: a data folder has no standbys. Give --store postgres://….');
  }
  const target = new PostgresTarget(store);
  // A container image may set a folder for all its uses, so an empty one is let pass.
  if (
    data !== undefined &&
    existsSync(joinPath(checkFolder(data), STORE_FILE)) &&
    readMovedNote(data)?.isDone !== true
  ) {
    throw new EsperantoError(
      'failed_precondition',
      `${quote(data)} holds a store, which a mediator with --store would not read. ` +
        'Move it with "esperanto migrate", or leave --data out.',
    );
  }
  const { least, usual, most } = FAILOVER_AFTER_MS;
  const failoverAfterMs =
    failoverAfter === undefined ? usual : Math.ceil(parseDuration(failoverAfter, 'failoverAfter'));
  if (failoverAfterMs >= least && failoverAfterMs <= most) return { target, failoverAfterMs };
  throw invalid(`failoverAfter is ${quote(failoverAfter)}. Give a time from 500ms to 10m.`);
}

export function checkFolder(data: unknown): string {
  if (typeof data !== 'string' || data.trim() === '') {
    throw invalid(`data is ${quote(data)}. Give the path of a folder in which the mediator can keep its tuples.`);
  }
  if (looksLikePostgres(data)) throw invalid('data is a PostgreSQL URL, and should be a folder. Give it as --store.');
  return data;
}

async function adminEndpoint(named: Endpoint, token: string | undefined): Promise<Endpoint> {
  const endpoint = await resolveHost(named, 'admin', true);
  if (token !== undefined || isLoopback(endpoint.host)) return endpoint;
  throw new EsperantoError(
    'permission_denied',
    `admin is ${quote(formatEndpoint(named))}, but without a token the admin port serves loopback only. ` +
      'Use 127.0.0.1 or [::1], or set ESPERANTO_ADMIN_TOKEN or --admin-token.',
  );
}

function bindable(text: unknown, what: string, anyAddress: boolean): Promise<Endpoint> {
  return resolveHost(parseEndpoint(text, what, { anyPort: true }), what, anyAddress);
}

function onLoopback({ host, port }: Endpoint): Endpoint {
  return { host: isLoopback(host) ? host : '127.0.0.1', port };
}

function portAfter({ host, port }: Endpoint, offset: number, what: string): string {
  if (port + offset > HIGHEST_PORT) {
    throw invalid(`listen has port ${port}, which leaves none for ${what}. Choose a lower port, or set --${what}.`);
  }
  return formatEndpoint({ host, port: port === 0 ? 0 : port + offset });
}

/** Names stay names here and in `joinable`, so that each dial looks them up anew. */
async function advertised(text: unknown, anyAddress: boolean): Promise<Endpoint> {
  const host = typeof text === 'string' ? text.trim().replace(/^\[(.*)\]$/, '$1') : '';
  const isHostAlone = isIPv6(host) || /^[\w.-]{1,253}$/.test(host);
  const endpoint = isHostAlone ? { host, port: 0 } : parseEndpoint(text, 'advertise');
  await checkPeerAddress(endpoint, 'advertise', anyAddress);
  return endpoint;
}

async function joinable(text: unknown, anyAddress: boolean): Promise<string> {
  const endpoint = parseEndpoint(text, 'join');
  await checkPeerAddress(endpoint, 'join', anyAddress);
  return formatEndpoint(endpoint);
}

/** Beyond loopback, a name may come to exist only later, as when containers start in any order. */
async function checkPeerAddress(endpoint: Endpoint, what: string, anyAddress: boolean): Promise<void> {
  if (anyAddress) checkDialable(endpoint, what);
  else await resolveHost(endpoint, what, false);
}
