import { parseEndpoint, type Endpoint } from '../../shared/base/endpoint.js';
import { invalid, quote } from '../../shared/base/errors.js';
import { openCredentials } from '../../shared/node/identity/credentials.js';
import { isCredentialsText, nameOfCredentials } from '../../shared/node/identity/credentials-text.js';
import type { Credentials } from '../../shared/base/identity.js';
import { withLimits } from '../../shared/base/limits.js';
import { silentLogger, type Logger } from '../../shared/base/log.js';
import { checkOptionNames } from '../../shared/base/spelling.js';
import { checkName } from '../../shared/protocol/address.js';
import { isRecord } from '../../shared/protocol/values/codec.js';
import type { AdminAccess } from '../features/admin/guard.js';
import type { TokenPlace } from '../features/admin/token-file.js';
import { checkMdns } from './announce.js';
import { DEFAULT_LIMITS, LEAST_LIMITS, type MediatorLimits } from '../contracts.js';
import { checkLinks, checkLinksOf, type LinkTable } from '../features/link-filters/settings.js';
import { SETTINGS } from './settings.js';
import { adminEndpoint, advertised, bindable, joinable, onLoopback, portAfter } from './start-addresses.js';
import { settleStorage, type Storage } from './start-storage.js';
import { settleUsage, type UsageOptions, type UsageTerms } from '../features/usage/terms.js';

const DEFAULT_LISTEN = '127.0.0.1:7400';
const TOKEN = /^[!-~]{1,1024}$/;

/** Addresses are `HOST:PORT`, on loopback unless `credentials` or `insecure` is set. */
export interface MediatorOptions extends UsageOptions {
  /** The name of the domain that this mediator serves: `north` in `robot-7@north`. Required without `credentials`. */
  readonly domain?: string;
  /** Where devices connect, over UDP or TCP. Port 0 picks free ports for all three addresses. Default `127.0.0.1:7400`. */
  readonly listen?: string;
  /** The folder for stored tuples, created if need be. One mediator at a time can use it. Required without `store`. */
  readonly data?: string;
  /** A `postgres://` URL, to store tuples there. Of the mediators that share it and a domain, one is active. */
  readonly store?: string;
  /** With `store`: how long this mediator may be silent before a standby takes over. `500ms` to `10m`, default `4s`. */
  readonly failoverAfter?: string;
  /** The `federation` address of any mediator of the federation to join, or of several. */
  readonly join?: string | readonly string[];
  /** `false` links only to those in `join` and those that join this one, and reaches the rest through them. */
  readonly mesh?: boolean;
  /** The `HOST` or `HOST:PORT` under which other mediators dial this one. Default: the `federation` address. */
  readonly advertise?: string;
  /** Where other mediators connect, over gRPC. Default: the port after `listen`. */
  readonly federation?: string;
  /** Where the admin HTTP server listens. Default: two ports after `listen`, on loopback. Elsewhere it needs a token. */
  readonly admin?: string;
  /** What requests to the admin port must send as `Authorization: Bearer`. In a realm, one is made if none is given. */
  readonly adminToken?: string;
  /** The path of this mediator's file from `esperanto realm issue`, or its text. Only members of its realm are then let in. */
  readonly credentials?: string;
  /** The path of a policy file, which is reloaded when it changes. Needs `credentials`. */
  readonly policy?: string;
  /** The path of a revocations file, which is reloaded when it changes and may not exist yet. Needs `credentials`. */
  readonly revocations?: string;
  /** Allows addresses beyond loopback without `credentials`. Anyone there can then act as any device or mediator. */
  readonly insecure?: boolean;
  /** The events that may reach or come from each other domain, by its name or `'*'`: `{ south: { export: 'level > 2' } }`. */
  readonly links?: LinkTable;
  /** Announces the `listen` address by multicast DNS, for devices that are given `'mdns'` in place of an address. */
  readonly mdns?: boolean;
  readonly limits?: Partial<MediatorLimits>;
  /** A pino logger, or anything with its four methods. Without one, nothing is logged. */
  readonly log?: Logger;
}

/** The options, checked, with defaults filled in and the hosts to listen on resolved. */
export interface Settings {
  readonly domain: string;
  readonly storage: Storage;
  readonly listen: Endpoint;
  readonly federation: Endpoint;
  readonly admin: Endpoint;
  /** Port 0 stands for the federation port. */
  readonly advertise: Endpoint | undefined;
  readonly join: readonly string[];
  readonly mesh: boolean;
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

const OPTION_NAMES = [...Object.keys(SETTINGS), 'links', 'limits', 'log'];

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
  if (!isRecord(log) || [log.debug, log.info, log.warn, log.error].some((method) => typeof method !== 'function')) {
    throw invalid(`log is ${quote(log)}, which is not a logger. It needs the methods debug, info, warn and error.`);
  }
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
    join,
    mesh,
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
