import { z } from 'zod';
import { describe, list, mapping, oneOf, scalar, shortFor } from '../../platform/yaml-fields.js';
import { isDeviceId, isName, tryParseAddress } from '../../tuple/address.js';
import { MEDIATOR_DEATHS } from '../plan.js';
import { rate, share, size, time, whole } from './fields.js';
import { SCENARIO_LIMITS as LIMITS } from './limits.js';

const name = scalar('a name of letters, digits, "_", "." and "-"', (text) => (isName(text) ? text : undefined));
const deviceId = scalar('a device id like robot-7@north', (text) => (isDeviceId(text) ? text : undefined));
const receiver = scalar('a device id like hub@north, or a group like group:pickers', (text) =>
  tryParseAddress(text)?.kind === 'group' || isDeviceId(text) ? text : undefined,
);
const moment = time(0, LIMITS.durationMs);
const period = time(1, LIMITS.durationMs);

const backbone = mapping({ delay: time(0, LIMITS.delayMs).optional(), jitter: time(0, LIMITS.delayMs).optional() });
const access = mapping({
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
  bandwidth: size(LIMITS.bandwidthMiB)
    .refine((bytes) => bytes > 0, 'is 0. Give the size that passes in a second.')
    .optional(),
});

const device = mapping({
  id: deviceId,
  count: whole(1, LIMITS.devices).optional(),
  groups: list(name, 0, LIMITS.entries).default([]),
  app: scalar("a module's path, like ./robot.js", (text) => text || undefined).optional(),
  settings: z
    .record(z.string(), z.unknown(), { error: ({ input }) => `${describe(input)}. Give a mapping, like { speed: 2 }.` })
    .optional(),
  in: name.optional(),
  joins: moment.default(0),
  moves: list(mapping({ at: moment, to: name, gap: moment.default(0) }), 0, LIMITS.entries).default([]),
  roam: mapping({
    every: period,
    among: list(name, 1, LIMITS.domains).optional(),
    order: oneOf('cycle', 'random').default('cycle'),
    gap: moment.default(0),
  }).optional(),
});

const outage = mapping({
  device: list(deviceId, 1, LIMITS.entries).optional(),
  mediator: list(name, 1, LIMITS.domains).optional(),
  partition: list(name, 1, LIMITS.domains).optional(),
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

const workload = mapping({
  style: oneOf('reqres', 'oneway', 'notify', 'solres'),
  from: list(deviceId, 1, LIMITS.entries),
  to: list(receiver, 1, LIMITS.entries),
  rate: rate(LIMITS.callsPerSecond),
  size: size(LIMITS.payloadMiB).default(32),
  lease: time(1, LIMITS.leaseMs).optional(),
  work: time(0, LIMITS.leaseMs).default(0),
  at: moment.default(0),
  for: period.optional(),
});

export const scenarioSchema = mapping({
  version: scalar('1, the only version that this release reads', (text) => (text === '1' ? 1 : undefined)).optional(),
  seed: whole(0, Number.MAX_SAFE_INTEGER).default(1),
  duration: period,
  grace: period.optional(),
  links: mapping({ access: access.optional(), backbone: backbone.optional() }).optional(),
  domains: list(shortFor('name', mapping({ name, access: access.optional() })), 1, LIMITS.domains),
  devices: list(shortFor('id', device), 1, LIMITS.entries),
  outages: list(outage, 0, LIMITS.entries).default([]),
  faults: list(fault, 0, LIMITS.entries).default([]),
  workload: list(workload, 0, LIMITS.entries).default([]),
});

/** A scenario as written, with times in milliseconds and `rate` as the time between calls. */
export type Scenario = z.output<typeof scenarioSchema>;
