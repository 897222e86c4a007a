// Decides which call goes to which member. It sends nothing and keeps no time of its own.
import { crc32 } from 'node:zlib';
import { BoundedMap } from '../../../shared/base/collections.js';
import { MIB } from '../../../shared/base/limits.js';
import { LEVELS, URGENT } from '../../../shared/base/pipe.js';
import type { Member, Nearest } from './roster.js';

/** A level that waits gets a turn after it has been passed over this often, as it does on a device. */
const MOST_PASSED_OVER = 8;
/** A line moves by letting its calls finish, which is worth a pause only while they are this young. */
const LONGEST_PAUSE_MS = 1_000;
/** About 50,000 senders. */
const LAST_SEATS_BYTES = 8 * MIB;

/** What keeps the calls of a line at one member: their sender, the key that they were given, or nothing. */
export type Affinity = 'sender' | 'key' | 'none';

/** A call, as far as choosing its member goes. */
export interface Waiting<Call> {
  readonly line: Line<Call>;
  /** Rises in the order of admission. */
  readonly serial: number;
  /** It is suspected of killing its member, so nothing may run beside it. */
  readonly runsAlone: boolean;
  previous: Call | undefined;
  next: Call | undefined;
}

/** What one member has in hand. It outlasts the membership for as long as that is anything. */
export class Seat<Call> {
  readonly calls = new Set<Call>();
  urgentCount = 0;
  /** Of its calls that are not urgent, those that have not been sent. */
  unsentCount = 0;
  /** Its last call was over so soon that a commit before the next would slow it. It is given some ahead of their places. */
  isQuick = false;
  concurrency = 1;
  /** The lines that cannot go elsewhere until their calls here have finished. */
  lineCount = 0;
  /** Counts its engagements of which it is not yet known how far they got. New calls could overtake those. */
  doubts = 0;
  isAlone = false;
  /** A member that gives calls back gets none for a while, which grows until it finishes one. */
  rest = { untilMs: -Infinity, count: 0 };
  lastTurn = 0;
  /** When some of its calls were last given up. */
  lastLossMs = -Infinity;

  constructor(readonly member: Pick<Member, 'device' | 'id' | 'process'>) {}
}

/** Calls that start in order, at one member at a time. */
export class Line<Call> {
  first: Call | undefined;
  last: Call | undefined;
  callCount = 0;
  /** Set while it has calls out, unless it has no affinity. */
  seat: Seat<Call> | undefined;
  /** When each call that is out was assigned, oldest first. */
  readonly out = new Map<Call, number>();

  constructor(
    readonly key: string,
    readonly level: number,
    readonly affinity: Affinity,
  ) {}
}

export interface PoolOwner<Call> {
  nearest(): Nearest;
  readonly domain: string;
  mayGoTo(call: Call, domain: string): boolean;
  assign(call: Call, seat: Seat<Call>, member: Member): void;
}

interface Candidate<Call> {
  readonly member: Member;
  readonly seat: Seat<Call>;
}

/** The calls of a service, or the events of one of its subscriptions, and the members that share them. */
export class Pool<Call extends Waiting<Call>> {
  readonly #owner: PoolOwner<Call>;
  readonly #lines = new Map<string, Line<Call>>();
  /** By level: the lines that have calls waiting, whose turn it is first. */
  readonly #ready = LEVELS.map(() => new Set<Line<Call>>());
  readonly #seats = new Map<string, Seat<Call>>();
  /** By line. A sender stays with its member while that costs nothing. */
  readonly #lastSeats = new BoundedMap<string>(LAST_SEATS_BYTES);
  #candidates: { readonly of: Nearest; readonly all: readonly Candidate<Call>[] } | undefined;
  #turns = 0;
  #waitingCount = 0;

  constructor(owner: PoolOwner<Call>) {
    this.#owner = owner;
  }

  get waitingCount(): number {
    return this.#waitingCount;
  }

  /** How many calls a member has in hand. */
  loadOf(member: Member): number {
    const seat = this.#seats.get(keyOf(member));
    return seat === undefined ? 0 : seat.calls.size - seat.unsentCount;
  }

  /** For a new call, which keeps the line until it is `release`d. */
  lineFor(key: string, level: number, affinity: Affinity): Line<Call> {
    const line = this.#lines.get(key) ?? new Line<Call>(key, level, affinity);
    this.#lines.set(key, line);
    line.callCount++;
    return line;
  }

  seatOf(member: Seat<Call>['member']): Seat<Call> {
    const key = keyOf(member);
    const seat = this.#seats.get(key) ?? new Seat<Call>(member);
    this.#seats.set(key, seat);
    return seat;
  }

  /** `isBefore` says which of two calls is to start first. */
  enqueue(call: Call, isBefore: (a: Call, b: Call) => boolean): void {
    const { line } = call;
    // One that comes back belongs near the front, and a new one at the end.
    let previous = line.first !== undefined && isBefore(call, line.first) ? undefined : line.last;
    while (previous !== undefined && isBefore(call, previous)) previous = previous.previous;
    call.previous = previous;
    call.next = previous === undefined ? line.first : previous.next;
    if (previous === undefined) line.first = call;
    else previous.next = call;
    if (call.next === undefined) line.last = call;
    else call.next.previous = call;
    this.#ready[line.level]?.add(line);
    this.#waitingCount++;
  }

  dequeue(call: Call): void {
    const { line, previous, next } = call;
    if (previous === undefined) line.first = next;
    else previous.next = next;
    if (next === undefined) line.last = previous;
    else next.previous = previous;
    call.previous = call.next = undefined;
    this.#waitingCount--;
    if (line.first === undefined) this.#ready[line.level]?.delete(line);
  }

  occupy(seat: Seat<Call>, call: Call, nowMs: number): void {
    const { line } = call;
    seat.calls.add(call);
    seat.urgentCount += Number(line.level === URGENT);
    seat.isAlone ||= call.runsAlone;
    seat.lastTurn = ++this.#turns;
    line.out.set(call, nowMs);
    if (line.affinity === 'none' || line.seat !== undefined) return;
    line.seat = seat;
    seat.lineCount++;
    if (line.affinity === 'sender') this.#lastSeats.set(line.key, keyOf(seat.member));
  }

  vacate(seat: Seat<Call>, call: Call): void {
    const { line } = call;
    seat.calls.delete(call);
    seat.urgentCount -= Number(line.level === URGENT);
    seat.isAlone &&= seat.calls.size > 0;
    line.out.delete(call);
    if (line.out.size > 0 || line.seat === undefined) return;
    line.seat.lineCount--;
    line.seat = undefined;
  }

  release({ line }: Call): void {
    if (--line.callCount === 0) this.#lines.delete(line.key);
  }

  /** Assigns every call that can go now. Lines take turns, so a sender with a backlog holds up no other. */
  advance(nowMs: number): void {
    if (this.#waitingCount === 0) return;
    const nearest = this.#owner.nearest();
    const candidates = this.#candidatesOf(nearest);
    const awaited = new Set<Seat<Call>>();
    for (let isMoving = true; isMoving;) {
      const levels = this.#turns % (MOST_PASSED_OVER + 1) === MOST_PASSED_OVER ? LEVELS.toReversed() : LEVELS;
      isMoving = levels.some((level) => this.#assignOne(level, candidates, nearest.domain, awaited, nowMs));
    }
  }

  #candidatesOf(nearest: Nearest): readonly Candidate<Call>[] {
    if (this.#candidates?.of === nearest) return this.#candidates.all;
    const all = nearest.members.map((member) => ({ member, seat: this.seatOf(member) }));
    for (const { member, seat } of all) seat.concurrency = member.concurrency;
    const inUse = new Set(all.map(({ seat }) => seat));
    for (const [key, seat] of this.#seats) if (!inUse.has(seat) && seat.calls.size === 0) this.#seats.delete(key);
    this.#candidates = { of: nearest, all };
    return all;
  }

  /** `awaited` gathers the seats that are left to empty, for a call that runs alone. */
  #assignOne(
    level: number,
    all: readonly Candidate<Call>[],
    domain: string,
    awaited: Set<Seat<Call>>,
    nowMs: number,
  ): boolean {
    const ready = this.#ready[level];
    if (ready === undefined || ready.size === 0) return false;
    let free = all.filter((candidate) => hasRoom(candidate, level, nowMs) && !awaited.has(candidate.seat));
    for (const line of ready) {
      const call = line.first;
      if (free.length === 0) return false;
      if (call === undefined || !this.#owner.mayGoTo(call, domain)) continue;
      const chosen = this.#choose(line, all, free, domain, nowMs);
      if (chosen === undefined) continue;
      if (call.runsAlone && chosen.seat.calls.size > 0) {
        awaited.add(chosen.seat);
        free = free.filter((candidate) => candidate !== chosen);
        continue;
      }
      ready.delete(line);
      this.dequeue(call);
      if (line.first !== undefined) ready.add(line);
      this.occupy(chosen.seat, call, nowMs);
      this.#owner.assign(call, chosen.seat, chosen.member);
      return true;
    }
    return false;
  }

  #choose(
    line: Line<Call>,
    all: readonly Candidate<Call>[],
    free: readonly Candidate<Call>[],
    domain: string,
    nowMs: number,
  ): Candidate<Call> | undefined {
    if (line.seat !== undefined) {
      const own = free.find(({ seat }) => seat === line.seat);
      return own !== undefined && isWorthMoving(line, own.seat, free, nowMs) ? undefined : own;
    }
    const idlest = free.reduce((a, b) => ((shareOf(a) - shareOf(b) || a.seat.lastTurn - b.seat.lastTurn) <= 0 ? a : b));
    if (line.affinity === 'key') {
      // Other dispatchers may be using the members of another domain too, and agree only by keeping to this choice.
      const usual = all.reduce((a, b) => (weightOf(line, a) >= weightOf(line, b) ? a : b));
      if (domain !== this.#owner.domain) return free.includes(usual) ? usual : undefined;
      return free.includes(usual) && shareOf(usual) < 1 ? usual : idlest;
    }
    const lastKey = line.affinity === 'sender' ? this.#lastSeats.get(line.key) : undefined;
    const last = lastKey === undefined ? undefined : free.find(({ member }) => keyOf(member) === lastKey);
    return last !== undefined && shareOf(last) < 1 && shareOf(last) <= 2 * shareOf(idlest) ? last : idlest;
  }
}

function keyOf({ device, id }: Pick<Member, 'device' | 'id'>): string {
  return `${device} ${id}`;
}

/** Urgent calls have as many places again, as they do on a device. */
function hasRoom<Call>({ seat, member }: Candidate<Call>, level: number, nowMs: number): boolean {
  const taken = level === URGENT ? seat.urgentCount : seat.calls.size - seat.urgentCount;
  const ahead = seat.isQuick && level !== URGENT ? member.concurrency : 0;
  return taken < member.concurrency + ahead && seat.doubts === 0 && !seat.isAlone && seat.rest.untilMs <= nowMs;
}

function shareOf<Call>({ seat, member }: Candidate<Call>): number {
  return seat.calls.size / member.concurrency;
}

/** Rendezvous hashing: a member that joins or leaves moves only its own share of the keys. */
function weightOf<Call>({ key }: Line<Call>, { member }: Candidate<Call>): number {
  // A CRC is linear, so by itself it would rank members alike for many keys.
  return Math.imul(crc32(key) ^ crc32(keyOf(member)), 0x9e3779b1) >>> 0;
}

/** Senders that never pause would otherwise stay for good with whichever member came first. */
function isWorthMoving<Call>(
  { affinity, out }: Line<Call>,
  own: Seat<Call>,
  free: readonly Candidate<Call>[],
  nowMs: number,
): boolean {
  if (affinity !== 'sender' || !free.some(({ seat }) => own.lineCount > 2 * seat.lineCount + 1)) return false;
  const [oldestMs = -Infinity] = out.values();
  return nowMs - oldestMs < LONGEST_PAUSE_MS;
}
