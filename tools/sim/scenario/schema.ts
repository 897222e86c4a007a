import { z } from 'zod';
import { KEEPALIVE_MS } from '../../../shared/base/keepalive.js';
import { PRIORITIES } from '../../../shared/base/pipe.js';
import { describe, list, mapping, oneOf, scalar, shortFor, time } from '../../../shared/node/yaml-fields.js';
import { isDeviceId, isName, tryParseAddress } from '../../../shared/protocol/address.js';
import { LONGEST_REPLACE_KEY } from '../../../shared/protocol/tuple.js';
import { PROFILE_NAMES } from '../link-quality.js';
import { MEDIATOR_DEATHS } from '../plan.js';
import { bandwidth, percentile, rate, SCENARIO_LIMITS as LIMITS, share, size, timeRange, whole } from './fields.js';

const name = scalar('a name of letters, digits, "_", "." and "-"', (text) => (isName(text) ? text : undefined));
const deviceId = scalar('a device id like robot-7@north', (text) => (isDeviceId(text) ? text : undefined));
const receiver = scalar('a device id like hub@north, or a group like group:pickers', (text) =>
  tryParseAddress(text)?.kind === 'group' || isDeviceId(text) ? text : undefined,
);
const moment = time(0, LIMITS.durationMs);
const keepalive = time(KEEPALIVE_MS.least, KEEPALIVE_MS.most).optional();
const period = time(1, LIMITS.durationMs);

const backbone = mapping({
  delay: time(0, LIMITS.delayMs).optional(),
  jitter: time(0, LIMITS.delayMs).optional(),
  bandwidth: bandwidth(LIMITS.bandwidthMiB).optional(),
});
const link = mapping({
  profile: oneOf(...PROFILE_NAMES).optional(),
  ...backbone.shape,
  loss: share(LIMITS.loss).optional(),
  burst: whole(1, LIMITS.burst).optional(),
  duplicate: share(1).optional(),
  reorder: share(1).optional(),
  corrupt: share(LIMITS.loss).optional(),
  mtu: whole(1, 65_535).optional(),
  udp: oneOf('open', 'blocked')
    .transform((word) => word === 'open')
    .optional(),
  buffer: time(0, LIMITS.bufferMs).optional(),
});

const access = shortFor('profile', link);

const flag = oneOf('true', 'false').transform((word) => word === 'true');

const domain = mapping({
  name,
  access: access.optional(),
  backbone: backbone.optional(),
  join: list(name, 0, LIMITS.domains).optional(),
  mesh: flag.default(true),
  nat: flag.default(false),
  keepalive,
});

const area = mapping({
  name,
  domain: name.optional(),
  link: access.optional(),
  neighbours: list(name, 0, LIMITS.areas).default([]),
  dwell: timeRange(1, LIMITS.durationMs).optional(),
});

const device = mapping({
  id: deviceId,
  count: whole(1, LIMITS.devices).optional(),
  groups: list(name, 0, LIMITS.entries).default([]),
  app: scalar("a module's path, like ./robot.js", (text) => text || undefined).optional(),
  settings: z
    .record(z.string(), z.unknown(), { error: ({ input }) => `${describe(input)}. Give a mapping, like { speed: 2 }.` })
    .optional(),
  keepalive,
  in: name.optional(),
  joins: moment.default(0),
  moves: list(mapping({ at: moment, to: name, gap: moment.default(0) }), 0, LIMITS.entries).default([]),
  roam: mapping({
    every: period,
    among: list(name, 1, LIMITS.entries).optional(),
    order: oneOf('cycle', 'random').default('cycle'),
    gap: moment.default(0),
  }).optional(),
  wander: mapping({
    dwell: timeRange(1, LIMITS.durationMs),
    travel: timeRange(0, LIMITS.durationMs).default({ leastMs: 0, mostMs: 0 }),
    among: list(name, 1, LIMITS.entries).optional(),
  }).optional(),
});

const outage = mapping({
  device: list(deviceId, 1, LIMITS.entries).optional(),
  mediator: list(name, 1, LIMITS.domains).optional(),
  area: list(name, 1, LIMITS.areas).optional(),
  partition: list(name, 1, LIMITS.domains).optional(),
  link: list(name, 1, LIMITS.domains).optional(),
  at: moment,
  for: period,
  by: oneOf(...MEDIATOR_DEATHS).optional(),
});

const fault = mapping({
  kind: oneOf(
    'link',
    'mute',
    'deaf',
    'readdress',
    'rebind',
    'suspend',
    'throttle',
    'disk-full',
    'disk-failing',
    'disk-slow',
    'clock-ahead',
    'clock-back',
  ),
  device: list(deviceId, 1, LIMITS.entries).optional(),
  mediator: list(name, 1, LIMITS.domains).optional(),
  at: moment,
  for: period.optional(),
  by: time(1, LIMITS.clockStepMs).optional(),
  link: access.optional(),
});

const style = oneOf('reqres', 'oneway', 'notify', 'solres');

const priority = oneOf(...PRIORITIES);

const expectation = mapping({
  latency: moment.optional(),
  percentile: percentile.optional(),
  delivered: share(1).optional(),
  failed: share(1).optional(),
  backlog: whole(0, LIMITS.deliveries).optional(),
  bytes: size(LIMITS.trafficMiB).optional(),
  device: list(receiver, 1, LIMITS.entries).optional(),
  from: list(receiver, 1, LIMITS.entries).optional(),
  to: list(receiver, 1, LIMITS.entries).optional(),
  method: list(name, 1, LIMITS.entries).optional(),
  style: list(style, 1, LIMITS.entries).optional(),
  priority: list(priority, 1, LIMITS.entries).optional(),
});

const workload = mapping({
  style,
  from: list(deviceId, 1, LIMITS.entries),
  to: list(receiver, 1, LIMITS.entries),
  rate: rate(LIMITS.callsPerSecond),
  size: size(LIMITS.payloadMiB).default(32),
  lease: time(1, LIMITS.leaseMs).optional(),
  work: time(0, LIMITS.leaseMs).default(0),
  priority: priority.default('normal'),
  replace: scalar(`a key of up to ${LONGEST_REPLACE_KEY} characters, like position`, (text) =>
    text !== '' && text.length <= LONGEST_REPLACE_KEY && text.isWellFormed() ? text : undefined,
  ).optional(),
  at: moment.default(0),
  for: period.optional(),
});

export const scenarioSchema = mapping({
  version: scalar('1, the only version that this release reads', (text) => (text === '1' ? 1 : undefined)).optional(),
  seed: whole(0, Number.MAX_SAFE_INTEGER).default(1),
  duration: period,
  grace: period.optional(),
  links: mapping({ access: access.optional(), backbone: backbone.optional() }).optional(),
  domains: list(shortFor('name', domain), 1, LIMITS.domains),
  areas: list(area, 0, LIMITS.areas).default([]),
  devices: list(shortFor('id', device), 1, LIMITS.entries),
  outages: list(outage, 0, LIMITS.entries).default([]),
  faults: list(fault, 0, LIMITS.entries).default([]),
  workload: list(workload, 0, LIMITS.entries).default([]),
  expect: list(expectation, 0, LIMITS.expectations).default([]),
});

/** A scenario as written, with times in milliseconds and `rate` as the time between calls. */
export type Scenario = z.output<typeof scenarioSchema>;
