import type { Logger } from '../../shared/base/log.js';
import type { MediatorLimits } from '../contracts.js';
import type { LinkTable } from '../features/link-filters/settings.js';
import type { UsageOptions } from '../features/usage/formats.js';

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
  /** How long its idle links may stay silent: milliseconds, or a time like `'60s'`. 1 s to 30 min, default 1 s. */
  readonly keepalive?: number | string;
  /** The `HOST` or `HOST:PORT` under which other mediators dial this one. Default: the `federation` address. */
  readonly advertise?: string;
  /** The `wss://` or `ws://` URL under which a proxy offers this mediator. Devices that dial URLs are told of it. */
  readonly advertiseUrl?: string;
  /** The origins whose pages may connect, like `https://fleet.example`. Default: none. */
  readonly allowOrigin?: string | readonly string[];
  /** The IP addresses or networks of the proxies whose `X-Forwarded-For` is believed. Default: none. */
  readonly trustProxy?: string | readonly string[];
  /** Where other mediators connect, over gRPC. Default: the port after `listen`. */
  readonly federation?: string;
  /** Where the admin HTTP server listens. Default: two ports after `listen`, on loopback. Elsewhere it needs a token. */
  readonly admin?: string;
  /** The URL at which operators open its console, for other consoles to link to. Default: `admin`, if `federation` has that host too. */
  readonly consoleUrl?: string;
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

/** How a value of this type may be written. A `path` in a file is relative to that file, as is that of `credentials`. */
type KindOf<Value> = [Value] extends [boolean]
  ? 'switch'
  : [Value] extends [string]
    ? 'text' | 'path' | 'credentials' | 'address' | readonly string[]
    : [Value] extends [number | string]
      ? 'text'
      : 'addresses' | 'texts';

/** A list as `kind` holds the choices. */
export interface Setting<Kind = KindOf<boolean> | KindOf<string> | KindOf<string[]>> {
  readonly kind: Kind;
  /** What follows the flag in the help. */
  readonly value?: string;
  readonly help: string;
  /** For a switch that is on by default: the help of its `--no-` flag. */
  readonly helpOff?: string;
}

export type SettingsOf<Options> = { readonly [Name in keyof Options]-?: Setting<KindOf<NonNullable<Options[Name]>>> };

/**
 * A row makes an option of `startMediator`, a flag, a variable and a key of the configuration file:
 * `adminToken`, `--admin-token`, `ESPERANTO_ADMIN_TOKEN` and `adminToken:`.
 */
export const SETTINGS: SettingsOf<Omit<MediatorOptions, 'limits' | 'links' | 'log'>> = {
  domain: { kind: 'text', value: 'name', help: 'the domain to serve (required without --credentials)' },
  data: { kind: 'path', value: 'dir', help: 'the folder for stored tuples (required without --store)' },
  store: { kind: 'text', value: 'url', help: 'a postgres:// database for them instead, which allows standbys' },
  failoverAfter: {
    kind: 'text',
    value: 'time',
    help: 'with --store: the silence that a standby waits out (default: 4s)',
  },
  listen: {
    kind: 'address',
    value: 'host:port',
    help: 'where devices connect, over UDP or TCP (default: 127.0.0.1:7400)',
  },
  join: { kind: 'addresses', value: 'host:port', help: "another mediator's federation address; repeatable" },
  mesh: {
    kind: 'switch',
    help: 'link to every other mediator (default)',
    helpOff: 'link only along --join, and relay to the rest',
  },
  keepalive: { kind: 'text', value: 'time', help: 'how long its idle links stay silent, up to 30m (default: 1s)' },
  advertise: { kind: 'text', value: 'host[:port]', help: 'where others dial this mediator (default: --federation)' },
  advertiseUrl: { kind: 'text', value: 'url', help: 'the wss:// URL under which a proxy offers it to devices' },
  allowOrigin: {
    kind: 'texts',
    value: 'origin',
    help: 'admit pages from there, like https://fleet.example; repeatable',
  },
  trustProxy: { kind: 'texts', value: 'ip[/bits]', help: 'believe the X-Forwarded-For of this proxy; repeatable' },
  federation: {
    kind: 'address',
    value: 'host:port',
    help: 'where mediators connect, over gRPC (default: the next port)',
  },
  admin: {
    kind: 'address',
    value: 'host:port',
    help: 'where admin HTTP is served (default: the port after that, on loopback)',
  },
  consoleUrl: { kind: 'text', value: 'url', help: 'where operators open its console, for other consoles to link to' },
  adminToken: {
    kind: 'text',
    value: 'token',
    help: 'the bearer token of the admin port (required beyond loopback; a realm makes one)',
  },
  credentials: {
    kind: 'credentials',
    value: 'file',
    help: 'from "esperanto realm issue", or its text; lets in only members of the realm',
  },
  policy: { kind: 'path', value: 'file', help: 'what each role may do; reloaded on change and on SIGHUP' },
  revocations: { kind: 'path', value: 'file', help: 'from "esperanto realm revoke"; reloaded on change and on SIGHUP' },
  usage: { kind: 'switch', help: 'keep totals for "esperanto usage" (default)', helpOff: 'keep no usage totals' },
  usagePeriod: { kind: 'text', value: 'time', help: 'the length of a period of usage totals (default: 1h)' },
  usageRetention: { kind: 'text', value: 'time', help: 'how long usage totals are kept (default: 90d)' },
  mdns: { kind: 'switch', help: 'announce this mediator on the local network, so that devices need no address' },
  insecure: { kind: 'switch', help: 'allow addresses beyond loopback, with nobody authenticated' },
};
