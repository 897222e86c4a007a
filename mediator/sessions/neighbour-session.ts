import { MalformedError } from '../../shared/base/bytes.js';
import type { Timer } from '../../shared/base/clock.js';
import { EsperantoError } from '../../shared/base/errors.js';
import type { Identity } from '../../shared/base/identity.js';
import type { Pipe } from '../../shared/base/pipe.js';
import { isDeviceId, isName, tryParseAddress } from '../../shared/protocol/address.js';
import {
  type Arrival,
  type ControlPdu,
  Hop,
  type HopOwner,
  MALFORMED,
  type Remark,
} from '../../shared/protocol/hop.js';
import { type Announce, type Ask, type Dropped, type Handed, Outcome } from '../../shared/protocol/gen/pdu_pb.js';
import { HELD_UP, mergeNotes, type Tuple } from '../../shared/protocol/tuple.js';
import type { Gatekeeper, Guest } from './access/gatekeeper.js';
import type { Context } from '../context.js';
import { EventPath } from '../services/events/event-path.js';
import { trailOf, withPassed } from '../features/link-filters/trail.js';
import { checkTable } from '../links/filter-table.js';
import type { Passage } from '../links/links.js';
import { REROUTED } from '../links/links.js';
import { areSame, NO_HOLDINGS } from '../features/maintenance/holdings.js';
import type { Entry } from '../queues/entry.js';
import { compareEpochs, type Epoch } from '../routing/directory.js';
import type { Dispatcher } from '../routing/dispatcher.js';
import { WithheldTexts } from '../features/link-filters/withheld-texts.js';

/** Besides four round trips, for the other paths that open together with a relayed one. */
const PATHS_OPEN_WITHIN_MS = 1_000;

/** This mediator's side of the conversation with one other, for as long as their link lasts. */
export class NeighbourSession implements HopOwner<Entry>, Guest {
  readonly identity: Identity | undefined;
  readonly #gatekeeper: Gatekeeper;
  readonly #context: Context;
  readonly #dispatcher: Dispatcher;
  readonly #domain: string;
  /** The neighbour and the relays to it. */
  readonly #path: readonly string[];
  readonly #linkedAtMs: number;
  readonly #hop: Hop<Entry>;
  readonly #texts: WithheldTexts;
  readonly #eventPath = new EventPath();
  /** The mailbox about which the neighbour was last put right, so that a burst for it costs one correction. */
  #lastCorrected = '';
  /** Attachments for which events were turned down, so that a `Handed` already on its way is untrue. */
  readonly #turnedDown = new Map<string, { readonly epoch: Epoch; request?: number }>();
  #lastRequest = 0;
  #lastEvent: Tuple | undefined;
  /** Set while the neighbour has yet to hear of the devices whose hosts we cannot reach. */
  #silentTimer: Timer | undefined;

  constructor(
    context: Context,
    dispatcher: Dispatcher,
    gatekeeper: Gatekeeper,
    domain: string,
    pipe: Pipe,
    passage: Passage,
  ) {
    this.identity = pipe.peer;
    this.#gatekeeper = gatekeeper;
    this.#context = context;
    this.#dispatcher = dispatcher;
    this.#domain = domain;
    this.#path = [domain, ...passage.via];
    this.#linkedAtMs = context.clock.now();
    this.#hop = new Hop<Entry>(pipe, context.clock, this, { inOneOrder: true, tap: context.tap?.hop(() => domain) });
    const { directory, neighbours, devices } = dispatcher;
    this.#texts = new WithheldTexts(context.domain, { domain, hop: this.#hop }, directory, devices);
    neighbours.add(domain, this.#hop, passage);
    gatekeeper.enter(this);
    const retirements = context.retirements.all;
    if (retirements.length > 0) this.#hop.control({ case: 'retirements', value: { retirements } });
    // Each host speaks for its own devices. We add the neighbour's, in case it lost its disk, and those of the silent.
    for (const { device, host } of directory.all())
      if (host === domain || host === context.domain) this.#announce(device);
    // When a bridge heals, each pair across it would repeat all the hosts that are only a moment from answering.
    if (passage.via.length === 0) this.#announceSilent();
    else this.#silentTimer = context.clock.after(PATHS_OPEN_WITHIN_MS + 4 * pipe.rttMs, () => this.#announceSilent());
    this.#hop.control({ case: 'progress', value: { settled: dispatcher.events.causality.isSettled } });
    this.#hop.control(dispatcher.desk.reception);
    if (!areSame(neighbours.holdings.own(), NO_HOLDINGS)) this.#tell({ request: 0, wantsLinks: false });
    dispatcher.events.retained.tellAll(domain);
    dispatcher.reachabilityChanged(domain);
    neighbours.askAgain(domain);
    context.usage?.claims.linked(domain);
  }

  close(cause: EsperantoError): void {
    this.#hop.close(cause);
  }

  tellRevocations(signed: Uint8Array[]): void {
    this.#hop.control({ case: 'revocations', value: { signed } });
  }

  arrived(arrival: Arrival): void {
    const { devices, directory, events, neighbours, routes, tuples, handover } = this.#dispatcher;
    const { tuple, expiresAtMs } = arrival;
    const { isEvent } = tuple.route;
    const mailbox = isEvent ? arrival.mailbox : tuple.route.mailbox;
    if (isEvent && tuples.find(mailbox) === undefined && !isDeviceId(mailbox))
      throw new MalformedError('an event is for nobody');
    // Only the host takes custody. Passing a tuple on instead could hand it back to a mediator about to delete it.
    const isHost = routes.hostOf(mailbox) === this.#context.domain;
    if (!isHost && (arrival.restart || this.#lastCorrected !== mailbox)) {
      this.#lastCorrected = mailbox;
      this.#announce(mailbox);
    }
    if (!isEvent) return isHost ? this.#dispatcher.write(arrival) : arrival.answer(Outcome.BUSY);
    if (tuple !== this.#lastEvent) this.#context.counts.eventsFromLinks++;
    this.#lastEvent = tuple;
    if (arrival.restart) this.#turnedDown.delete(mailbox);
    if (this.#eventPath.admits(arrival, { canTake: isHost && !tuples.isBusy })) {
      handover.progress(mailbox, this.#domain);
      const trail = trailOf(tuple, arrival.note);
      if (!neighbours.borders.mayEnter(tuple, trail, this.#domain))
        return tuples.refuse(tuple, arrival, events.keepBack(tuple, mailbox, this.#domain), Outcome.REFUSED);
      const note = withPassed(arrival.note, trail, this.#path);
      const isHeldUp = events.causality.wasHeldUp(tuple, expiresAtMs, this.#linkedAtMs);
      return tuples.deposit(mailbox, tuple, expiresAtMs, isHeldUp ? mergeNotes(note, HELD_UP) : note, arrival);
    }
    const location = devices.visitorOf(mailbox) && directory.find(mailbox);
    if (location === undefined) return;
    this.#turnedDown.set(mailbox, { epoch: location });
    handover.await(mailbox, location, this.#domain);
  }

  receipt(entry: Entry, outcome: Outcome, remark: Remark | undefined): void {
    entry.lane.receipt(entry, outcome, remark);
  }

  control(pdu: ControlPdu): void {
    const { events, neighbours, handover, routes, tuples } = this.#dispatcher;
    switch (pdu.case) {
      case 'announce':
        return this.#merge(pdu.value);
      case 'ask':
        // An answer says that the asker has all that we know.
        if (this.#silentTimer !== undefined) this.#announceSilent();
        this.#announce(pdu.value.device);
        return this.#tell(pdu.value);
      case 'told':
        neighbours.noteDrained(this.#domain, pdu.value.drained);
        neighbours.holdings.note(this.#domain, pdu.value);
        neighbours.noteLinks(this.#domain, pdu.value.links);
        return neighbours.told(this.#domain, pdu.value.request);
      case 'handed':
        return this.#handed(pdu.value);
      case 'askHanded': {
        const location = this.#dispatcher.directory.find(pdu.value.device);
        if (location?.host === this.#domain) handover.handOver(location, pdu.value.request);
        return;
      }
      case 'askProgress':
        events.causality.catchUpWith(pdu.value.count);
        return events.whenSentTo(
          (mailbox) => routes.hostOf(mailbox) === this.#domain,
          (through) => this.#hop.control({ case: 'progress', value: { through, settled: events.causality.isSettled } }),
        );
      case 'progress':
        return events.causality.progress(this.#domain, pdu.value);
      case 'reception':
        return this.#dispatcher.desk.heard(this.#domain, pdu.value);
      case 'retention':
        return events.retained.heard(pdu.value, this.#domain);
      case 'filterTable':
        return neighbours.borders.told(this.#domain, checkTable(pdu.value));
      case 'usageClaim': {
        // With accounting off, nothing is counted here, and the claimant must still hear that.
        const streams = this.#context.usage?.claims.judge(this.#domain, pdu.value);
        return this.#hop.control({ case: 'usageVerdict', value: { request: pdu.value.request, streams } });
      }
      case 'usageVerdict':
        return this.#context.usage?.claims.heard(this.#domain, pdu.value);
      case 'consumed':
        return routes.passOn(pdu.value, { mayForward: false });
      case 'revocations':
        return this.#revoke(pdu.value.signed);
      case 'retirements':
        return this.#context.retirements.learn(pdu.value.retirements);
      case 'marks':
        return tuples.mailbox(checkMailbox(pdu.value.mailbox)).mergeMarks(pdu.value.marks);
      case 'dropped':
        return this.#dropped(pdu.value);
    }
  }

  closed(cause: EsperantoError | undefined): void {
    if (cause?.code === MALFORMED) this.#context.counts.malformedPdus++;
    this.#gatekeeper.leave(this);
    this.#silentTimer?.cancel();
    // The next session takes over in this turn, and nobody need think that the domain was away.
    if (cause?.code === REROUTED) return;
    this.#dispatcher.neighbours.remove(this.#domain);
    this.#dispatcher.reachabilityChanged(this.#domain);
  }

  #tell({ request, wantsLinks }: Pick<Ask, 'request' | 'wantsLinks'>): void {
    const { neighbours } = this.#dispatcher;
    const [drained, links] = [this.#dispatcher.isDrained(), wantsLinks ? neighbours.linked : []];
    this.#hop.control({ case: 'told', value: { request, drained, links, ...neighbours.holdings.own() } });
  }

  /**
   * Events that were turned down usually come again, with a true `Handed` behind them. But they may have expired, or gone
   * to another host meanwhile. So we ask: the question follows our refusals, and its answer takes them into account.
   */
  #handed(handed: Handed): void {
    const { device, request } = handed;
    const turnedDown = this.#turnedDown.get(device);
    if (turnedDown?.request === request) this.#turnedDown.delete(device);
    else if (turnedDown !== undefined && compareEpochs(turnedDown.epoch, handed) === 0) {
      if (turnedDown.request !== undefined) return;
      turnedDown.request = ++this.#lastRequest;
      return this.#hop.control({ case: 'askHanded', value: { device, request: turnedDown.request } });
    }
    this.#dispatcher.handover.handed(this.#domain, handed);
  }

  #dropped({ mailbox, count, heard }: Dropped): void {
    const { tuples } = this.#dispatcher;
    if (heard) return tuples.find(mailbox)?.droppedHeard(count, this.#hop);
    if (!Number.isSafeInteger(count) || count < 0) throw new MalformedError('a count is not one');
    tuples.mailbox(checkMailbox(mailbox)).addDropped(count);
    this.#context.journal.afterAttempt(() =>
      this.#hop.control({ case: 'dropped', value: { mailbox, count, heard: true } }),
    );
  }

  #revoke(signed: readonly Uint8Array[]): void {
    try {
      this.#gatekeeper.revoke(signed);
    } catch (error) {
      throw error instanceof EsperantoError ? new MalformedError("a revocation is not the realm's") : error;
    }
  }

  #announceSilent(): void {
    const { directory, neighbours } = this.#dispatcher;
    this.#silentTimer?.cancel();
    this.#silentTimer = undefined;
    for (const { device, host } of directory.all()) {
      if (host !== this.#context.domain && neighbours.hopTo(host) === undefined) this.#announce(device);
    }
  }

  #announce(device: string): void {
    const { directory, neighbours } = this.#dispatcher;
    const location = directory.find(device);
    if (location !== undefined) neighbours.announce(directory.announcement(location), this.#domain);
  }

  #merge(announce: Announce): void {
    const { directory, devices } = this.#dispatcher;
    const { presence } = announce;
    const isSound =
      presence !== undefined &&
      isDeviceId(presence.device) &&
      isName(presence.host) &&
      [presence.generation, presence.attachment, presence.revision, presence.rehostings].every(Number.isSafeInteger);
    if (!isSound) throw new MalformedError('an announcement does not say who is where');
    const verdict = this.#texts.merge(presence, announce);
    const location = directory.find(presence.device);
    if (verdict === 'gap') this.#hop.control({ case: 'ask', value: { device: presence.device } });
    else if (verdict === 'news' && location !== undefined) devices.reconcile(location);
    // A host that announces an attachment which is long past must learn that it is no longer the host.
    else if (presence.host === this.#domain && location?.host !== this.#domain) this.#announce(presence.device);
  }
}

function checkMailbox(name: string): string {
  if (isDeviceId(name) || tryParseAddress(name)?.kind === 'space') return name;
  throw new MalformedError('a mailbox has no valid name');
}
