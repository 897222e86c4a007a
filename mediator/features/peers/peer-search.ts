import { create } from '@bufbuild/protobuf';
import type { Timer } from '../../../shared/base/clock.js';
import { MultiMap } from '../../../shared/base/collections.js';
import { MOST_PEERS_FOUND } from '../../../shared/base/limits.js';
import { compareText } from '../../../shared/base/text.js';
import {
  type PeerAnswer,
  type PeerAnswer_Peer as Peer,
  PeerAnswer_PeerSchema as PeerSchema,
  type PeerQuestion,
} from '../../../shared/protocol/gen/pdu_pb.js';
import type { ControlPdu } from '../../../shared/protocol/hop.js';
import type { ControlHandler, ControlSink, PeerFinder } from '../../contracts.js';
import type { Needs } from '../../store/journal.js';
import type { DeviceManager } from '../../routing/device-manager.js';
import type { Directory } from '../../routing/directory.js';
import type { Neighbours } from '../../routing/neighbours.js';
import { ServedPeers } from './served-peers.js';

type Context = Needs<'domain' | 'clock' | 'journal'>;
type Page = Pick<PeerAnswer, 'peers' | 'more'>;

const PATIENCE = { leastMs: 3_000, roundTrips: 4 } as const;
/** Of one device. */
const MOST_SEARCHES = 256;

export interface PeerSearchParts {
  readonly directory: Directory;
  readonly devices: Pick<DeviceManager, 'isOnline'>;
  readonly neighbours: Pick<Neighbours, 'hopTo' | 'reachable' | 'unreachable'>;
}

interface Search {
  readonly asker: ControlSink;
  /** With the asker's own number. */
  readonly question: PeerQuestion;
  readonly unanswered: Set<string>;
  readonly unreachable: string[];
  readonly timer: Timer;
  page: Page;
}

/** Answers `findPeers` by asking every mediator which of its devices serve the interface. */
export class PeerSearch implements ControlHandler, PeerFinder {
  readonly served: ServedPeers;
  readonly #context: Context;
  readonly #parts: PeerSearchParts;
  readonly #searches = new Map<number, Search>();
  readonly #requestsOf = new MultiMap<ControlSink, number>();
  #lastRequest = 0;

  constructor(context: Context, parts: PeerSearchParts) {
    this.#context = context;
    this.#parts = parts;
    this.served = new ServedPeers(context, parts.directory);
  }

  find(asker: ControlSink, question: PeerQuestion): void {
    if (this.#requestsOf.get(asker).size >= MOST_SEARCHES) {
      const message = `A device may have ${MOST_SEARCHES} calls of findPeers under way. Wait for some to end.`;
      const failure = { code: 'resource_exhausted', message };
      return asker.control({ case: 'peerAnswer', value: { request: question.request, failure } });
    }
    const { neighbours } = this.#parts;
    const { reachable, unreachable } = neighbours;
    const request = ++this.#lastRequest;
    const slowestMs = Math.max(0, ...reachable.map((domain) => neighbours.hopTo(domain)?.rttMs ?? 0));
    const patienceMs = PATIENCE.leastMs + PATIENCE.roundTrips * slowestMs;
    this.#requestsOf.add(asker, request);
    this.#searches.set(request, {
      asker,
      question,
      unanswered: new Set(reachable),
      unreachable: [...unreachable],
      timer: this.#context.clock.after(patienceMs, () => this.#finish(request)),
      page: this.#ownPage(question),
    });
    for (const domain of reachable)
      neighbours.hopTo(domain)?.control({ case: 'peerQuestion', value: { ...question, request } });
    if (reachable.length === 0) this.#finish(request);
  }

  control(pdu: ControlPdu, domain: string, neighbour: ControlSink): void {
    if (pdu.case === 'peerQuestion')
      neighbour.control({ case: 'peerAnswer', value: { request: pdu.value.request, ...this.#ownPage(pdu.value) } });
    if (pdu.case !== 'peerAnswer') return;
    const search = this.#searches.get(pdu.value.request);
    if (search?.unanswered.delete(domain) !== true) return;
    search.page = merged(search.page, pdu.value, limitOf(search.question));
    if (search.unanswered.size === 0) this.#finish(pdu.value.request);
  }

  /** After a reroute the question, or its answer, may have been lost with the old path. */
  linked(domain: string, neighbour: ControlSink): void {
    for (const [request, { question, unanswered }] of this.#searches)
      if (unanswered.has(domain)) neighbour.control({ case: 'peerQuestion', value: { ...question, request } });
  }

  unlinked(domain: string): void {
    for (const [request, { unanswered, unreachable }] of this.#searches) {
      if (!unanswered.delete(domain)) continue;
      unreachable.push(domain);
      if (unanswered.size === 0) this.#finish(request);
    }
  }

  close(): void {
    for (const { timer } of this.#searches.values()) timer.cancel();
  }

  #finish(request: number): void {
    const search = this.#searches.get(request);
    if (search === undefined) return;
    const { asker, question, unanswered, unreachable, timer, page } = search;
    timer.cancel();
    this.#searches.delete(request);
    this.#requestsOf.delete(asker, request);
    const unreachableDomains = [...unreachable, ...unanswered].sort(compareText);
    asker.control({ case: 'peerAnswer', value: { request: question.request, ...page, unreachableDomains } });
  }

  #ownPage(question: PeerQuestion): Page {
    const { devices, directory } = this.#parts;
    const callable = new Set(question.callable);
    const peers: Peer[] = [];
    for (const { address, device, peer } of this.served.serving(question.interface)) {
      if (compareText(address, question.after) <= 0 || !peer.interfaces.some((name) => callable.has(name))) continue;
      const location = directory.find(device);
      if (location === undefined) continue;
      if (peers.length === limitOf(question)) return { peers, more: true };
      const where = { address, domain: location.host, online: devices.isOnline(location) };
      peers.push(create(PeerSchema, { ...where, interface: peer.interfaces[0], service: peer.service }));
    }
    return { peers, more: false };
  }
}

function limitOf({ limit }: PeerQuestion): number {
  return Math.min(limit || MOST_PEERS_FOUND, MOST_PEERS_FOUND);
}

/** While news of a move is on its way two mediators list a device, and the one that has it online knows best. */
function merged(a: Page, b: Page, limit: number): Page {
  const peers = [...a.peers, ...b.peers]
    .sort((x, y) => compareText(x.address, y.address) || Number(y.online) - Number(x.online))
    .filter(({ address }, index, all) => address !== all[index - 1]?.address);
  return { peers: peers.slice(0, limit), more: a.more || b.more || peers.length > limit };
}
