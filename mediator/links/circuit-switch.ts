import { platform } from '#platform';
import { MalformedError } from '../../shared/base/bytes.js';
import type { Clock } from '../../shared/base/clock.js';
import { EsperantoError } from '../../shared/base/errors.js';
import { isName } from '../../shared/protocol/address.js';
import type { CircuitClock, CircuitEnd, CircuitList, CircuitOpen } from '../../shared/protocol/gen/federation_pb.js';
import type { FilterTable } from '../../shared/protocol/gen/pdu_pb.js';
import type { PathFilters } from '../contracts.js';
import { Break, numbersOf, stepsOf } from './breaks.js';
import { CIRCUIT_WINDOW_BYTES } from './circuit.js';
import { bytesOf, checkFilters, checkTable, filtersAlong } from './filter-table.js';
import { causeOf, checkClock, closeOf, isProcess } from './frames.js';
import { isMember, MOST_MEMBERS } from './mediator-addresses.js';
import { weightOf } from './parts.js';
import { PIECE_BYTES } from './pieces.js';
import type { CircuitData, Signal, Trunk, TrunkReader } from './trunk.js';

/** Enough for a link that has half of the largest federation on each side. */
const MOST_CIRCUITS_A_LINK = (MOST_MEMBERS / 2 + 1) ** 2;
/** Different texts, in one direction of one path. */
const MOST_FILTERS = 256;
/** Of the mediators on one path. With its filters, that stays within the size of a signal. */
const MOST_TABLE_BYTES = 2 * 1024 * 1024;
const LONGEST_SERIAL = 128;

/** What an `open` or an `accept` gathers on its way. */
type Gathered = Pick<CircuitOpen, 'outbound' | 'inbound' | 'tables'>;

/** What is at the end of a circuit that ends here. */
export interface Terminal {
  signal(signal: Signal): void;
  data(data: CircuitData): void;
  acknowledgement(rank: number, totalBytes: number): void;
  ended(cause: EsperantoError | undefined): void;
  /** Only for a circuit that is open. */
  paused?(cause: EsperantoError | undefined): void;
  resumed?(needsClocks: boolean): void;
}

type LegState =
  /** No `accept` has come this way yet. */
  | 'opening'
  | 'open'
  /** Its own link has failed. */
  | 'parted'
  /** It leads towards a link that has failed. */
  | 'paused'
  /** It leads away from one. */
  | 'stranded';

/** One link's stretch of a circuit. It goes on over another, or ends here. */
export interface Leg {
  state: LegState;
  /** These two change only while it is not open. */
  trunk: Trunk;
  number: number;
  /** On a leg that leads away from the opener: what this mediator asks of the circuit's events. */
  readonly filters?: PathFilters | undefined;
  onward?: Leg;
  terminal?: Terminal;
  /** The last clock reading sent on it. */
  clockMs?: number;
  /** By rank: what came in on it for `onward`, and how much of that the far end has acknowledged. */
  readonly receivedBytes: number[];
  readonly deliveredBytes: number[];
}

interface Port {
  readonly trunk: Trunk;
  readonly legs: Map<number, Leg>;
  nextNumber: number;
  /** That of the link before this one, or of this one once it has ended. */
  break: Break | undefined;
}

export interface CircuitSwitchOptions {
  readonly domain: string;
  readonly table: FilterTable;
  readonly clock: Clock;
  refuses(domain: string): EsperantoError | undefined;
  /** A circuit for us has come as far as this leg. */
  called(leg: Leg, open: CircuitOpen, opener: CircuitEnd): void;
}

/** Knows every circuit on our links, and passes on the signals and data of those that only cross this mediator. */
export class CircuitSwitch implements TrunkReader {
  readonly #options: CircuitSwitchOptions;
  readonly #ports = new Map<string, Port>();
  /** Of links that have ended, for the next link to the same domain to go on from. */
  readonly #formerPorts = new Map<string, Port>();

  constructor(options: CircuitSwitchOptions) {
    this.#options = options;
  }

  get trunks(): Trunk[] {
    return Array.from(this.#ports.values(), ({ trunk }) => trunk);
  }

  has(domain: string): boolean {
    return this.#ports.has(domain);
  }

  attach(trunk: Trunk): void {
    const { clock, domain: own } = this.#options;
    const { domain } = trunk.peer;
    const former = this.#formerPorts.get(domain);
    const isMended = former?.break?.mend(trunk, clock.now()) === true;
    if (!isMended) this.#closeParted(domain);
    this.#formerPorts.delete(domain);
    const { legs = new Map<number, Leg>(), nextNumber = own < domain ? 1 : 2 } = former ?? {};
    this.#ports.set(domain, { trunk, legs, nextNumber, break: former?.break });
    for (const leg of legs.values()) leg.trunk = trunk;
    if (legs.size === 0) return;
    const value = { steps: stepsOf([...legs.keys()].sort((a, b) => a - b)), needsClocks: former?.break?.spoilsClocks };
    trunk.signal(0, { case: 'parted', value });
  }

  /** The open circuits of a link that `mayHeal` are paused, and the rest closed. */
  detach(domain: string, { mayHeal }: { mayHeal: boolean }): void {
    const port = this.#ports.get(domain);
    if (port === undefined) return;
    this.#ports.delete(domain);
    this.#formerPorts.set(domain, port);
    port.trunk.close();
    if (!mayHeal) return this.#closeParted(domain);
    const legs = [...port.legs.values()];
    const isStillBroken = legs.some(({ state }) => state === 'parted');
    if (!isStillBroken) port.break = new Break(port.trunk, this.#options.clock.now());
    this.#pause(
      legs.filter(({ state }) => state !== 'parted'),
      'parted',
      this.#noLinkTo(domain),
    );
  }

  /** The domain will not link again. */
  forget(domain: string): void {
    this.#closeParted(domain);
    this.#formerPorts.delete(domain);
  }

  /** A new leg from here along the path, if there is a link to its next domain. */
  legAlong(path: readonly string[]): Leg | undefined {
    const { domain, table } = this.#options;
    const port = this.#ports.get(path[path.indexOf(domain) + 1] ?? '');
    if (port === undefined || port.legs.size >= MOST_CIRCUITS_A_LINK) return undefined;
    return addLeg(port, takeNumber(port), filtersAlong(table, path));
  }

  isOpen(leg: Leg): boolean {
    return this.#legsOf(leg.trunk)?.get(leg.number) === leg;
  }

  /** Ends a circuit in both directions. */
  close(leg: Leg, cause: EsperantoError | undefined): void {
    if (this.#hangUp(leg, cause)) this.#passEnd(leg, cause);
  }

  /** Sends a reading of our clock to the far end of every circuit that ends here. Returns whether there is any. */
  sendClock(clockMs: number): boolean {
    const legs = [...this.#ports.values()].flatMap(({ legs }) => [...legs.values()].filter((leg) => leg.terminal));
    forkClock(legs, { clockMs, rttMs: 0 });
    return legs.length > 0;
  }

  data(trunk: Trunk, circuit: number, data: CircuitData): void {
    const leg = this.#liveLeg(trunk, circuit);
    if (leg?.onward === undefined) return leg?.terminal?.data(data);
    const { rank, parts } = data;
    let receivedBytes = leg.receivedBytes[rank] ?? 0;
    for (const part of parts) {
      receivedBytes += weightOf(part);
      platform.passedThrough(part.bytes.length);
    }
    leg.receivedBytes[rank] = receivedBytes;
    if (receivedBytes - (leg.deliveredBytes[rank] ?? 0) <= CIRCUIT_WINDOW_BYTES + PIECE_BYTES) {
      leg.onward.trunk.data(leg.onward.number, data);
    } else this.close(leg, new EsperantoError('invalid_argument', 'A mediator sent more than a relay holds for it.'));
  }

  acknowledgement(trunk: Trunk, circuit: number, rank: number, totalBytes: number): void {
    const leg = this.#liveLeg(trunk, circuit);
    if (leg?.onward === undefined) return leg?.terminal?.acknowledgement(rank, totalBytes);
    leg.onward.deliveredBytes[rank] = totalBytes;
    leg.onward.trunk.acknowledge(leg.onward.number, rank, totalBytes);
  }

  signal(trunk: Trunk, circuit: number, signal: Signal): void {
    if (signal.case === 'open') return this.#handleOpen(trunk, circuit, signal.value);
    if (signal.case === 'clock') return this.#handleClock(trunk, signal.value);
    if (signal.case === 'pause') return this.#handlePause(trunk, signal.value);
    if (signal.case === 'parted' || signal.case === 'resume')
      return this.#handleReturn(trunk, signal.case, signal.value);
    const leg = this.#legsOf(trunk)?.get(circuit);
    if (leg === undefined || signal.case === undefined) return;
    if (signal.case === 'close') {
      this.#legsOf(trunk)?.delete(circuit);
      return this.#passEnd(leg, causeOf(signal.value));
    }
    if (!isLive(leg)) return;
    if (signal.case === 'accept') {
      leg.state = 'open';
      if (leg.onward !== undefined) leg.onward.state = 'open';
      witness(trunk, signal.value.acceptor);
      checkPathFilters(signal.value);
      // Our own filters must not depend on those beyond them repeating what they were told.
      addFilters(signal.value, trunk.passage);
      if (leg.filters !== undefined) addFilters(signal.value, leg.filters);
      if (leg.onward !== undefined) signal.value.tables.push(this.#options.table);
    }
    if (leg.onward === undefined) leg.terminal?.signal(signal);
    else leg.onward.trunk.signal(leg.onward.number, signal);
  }

  #handleOpen(trunk: Trunk, circuit: number, open: CircuitOpen): void {
    const { domain, table } = this.#options;
    const { path } = open;
    const port = this.#ports.get(trunk.peer.domain);
    if (port?.trunk !== trunk) return;
    const opener = witness(trunk, open.opener);
    const place = path.indexOf(domain);
    const isPath = path.length > 2 && path.length <= MOST_MEMBERS + 1 && new Set(path).size === path.length;
    if (!isPath || !path.every(isName) || path[0] !== opener.domain || path[place - 1] !== trunk.peer.domain) {
      throw new MalformedError('a circuit does not follow its path');
    }
    checkFree(port, circuit);
    checkPathFilters(open);
    addFilters(open, { outbound: trunk.passage.inbound, inbound: trunk.passage.outbound });
    addFilters(open, filtersAlong(table, path));

    const leg = addLeg(port, circuit);
    const refusal = this.#refusalOf(port, open);
    if (refusal !== undefined) return this.close(leg, refusal);
    const next = path[place + 1];
    if (next === undefined) return this.#options.called(leg, open, opener);
    const onward = this.legAlong(path);
    if (onward === undefined) return this.close(leg, this.#noLinkTo(next));
    [leg.onward, onward.onward] = [onward, leg];
    open.tables.push(table);
    onward.trunk.signal(onward.number, { case: 'open', value: open });
  }

  #refusalOf({ legs }: Port, { path, outbound, inbound, tables }: CircuitOpen): EsperantoError | undefined {
    if (legs.size > MOST_CIRCUITS_A_LINK) {
      return new EsperantoError('resource_exhausted', `A link relays for at most ${MOST_CIRCUITS_A_LINK} pairs.`);
    }
    if (Math.max(outbound.length, inbound.length) > MOST_FILTERS) {
      const limit = `A path has at most ${MOST_FILTERS} different filters each way. Join a nearer mediator.`;
      return new EsperantoError('resource_exhausted', limit);
    }
    if (tables.reduce((bytes, table) => bytes + bytesOf(table), 0) > MOST_TABLE_BYTES) {
      const limit = `The mediators on a path have at most ${MOST_TABLE_BYTES} bytes of filters. Join a nearer mediator.`;
      return new EsperantoError('resource_exhausted', limit);
    }
    for (const domain of path) {
      const refusal = domain === this.#options.domain ? undefined : this.#options.refuses(domain);
      if (refusal !== undefined) return refusal;
    }
    return undefined;
  }

  #handleClock(trunk: Trunk, reading: CircuitClock): void {
    checkClock(reading.clockMs);
    reading.rttMs = checkRoundTrip(reading.rttMs) + trunk.pipe.rttMs;
    const legs = [...new Set(reading.circuits)].flatMap((number) => this.#liveLeg(trunk, Number(number)) ?? []);
    for (const { terminal } of legs) terminal?.signal({ case: 'clock', value: reading });
    forkClock(
      legs.flatMap(({ onward }) => onward ?? []),
      reading,
    );
  }

  #handlePause(trunk: Trunk, list: CircuitList): void {
    const legs = numbersOf(list).flatMap((number) => this.#legsOf(trunk)?.get(number) ?? []);
    this.#pause(legs, 'paused', list.cause && causeOf(list.cause));
  }

  /** The legs lead towards a break. A circuit survives only one, and only if both its ends know each other. */
  #pause(legs: readonly Leg[], state: 'parted' | 'paused', cause: EsperantoError | undefined): void {
    const open = legs.filter((leg) => leg.state === 'open');
    for (const leg of legs) if (leg.state !== 'open') this.close(leg, cause);
    for (const leg of open) leg.state = state;
    for (const [trunk, onward] of byTrunk(open.flatMap((leg) => leg.onward ?? []))) {
      for (const leg of onward) leg.state = 'stranded';
      const value = { steps: stepsOf(onward.map(({ number }) => number)), cause: closeOf(cause) };
      trunk.signal(0, { case: 'pause', value });
    }
    for (const leg of open) if (this.isOpen(leg)) leg.terminal?.paused?.(cause);
  }

  /** The neighbour names circuits that can go on: those of our mended link, or of one further off. */
  #handleReturn(trunk: Trunk, kind: 'parted' | 'resume', list: CircuitList): void {
    const port = this.#ports.get(trunk.peer.domain);
    if (port?.trunk !== trunk) return;
    const returned: Leg[] = [];
    for (const [place, before] of numbersOf(list).entries()) {
      const number = kind === 'parted' ? before : checkFree(port, list.firstNumber + 2 * place);
      const leg = port.legs.get(before);
      if (leg?.state === (kind === 'parted' ? 'parted' : 'paused')) returned.push(reopen(port, leg, number));
      else if (leg === undefined) trunk.signal(number, { case: 'close', value: closeOf(this.#gaveUp()) });
      else throw new MalformedError('a circuit goes on that was not paused');
    }
    const needsClocks = list.needsClocks || (kind === 'parted' && port.break?.spoilsClocks === true);
    for (const [next, legs] of byTrunk(returned.flatMap((leg) => leg.onward ?? []))) {
      const onward = this.#ports.get(next.peer.domain);
      if (onward === undefined) continue;
      const value = { steps: stepsOf(legs.map(({ number }) => number)), firstNumber: onward.nextNumber, needsClocks };
      next.signal(0, { case: 'resume', value });
      for (const leg of legs) reopen(onward, leg, takeNumber(onward));
    }
    const own = returned.filter(({ terminal }) => terminal !== undefined);
    if (needsClocks) forkClock(own, { clockMs: this.#options.clock.now(), rttMs: 0 });
    for (const leg of own) if (this.isOpen(leg)) leg.terminal?.resumed?.(needsClocks);
  }

  #closeParted(domain: string): void {
    for (const leg of [...(this.#formerPorts.get(domain)?.legs.values() ?? [])])
      this.close(leg, this.#noLinkTo(domain));
  }

  #liveLeg(trunk: Trunk, circuit: number): Leg | undefined {
    const leg = this.#legsOf(trunk)?.get(circuit);
    return leg !== undefined && isLive(leg) ? leg : undefined;
  }

  #legsOf(trunk: Trunk): Map<number, Leg> | undefined {
    const port = this.#ports.get(trunk.peer.domain) ?? this.#formerPorts.get(trunk.peer.domain);
    return port?.trunk === trunk ? port.legs : undefined;
  }

  #hangUp({ trunk, number }: Leg, cause: EsperantoError | undefined): boolean {
    if (this.#legsOf(trunk)?.delete(number) !== true) return false;
    trunk.signal(number, { case: 'close', value: closeOf(cause) });
    return true;
  }

  #passEnd({ onward, terminal }: Leg, cause: EsperantoError | undefined): void {
    if (onward === undefined) terminal?.ended(cause);
    else this.#hangUp(onward, cause);
  }

  #noLinkTo(domain: string): EsperantoError {
    return new EsperantoError('unavailable', `The link from ${this.#options.domain} to ${domain} is down.`);
  }

  #gaveUp(): EsperantoError {
    return new EsperantoError('unavailable', `The mediator of ${this.#options.domain} has given the path up.`);
  }
}

function isLive({ state }: Leg): boolean {
  return state === 'open' || state === 'opening';
}

function takeNumber(port: Port): number {
  return (port.nextNumber += 2) - 2;
}

/** For a number that the neighbour gives out. */
function checkFree({ legs, nextNumber }: Port, number: number): number {
  const isTheirs = Number.isSafeInteger(number) && number > 0 && (number + nextNumber) % 2 === 1;
  if (!isTheirs || legs.has(number)) throw new MalformedError('a circuit has a number that is not free');
  return number;
}

function addLeg({ trunk, legs }: Port, number: number, filters?: PathFilters): Leg {
  const leg: Leg = { state: 'opening', trunk, number, filters, receivedBytes: [], deliveredBytes: [] };
  legs.set(number, leg);
  return leg;
}

function reopen({ legs }: Port, leg: Leg, number: number): Leg {
  legs.delete(leg.number);
  legs.set(number, leg);
  [leg.state, leg.number, leg.clockMs] = ['open', number, -Infinity];
  leg.receivedBytes.length = leg.deliveredBytes.length = 0;
  return leg;
}

/** Each in the order of their numbers. */
function byTrunk(legs: readonly Leg[]): Map<Trunk, Leg[]> {
  const groups = new Map<Trunk, Leg[]>();
  for (const leg of legs.toSorted((a, b) => a.number - b.number))
    if (groups.get(leg.trunk)?.push(leg) === undefined) groups.set(leg.trunk, [leg]);
  return groups;
}

function forkClock(legs: readonly Leg[], { clockMs, rttMs }: Pick<CircuitClock, 'clockMs' | 'rttMs'>): void {
  const isDue = (leg: Leg): boolean =>
    isLive(leg) && clockMs - (leg.clockMs ?? -Infinity) >= leg.trunk.pipe.keepaliveMs;
  for (const [trunk, due] of byTrunk(legs.filter(isDue))) {
    for (const leg of due) leg.clockMs = clockMs;
    trunk.signal(0, { case: 'clock', value: { circuits: due.map(({ number }) => BigInt(number)), clockMs, rttMs } });
  }
}

/** Checks what came over a link about a circuit's end, and adds what we know. An end never vouches for itself. */
function witness({ peer, pipe }: Trunk, end: CircuitEnd | undefined): CircuitEnd {
  if (end === undefined || !isProcess(end) || !isMember(end) || end.serial.length > LONGEST_SERIAL) {
    throw new MalformedError('a circuit does not name a mediator');
  }
  checkClock(end.clockMs);
  end.rttMs = checkRoundTrip(end.rttMs) + pipe.rttMs;
  if (end.domain === peer.domain) {
    end.serial = pipe.peer?.serial ?? '';
    end.expiresAtMs = pipe.peer?.expiresAtMs ?? 0;
  }
  if (Number.isNaN(new Date(end.expiresAtMs).getTime())) throw new MalformedError('an expiry is not a date');
  return end;
}

function checkRoundTrip(rttMs: number): number {
  if (checkClock(rttMs) < 0) throw new MalformedError('a round trip is negative');
  return rttMs;
}

function addFilters(path: Gathered, { outbound, inbound }: PathFilters): void {
  path.outbound = [...new Set([...path.outbound, ...outbound])];
  path.inbound = [...new Set([...path.inbound, ...inbound])];
}

function checkPathFilters({ outbound, inbound, tables }: Gathered): void {
  if (Math.max(outbound.length, inbound.length) > MOST_FILTERS) throw new MalformedError('a path has too many filters');
  checkFilters([...outbound, ...inbound]);
  for (const table of tables) checkTable(table);
}
