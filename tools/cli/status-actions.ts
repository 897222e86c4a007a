import { z } from 'zod';
import { DAY_MS } from '../../shared/base/duration.js';
import { EsperantoError } from '../../shared/base/errors.js';
import { AdminClient, type AdminFlags } from './admin-client.js';
import { counted, printLines, printResult, table } from './terminal.js';

export interface DevicesFlags extends AdminFlags {
  domain?: string;
  state?: string;
  sort?: string;
  label?: string[];
  outdated?: string | true;
}

const PAGE = 1_000;
const SUBSCRIBERS_SHOWN = 10;
const SERVICES_SHOWN = 20;
const TIME_UNITS = [
  ['d', DAY_MS],
  ['h', 3_600_000],
  ['m', 60_000],
  ['s', 1_000],
] as const;
const ADVICE = new Map([
  ['standby', "For the domain's status, give --admin of the active one, whose /readyz answers 200."],
  ['draining', '"esperanto drain" shows what is left.'],
  ['drain blocked', '"esperanto drain" shows what cannot leave.'],
  ['drained', 'It can be stopped, or serve again after "esperanto drain --cancel".'],
]);

// Loose, so that `--json` passes on whatever a newer mediator adds.
const time = z.number().nullable();
const domainShape = z.looseObject({
  domain: z.string(),
  link: z.string(),
  via: z.array(z.string()).default([]),
  rttMs: time,
  downForMs: time,
  devices: z.number(),
  online: z.number(),
  backlog: z.number(),
  outbound: z.array(z.string()).default([]),
  inbound: z.array(z.string()).default([]),
  keptBack: z.number().default(0),
});
const statusShape = z.looseObject({
  domain: z.string(),
  version: z.string(),
  uptimeMs: z.number(),
  joined: z.boolean(),
  counters: z.record(z.string(), z.number()),
  unknownDomains: z
    .array(z.looseObject({ domain: z.string(), backlog: z.number(), nearest: z.string().nullable() }))
    .default([]),
  domains: z.array(domainShape),
  links: z.record(z.string(), z.record(z.string(), z.string())).default({}),
});
const retirementsShape = z.object({ retirements: z.array(z.looseObject({ domain: z.string() })) });
const lostEventsShape = z.object({
  total: z.number(),
  items: z.array(
    z.looseObject({
      subscriber: z.string(),
      expired: z.number(),
      dropped: z.number(),
      refused: z.number(),
      setAside: z.number(),
      lastAt: z.string(),
    }),
  ),
});
const servicesShape = z.object({
  total: z.number(),
  items: z.array(
    z.looseObject({
      service: z.string(),
      dispatcher: z.string(),
      calls: z.number(),
      events: z.number(),
      unserved: z.boolean(),
      online: z.number(),
      members: z.array(z.unknown()),
    }),
  ),
});
const drainShape = z.looseObject({ state: z.string() });
const standbyShape = z.object({ domain: z.string().optional(), active: z.string().optional() });
const deviceShape = z.looseObject({
  device: z.string(),
  domain: z.string(),
  state: z.string(),
  offlineForMs: time,
  rttMs: time,
  peers: z.array(z.string()).nullable(),
  labels: z.record(z.string(), z.string()).default({}),
  outdated: z.array(z.string()).default([]),
  subscriptions: z.number(),
  backlog: z.number(),
});
/** Each is shown only if some device has something in it. */
const OPTIONAL_COLUMNS: readonly (readonly [string, (device: z.infer<typeof deviceShape>) => string])[] = [
  ['OLDER VERSION OF', ({ outdated }) => outdated.join(',')],
  [
    'LABELS',
    ({ labels }) =>
      Object.entries(labels)
        .map(([name, value]) => `${name}=${/[\s,"]/.test(value) ? JSON.stringify(value) : value}`)
        .join(','),
  ],
];
const pageShape = z.object({ total: z.number(), items: z.array(deviceShape) });

export async function status(flags: AdminFlags): Promise<void> {
  const client = AdminClient.for(flags);
  const readiness = await client.readiness();
  if (readiness === 'standby') return statusOfStandby(client, flags);
  const shown = await client.json('/api/status', statusShape);
  const drain = readiness === 'draining' ? await client.json('/drain', drainShape) : undefined;
  const state = drain?.state === 'blocked' ? 'drain blocked' : drain?.state === 'drained' ? 'drained' : readiness;
  const { retirements } = await client.json('/retirements', retirementsShape);
  const retired = retirements.map(({ domain }) => domain);
  const lostEvents = await client.json(`/api/lost-events?limit=${SUBSCRIBERS_SHOWN}`, lostEventsShape);
  const services = await client.json(`/api/services?limit=${SERVICES_SHOWN}`, servicesShape);
  const lines = [
    ...describeStatus(shown, state, retired),
    ...describeServices(services),
    ...describeLostEvents(lostEvents),
  ];
  printResult(flags, { ...shown, readiness, drain, retirements, services, lostEvents }, lines);
  if (readiness !== 'ready') throw notReady(state);
}

async function statusOfStandby(client: AdminClient, { json }: AdminFlags): Promise<void> {
  const { domain, active } = await client.json('/healthz', standbyShape);
  const lines = [
    `Mediator${domain === undefined ? '' : ` ${domain}`}: standby`,
    ...(active === undefined ? [] : [`The active mediator takes devices at ${active}.`]),
  ];
  printResult({ json }, { domain, readiness: 'standby', active }, lines);
  throw notReady('standby');
}

function notReady(state: string): EsperantoError {
  const advice = ADVICE.get(state) ?? 'Its log has the cause.';
  return new EsperantoError('unavailable', `The mediator is not ready (${state}). ${advice}`);
}

export async function devices(search: string | undefined, flags: DevicesFlags): Promise<void> {
  const client = AdminClient.for(flags);
  const { domain = '', state = '', sort = '', label: labels = [], outdated = '' } = flags;
  const filters = { search: search ?? '', domain, state, sort, outdated: outdated === true ? 'any' : outdated };
  // By id, because a device can change pages between two requests.
  const found = new Map<string, z.infer<typeof deviceShape>>();
  for (let offset = 0; ; offset += PAGE) {
    const query = new URLSearchParams({ ...filters, offset: `${offset}`, limit: `${PAGE}` });
    for (const label of labels) query.append('label', label);
    const { items, total } = await client.json(`/api/devices?${query.toString()}`, pageShape);
    for (const item of items) found.set(item.device, item);
    if (items.length === 0 || offset + PAGE >= total) break;
  }
  if (flags.json) return printLines([...found.values()].map((device) => JSON.stringify(device)));
  if (found.size === 0) {
    process.stderr.write(
      search || domain || state || outdated || labels.length > 0
        ? 'No device matches.\n'
        : 'This mediator knows of no device.\n',
    );
    if (typeof flags.outdated === 'string')
      process.stderr.write('A misspelt interface matches none either. Give --outdated alone to check them all.\n');
    return;
  }
  const extras = OPTIONAL_COLUMNS.filter(([, textOf]) => [...found.values()].some(textOf));
  const rows = [...found.values()].map((device) => [
    device.device,
    device.domain,
    lasting(device.state, device.offlineForMs),
    roundTrip(device.rttMs),
    count(device.backlog),
    count(device.subscriptions),
    device.peers?.join(',') || '-',
    ...extras.map(([, textOf]) => textOf(device) || '-'),
  ]);
  printLines(
    table([
      [
        'DEVICE',
        'DOMAIN',
        'STATE',
        'RTT',
        'WAITING HERE',
        'SUBSCRIPTIONS',
        'SERVES',
        ...extras.map(([title]) => title),
      ],
      ...rows,
    ]),
  );
  if ([...found.values()].some((device) => device.state === 'revoked'))
    process.stderr.write(
      'Calls for a revoked device wait for a unit with new credentials. "esperanto purge" takes them back.\n',
    );
}

function describeStatus(shown: z.infer<typeof statusShape>, readiness: string, retired: readonly string[]): string[] {
  const { domain, version, uptimeMs, joined, counters, domains, unknownDomains } = shown;
  const totals = (...names: string[]): string =>
    names
      .map((name) => `${count(counters[name] ?? 0)} ${name === 'delivered' ? 'sent to receivers' : name}`)
      .join(', ');
  const astray = unknownDomains.map(({ domain: name, backlog, nearest }) => [
    name,
    nearest === null ? 'unknown' : `unknown (did you mean ${nearest}?)`,
    ...['-', '-', '-'],
    count(backlog),
  ]);
  const rows = domains.map((other) => [
    other.domain,
    other.via.length > 0 ? `${other.link} via ${other.via.join(', ')}` : lasting(other.link, other.downForMs),
    roundTrip(other.rttMs),
    count(other.devices),
    count(other.online),
    count(other.backlog),
  ]);
  return [
    `Mediator ${domain}: ${readiness}, version ${version}, up for ${roughly(uptimeMs)}`,
    `Tuples since then: ${totals('written', 'delivered', 'forwarded', 'stored', 'expired', 'refused', 'dropped')}`,
    ...((counters.expired ?? 0) + (counters.refused ?? 0) === 0
      ? ['The console lists what was discarded before then.']
      : ['A call that expired or was refused here may have run all the same. The console says what is known of each.']),
    ...((counters.sendersPaced ?? 0) === 0
      ? []
      : [`Overloaded: it slows down ${counted(counters.sendersPaced ?? 0, 'sender')}. Its log names the busiest.`]),
    ...(joined ? [] : ['A mediator named in --join has not answered yet.']),
    ...(retired.length === 0 ? [] : [`Retired domains: ${retired.join(', ')}`]),
    '',
    ...table([['DOMAIN', 'LINK', 'RTT', 'DEVICES', 'ONLINE', 'WAITING HERE'], ...astray, ...rows]),
    ...describeFilters(shown),
  ];
}

function describeServices({ total, items }: z.infer<typeof servicesShape>): string[] {
  if (total === 0) return [];
  const rows = items.map(({ service, online, members, dispatcher, calls, events, unserved }) => [
    service,
    `${count(online)} of ${count(members.length)}`,
    dispatcher,
    ...[calls, events].map(count),
    unserved ? 'nobody takes its calls' : '',
  ]);
  return [
    '',
    ...table([['SERVICE', 'MEMBERS ONLINE', 'CALLS GO TO', 'CALLS HERE', 'EVENTS HERE', ''], ...rows]),
    ...(total > items.length ? [`${count(total - items.length)} more services are in /api/services.`] : []),
  ];
}

function describeLostEvents({ total, items }: z.infer<typeof lostEventsShape>): string[] {
  if (total === 0) return [];
  const rows = items.map(({ subscriber, expired, dropped, refused, setAside, lastAt }) => [
    subscriber,
    ...[expired, dropped, refused, setAside].map(count),
    lastAt,
  ]);
  return [
    '',
    ...table([['EVENTS LOST BY', 'EXPIRED', 'DROPPED', 'REFUSED', 'SET ASIDE', 'LAST'], ...rows]),
    ...(total > items.length ? [`${count(total - items.length)} more subscribers are in /api/lost-events.`] : []),
  ];
}

function describeFilters({ domains, links }: z.infer<typeof statusShape>): string[] {
  const inOneLine = (filter: string): string => filter.replace(/\s*\n\s*/g, ' ');
  const all = (filters: string[]): string =>
    inOneLine(filters.map((filter) => (filters.length > 1 ? `(${filter})` : filter)).join(' && ')) || '-';
  const own = Object.entries(links).map(([name, filters]) => [
    // A misspelt name would leave its link open, and nothing else would show it.
    name === '*' || domains.some(({ domain }) => domain === name) ? name : `${name} (unknown)`,
    inOneLine(filters.export ?? '-'),
    inOneLine(filters.import ?? '-'),
  ]);
  const paths = domains
    .filter(({ outbound, inbound, keptBack }) => outbound.length + inbound.length + keptBack > 0)
    .map(({ domain, outbound, inbound, keptBack }) => [domain, count(keptBack), all(outbound), all(inbound)]);
  return [
    ...(own.length === 0 ? [] : ['', ...table([['FILTERS FOR', 'EXPORT', 'IMPORT'], ...own])]),
    ...(paths.length === 0 ? [] : ['', ...table([['PATH TO', 'KEPT BACK', 'OUTBOUND', 'INBOUND'], ...paths])]),
  ];
}

const count = (number: number): string => number.toLocaleString('en');
const roundTrip = (ms: number | null): string => (ms === null ? '-' : `${ms.toFixed(ms < 10 ? 1 : 0)}ms`);
const lasting = (state: string, ms: number | null): string => (ms === null ? state : `${state} for ${roughly(ms)}`);

function roughly(ms: number): string {
  const [unit, unitMs] = TIME_UNITS.find(([, size]) => ms >= 2 * size) ?? ['s', 1_000];
  return `${Math.floor(ms / unitMs)}${unit}`;
}
