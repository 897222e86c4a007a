import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { formatDuration } from '../../../shared/base/duration.js';
import { EsperantoError, messageOf, systemCodeOf } from '../../../shared/base/errors.js';
import { DEFAULT_LEASE_MS } from '../../../shared/base/limits.js';
import { PRIORITIES } from '../../../shared/base/pipe.js';
import { formatTraffic } from '../../../shared/base/sizes.js';
import { decodeText } from '../../../shared/node/files.js';
import { type KeyPath, Mistake, parseYaml } from '../../../shared/node/yaml-file.js';
import { diameterOf } from '../graph.js';
import { DEFAULT_BACKBONE, type LinkQuality } from '../link-quality.js';
import {
  type Expectation,
  type Flow,
  intersection,
  isAnswered,
  isPublished,
  MEASURES,
  MEDIATOR_DEATHS,
  type Outage,
  type Plan,
  SERVED_PEER,
  type Span,
  union,
  worstBackbone,
} from '../plan.js';
import { seededRandom } from '../seeded-random.js';
import { NamedDevices, type Source } from './named-devices.js';
import { faultsOf } from './faults.js';
import { SCENARIO_LIMITS as LIMITS } from './fields.js';
import { checkTies, linkFinder, qualityOf } from './geography.js';
import { type Scenario, scenarioSchema } from './schema.js';

const CALL_SELECTORS = ['from', 'to', 'method', 'style', 'priority'] as const;

function expectationsOf(scenario: Scenario, namedDevices: NamedDevices): Expectation[] {
  return scenario.expect.map((entry, index) => {
    const path = ['expect', index];
    const [measure, second] = MEASURES.filter((name) => entry[name] !== undefined);
    if (measure === undefined || second !== undefined) {
      throw new Mistake(path, `must set one bound. Give exactly one of ${MEASURES.join(', ')}.`);
    }
    if (entry.percentile !== undefined && measure !== 'latency') {
      throw new Mistake([...path, 'percentile'], `means nothing to ${measure}. Leave it out.`);
    }
    const selectors = measure === 'bytes' ? CALL_SELECTORS : (['device'] as const);
    const stray = selectors.find((key) => entry[key] !== undefined);
    if (stray !== undefined) {
      const remedy =
        measure === 'bytes' ? 'Bytes are counted for each device: name those with device.' : 'Give from or to.';
      throw new Mistake([...path, stray], `means nothing to ${measure}. ${remedy}`);
    }
    const { device, from, to, method, style, priority, percentile = 100, [measure]: bound = 0 } = entry;
    const percent = `${Number((100 * bound).toPrecision(12))}%`;
    const claim = {
      latency: `${percentile === 100 ? 'max' : `p${percentile}`} latency at most ${formatDuration(bound)}`,
      delivered: `at least ${percent} delivered`,
      failed: `at most ${percent} failed`,
      backlog: `backlog at most ${bound}`,
      bytes: `at most ${formatTraffic(bound)} each`,
    }[measure];
    const which = [
      priority?.join(', '),
      style?.join(', '),
      measure === 'bytes' ? (device?.join(', ') ?? 'devices') : (method?.join(', ') ?? 'calls'),
      from && `from ${from.join(', ')}`,
      to && `to ${to.join(', ')}`,
    ];
    return {
      description: `${which.filter((part) => part !== undefined).join(' ')}: ${claim}`,
      measure,
      bound,
      percentile,
      senders: from && namedDevices.members(from, [...path, 'from']),
      receivers: to && namedDevices.members(to, [...path, 'to']),
      methods: method,
      styles: style,
      priorities: priority,
      devices: device && namedDevices.members(device, [...path, 'device']),
    };
  });
}

type WorkloadEntry = Scenario['workload'][number];

/** The defaults of the device's own `timeout` and `lease` options. */
const REQUEST_LEASE_MS = 30_000;
/** Long enough, on a good link, to notice a dead connection, wait out a backoff and connect again. */
const BASE_GRACE_MS = 15_000;
const GRACE_CROSSINGS = 40;

/** Makes every choice that a scenario leaves open. Throws a `Mistake` where its parts do not fit together. */
function expandScenario(scenario: Scenario, source: Source): Plan {
  const namedDevices = new NamedDevices(scenario, source);
  if (scenario.workload.length === 0 && namedDevices.devices.every(({ app }) => app === undefined)) {
    throw new Mistake(['workload'], 'is missing, and no device has an app. Give one or the other.');
  }
  checkTies(namedDevices.geography);
  const backbone = qualityOf(scenario.links?.backbone, DEFAULT_BACKBONE);
  const { domains, areas } = namedDevices.geography;
  const links = [...domains.map(({ access }) => access), ...areas.flatMap(({ link }) => link ?? [])];
  const hops = diameterOf(domains);
  const worst = worstBackbone({ backbone, domains });
  return {
    seed: scenario.seed,
    durationMs: scenario.duration,
    graceMs:
      scenario.grace ??
      Math.max(...links.map((link) => graceFor(link, worst, hops, largestBytes(scenario)))) +
        longestKeepalive(scenario.devices) +
        longestKeepalive(scenario.domains),
    domains,
    backbone,
    devices: namedDevices.devices,
    outages: outagesOf(scenario, namedDevices),
    faults: faultsOf(scenario, namedDevices),
    flows: flowsOf(scenario, namedDevices),
    expectations: expectationsOf(scenario, namedDevices),
  };
}

/** What is sent to a quiet device, or over a quiet link, may have to wait for its next ping. */
function longestKeepalive(entries: readonly { keepalive?: number | undefined }[]): number {
  return entries.reduce((longest, { keepalive = 0 }) => Math.max(longest, keepalive), 0);
}

/** What has to cross a link before the largest call has, if every higher priority takes its share meanwhile. */
function largestBytes({ workload }: Scenario): number {
  const levels = new Set(workload.map(({ priority }) => PRIORITIES.indexOf(priority)));
  return workload.reduce((largest, { size, priority }) => {
    const level = PRIORITIES.indexOf(priority);
    return Math.max(largest, size * [...levels].reduce((sum, other) => sum + 4 ** (level - other), 0));
  }, 0);
}

function graceFor(access: LinkQuality, backbone: LinkQuality, hops: number, bytes: number): number {
  const secondsOn = ({ bytesPerSecond = Infinity }: LinkQuality): number => bytes / bytesPerSecond;
  const sendingMs = 1000 * Math.floor(2 * (2 * secondsOn(access) + hops * secondsOn(backbone)));
  const crossingMs = access.delayMs + access.jitterMs + hops * (backbone.delayMs + backbone.jitterMs);
  // A call and its answer cross access links four times.
  const intact = (1 - access.loss) * (1 - (access.corrupt ?? 0));
  return 1000 * Math.ceil((BASE_GRACE_MS + GRACE_CROSSINGS * crossingMs + sendingMs) / intact ** 4 / 1000);
}

function outagesOf(scenario: Scenario, namedDevices: NamedDevices): Outage[] {
  const bySubject = new Map<string, Outage[]>();
  const note = (subject: string, outage: Outage): void => {
    const same = bySubject.get(subject) ?? [];
    bySubject.set(subject, same);
    same.push(outage);
  };
  const darkAreas = new Map<string, Span[]>(namedDevices.geography.areas.map(({ name }) => [name, []]));
  const findLink = linkFinder(namedDevices.geography.domains);
  let count = 0;
  for (const [index, { device, mediator, partition, link, area, at, for: length, by }] of scenario.outages.entries()) {
    const path = ['outages', index];
    if ([device, mediator, partition, link, area].filter((subject) => subject !== undefined).length !== 1) {
      throw new Mistake(path, 'must say what is out. Give exactly one of device, mediator, partition, link and area.');
    }
    if (by !== undefined && mediator === undefined) {
      throw new Mistake([...path, 'by'], 'says how a mediator dies, and this outage has none. Leave it out.');
    }
    const span = { fromMs: namedDevices.moment(at, [...path, 'at']), toMs: Math.min(at + length, scenario.duration) };
    const add = (subject: string, outage: Outage): void => {
      if (++count > LIMITS.outages) throw new Mistake(path, `takes the run past ${LIMITS.outages} outages. Use fewer.`);
      note(subject, outage);
    };
    for (const [place, name] of (area ?? []).entries()) {
      darkAreas.get(namedDevices.geography.area(name, [...path, 'area', place]).name)?.push(span);
    }
    const domainsAt = (key: string, names: readonly string[] = []): string[] =>
      names.map((name, place) => namedDevices.geography.domain(name, [...path, key, place]));
    for (const id of namedDevices.members(device ?? [], [...path, 'device']))
      add(id, { kind: 'device', device: id, ...span });
    for (const domain of domainsAt('mediator', mediator)) add(domain, { kind: 'mediator', domain, by, ...span });
    const cut = (domain: string, other: string): void =>
      add([domain, other].sort().join(' '), { kind: 'partition', domain, other, ...span });
    if (link !== undefined) cut(...findLink(domainsAt('link', link), [...path, 'link']));
    const inside = domainsAt('partition', partition);
    const outside = namedDevices.geography.domains.map(({ name }) => name).filter((domain) => !inside.includes(domain));
    if (outside.length === 0) {
      throw new Mistake(
        [...path, 'partition'],
        'leaves no domain on the other side. List only the domains of one side.',
      );
    }
    for (const domain of inside) for (const other of outside) cut(domain, other);
  }
  for (const [area, spans] of darkAreas) darkAreas.set(area, union(spans));
  const wholeRun = [{ fromMs: 0, toMs: scenario.duration }];
  for (const { id, places } of namedDevices.devices) {
    for (const place of places) {
      const dark = place.domain === undefined ? wholeRun : (darkAreas.get(place.area) ?? []);
      for (const span of intersection([place], dark)) note(id, { kind: 'device', device: id, ...span });
    }
  }
  // Outages that overlap become one, as bad as the worst of them.
  const harm = (outage: Outage): number =>
    outage.kind === 'mediator' ? MEDIATOR_DEATHS.indexOf(outage.by ?? 'crash') : 0;
  return [...bySubject].flatMap(([subject, same]) =>
    union(same).map((span): Outage => {
      if (same[0]?.kind === 'device') return { kind: 'device', device: subject, ...span };
      const parts = same.filter(({ fromMs }) => fromMs >= span.fromMs && fromMs <= span.toMs);
      return { ...parts.reduce((worst, part) => (harm(part) > harm(worst) ? part : worst)), ...span };
    }),
  );
}

function flowsOf(scenario: Scenario, namedDevices: NamedDevices): Flow[] {
  const joinsAtMs = new Map(namedDevices.devices.map(({ id, stays }) => [id, stays[0]?.fromMs ?? 0]));
  // Entries with the same audience share a peer, so that order is judged across them.
  const audiences = scenario.workload.map(({ to }) => to.join(' '));
  const flows: Flow[] = [];
  let [pairs, deliveries] = [0, 0];
  for (const [index, entry] of scenario.workload.entries()) {
    const path = ['workload', index];
    const random = seededRandom(scenario.seed, `workload ${index}`);
    const endMs = Math.min(namedDevices.moment(entry.at, [...path, 'at']) + (entry.for ?? Infinity), scenario.duration);
    if (entry.replace !== undefined && isAnswered(entry.style)) {
      throw new Mistake(
        [...path, 'replace'],
        `cannot replace a ${entry.style}, which waits for an answer. Use oneway or notify.`,
      );
    }
    const targets = targetsOf(entry, namedDevices, path);
    const feed = `feed-${audiences.indexOf(entry.to.join(' '))}`;
    for (const sender of namedDevices.members(entry.from, [...path, 'from'])) {
      const startMs = Math.max(entry.at, joinsAtMs.get(sender) ?? 0);
      const count = Math.ceil((endMs - startMs) / entry.rate - 1e-6);
      if (count <= 0)
        throw new Mistake(path, `ends before ${sender} joins. Make it last longer, or leave that sender out.`);
      for (const { address = `${sender}/${feed}`, receivers } of targets) {
        pairs += receivers.length;
        deliveries += receivers.length * count;
        if (pairs > LIMITS.pairs) {
          throw new Mistake(
            path,
            `takes the run past ${LIMITS.pairs} pairs of sender and receiver. Use fewer devices.`,
          );
        }
        if (deliveries > LIMITS.deliveries) {
          throw new Mistake(
            [...path, 'rate'],
            `takes the run past ${LIMITS.deliveries} deliveries. Lower it, or shorten the run.`,
          );
        }
        // Senders are out of step with each other, yet each fits all its calls in.
        const slackMs = Math.min(entry.rate, endMs - startMs - (count - 1) * entry.rate);
        flows.push({
          style: entry.style,
          sender,
          address,
          receivers,
          firstAtMs: startMs + Math.floor(random.fraction() * slackMs),
          everyMs: entry.rate,
          count,
          payloadBytes: entry.size,
          priority: entry.priority,
          replace: entry.replace,
          leaseMs: entry.lease ?? (isAnswered(entry.style) ? REQUEST_LEASE_MS : DEFAULT_LEASE_MS),
          workMs: entry.work,
        });
      }
    }
  }
  return flows;
}

/** What each sender of an entry calls. Events have no address but their publisher's. */
function targetsOf(
  { style, to }: WorkloadEntry,
  namedDevices: NamedDevices,
  entryPath: KeyPath,
): { address?: string; receivers: string[] }[] {
  const path = [...entryPath, 'to'];
  const everyone = namedDevices.members(to, path);
  if (isPublished(style)) return [{ receivers: everyone }];
  const groups = to.filter((name) => name.startsWith('group:'));
  if (style === 'reqres' && groups.length > 0) {
    throw new Mistake(path, 'names a group, which cannot give the one answer of a reqres. Use oneway or solres.');
  }
  const singles = namedDevices.members(
    to.filter((name) => !groups.includes(name)),
    path,
  );
  return [
    ...groups.map((address) => ({ address, receivers: namedDevices.members([address], path) })),
    ...singles.map((id) => ({ address: `${id}/${SERVED_PEER}`, receivers: [id] })),
  ];
}

const READ_FAILURES = new Map([
  ['ENOENT', 'there is no such file'],
  ['EISDIR', 'it is a folder'],
  ['EACCES', 'permission is denied'],
]);

/** Reads a scenario file into a plan. `seed` overrides the file's. */
export async function loadScenario(file: string, seed?: number): Promise<Plan> {
  const bytes = await buffer(createReadStream(file, { end: LIMITS.fileBytes })).catch((cause: unknown) => {
    const why = READ_FAILURES.get(systemCodeOf(cause) ?? '') ?? messageOf(cause);
    throw invalid(`Cannot read the scenario ${file}: ${why}. Give the path of a YAML file.`);
  });
  if (bytes.length > LIMITS.fileBytes) {
    throw invalid(`${file} is over ${LIMITS.fileBytes} bytes. Describe similar devices once, with count.`);
  }
  return parseScenario(decodeText(bytes, file), file, seed);
}

/** `file` names the text in errors. */
export function parseScenario(text: string, file: string, seed?: number): Plan {
  return parseYaml(text, { file, noun: 'scenario', schema: scenarioSchema }, (scenario, typedAt) =>
    expandScenario({ ...scenario, seed: seed ?? scenario.seed }, { file, typedAt }),
  );
}

function invalid(message: string): EsperantoError {
  return new EsperantoError('invalid_argument', message.replace(/\p{Cc}+/gu, ' '));
}
