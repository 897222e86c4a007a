import { MalformedError } from '../../shared/base/bytes.js';
import type { Timer } from '../../shared/base/clock.js';
import { EsperantoError } from '../../shared/base/errors.js';
import type { Identity } from '../../shared/base/identity.js';
import { DEFAULT_TUPLE_LIMITS } from '../../shared/base/limits.js';
import { CONTROL_CHANNEL, firstChannelOf, LEVELS } from '../../shared/base/pipe.js';
import { isDeviceId, isDispatcher, isMailboxName, isName } from '../../shared/protocol/address.js';
import {
  type Announce,
  type Ask,
  type Dropped,
  type Handed,
  Outcome,
  type Presence,
} from '../../shared/protocol/gen/pdu_pb.js';
import {
  type Arrival,
  type ControlPdu,
  Hop,
  type HopOwner,
  MALFORMED,
  type Remark,
  type Tap,
} from '../../shared/protocol/hop.js';
import type { KeptBodies } from '../../shared/protocol/kept-bodies.js';
import { HELD_UP, laneKeyOf, mergeNotes, type Tuple } from '../../shared/protocol/tuple.js';
import { rankOf } from '../../shared/transport/streams.js';
import type { ControlSink } from '../contracts.js';
import type { Needs } from '../store/journal.js';
import { REROUTED } from '../links/links.js';
import type { Entry } from '../queues/lane.js';
import type { TupleManager } from '../queues/tuple-manager.js';
import type { Acquaintance } from '../routing/acquaintance.js';
import type { Announcer } from '../routing/announcer.js';
import type { DeviceManager } from '../routing/device-manager.js';
import { compareEpochs, type Directory, type Epoch, type MergeVerdict } from '../routing/directory.js';
import type { Handover } from '../routing/handover.js';
import { answerInquiry } from '../routing/inquiries.js';
import { type Contact, type Neighbours, trailOf, withPassed } from '../routing/neighbours.js';
import type { Retirements } from '../routing/retirements.js';
import type { Routes } from '../routing/routes.js';
import { EventPath, type EventService } from '../services/events/event-service.js';
import type { AccessControl, GuardedConnection } from './access-control.js';
import type { ArrivalQueue } from './arrival-queue.js';
import type { DeviceAdmission } from './device-admission.js';
import { FarPaces } from './far-paces.js';
import { LinkArrivals } from './link-arrivals.js';
import { LinkDepartures } from './link-departures.js';

type Context = Needs<'limits' | 'domain' | 'clock' | 'counts' | 'log'>;

/** Besides four round trips, for the other paths that open together with a relayed one. */
const PATHS_OPEN_WITHIN_MS = 1_000;

/** Takes one neighbour's announcements into the directory. */
export interface AnnouncementReader {
  merge(presence: Presence, announce: Announce): MergeVerdict;
}

interface NeighbourParts {
  readonly access: AccessControl;
  readonly admission: Pick<DeviceAdmission, 'reception' | 'heard'>;
  readonly announcer: Announcer;
  readonly arrivals: ArrivalQueue;
  readonly departures: Map<string, LinkDepartures>;
  readonly devices: DeviceManager;
  readonly directory: Directory;
  readonly events: EventService;
  readonly handover: Handover;
  readonly neighbours: Neighbours;
  readonly retirements: Retirements;
  readonly routes: Routes;
  readonly tuples: TupleManager;
  readonly bodies: KeptBodies;
  readonly tap: Tap | undefined;
  announcementsFrom(domain: string, neighbour: ControlSink): AnnouncementReader;
}

/** This mediator's side of the conversation with one other, for as long as their link lasts. */
export class NeighbourSession implements HopOwner<Entry>, GuardedConnection {
  readonly identity: Identity | undefined;
  readonly #context: Context;
  readonly #parts: NeighbourParts;
  readonly #domain: string;
  /** The neighbour and the relays to it. */
  readonly #path: readonly string[];
  readonly #linkedAtMs: number;
  readonly #hop: Hop<Entry>;
  readonly #arrivals: LinkArrivals;
  readonly #departures: LinkDepartures;
  readonly #acquaintance: Acquaintance;
  readonly #announcements: AnnouncementReader;
  readonly #eventPath = new EventPath();
  /** The mailbox about which the neighbour was last put right, so that a burst for it costs one correction. */
  #lastCorrected = '';
  /** By device and level: attachments for which events were turned down, so that a `Handed` on its way is untrue. */
  readonly #turnedDown = new Map<string, { readonly epoch: Epoch; request?: number }>();
  #lastRequest = 0;
  #lastEvent: Tuple | undefined;
  /** Set while the neighbour has yet to hear of the devices whose hosts we cannot reach. */
  #silentTimer: Timer | undefined;

  constructor(context: Context, parts: NeighbourParts, domain: string, contact: Contact) {
    const { access, admission, announcer, directory, events, handover, neighbours } = parts;
    const { pipe, passage } = contact;
    this.identity = pipe.peer;
    this.#context = context;
    this.#parts = parts;
    this.#domain = domain;
    this.#path = [domain, ...passage.via];
    this.#linkedAtMs = context.clock.now();
    this.#hop = new Hop<Entry>(pipe, context.clock, this, {
      inOneOrder: true,
      // A link passes on what another mediator's limit has let in.
      tupleBytes: Math.max(context.limits.tupleBytes, DEFAULT_TUPLE_LIMITS.tupleBytes),
      peerTupleBytes: DEFAULT_TUPLE_LIMITS.tupleBytes,
      keeping: { bodies: parts.bodies, peer: () => domain },
      tap: parts.tap?.hop(() => domain),
    });
    this.#arrivals = new LinkArrivals(parts.arrivals, this.#hop, {
      take: (arrival) => this.#take(arrival),
      heed: (pdu) => this.#heed(pdu),
      overloaded: () => {
        this.#hop.control({ case: 'overloaded', value: {} });
        this.#departures.noteOverload();
      },
    });
    this.#departures = new LinkDepartures(context, domain, pipe, new FarPaces(parts.devices));
    parts.departures.set(domain, this.#departures);
    this.#announcements = parts.announcementsFrom(domain, this.#hop);
    announcer.flush();
    // A process that we have talked with before is told only what it has missed, so that healing a link costs little.
    const acquaintance = (this.#acquaintance = neighbours.add(domain, this.#hop, contact));
    access.enter(this);
    const retirements = parts.retirements.all;
    if (retirements.length > 0 && neighbours.hasMissed(acquaintance, 'retirements'))
      this.#hop.control({ case: 'retirements', value: { retirements } });
    announcer.brief(domain, acquaintance);
    for (const device of acquaintance.gaps) this.#hop.control({ case: 'ask', value: { device } });
    // When a bridge heals, each pair across it would repeat all the hosts that are only a moment from answering.
    if (passage.via.length === 0 && acquaintance.edition === 0) this.#announceSilent();
    else this.#silentTimer = context.clock.after(PATHS_OPEN_WITHIN_MS + 4 * pipe.rttMs, () => this.#announceSilent());
    if (neighbours.hasMissed(acquaintance, 'progress'))
      this.#hop.control({ case: 'progress', value: { settled: events.causality.isSettled, levels: [...LEVELS] } });
    if (neighbours.hasMissed(acquaintance, 'reception')) this.#hop.control(admission.reception);
    events.retained.tellNews(domain, acquaintance.edition);
    directory.reachabilityChanged(domain);
    handover.askAgain(domain);
    neighbours.askAgain(domain);
    for (const handler of neighbours.handlers) handler.linked?.(domain, this.#hop);
  }

  close(cause: EsperantoError): void {
    this.#hop.close(cause);
  }

  tellRevocations(all: Uint8Array[]): void {
    const signed = this.#acquaintance.unheardOf(all);
    if (signed.length > 0) this.#hop.control({ case: 'revocations', value: { signed } });
  }

  arrived(arrival: Arrival): void {
    this.#arrivals.offer(arrival);
  }

  sent(entry: Entry): void {
    this.#departures.sent(entry);
  }

  receipt(entry: Entry, outcome: Outcome, remark: Remark | undefined): void {
    this.#departures.received(entry);
    entry.lane.receipt(entry, outcome, remark);
  }

  control(pdu: ControlPdu, bytes: number, channel: number): void {
    if (channel === CONTROL_CHANNEL) this.#heed(pdu);
    else this.#arrivals.offerBehindEvents(pdu, bytes, rankOf(channel) - 1);
  }

  closed(cause: EsperantoError | undefined): void {
    if (cause?.code === MALFORMED) {
      this.#context.counts.malformedPdus++;
      this.#parts.neighbours.startAfresh(this.#domain);
    }
    this.#arrivals.clear();
    this.#departures.close();
    this.#parts.departures.delete(this.#domain);
    this.#parts.access.leave(this);
    this.#silentTimer?.cancel();
    // The next session takes over in this turn, and nobody need think that the domain was away.
    if (cause?.code === REROUTED) return;
    this.#parts.neighbours.remove(this.#domain);
    this.#parts.directory.reachabilityChanged(this.#domain);
  }

  #take(arrival: Arrival): void {
    const { devices, directory, events, neighbours, routes, tuples, handover } = this.#parts;
    const { tuple, expiresAtMs } = arrival;
    const { isEvent, level } = tuple.route;
    const mailbox = isEvent ? arrival.mailbox : tuple.route.mailbox;
    if (isEvent && tuples.find(mailbox) === undefined && !isDeviceId(mailbox) && !isDispatcher(mailbox))
      throw new MalformedError('an event is for nobody');
    // Only the host takes custody. Passing a tuple on instead could hand it back to a mediator about to delete it.
    const isHost = routes.hostOf(mailbox) === this.#context.domain;
    if (!isHost && (arrival.restart || this.#lastCorrected !== mailbox)) {
      this.#lastCorrected = mailbox;
      this.#announce(mailbox);
    }
    if (!isEvent) return isHost ? tuples.write(arrival) : arrival.answer(Outcome.BUSY);
    if (tuple !== this.#lastEvent) this.#context.counts.eventsFromLinks++;
    this.#lastEvent = tuple;
    if (arrival.restart) this.#turnedDown.delete(laneKeyOf(mailbox, level));
    const [{ policy }, trail] = [neighbours, trailOf(tuple, arrival.note)];
    const mayEnter = (): boolean => policy.mayEnter(tuple, trail, this.#domain);
    // To hold it would hold the whole link, so an event that takes long to judge is turned down meanwhile.
    const isJudged = (): boolean =>
      (!policy.isFiltered(this.#domain) && !policy.hasFilters) || policy.rehearse(tuple, mayEnter) === undefined;
    if (this.#eventPath.admits(arrival, { canTake: isHost && !tuples.isBusy(level) && isJudged() })) {
      handover.progress(mailbox, level, this.#domain);
      if (!mayEnter())
        return tuples.refuse(tuple, arrival, events.keepBack(tuple, mailbox, this.#domain), Outcome.REFUSED);
      const note = withPassed(arrival.note, trail, this.#path);
      const isHeldUp = events.causality.wasHeldUp(tuple, expiresAtMs, this.#linkedAtMs);
      return tuples.deposit(mailbox, tuple, expiresAtMs, isHeldUp ? mergeNotes(note, HELD_UP) : note, arrival);
    }
    const location = devices.connectionOf(mailbox) && directory.find(mailbox);
    if (location === undefined) return;
    this.#turnedDown.set(laneKeyOf(mailbox, level), { epoch: location });
    handover.await(mailbox, level, location, [this.#domain]);
  }

  #heed(pdu: ControlPdu): void {
    const { events, neighbours, handover, routes, tuples } = this.#parts;
    for (const handler of neighbours.handlers) handler.control?.(pdu, this.#domain, this.#hop);
    switch (pdu.case) {
      case 'announce':
        return this.#merge(this.#acquaintance.phrases.expand(pdu.value));
      case 'phrase':
        return this.#acquaintance.phrases.learn(pdu.value);
      case 'changes':
        for (const announce of this.#acquaintance.phrases.announcementsIn(
          pdu.value,
          this.#domain,
          this.#parts.directory,
        ))
          this.#merge(announce);
        return;
      case 'ask':
        // An answer says that the asker has all that we know.
        if (this.#silentTimer !== undefined) this.#announceSilent();
        this.#announce(pdu.value.device);
        return this.#tell(pdu.value);
      case 'told':
        return neighbours.told(this.#domain, pdu.value.request);
      case 'handed':
        return LEVELS.forEach((level) => pdu.value.levels.includes(level) && this.#handed(pdu.value, level));
      case 'askHanded': {
        const location = this.#parts.directory.find(pdu.value.device);
        if (location?.host === this.#domain)
          handover.handOver(location, [...new Set(pdu.value.levels)].map(checkLevel), pdu.value.request);
        return;
      }
      case 'askProgress': {
        const level = checkLevel(pdu.value.level);
        events.causality.catchUpWith(pdu.value.count);
        return events.whenSentTo(this.#domain, level, (through) => {
          const value = { through, settled: events.causality.isSettled, levels: [level] };
          this.#hop.control({ case: 'progress', value }, firstChannelOf(level));
        });
      }
      case 'progress':
        return events.causality.progress(this.#domain, pdu.value);
      case 'reception':
        return this.#parts.admission.heard(this.#domain, pdu.value);
      case 'retention':
        return events.retained.heard(pdu.value, this.#domain);
      case 'consumed':
        return routes.passOn(pdu.value, { mayForward: false });
      case 'inquiry':
        checkMailbox(pdu.value.mailbox);
        return answerInquiry(this.#parts, this.#context.clock, pdu.value, { asker: this.#hop, mayForward: false });
      case 'revocations':
        return this.#revoke(pdu.value.signed);
      case 'retirements':
        return this.#parts.retirements.learn(pdu.value.retirements);
      case 'marks':
        return tuples.mailbox(checkMailbox(pdu.value.mailbox)).mergeMarks(pdu.value.marks);
      case 'overloaded':
        return this.#departures.noteOverload();
      case 'pace':
        return this.#departures.paces.heard(pdu.value);
      case 'dropped':
        return this.#dropped(pdu.value);
    }
  }

  #tell({ request, wantsLinks }: Ask): void {
    const { neighbours } = this.#parts;
    const value = { request, links: wantsLinks ? neighbours.linked : [] };
    for (const handler of neighbours.handlers) Object.assign(value, handler.answer?.());
    this.#hop.control({ case: 'told', value });
  }

  /**
   * Events that were turned down usually come again, with a true `Handed` behind them. But they may have expired, or gone
   * to another host meanwhile. So we ask: the question follows our refusals, and its answer takes them into account.
   */
  #handed(handed: Handed, level: number): void {
    const { device, request } = handed;
    const turnedDown = this.#turnedDown.get(laneKeyOf(device, level));
    if (turnedDown?.request === request) this.#turnedDown.delete(laneKeyOf(device, level));
    else if (turnedDown !== undefined && compareEpochs(turnedDown.epoch, handed) === 0) {
      if (turnedDown.request !== undefined) return;
      turnedDown.request = ++this.#lastRequest;
      return this.#hop.control({ case: 'askHanded', value: { device, request: turnedDown.request, levels: [level] } });
    }
    this.#parts.handover.handed(this.#domain, handed, level);
  }

  #dropped({ mailbox, count, heard }: Dropped): void {
    const { tuples } = this.#parts;
    if (heard) return tuples.find(mailbox)?.dropped.heard(count, this.#hop);
    if (!Number.isSafeInteger(count) || count < 0) throw new MalformedError('a count is not one');
    const confirm = (): void => this.#hop.control({ case: 'dropped', value: { mailbox, count, heard: true } });
    tuples.mailbox(checkMailbox(mailbox)).dropped.add(count, confirm);
  }

  #revoke(signed: readonly Uint8Array[]): void {
    try {
      this.#parts.access.revoke(signed);
    } catch (error) {
      throw error instanceof EsperantoError ? new MalformedError("a revocation is not the realm's") : error;
    }
  }

  #announceSilent(): void {
    this.#silentTimer?.cancel();
    this.#silentTimer = undefined;
    this.#parts.announcer.tellOfSilent(this.#domain, this.#acquaintance);
  }

  #announce(device: string): void {
    this.#parts.announcer.tell(this.#domain, device);
  }

  #merge(announce: Announce): void {
    const { announcer, directory, devices } = this.#parts;
    const { presence } = announce;
    const isSound =
      presence !== undefined &&
      isDeviceId(presence.device) &&
      isName(presence.host) &&
      [presence.generation, presence.attachment, presence.revision, presence.rehostings].every(Number.isSafeInteger);
    if (!isSound) throw new MalformedError('an announcement does not say who is where');
    devices.defend(presence);
    const verdict = this.#announcements.merge(presence, announce);
    const location = directory.find(presence.device);
    if (verdict === 'gap') this.#acquaintance.gaps.add(presence.device);
    else if (announce.whole) this.#acquaintance.gaps.delete(presence.device);
    const isAsSaid = verdict === 'news' && location?.newestSerial === presence.newestSerial;
    if (isAsSaid && presence.host === this.#domain) announcer.noteFirstHand(presence.device);
    if (verdict === 'gap') this.#hop.control({ case: 'ask', value: { device: presence.device } });
    else if (verdict === 'news' && location !== undefined) devices.reconcile(location);
    // A host that announces an attachment which is long past must learn that it is no longer the host.
    else if (presence.host === this.#domain && location?.host !== this.#domain) this.#announce(presence.device);
  }
}

function checkLevel(level: number): number {
  if (LEVELS.includes(level)) return level;
  throw new MalformedError('a priority is unknown');
}

function checkMailbox(name: string): string {
  if (isMailboxName(name)) return name;
  throw new MalformedError('a mailbox has no valid name');
}
