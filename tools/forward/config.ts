// The file of `esperanto forward`, which docs/forward.md describes.
import { basename, dirname, extname, resolve } from 'node:path';
import { parseFilter } from '../../shared/match/language/filter.js';
import { isName } from '../../shared/protocol/address.js';
import { invalid, messageOf } from '../../shared/base/errors.js';
import { isCredentialsText } from '../../shared/protocol/identity/credentials-text.js';
import { type Field, mapping, scalar, wholeTime } from '../../shared/node/yaml-fields.js';
import { Mistake, parseYaml } from '../../shared/node/yaml-file.js';
import { emailField, type EmailSettings } from './email-settings.js';
import { checked, LONGEST_LEASE_MS, named, text, textOf } from './fields.js';
import { DAY_MS } from '../../shared/base/duration.js';
import { fromMqttField, type FromMqttSettings, toMqttField, type ToMqttSettings } from './mqtt/settings.js';
import { Secrets, type SecretSources } from './secrets.js';
import { webhookField, type WebhookSettings } from './webhook-settings.js';

/** In milliseconds. */
export interface RetrySettings {
  readonly first: number;
  readonly longest: number;
  readonly giveUpAfter: number;
}

interface WrittenRoute {
  readonly filter?: string;
  readonly threshold?: number;
  readonly service?: string;
  readonly lease?: number;
  readonly timeout?: number;
  readonly retry?: Partial<RetrySettings>;
  readonly credentials?: string;
  readonly webhook?: WebhookSettings;
  readonly email?: EmailSettings;
  readonly toMqtt?: ToMqttSettings;
  readonly fromMqtt?: FromMqttSettings;
}

/** It has exactly one of the four channels, and a filter unless that is `fromMqtt`. */
export interface Route extends WrittenRoute {
  readonly name: string;
  readonly channel: (typeof CHANNELS)[number];
  readonly lease: number;
  readonly retry: RetrySettings;
}

export interface Config {
  readonly routes: readonly Route[];
  /** The path of the file of rejected events. */
  readonly rejected: string;
  readonly secrets: Secrets;
}

const CHANNELS = ['webhook', 'email', 'toMqtt', 'fromMqtt'] as const;
const DEFAULT_RETRY: RetrySettings = { first: 1_000, longest: 60_000, giveUpAfter: 15 * 60_000 };
const DEFAULT_LEASE_MS = 7 * DAY_MS;
const DEFAULT_TIMEOUT_MS = 30_000;
const MOST_ROUTES = 256;
const ROUTE_NAME = /^[\p{L}\p{N}][\p{L}\p{M}\p{N}_-]{0,63}$/u;
const ROUTE_NAME_RULE = 'is not a name for a route. Use up to 64 letters, digits, "_" and "-".';

const retry = mapping({
  first: wholeTime(1, DAY_MS).optional(),
  longest: wholeTime(1, DAY_MS).optional(),
  giveUpAfter: wholeTime(1, LONGEST_LEASE_MS).optional(),
}).optional();

const filter = checked((input) => {
  // YAML has `True` and `TRUE` too, which the filter language would take for names.
  const written = textOf(input).replace(/^true$/i, 'true');
  try {
    return parseFilter(written).text;
  } catch (thrown) {
    throw invalid(`is refused. ${messageOf(thrown)}`);
  }
});

const threshold = scalar('a degree from 0 to 1, like 0.5', (written) =>
  /^\d*\.?\d+$/.test(written) && Number(written) <= 1 ? Number(written) : undefined,
);

const service = scalar("a service's name, like alerts", (written) => (isName(written) ? written : undefined));

export function parseConfig(contents: string, file: string, sources: Omit<SecretSources, 'folder'>): Config {
  const folder = dirname(file);
  const secrets = new Secrets({ ...sources, folder });
  const path = text.transform((written) => resolve(folder, written)).optional();
  const credentials = text.transform((written) => (isCredentialsText(written) ? written : resolve(folder, written)));
  const schema = mapping({
    routes: named(ROUTE_NAME, ROUTE_NAME_RULE, routeField(secrets, credentials), 'each route under its name'),
    retry,
    rejected: path,
  });
  return parseYaml(contents, { file, noun: 'configuration', schema }, (written) => {
    const routes = Object.entries(written.routes).map(([name, route]) => routeOf(name, route, written.retry));
    if (routes.length === 0 || routes.length > MOST_ROUTES)
      throw new Mistake(['routes'], `has ${routes.length} routes. Give 1 to ${MOST_ROUTES}.`);
    checkUnshared(routes);
    const rejected = written.rejected ?? resolve(folder, `${basename(file, extname(file))}.rejected.jsonl`);
    return { routes, rejected, secrets };
  });
}

function routeField(secrets: Secrets, credentials: Field<string>): Field<WrittenRoute> {
  return mapping(
    {
      filter: filter.optional(),
      threshold: threshold.optional(),
      service: service.optional(),
      lease: wholeTime(1, LONGEST_LEASE_MS).optional(),
      timeout: wholeTime(1, DAY_MS).optional(),
      retry,
      credentials: credentials.optional(),
      webhook: webhookField(secrets).optional(),
      email: emailField(secrets).optional(),
      toMqtt: toMqttField(secrets).optional(),
      fromMqtt: fromMqttField(secrets).optional(),
    },
    new Map([['mqtt', 'Use toMqtt or fromMqtt, with a route for each direction.']]),
  );
}

function routeOf(name: string, written: WrittenRoute, sharedRetry: Partial<RetrySettings> | undefined): Route {
  const at = ['routes', name];
  const [channel, second] = CHANNELS.filter((key) => written[key] !== undefined);
  if (channel === undefined) throw new Mistake(at, `leads nowhere. Give it one of ${CHANNELS.join(', ')}.`);
  if (second !== undefined)
    throw new Mistake([...at, second], `stands beside ${channel}. Give each a route of its own.`);
  const isInbound = channel === 'fromMqtt';
  const unused = (['filter', 'threshold', 'service', 'timeout'] as const).find(
    (key) => isInbound && written[key] !== undefined,
  );
  if (unused !== undefined) throw new Mistake([...at, unused], 'means nothing to a route from MQTT. Leave it out.');
  if (!isInbound && written.filter === undefined)
    throw new Mistake(at, "has no filter. Give one, like filter: 'level >= 3', or filter: true for every event.");
  return {
    ...written,
    name,
    channel,
    lease: written.lease ?? DEFAULT_LEASE_MS,
    timeout: isInbound ? undefined : (written.timeout ?? DEFAULT_TIMEOUT_MS),
    retry: { ...DEFAULT_RETRY, ...sharedRetry, ...written.retry },
  };
}

/** Two routes under one identity would keep cutting each other off. */
function checkUnshared(routes: readonly Route[]): void {
  const owners = new Map<string, string>();
  const claim = (identity: string, name: string, ...keys: string[]): void => {
    const owner = owners.get(identity);
    if (owner !== undefined)
      throw new Mistake(['routes', name, ...keys], `is also that of ${owner}. Give each route its own.`);
    owners.set(identity, name);
  };
  for (const { name, channel, credentials, toMqtt, fromMqtt } of routes) {
    const { broker, clientId } = toMqtt ?? fromMqtt ?? {};
    if (credentials !== undefined) claim(credentials, name, 'credentials');
    if (clientId !== undefined) claim(JSON.stringify([broker, clientId]), name, channel, 'clientId');
  }
}
