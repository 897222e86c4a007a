import { create, toBinary } from '@bufbuild/protobuf';
import { MalformedError } from '../../shared/base/bytes.js';
import type { Timer } from '../../shared/base/clock.js';
import { formatDuration } from '../../shared/base/duration.js';
import { EsperantoError } from '../../shared/base/errors.js';
import type { Identity } from '../../shared/base/identity.js';
import { DEFAULT_LEASE_MS, DEFAULT_TUPLE_LIMITS } from '../../shared/base/limits.js';
import {
  CONTROL_CHANNEL,
  describeVersions,
  firstChannelOf,
  NORMAL,
  type Pipe,
  WIRE_VERSION,
} from '../../shared/base/pipe.js';
import { isDeviceId, isMailboxName, isName } from '../../shared/protocol/address.js';
import { MOST_KEYS } from '../../shared/protocol/event-header.js';
import {
  type Greeting,
  GreetingSchema,
  type Inquiry,
  Kind,
  Outcome,
  type PeerQuestion,
  type Quench,
  QuenchSchema,
  type Register,
  type Report,
  type Subscription,
  Withdrawal,
} from '../../shared/protocol/gen/pdu_pb.js';
import {
  type Arrival,
  type Cargo,
  type ControlInit,
  type ControlPdu,
  FAREWELL_CHANNELS,
  Hop,
  type HopOwner,
  MALFORMED,
  type Remark,
  type Tap,
} from '../../shared/protocol/hop.js';
import type { KeptBodies } from '../../shared/protocol/kept-bodies.js';
import { areLabels } from '../../shared/protocol/labels.js';
import type { Route, Tuple } from '../../shared/protocol/tuple.js';
import type { Meter, PathWatcher, PathWatches, PeerFinder, Recaller } from '../contracts.js';
import type { Needs } from '../store/journal.js';
import type { Entry } from '../queues/lane.js';
import type { TupleManager } from '../queues/tuple-manager.js';
import type { Announcer } from '../routing/announcer.js';
import type { DeviceManager } from '../routing/device-manager.js';
import type { Directory } from '../routing/directory.js';
import { answerInquiry, type InquiryParts } from '../routing/inquiries.js';
import type { Neighbours } from '../routing/neighbours.js';
import type { ConnectedDevice } from '../routing/routes.js';
import type { Watchers } from '../routing/watchers.js';
import type { EventService } from '../services/events/event-service.js';
import type { Judgement } from '../services/matching/judgement.js';
import type { Services } from '../services/replicas/services.js';
import type { AccessControl, GuardedConnection } from './access-control.js';
import { type ArrivalQueue, Flow, type FlowOwner } from './arrival-queue.js';
import type { DeviceAdmission } from './device-admission.js';
import { takeReport } from './device-reports.js';
import { HeldEvents, type HoldingRoom } from './held-events.js';
import type { Pace } from './pacing.js';
import { type Action, Permit } from './permit.js';
import { SessionRegistrations } from './session-registrations.js';
import { withTrueRoles } from './true-roles.js';

type Context = Needs<'domain' | 'clock' | 'log' | 'limits' | 'counts' | 'observer' | 'journal' | 'deadLetters'>;

const GREETING_WAIT_MS = 60_000;
const PROCESS = /^[\w-]{1,32}$/;
/** Leaves room to count on from any generation that a device may claim. */
const HIGHEST_COUNT = 2 ** 52;
/** Room for a tuple's header, however many predecessors it names. */
const HEADER_BYTES = 1024 * 1024;
/** Its id, attribute names and keys. */
const QUENCH_BYTES = 64 * 1024;

const NO_GREETING = create(GreetingSchema);

interface SessionParts {
  readonly announcer: Pick<Announcer, 'confirm' | 'flushFor' | 'gatheredDevices'>;
  readonly access: AccessControl;
  readonly admission: Pick<DeviceAdmission, 'greet' | 'stuck' | 'leave'>;
  readonly arrivals: ArrivalQueue;
  readonly devices: Pick<DeviceManager, 'changeSubscriptions' | 'noteServed' | 'leave'>;
  readonly directory: Pick<Directory, 'subscriptionsOf'>;
  readonly events: Pick<EventService, 'publish' | 'quenchers'>;
  readonly holdingRoom: HoldingRoom;
  readonly neighbours: Pick<Neighbours, 'ask'>;
  readonly peers: PeerFinder;
  readonly recalls: Recaller;
  readonly qos: PathWatches;
  readonly routes: InquiryParts['routes'];
  readonly services: Pick<Services, 'advise' | 'leave'>;
  readonly tuples: TupleManager;
  readonly watchers: Watchers;
  readonly bodies: KeptBodies;
  readonly tap: Tap | undefined;
}

type SessionState =
  /** The device has yet to say who it is. `#greet` leads to 'waiting'. */
  | 'greeting'
  /** It is being admitted or redirected, or another process holds its id. `welcome` leads to 'welcomed'. */
  | 'waiting'
  /** Tuples flow both ways. `detach` leads back to 'waiting'. */
  | 'welcomed'
  /** Where `#closed` leads, from any state and for good. */
  | 'closed';

/** One connection of one device, for as long as its pipe lasts: turns its PDUs into operations on the mediator. */
export class DeviceSession implements ConnectedDevice, GuardedConnection, PathWatcher {
  readonly pipe: Pipe;
  readonly identity: Identity | undefined;
  readonly busyLanes = new Set<string>();
  /** These three are set by the greeting, before routing is told of the session. */
  greeting = NO_GREETING;
  meter: Meter | undefined;
  offeredAtMs: number | undefined;
  readonly #context: Context;
  readonly #parts: SessionParts;
  /** As a route has them. */
  readonly #roles: string;
  readonly #hop: Hop<Entry>;
  readonly #greetingTimer: Timer;
  readonly #registrations: SessionRegistrations;
  /** While the device may not publish they are suspended, like its subscriptions. */
  readonly #quenches = new Map<string, Quench>();
  /** One for each question that the device has yet to answer, in order. */
  readonly #onHeard: (() => void)[] = [];
  /** Each is made when first needed. These three are by level. */
  readonly #heldEvents: HeldEvents[] = [];
  readonly #writes: Flow<Arrival>[] = [];
  readonly #replies: Flow<Arrival>[] = [];
  #requests: Flow<ControlPdu> | undefined;
  #state: SessionState = 'greeting';
  /** Undefined without a policy, when members may do everything. */
  #permit: Permit | undefined;
  #isWatching = false;
  #farewells = 0;

  constructor(context: Context, parts: SessionParts, pipe: Pipe) {
    this.pipe = pipe;
    this.identity = pipe.peer;
    this.#roles = pipe.peer?.roles.join() ?? '';
    this.#context = context;
    this.#parts = parts;
    this.#registrations = new SessionRegistrations(context, () =>
      parts.directory.subscriptionsOf(this.greeting.device),
    );
    const owner: HopOwner<Entry> = {
      arrived: (arrival) => this.#arrived(arrival),
      receipt: (entry, outcome, remark) => this.#receipt(entry, outcome, remark),
      control: (pdu, bytes) => this.#requested(pdu, bytes),
      closed: (cause) => this.#closed(cause),
    };
    this.#hop = new Hop<Entry>(pipe, context.clock, owner, {
      tupleBytes: context.limits.tupleBytes,
      refusesOversized: true,
      keeping: { bodies: parts.bodies, peer: () => this.greeting.device || undefined },
      tap: parts.tap?.hop(() => this.greeting.device || undefined),
    });
    this.#greetingTimer = context.clock.after(GREETING_WAIT_MS, () =>
      this.close(new EsperantoError('deadline_exceeded', 'The device did not greet the mediator in time.')),
    );
    parts.access.enter(this);
  }

  get isWelcome(): boolean {
    return this.#state === 'welcomed';
  }

  get lanes(): ReadonlySet<string> {
    return this.#registrations.lanes;
  }

  get subscriptions(): ReadonlyMap<string, Subscription> {
    return this.#registrations.granted;
  }

  get isOpen(): boolean {
    return this.#hop.isOpen;
  }

  get keepaliveMs(): number {
    return this.#hop.keepaliveMs;
  }

  get rttMs(): number {
    return this.#hop.rttMs;
  }

  unsentBytes(level: number): number {
    return this.#hop.unsentBytes(level);
  }

  send(entry: Entry, cargo: Cargo): number {
    if (entry.route.kind !== Kind.REPLY) this.offeredAtMs = this.#context.clock.now();
    return this.#hop.send(entry, cargo);
  }

  forget(number: number): void {
    this.#hop.forget(number);
  }

  control(pdu: ControlInit, channel?: number): void {
    this.#hop.control(pdu, channel);
  }

  toPeerTime(localMs: number): number {
    return this.#hop.toPeerTime(localMs);
  }

  close(cause?: EsperantoError): void {
    this.#hop.close(cause);
  }

  whenHeard(callback: () => void): void {
    this.#onHeard.push(callback);
    this.control({ case: 'ask', value: {} });
  }

  readonly denialOf = ({ route }: Tuple): Remark | undefined => this.#permit?.toReceive(route);

  denialToWatch(): Remark | undefined {
    return this.#permit?.to('watch');
  }

  tellRevocations(signed: Uint8Array[]): void {
    this.control({ case: 'revocations', value: { signed } });
  }

  policyChanged(): void {
    if (this.#state === 'greeting') return;
    const { policy } = this.#parts.access;
    const who = this.identity ?? { name: this.greeting.device, roles: [] };
    this.#setPermit(policy && new Permit(this.#context, policy, who));
  }

  welcome(): void {
    if (this.#state === 'waiting') this.#state = 'welcomed';
    this.#listPeers();
  }

  detach(): void {
    if (this.#state === 'welcomed') this.#state = 'waiting';
  }

  #greet(greeting: Greeting): void {
    const { version, device, process, generation, attachment } = greeting;
    if (version !== WIRE_VERSION)
      return this.close(
        new EsperantoError('failed_precondition', describeVersions('The device', version, 'the mediator')),
      );
    const isCount = (value: number): boolean => Number.isInteger(value) && value >= 0 && value < HIGHEST_COUNT;
    if (!isDeviceId(device) || !PROCESS.test(process) || !isCount(generation) || !isCount(attachment)) {
      throw new MalformedError('the greeting does not say who the device is');
    }
    if (!areLabels(greeting.labels)) throw new MalformedError('the labels of the greeting are out of bounds');
    if (this.identity !== undefined && this.identity.name !== device) {
      this.#context.log.warn({ device: this.identity.name, claimed: device }, "A device greeted in another's name.");
      const message = `The credentials name ${this.identity.name}, not ${device}. Leave out the id, or use that device's own credentials.`;
      return this.close(new EsperantoError('unauthenticated', message));
    }
    this.#greetingTimer.cancel();
    this.greeting = { ...greeting, lanes: [], served: [], subscriptions: [] };
    // A browser cannot check a pattern, and one that it took while offline must not keep it out.
    const refusal =
      this.#registrations.add(greeting.lanes, greeting.subscriptions, (mistake) =>
        this.#deny(mistake, { watch: false }),
      ) ?? this.#registrations.serve(greeting.served);
    if (refusal !== undefined) return this.close(refusal);
    this.#state = 'waiting';
    this.meter = this.#context.observer.meterFor(device);
    if (generation > 0) this.offeredAtMs = this.#context.clock.now();
    this.policyChanged();
    this.#parts.admission.greet(this);
  }

  #closed(cause: EsperantoError | undefined): void {
    const { access, admission, devices, events, watchers } = this.#parts;
    const hadGreeted = this.#state !== 'greeting';
    this.#state = 'closed';
    this.#greetingTimer.cancel();
    for (const flow of [...this.#writes, ...this.#replies, this.#requests]) flow?.clear();
    for (const held of this.#heldEvents) held?.close();
    access.leave(this);
    if (cause?.code === MALFORMED) {
      const device = hadGreeted ? this.greeting.device : undefined;
      this.#context.counts.malformedPdus++;
      this.#context.log.warn({ device, cause: cause.message }, 'A connection broke the protocol.');
    }
    if (!hadGreeted) return;
    admission.leave(this);
    watchers.delete(this);
    this.#parts.qos.leave(this);
    this.#parts.services.leave(this);
    events.quenchers.delete(this);
    devices.leave(this, { ended: false });
  }

  #arrived(arrival: Arrival): void {
    const { route, bytes } = arrival.tuple;
    // Tuples follow the greeting without waiting for an answer, and on another channel they can overtake it.
    if (this.#state === 'greeting') return this.#take(arrival, { canTake: false });
    const flows = route.kind === Kind.REPLY ? this.#replies : this.#writes;
    (flows[route.level] ??= this.#flowFor(route)).offer(arrival, bytes.length, arrival.expiresAtMs);
  }

  #flowFor({ kind, level }: Route): Flow<Arrival> {
    const owner = {
      take: (arrival: Arrival) => this.#take(arrival, { canTake: this.isWelcome }),
      close: (cause: EsperantoError) => this.close(cause),
      shed: (arrival: Arrival) => this.#take(arrival, { canTake: false }),
      expire: (arrival: Arrival) => this.#expire(arrival),
      // The device may have subscribed for the answer to the tuple.
      behind: () => this.#requests,
    };
    if (kind === Kind.REPLY) return new Flow(this.#parts.arrivals, owner, level, 'begun');
    const tell = (pace: Pace): void => this.control({ case: 'pace', value: { ...pace, level } });
    const sender = { name: this.greeting.device, rttMs: () => this.rttMs, tell };
    return new Flow(this.#parts.arrivals, { ...owner, sender }, level, 'work');
  }

  /** Nobody has been told that it is safe, so its sender's own clock says all. An event is still owed its counts. */
  #expire(arrival: Arrival): void {
    if (arrival.tuple.route.isEvent) return this.#take(arrival, { canTake: this.isWelcome });
    this.#parts.arrivals.expire(arrival);
  }

  #take(arrival: Arrival, { canTake }: { canTake: boolean }): void {
    const { isEvent, level } = arrival.tuple.route;
    // Other domains too must hear of the device's subscriptions before its tuple.
    if (this.#parts.announcer.gatheredDevices.size > 0) this.#parts.announcer.flushFor(this.greeting.device);
    if (isEvent) {
      const held = (this.#heldEvents[level] ??= this.#holdEvents());
      return canTake ? held.offer(arrival) : held.turnDown(arrival);
    }
    const vouched = canTake ? this.#vouchFor(arrival) : void arrival.answer(Outcome.BUSY);
    if (vouched === undefined) return;
    this.#context.counts.written++;
    this.meter?.produced(vouched);
    this.#parts.tuples.write(vouched);
  }

  #holdEvents(): HeldEvents {
    return new HeldEvents(this.#parts.holdingRoom, {
      canTake: (level) => this.isWelcome && !this.#parts.tuples.isBusy(level),
      take: (event, judgement) => this.#publish(event, judgement),
      close: (cause) => this.close(cause),
    });
  }

  #publish(arrival: Arrival, judgement: Judgement): boolean {
    const vouched = this.#vouchFor(arrival);
    if (vouched === undefined) return true;
    const hadRoom = this.#parts.events.publish(vouched, this, judgement);
    if (!judgement.isOpen) this.#context.counts.written++;
    return hadRoom;
  }

  /** Changes of subscriptions are work, and wait their turn. Other PDUs wait only so as not to pass them. */
  #requested(pdu: ControlPdu, bytes: number): void {
    const isWork = pdu.case === 'register' && pdu.value.subscribe.length + pdu.value.unsubscribe.length > 0;
    if (!isWork && (this.#requests?.size ?? 0) === 0) return this.#heard(pdu);
    const owner: FlowOwner<ControlPdu> = { take: (one) => this.#heard(one), close: (cause) => this.close(cause) };
    // A device does not send these again, so they are done at once when there is no room for them.
    (this.#requests ??= new Flow(this.#parts.arrivals, owner, NORMAL, 'work')).offer(pdu, bytes);
  }

  #receipt(entry: Entry, outcome: Outcome, remark: Remark | undefined): void {
    // Only a mediator's word counts for "stored".
    if (outcome === Outcome.STORED) throw new MalformedError('a device claims to have stored a tuple');
    if (outcome === Outcome.CONSUMED) this.meter?.consumed(entry);
    // A withdrawal is consumed too, and so is a call that a newer one replaced, which the remark says.
    const hasRun = outcome === Outcome.CONSUMED && remark === undefined && entry.withdrawal === Withdrawal.UNSPECIFIED;
    if (hasRun && entry.route.isOrdered)
      this.#parts.tuples.finishedCalls.add(entry.route, entry.seq, this.#context.clock.wall());
    entry.lane.receipt(entry, outcome, remark);
  }

  #heard(pdu: ControlPdu): void {
    const { admission, devices, tuples } = this.#parts;
    if (this.#state === 'greeting') {
      if (pdu.case !== 'greeting') throw new MalformedError('the device did not begin with a greeting');
      this.#greet(pdu.value);
    } else if (pdu.case === 'register') this.#register(pdu.value);
    else if (pdu.case === 'told') this.#onHeard.shift()?.();
    else if (pdu.case === 'qosWatch') this.#parts.qos.watch(this, pdu.value);
    else if (pdu.case === 'inquiry') this.#inquire(pdu.value);
    else if (pdu.case === 'peerQuestion') this.#findPeers(pdu.value);
    else if (pdu.case === 'report') this.#report(pdu.value);
    else if (pdu.case === 'recallQuestion')
      this.#parts.recalls.ask(this, { ...pdu.value, sender: this.greeting.device });
    else if (pdu.case === 'recallAnswer')
      this.#parts.recalls.passOn({ ...pdu.value, mailbox: this.greeting.device, isFinal: true }, { mayForward: true });
    else if (pdu.case === 'stuck') admission.stuck(this);
    else if (pdu.case === 'dropped') tuples.find(this.greeting.device)?.dropped.heard(pdu.value.count, this);
    else if (pdu.case === 'farewell' && ++this.#farewells === FAREWELL_CHANNELS.length) {
      for (const flow of [...this.#replies, ...this.#writes]) flow?.takeAll();
      devices.leave(this, { ended: true });
      this.close();
    }
  }

  #report(report: Report): void {
    const { request } = report;
    takeReport(this.#context, this.#parts.tuples, this.greeting.device, report, () =>
      this.control({ case: 'reported', value: { request } }),
    );
  }

  #inquire(inquiry: Inquiry): void {
    if (!isMailboxName(inquiry.mailbox)) throw new MalformedError('an inquiry is for no mailbox');
    const own = { ...inquiry, sender: this.greeting.device };
    answerInquiry(this.#parts, this.#context.clock, own, { asker: this, mayForward: true });
  }

  /** A device learns only of peers at which it may call something. */
  #findPeers(question: PeerQuestion): void {
    const { request, interface: name } = question;
    const methods = question.methods.length > 0 ? question.methods : [`${name}.*`];
    const allowed = methods.filter((method) => this.#permit?.allows('call', method) ?? true);
    const denial = allowed.length === 0 ? this.#permit?.to('call', methods[0]) : undefined;
    if (denial !== undefined) {
      const failure = { code: denial.code, message: denial.message };
      return this.control({ case: 'peerAnswer', value: { request, failure } });
    }
    const callable = [...new Set(allowed.map((method) => method.slice(0, method.lastIndexOf('.'))))];
    this.#parts.peers.find(this, { ...question, methods: [], callable });
  }

  /** Only the process that holds the id speaks for the device, and a greeting may claim what the policy denies. */
  #listPeers(): void {
    if (!this.isWelcome) return;
    const allows = (action: Action, subject = ''): boolean => this.#permit?.allows(action, subject) ?? true;
    const permitted = [...this.#registrations.served.values()]
      .filter(({ interfaces }) => allows('serve', interfaces[0]))
      .map((peer) => (peer.service === '' || allows('services', peer.service) ? peer : { ...peer, service: '' }));
    this.#parts.peers.served.replace(this.greeting.device, permitted);
    this.#parts.devices.noteServed(this, permitted);
  }

  #setPermit(permit: Permit | undefined): void {
    this.#permit = permit;
    this.#listPeers();
    const change = this.#registrations.review(permit, (denial) => this.#deny(denial, { watch: false }));
    if (change.subscribe.length + change.unsubscribe.length > 0) this.#parts.devices.changeSubscriptions(this, change);
    if (this.#isWatching) this.#setWatching(true);
    this.#parts.qos.policyChanged(this);
    const { quenchers } = this.#parts.events;
    const denial = this.#quenches.size > 0 ? permit?.to('publish') : undefined;
    const areInForce = quenchers.countOf(this) > 0;
    if (denial === undefined && !areInForce) for (const quench of this.#quenches.values()) quenchers.add(this, quench);
    if (denial === undefined || !areInForce) return;
    quenchers.delete(this);
    this.#deny(denial, { watch: false });
  }

  /** Undefined if the tuple is refused. */
  #vouchFor(arrival: Arrival): Arrival | undefined {
    const { route } = arrival.tuple;
    const { tuples } = this.#parts;
    if (route.from !== this.greeting.device) throw new MalformedError('a tuple names another device as its sender');
    if (route.isUnbound) throw new MalformedError('a call to a service names no dispatcher');
    const refusal = this.#refusalOf(arrival);
    if (refusal !== undefined) {
      const remark = { code: refusal.code, message: refusal.message, atEntry: true };
      this.#context.counts.written++;
      return void tuples.refuse(arrival.tuple, arrival, remark, Outcome.REFUSED);
    }
    return route.roles === this.#roles || route.kind === Kind.REPLY ? arrival : withTrueRoles(arrival, this.#roles);
  }

  #register(pdu: Register): void {
    const { request, open, close, subscribe, unsubscribe, detach, catchUp, served, unserved } = pdu;
    const { watch, quench, unquench, busy, notBusy } = pdu;
    const { devices, events, neighbours, tuples } = this.#parts;
    const answer = (parts: number, channel: number, refusal?: Remark): void => {
      const failure = refusal && { code: refusal.code, message: refusal.message };
      if (request !== 0) this.control({ case: 'registered', value: { request, parts, failure } }, channel);
    };
    if (!pdu.services.every(isName)) throw new MalformedError('a service has no valid name');
    for (const service of pdu.services) this.#parts.services.advise(this, service);
    const leavesService = unsubscribe.some((id) => this.subscriptions.get(id)?.member !== undefined);
    this.#registrations.remove(close, [...unsubscribe, ...detach]);
    let refusal = served && this.#permit?.to('serve', served.interfaces[0]);
    for (const subscription of subscribe) refusal ??= this.#permit?.toSubscribe(subscription);
    this.#registrations.served.delete(unserved);
    refusal ??= this.#registrations.add(open, subscribe) ?? this.#registrations.serve(served ? [served] : []);
    for (const name of this.isWelcome ? [...close, unserved, served?.name ?? ''] : [])
      this.#parts.peers.served.set(this.greeting.device, name, this.#registrations.served.get(name));
    if (served !== undefined && refusal === undefined && this.isWelcome) devices.noteServed(this, [served]);
    for (const lane of [...close, ...notBusy]) this.busyLanes.delete(lane);
    for (const lane of busy) if (this.lanes.has(lane)) this.busyLanes.add(lane);
    if (watch !== undefined) this.#setWatching(watch);
    if (this.#quenches.delete(unquench)) events.quenchers.delete(this, [unquench]);
    if (quench !== undefined) refusal ??= this.#addQuench(quench);

    const granted = refusal === undefined ? subscribe.flatMap(({ id }) => this.subscriptions.get(id) ?? []) : [];
    const change = { whole: false, subscribe: granted, unsubscribe };
    if (granted.length + unsubscribe.length + detach.length > 0) devices.changeSubscriptions(this, change);
    const mailbox = this.isWelcome ? tuples.find(this.greeting.device) : undefined;
    mailbox?.reroute();
    const opened = open.flatMap((lane) => mailbox?.lanesOf(lane) ?? []);
    if (!catchUp) for (const lane of opened) lane.startOver();

    if (change.subscribe.length > 0) {
      this.#parts.announcer.confirm(() => this.#context.journal.afterAttempt(() => answer(1, 0)));
    } else if (leavesService) neighbours.ask({ impatient: true }, () => answer(1, 0));
    else if (catchUp && opened.length > 0 && refusal === undefined) {
      let undrained = opened.length;
      const answerBehindTuples = (): void => {
        if (--undrained > 0) return;
        const used = opened.flatMap(({ level, window }) => [firstChannelOf(level), window.channel]);
        const channels = new Set([CONTROL_CHANNEL, ...used]);
        for (const channel of channels) answer(channels.size, channel);
      };
      for (const lane of opened) lane.whenDrained(answerBehindTuples, { orBlocked: true, orMoved: true });
    } else events.quenchers.whenTold(this, quench?.id ?? '', () => answer(1, 0, refusal));
  }

  /** Only a device that may publish learns what subscribers want. */
  #addQuench(quench: Quench): EsperantoError | undefined {
    const { domain, limits } = this.#context;
    const { quenchers } = this.#parts.events;
    if ((quench.keys?.keys.length ?? 0) > MOST_KEYS) throw new MalformedError('a quench has too many keys');
    if (toBinary(QuenchSchema, quench).length > QUENCH_BYTES) {
      const message = `A quench may have ${QUENCH_BYTES} bytes of names and keys. Give fewer, or shorter ones.`;
      return new EsperantoError('resource_exhausted', message);
    }
    if (this.#quenches.size >= limits.quenches) {
      const remedy = 'Close some, or raise its limits.quenches.';
      return new EsperantoError(
        'resource_exhausted',
        `The mediator of ${domain} allows a device ${limits.quenches} quenches. ${remedy}`,
      );
    }
    const denial = this.#permit?.to('publish');
    this.#quenches.set(quench.id, quench);
    if (denial === undefined) quenchers.add(this, quench);
    return denial;
  }

  #setWatching(wanted: boolean): void {
    const denial = wanted ? this.denialToWatch() : undefined;
    if (denial !== undefined) this.#deny(denial, { watch: true });
    this.#isWatching = wanted && denial === undefined;
    if (this.#isWatching) this.#parts.watchers.add(this);
    else this.#parts.watchers.delete(this);
  }

  #deny({ code, message }: Remark, { watch }: { watch: boolean }): void {
    this.control({ case: 'denied', value: { failure: { code, message }, watch } });
  }

  #refusalOf({ tuple, expandedBytes: bodyBytes = tuple.bodyLength }: Arrival): Remark | undefined {
    const { limits, domain } = this.#context;
    const denial = this.#permit?.toSend(tuple.route);
    if (denial !== undefined) return denial;
    if (bodyBytes > limits.tupleBytes || tuple.bytes.length > limits.tupleBytes + HEADER_BYTES) {
      const message = `The tuple has ${bodyBytes} bytes, but the mediator of ${domain} takes ${limits.tupleBytes}. Send less, or raise its limits.tupleBytes.`;
      return { code: 'resource_exhausted', message };
    }
    if (tuple.leaseMs <= limits.leaseMs || (tuple.defaultLease && tuple.leaseMs <= DEFAULT_LEASE_MS)) return undefined;
    // These have the lease of a call that another mediator may have accepted.
    const isSequel = tuple.route.kind === Kind.REPLY || tuple.isWithdrawn;
    if (isSequel && tuple.leaseMs <= DEFAULT_TUPLE_LIMITS.leaseMs) return undefined;
    const message = `The lease is ${formatDuration(tuple.leaseMs)}, but the mediator of ${domain} allows ${formatDuration(limits.leaseMs)}. Shorten it, or raise its limits.leaseMs.`;
    return { code: 'resource_exhausted', message };
  }
}
