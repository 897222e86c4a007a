import type { MediatorOptions } from './start-options.js';

/** How a value of this type may be written. A `path` in a file is relative to that file, as is that of `credentials`. */
type KindOf<Value> = [Value] extends [boolean]
  ? 'switch'
  : [Value] extends [string]
    ? 'text' | 'path' | 'credentials' | 'address' | readonly string[]
    : 'addresses';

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
  advertise: { kind: 'text', value: 'host[:port]', help: 'where others dial this mediator (default: --federation)' },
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
