import { Alarm, type Clock } from '../../shared/base/clock.js';
import { type Sink, UNCOPIED_BYTES } from '../../shared/protocol/hop.js';
import { AGE_UNKNOWN, encodeHeader, encodeTuple, NO_BYTES } from '../../shared/protocol/tuple.js';
import type { StoreClock } from '../../shared/protocol/store-clock.js';
import type { Context } from './context.js';
import type { CausalClock } from './causal-clock.js';
import type { Flow, Outgoing, Standstill } from './flow.js';
import type { Flows } from './flows.js';

const PAUSE_MS = { forPipe: 20, first: 50, longest: 2_000 } as const;
const CHECK_MS = 1_000;
const RESEND_MS = { first: 2_000, longest: 30_000, perTuple: 2, perKilobyte: 20 } as const;
/** An empty flow is kept this long, so that steady talk stays on one stream. */
const IDLE_FLOW_MS = 60_000;

/** Decides when the outbox's tuples go on the wire: within each flow's window, again on each connection, and on a timer. */
export class Sender {
  readonly #clock: Clock;
  readonly #time: StoreClock | undefined;
  readonly #causalClock: CausalClock;
  readonly #flows: Flows;
  readonly #paused = new Set<Flow>();
  readonly #resumeAlarm: Alarm;
  readonly #checkAlarm: Alarm;
  #sink: Sink<Outgoing> | undefined;
  #isCheckDue = false;

  constructor({ clock, state }: Context, flows: Flows, causalClock: CausalClock) {
    this.#causalClock = causalClock;
    this.#time = state?.journal.time;
    this.#clock = clock;
    this.#flows = flows;
    this.#resumeAlarm = new Alarm(clock, () => this.#resume());
    this.#checkAlarm = new Alarm(clock, () => this.#check());
  }

  /** Whatever the last mediator said, the next gets every tuple that is not consumed: the last may be cut off. */
  connect(sink: Sink<Outgoing> | undefined): void {
    for (const flow of this.#flows.all()) this.#recallFrom(flow, flow.head);
    this.#sink = sink;
    this.#paused.clear();
    for (const flow of this.#flows.all()) {
      flow.pausedUntilMs = flow.pauses = 0;
      flow.watched = undefined;
      this.#rewind(flow);
    }
  }

  #rewind(flow: Flow): void {
    flow.round++;
    flow.cursor = flow.head;
    this.pump(flow);
  }

  pump(flow: Flow): void {
    const sink = this.#sink;
    if (sink === undefined || flow.pausedUntilMs !== 0) return;
    for (let tuple = flow.cursor; tuple !== undefined && !flow.window.isFull; tuple = flow.cursor) {
      if (tuple.isUnsaved) return;
      if (flow.window.shouldYield(sink.queuedBytes)) return this.#awaitPipe(flow);
      flow.cursor = tuple.next;
      // Sending again what this mediator has taken would use up the room that the rest is waiting for.
      const isTaken = tuple.isEvicted || (tuple.isSafe && tuple.safeInRound === flow.round);
      if (tuple.number === 0 && !isTaken) this.transmit(tuple);
    }
  }

  /** Sends one tuple now, whatever the window says. */
  transmit(tuple: Outgoing): void {
    const { flow, route, expiresAtMs } = tuple;
    if (this.#sink === undefined) return;
    tuple.isStale = false;
    tuple.after = flow === this.#flows.signals ? [] : flow.predecessorsOf(tuple);
    // Its past is taken now: only since it was written may the counts of its forerunners have become known.
    if (route.isEvent) tuple.event = { ...tuple.event, past: this.#causalClock.past, resent: tuple.copies > 0 };
    const tail = tuple.body.length >= UNCOPIED_BYTES ? tuple.body : undefined;
    const bytes = tail === undefined ? encodeTuple(tuple) : encodeHeader(tuple);
    tuple.sentBytes = bytes.length + (tail?.length ?? 0);
    const channel = flow.window.enter(route, tuple.sentBytes);
    tuple.copies++;
    tuple.wasSent = true;
    tuple.number = this.#sink.send(tuple, {
      tuple: bytes,
      tail,
      expiresAtMs,
      restart: flow.isRestarting,
      mailbox: '',
      note: this.#time?.isAgeUnknown(expiresAtMs - tuple.leaseMs) === true ? AGE_UNKNOWN : NO_BYTES,
      channel,
    });
    flow.isRestarting = false;
    if (!this.#isCheckDue) this.#planCheck(CHECK_MS);
  }

  /** The tuple's transfer is over, or no longer of interest. */
  recall(tuple: Outgoing): void {
    if (tuple.number === 0) return;
    this.#sink?.forget(tuple.number);
    tuple.flow.window.leave(tuple.sentBytes);
    tuple.number = 0;
  }

  /** The mediator cannot take the tuple just now, nor the rest of its flow. */
  backOff(turnedDown: Outgoing): void {
    const { flow } = turnedDown;
    // The mediator turns down every event behind one that it turned down, so those go again. The ones before it must
    // not: their copies would use up the room again, and the same event would be turned down for ever.
    if (flow === this.#flows.events) this.#recallFrom(flow, turnedDown);
    flow.cursor = flow.head;
    if (flow.pausedUntilMs === 0) this.#pause(flow, Math.min(PAUSE_MS.first * 2 ** flow.pauses++, PAUSE_MS.longest));
  }

  close(): void {
    this.#sink = undefined;
    this.#resumeAlarm.cancel();
    this.#checkAlarm.cancel();
  }

  #recallFrom(flow: Flow, first: Outgoing | undefined): void {
    flow.isRestarting = true;
    for (let tuple = first; tuple !== undefined && flow.window.tuples > 0; tuple = tuple.next) this.recall(tuple);
  }

  /** The flow's next receipt ends the wait. The alarm is for when it has none to come. */
  #awaitPipe(flow: Flow): void {
    this.#paused.add(flow);
    this.#resumeAlarm.ringBy(this.#clock.now() + PAUSE_MS.forPipe);
  }

  #pause(flow: Flow, delayMs: number): void {
    flow.pausedUntilMs = this.#clock.now() + delayMs;
    this.#paused.add(flow);
    this.#resumeAlarm.ringBy(flow.pausedUntilMs);
  }

  #resume(): void {
    const nowMs = this.#clock.now();
    for (const flow of [...this.#paused]) {
      if (flow.pausedUntilMs > nowMs) this.#resumeAlarm.ringBy(flow.pausedUntilMs);
      else {
        this.#paused.delete(flow);
        flow.pausedUntilMs = 0;
        this.pump(flow);
      }
    }
  }

  #planCheck(delayMs: number): void {
    this.#isCheckDue = delayMs <= CHECK_MS;
    this.#checkAlarm.ringBy(this.#clock.now() + delayMs);
  }

  /** A flow that stands still is sent again: its mediator may have lost its disk, or a receipt its way. */
  #check(): void {
    const nowMs = this.#clock.now();
    let nextCheckMs = Infinity;
    this.#isCheckDue = false;
    for (const flow of this.#flows.all()) {
      const { head, lastSeq } = flow;
      if (
        flow.watched === undefined ||
        flow.watched.head !== head ||
        (head === undefined && flow.watched.lastSeq !== lastSeq)
      ) {
        flow.watched = { head, lastSeq, sinceMs: nowMs, resends: 0, waitMs: RESEND_MS.first };
      }
      const { watched } = flow;
      const stillMs = nowMs - watched.sinceMs;
      if (head === undefined && stillMs >= IDLE_FLOW_MS) this.#flows.retire(flow);
      else if (head === undefined) nextCheckMs = Math.min(nextCheckMs, IDLE_FLOW_MS);
      else if (this.#sink !== undefined) {
        nextCheckMs = CHECK_MS;
        if (stillMs >= watched.waitMs && flow.cursor === undefined) this.#resendIfDue(flow, watched, nowMs);
      }
    }
    if (nextCheckMs < Infinity) this.#planCheck(nextCheckMs);
  }

  #resendIfDue(flow: Flow, watched: Standstill, nowMs: number): void {
    // A large backlog waits in proportion, so that sending it again takes a small share of any link.
    let paceMs = 0;
    for (let tuple = flow.head; tuple !== undefined; tuple = tuple.next) {
      paceMs += RESEND_MS.perTuple + (RESEND_MS.perKilobyte * tuple.contentBytes) / 1024;
    }
    if (nowMs - watched.sinceMs < paceMs) watched.waitMs = paceMs;
    else {
      watched.sinceMs = nowMs;
      watched.waitMs = Math.min(RESEND_MS.first * 2 ** ++watched.resends, RESEND_MS.longest);
      this.#rewind(flow);
    }
  }
}
