import { AggregatorRegistry, collectDefaultMetrics, Registry } from 'prom-client';
import { DEAD_CAUSES, type ServiceView } from '../../api-views.js';
import type { Durations } from '../../store/journal.js';
import type { AdminSubject } from './route.js';

/** By the names of `Mediator.counters`. A name that ends in `_total` is a counter, and any other a gauge. */
const COUNTERS: Readonly<Record<string, readonly [name: string, help: string]>> = {
  handshakes: ['handshakes_total', 'Handshakes that devices completed.'],
  rejected: ['handshakes_rejected_total', "Handshakes turned away for the device's credentials."],
  handshakesRefused: ['handshakes_refused_total', 'Handshakes turned away for their version or for lack of room.'],
  throttled: ['handshakes_throttled_total', 'Handshakes put off by limits.handshakesPerSecond.'],
  cookies: ['handshake_cookies_total', 'Hellos answered with a cookie to bring back.'],
  malformed: ['datagrams_malformed_total', 'Datagrams that did not parse or were not authentic.'],
  replayed: ['datagrams_replayed_total', 'Datagrams that had arrived before.'],
  strays: ['datagrams_stray_total', 'Packets for a connection that is not known here.'],
  rekeys: ['rekeys_total', 'Changes of the key that the mediator sends with.'],
  peerRekeys: ['peer_rekeys_total', 'Changes of the key that a device sends with.'],
  written: ['tuples_written_total', 'Tuples that devices wrote here, resends included.'],
  delivered: ['tuples_delivered_total', 'Tuples sent to devices here.'],
  forwarded: ['tuples_forwarded_total', 'Tuples sent to other mediators.'],
  stored: ['tuples_stored_total', 'Tuples that were stored.'],
  expired: ['tuples_expired_total', 'Tuples whose lease ended before they were consumed.'],
  refused: ['tuples_refused_total', 'Tuples that were refused.'],
  shed: ['tuples_shed_total', 'Tuples that had no room to wait for their turn. Their devices send them again.'],
  replaced: ['tuples_replaced_total', 'Tuples that a newer one replaced, here or at a device here.'],
  published: ['events_published_total', 'Events from devices here.'],
  eventsFromLinks: ['events_from_links_total', 'Events from other mediators.'],
  dropped: ['events_dropped_total', 'Event copies for which a mailbox had no room.'],
  keptBack: ['events_kept_back_total', 'Event copies that a link filter kept back.'],
  denied: ['requests_denied_total', 'Requests that the policy did not grant.'],
  handovers: ['handovers_total', 'Devices that came here from another domain.'],
  redirected: ['redirects_total', 'Times that a device was asked to go to another mediator.'],
  malformedPdus: ['protocol_errors_total', 'Connections and links closed for breaking the protocol.'],
  deadLettersRetried: ['dead_letters_retried_total', 'Dead letters that were sent again.'],
  deadLettersCleared: [
    'dead_letters_cleared_total',
    'Dead letters whose call turned out to have run or been cancelled.',
  ],
  deadLettersDropped: ['dead_letters_dropped_total', 'Dead letters that a limit or a full disk took unretried.'],
  storeFailures: ['store_failures_total', 'Operations on the store that failed.'],
  devices: ['devices', 'Attached devices.'],
  arrivalsWaiting: ['arrivals_waiting', 'Tuples and subscriptions that wait for their turn.'],
  sendersPaced: [
    'senders_paced',
    'Senders that are being slowed down, once for each priority, or for each peer in another domain.',
  ],
  links: ['links', 'Mediators that can be reached, directly or by relay.'],
  linksRelayed: ['links_relayed', 'Mediators that are reached through others.'],
  linksDown: ['links_down', 'Known mediators that cannot be reached.'],
  subscriptions: ['subscriptions', 'Subscriptions.'],
  retained: ['retained_events', 'Retained events.'],
  backlog: ['backlog_tuples', 'Stored tuples that await delivery.'],
  deadLetters: ['dead_letters_held', 'Dead letters that are kept here and have not been retried.'],
  deadLetterBytes: ['dead_letters_held_bytes', 'What dead letters take of limits.deadLetterBytes.'],
  spaceTuples: ['space_tuples', 'Tuples in the shared space.'],
};

/** Callers choose the names of services, so there may be any number. */
const SERVICES_LABELLED = 200;

/** The form that prom-client gives to a metric's current values, and takes them in. */
interface Family {
  readonly name: string;
  readonly help: string;
  readonly type: 'counter' | 'gauge' | 'histogram';
  readonly aggregator: 'first';
  readonly values: readonly { value: number; labels: Record<string, string | number>; metricName?: string }[];
}

/** One for all the mediators of a process, because its observers cannot be stopped. */
const processMetrics = new Registry();
collectDefaultMetrics({ register: processMetrics });
// These gauges are named like counters, and repeat the sums of others.
for (const kind of ['handles', 'requests', 'resources'])
  processMetrics.removeSingleMetric(`nodejs_active_${kind}_total`);

/** Reads the plain numbers that the mediator keeps anyway, so that no call pays for being measured. */
export function gather(subject: AdminSubject): Registry {
  const families = [
    single('info', "The mediator's domain.", 1, { domain: subject.domain }),
    single('ready', 'Whether /readyz says ready.', Number(subject.readiness === 'ready')),
  ];
  if (subject.isOpen) {
    const mediator = subject.mediator();
    for (const [counter, value] of Object.entries(mediator.counters())) {
      const metric = COUNTERS[counter];
      if (metric !== undefined) families.push(single(...metric, value));
    }
    families.push(
      deadLetters(mediator.heldLetters.reports.totals),
      ...services(mediator.inspector.services({ search: '', offset: 0, limit: Infinity }).items),
      histogram('store_commit_duration_seconds', 'Commits, with their sync.', mediator.storeHealth.commitTimes),
    );
  }
  return Registry.merge([AggregatorRegistry.aggregate([families]), processMetrics]);
}

function single(name: string, help: string, value: number, labels = {}): Family {
  const type = name.endsWith('_total') ? 'counter' : 'gauge';
  return { name: `esperanto_${name}`, help, type, aggregator: 'first', values: [{ value, labels }] };
}

/** Every cause is there from the start, or `increase` would miss its first letters. */
function deadLetters(totals: ReadonlyMap<string, number>): Family {
  const values = DEAD_CAUSES.map((cause) => ({ value: totals.get(cause) ?? 0, labels: { cause } }));
  return { ...single('dead_letters_total', 'Calls that became dead letters here.', 0), values };
}

function services(all: readonly ServiceView[]): Family[] {
  const labelled = all.slice(0, SERVICES_LABELLED);
  const each = (name: string, help: string, valueOf: (view: ServiceView) => number): Family => ({
    ...single(name, help, 0),
    values: labelled.map((view) => ({ value: valueOf(view), labels: { service: view.service } })),
  });
  const unserved = all.filter((view) => view.unserved).length;
  return [
    single('services_unserved', 'Services that have calls waiting here, and no member to take them.', unserved),
    each('service_members_online', 'Members that are connected and within reach.', ({ online }) => online),
    each('service_waiting_calls', 'Calls held here that no member has finished.', ({ calls }) => calls),
    each('service_waiting_events', 'Events held here that no member has finished.', ({ events }) => events),
  ];
}

function histogram(shortName: string, help: string, { buckets, count, sumMs }: Durations): Family {
  const name = `esperanto_${shortName}`;
  const values = [
    ...buckets.map(({ atMostMs, count: value }) => ({
      metricName: `${name}_bucket`,
      labels: { le: atMostMs === Infinity ? '+Inf' : atMostMs / 1_000 },
      value,
    })),
    { metricName: `${name}_sum`, labels: {}, value: sumMs / 1_000 },
    { metricName: `${name}_count`, labels: {}, value: count },
  ];
  return { name, help, type: 'histogram', aggregator: 'first', values };
}
