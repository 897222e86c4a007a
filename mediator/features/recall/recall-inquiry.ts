import type { Timer } from '../../../shared/base/clock.js';
import { RangeSet } from '../../../shared/base/collections.js';
import { isDeviceId, isDispatcher } from '../../../shared/protocol/address.js';
import type { RecallAnswer, RecallQuestion } from '../../../shared/protocol/gen/pdu_pb.js';
import type { ControlPdu } from '../../../shared/protocol/hop.js';
import { streamKeyOf } from '../../../shared/protocol/tuple.js';
import type { ControlHandler, ControlSink, Recaller } from '../../contracts.js';
import type { Needs } from '../../store/journal.js';
import type { TupleManager } from '../../queues/tuple-manager.js';
import type { Directory, Location } from '../../routing/directory.js';
import type { Neighbours } from '../../routing/neighbours.js';
import type { Routes } from '../../routing/routes.js';
import type { Services } from '../../services/replicas/services.js';

const PATIENCE_MS = 3_000;
/** Beyond these, a question is answered with doubt. */
const MOST_INQUIRIES = 100_000;

interface RecallParts {
  readonly directory: Pick<Directory, 'find'>;
  readonly neighbours: Pick<Neighbours, 'hopTo' | 'reachable' | 'isWhole'>;
  readonly routes: Pick<Routes, 'hostOf' | 'destinationOf'>;
  readonly services: Pick<Services, 'isUnstarted'>;
  readonly tuples: Pick<TupleManager, 'find'>;
}

interface Inquiry {
  readonly unanswered: Set<string>;
  readonly timer: Timer;
  end(unstarted: boolean): void;
}

/**
 * Tells the sender of a withdrawn call whether it is sure never to run, while its receiver is away and cannot say. That
 * takes every mediator's word that the receiver has not been there since the call was made, and that no copy is left.
 */
export class RecallInquiry implements ControlHandler, Recaller {
  readonly #context: Needs<'domain' | 'clock' | 'journal'>;
  readonly #parts: RecallParts;
  readonly #inquiries = new Map<number, Inquiry>();
  #lastRequest = 0;

  constructor(context: Needs<'domain' | 'clock' | 'journal'>, parts: RecallParts) {
    this.#context = context;
    this.#parts = parts;
  }

  ask(asker: ControlSink, question: RecallQuestion): void {
    const { clock, domain } = this.#context;
    const { neighbours, routes } = this.#parts;
    const { mailbox, stream, seq } = question;
    const [host, request] = [routes.hostOf(mailbox), ++this.#lastRequest];
    const end = (unstarted: boolean): void => {
      this.#inquiries.get(request)?.timer.cancel();
      this.#inquiries.delete(request);
      asker.control({ case: 'recallAnswer', value: { mailbox, stream, seq, unstarted } });
    };
    const canAsk = neighbours.isWhole && (host === domain || neighbours.hopTo(host) !== undefined);
    const asked = { ...question, request, host };
    if (!canAsk || this.#inquiries.size >= MOST_INQUIRIES || !this.#agrees(asked)) return end(false);
    const { reachable } = neighbours;
    if (reachable.length === 0) return end(true);
    this.#inquiries.set(request, {
      unanswered: new Set(reachable),
      timer: clock.after(PATIENCE_MS, () => end(false)),
      end,
    });
    for (const hop of reachable.map((other) => neighbours.hopTo(other)))
      hop?.control({ case: 'recallQuestion', value: { ...asked, writtenAt: hop.toPeerTime(asked.writtenAt) } });
  }

  /** A receiver's own word goes to the sender by its address, and is dropped if that cannot be reached. */
  passOn(answer: Omit<RecallAnswer, '$typeName' | 'request'>, { mayForward }: { mayForward: boolean }): void {
    if (!isDeviceId(answer.sender)) return;
    const { sink, isLocal } = this.#parts.routes.destinationOf(answer.sender);
    if (isLocal || mayForward) sink?.control({ case: 'recallAnswer', value: { ...answer, request: 0 } });
  }

  control(pdu: ControlPdu, domain: string, neighbour: ControlSink): void {
    if (pdu.case === 'recallQuestion') {
      const value = { request: pdu.value.request, unstarted: this.#agrees(pdu.value) };
      neighbour.control({ case: 'recallAnswer', value });
    }
    if (pdu.case !== 'recallAnswer') return;
    if (pdu.value.request === 0) return this.passOn(pdu.value, { mayForward: false });
    const inquiry = this.#inquiries.get(pdu.value.request);
    if (inquiry?.unanswered.delete(domain) !== true) return;
    if (!pdu.value.unstarted || inquiry.unanswered.size === 0) inquiry.end(pdu.value.unstarted);
  }

  close(): void {
    for (const { timer } of this.#inquiries.values()) timer.cancel();
  }

  #agrees({
    sender,
    mailbox,
    lane: laneKey,
    stream,
    seq,
    revision,
    writtenAt: writtenAtMs,
    host,
  }: RecallQuestion): boolean {
    const { domain, journal } = this.#context;
    const { directory, services, tuples } = this.#parts;
    const [lane, streamKey] = [tuples.find(mailbox)?.lanes.get(laneKey), streamKeyOf(sender, stream)];
    if (!(journal.madeAtMs < writtenAtMs) || journal.time.isBeforeRestore(writtenAtMs)) return false;
    if (journal.time.isAgeUnknown(writtenAtMs)) return false;
    const hasWithdrawal =
      lane?.knownRows.lacking(streamKey, new RangeSet([seq, seq]), new Map([[seq, revision]])).runs === 0;
    // After a restart, a mediator does not know which calls its rows are.
    if (!hasWithdrawal && (host === domain || (lane?.count ?? 0) > 0)) return false;
    if (isDispatcher(mailbox)) return host !== domain || services.isUnstarted(mailbox, streamKey, seq);
    return isDeviceId(mailbox) && lastOfferedAt(directory.find(mailbox)) < writtenAtMs;
  }
}

/** Until when a device may have been given anything. */
function lastOfferedAt(location: Location | undefined): number {
  if (location === undefined || location.generation === 0) return -Infinity;
  if (location.online) return Infinity;
  return location.ended ? (location.offeredAtMs ?? -Infinity) : location.seenAtMs;
}
