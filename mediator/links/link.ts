import { MalformedError } from '../../shared/base/bytes.js';
import { type Clock, PeerClock, type Timer } from '../../shared/base/clock.js';
import { EsperantoError } from '../../shared/base/errors.js';
import type { Identity } from '../../shared/base/identity.js';
import { KEEPALIVE_MS } from '../../shared/base/keepalive.js';
import { describeVersions, WIRE_VERSION } from '../../shared/base/pipe.js';
import { isName } from '../../shared/protocol/address.js';
import type { LinkHello, LinkMember } from '../../shared/protocol/gen/federation_pb.js';
import type { FilterTable } from '../../shared/protocol/gen/pdu_pb.js';
import type { Passage } from '../contracts.js';
import { checkFilters, checkTable, distinctFilters, filtersFor, type LinkFilters } from './filter-table.js';
import { causeOf, checkClock, decodeFrame, encodeClose, encodeFrame, type Frame, isProcess } from './frames.js';
import { LinkPipe } from './link-pipe.js';
import type { LinkStream } from './links.js';
import { isMember, type MemberNews } from './mediator-addresses.js';

const HELLO_WITHIN_MS = 5_000;
/** Long enough for either end to find out that an older link to the same domain is dead. */
const READY_WITHIN_MS = 15_000;

export type Greeting = Pick<
  LinkHello,
  'domain' | 'address' | 'incarnation' | 'expectedDomain' | 'term' | 'noMesh' | 'joins' | 'keepaliveMs'
>;

export interface LinkEvents {
  /** In a realm, before this end has said anything. */
  identified(link: Link): void;
  hello(link: Link, peer: Greeting): void;
  ready(link: Link, peer: Greeting, members: readonly LinkMember[]): void;
  members(link: Link, members: readonly LinkMember[]): void;
  /** Called once, whichever end closed. */
  ended(link: Link, cause: EsperantoError | undefined): void;
}

/** One stream to another mediator, from its first frame to its last. The mesh decides whether it gets a pipe. */
export class Link {
  readonly #clock: Clock;
  readonly #stream: LinkStream;
  readonly #own: Greeting;
  readonly #events: LinkEvents;
  readonly #peerClock = new PeerClock();
  #timer: Timer;
  #spokeAtMs: number;
  #handshakeMs = 0;
  #peer: Greeting | undefined;
  #pipe: LinkPipe | undefined;
  #ownFilters: LinkFilters | undefined;
  #peerFilters: LinkFilters | undefined;
  #peerTable: FilterTable | undefined;
  /** News of members since our Ready, which waits for the pipe. */
  readonly #untold = new Map<string, MemberNews>();
  #ended = false;

  constructor(clock: Clock, stream: LinkStream, own: Greeting, events: LinkEvents) {
    this.#clock = clock;
    this.#stream = stream;
    this.#own = own;
    this.#events = events;
    this.#timer = this.#giveUpAfter(HELLO_WITHIN_MS);
    this.#spokeAtMs = clock.now();
    const hello = encodeFrame({ case: 'hello', value: { ...own, version: WIRE_VERSION } });
    stream.reader = {
      identified: () => {
        events.identified(this);
        if (!this.#ended) stream.send(hello);
      },
      frame: (bytes) => this.#receive(bytes),
      closed: (cause) => this.#end(cause ?? new EsperantoError('unavailable', 'The other end hung up.')),
    };
    if (!stream.authenticates) stream.send(hello);
  }

  /** Who the other end has proved to be, where `peer` is who it says it is. */
  get identity(): Identity | undefined {
    return this.#stream.peer;
  }

  get peer(): Greeting | undefined {
    return this.#peer;
  }

  get pipe(): LinkPipe | undefined {
    return this.#pipe;
  }

  get sentReady(): boolean {
    return this.#ownFilters !== undefined;
  }

  get passage(): Passage {
    const [own, peer] = [this.#ownFilters, this.#peerFilters];
    return {
      via: [],
      outbound: distinctFilters([own?.export, peer?.import]),
      inbound: distinctFilters([peer?.export, own?.import]),
      tables: this.#peerTable === undefined ? [] : [this.#peerTable],
    };
  }

  get ended(): boolean {
    return this.#ended;
  }

  sendReady(domain: string, members: readonly MemberNews[], table: FilterTable): void {
    this.#ownFilters = filtersFor(table, domain);
    this.#spokeAtMs = this.#clock.now();
    const { import: importFilter, export: exportFilter } = this.#ownFilters;
    const value = { clockMs: this.#spokeAtMs, members: [...members], importFilter, exportFilter, table };
    this.#stream.send(encodeFrame({ case: 'ready', value }));
  }

  open(domain: string): LinkPipe {
    this.#timer.cancel();
    this.#pipe = new LinkPipe({
      clock: this.#clock,
      wire: { send: (frame) => this.#stream.send(frame), close: (cause) => this.close(cause) },
      domain,
      peer: this.identity,
      peerClock: this.#peerClock,
      handshakeMs: this.#handshakeMs,
      keepaliveMs: Math.min(KEEPALIVE_MS.most, Math.max(this.#own.keepaliveMs, this.#peer?.keepaliveMs || 0)),
      pingsFirst: this.#own.domain < domain,
      members: (members) => this.#events.members(this, members),
    });
    if (this.#untold.size > 0) this.tell([...this.#untold.values()]);
    this.#untold.clear();
    return this.#pipe;
  }

  tell(members: MemberNews[]): void {
    if (this.#pipe !== undefined) this.#pipe.control({ case: 'members', value: { members } });
    else if (this.sentReady) for (const member of members) this.#untold.set(member.domain, member);
  }

  close(cause?: EsperantoError): void {
    if (this.#ended) return;
    this.#stream.send(encodeClose(cause));
    this.#stream.close();
    this.#end(cause);
  }

  #receive(bytes: Uint8Array): void {
    if (this.#ended) return;
    try {
      const frame = decodeFrame(bytes);
      if (frame.case === 'close') {
        this.#stream.close();
        this.#end(causeOf(frame.value));
      } else if (this.#pipe === undefined) this.#shakeHands(frame);
      else this.#pipe.handle(frame);
    } catch (error) {
      if (!(error instanceof MalformedError)) throw error;
      this.close(new EsperantoError('invalid_argument', `A frame between mediators is malformed: ${error.message}.`));
    }
  }

  #shakeHands(frame: Frame): void {
    if (frame.case === 'hello' && this.#peer === undefined) return this.#handleHello(frame.value);
    if (frame.case !== 'ready' || this.#peer === undefined || this.#peerFilters !== undefined) {
      throw new MalformedError('the handshake is out of order');
    }
    const nowMs = this.#clock.now();
    const { importFilter, exportFilter, table } = frame.value;
    checkFilters([importFilter, exportFilter]);
    if (table === undefined || checkTable(table).domain !== this.#peer.domain)
      throw new MalformedError('a mediator does not give its own filters');
    this.#peerTable = table;
    this.#peerFilters = { import: importFilter, export: exportFilter };
    this.#handshakeMs = nowMs - this.#spokeAtMs;
    this.#peerClock.sample(checkClock(frame.value.clockMs), nowMs);
    this.#events.ready(this, this.#peer, frame.value.members);
  }

  #handleHello(hello: LinkHello): void {
    if (hello.version !== WIRE_VERSION) {
      const speaker = isName(hello.domain) ? `The mediator of ${hello.domain}` : 'One mediator';
      const message = describeVersions(speaker, hello.version, `that of ${this.#own.domain}`);
      return this.close(new EsperantoError('failed_precondition', message));
    }
    if (!isMember(hello) || !isProcess(hello)) {
      throw new MalformedError('a hello does not name a mediator');
    }
    this.#peer = hello;
    this.#timer.cancel();
    this.#timer = this.#giveUpAfter(READY_WITHIN_MS);
    this.#events.hello(this, hello);
  }

  #giveUpAfter(delayMs: number): Timer {
    return this.#clock.after(delayMs, () =>
      this.close(new EsperantoError('unavailable', `The handshake had no answer for ${delayMs / 1000} s.`)),
    );
  }

  #end(cause: EsperantoError | undefined): void {
    if (this.#ended) return;
    this.#ended = true;
    this.#timer.cancel();
    if (this.#pipe === undefined) this.#events.ended(this, cause);
    else this.#pipe.ended(() => this.#events.ended(this, cause));
  }
}
