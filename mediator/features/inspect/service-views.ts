import { compareText } from '../../../shared/base/text.js';
import { isDispatcher, serviceIn } from '../../../shared/protocol/address.js';
import { ASSIGNMENT_LANE, EVENT_LANE, REPLY_LANE } from '../../../shared/protocol/tuple.js';
import type { MemberView, ServiceView } from '../../api-views.js';
import type { Lane } from '../../queues/lane.js';
import type { Mailbox } from '../../queues/mailbox.js';
import type { TupleManager } from '../../queues/tuple-manager.js';
import type { Directory } from '../../routing/directory.js';
import type { Member, Roster } from '../../services/replicas/roster.js';
import type { Services } from '../../services/replicas/services.js';

export interface ServiceParts {
  readonly routes: { isRevoked(device: string): boolean };
  readonly directory: Directory;
  readonly roster: Pick<Roster, 'services' | 'membersOf' | 'domainOf'>;
  readonly services: Pick<Services, 'domainFor' | 'loadOf'>;
  readonly tuples: TupleManager;
}

/** Assignments and the members' reports on them are no user's calls. Each call itself stays with its dispatcher. */
export function isServiceTalk(mailbox: string, lane: string | undefined): boolean {
  return lane === ASSIGNMENT_LANE || (lane === REPLY_LANE && isDispatcher(mailbox));
}

/** The lanes of a mailbox in which something of a user's waits. */
export function usersLanesOf({ name, lanes }: Mailbox): Lane[] {
  return [...lanes.values()].filter((lane) => lane.count > 0 && !isServiceTalk(name, lane.name));
}

export function usersCountOf(mailbox: Mailbox | undefined): number {
  if (mailbox === undefined || mailbox.count === 0) return 0;
  return usersLanesOf(mailbox).reduce((sum, lane) => sum + lane.count, 0);
}

/** Every service that has a member anywhere, or something waiting here. Those that nobody serves are first. */
export function listServices(parts: ServiceParts): ServiceView[] {
  const { roster, services, tuples } = parts;
  const waiting = new Map([...roster.services].map((service) => [service, { calls: 0, events: 0 }]));
  for (const mailbox of tuples.all()) {
    const service = serviceIn(mailbox.name);
    if (service === undefined) continue;
    for (const { name, count } of usersLanesOf(mailbox)) {
      const tally = waiting.get(service) ?? { calls: 0, events: 0 };
      tally[name === EVENT_LANE ? 'events' : 'calls'] += count;
      waiting.set(service, tally);
    }
  }
  return Array.from(waiting, ([service, { calls, events }]): ServiceView => {
    const members = Array.from(roster.membersOf(service), (member) => viewOf(member, parts));
    const online = members.filter((member) => member.online);
    const hasServer = online.some(({ peer }) => peer !== null);
    return {
      service,
      dispatcher: services.domainFor(service),
      calls,
      events,
      unserved: calls > 0 && !hasServer,
      online: online.length,
      members: members.sort((a, b) => compareText(a.device, b.device)),
    };
  }).sort((a, b) => Number(b.unserved) - Number(a.unserved) || compareText(a.service, b.service));
}

function viewOf(member: Member, { directory, roster, routes, services }: ServiceParts): MemberView {
  const { device, peer, concurrency } = member;
  return {
    device,
    peer: peer || null,
    domain: directory.find(device)?.host ?? '',
    online: roster.domainOf(member) !== undefined,
    revoked: routes.isRevoked(device),
    concurrency,
    load: services.loadOf(member),
  };
}
