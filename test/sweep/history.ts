import type { DeadCause } from '../../mediator/api-views.js';
import type { Ambush, CallPlan, DevicePlan, Fault, Schedule, SubscriptionPlan } from './schedule.js';

/** One process of a device or mediator. */
export interface Life {
  readonly host: string;
  /** Such as `ant@north#2`. */
  readonly name: string;
  readonly bornAtMs: number;
  /** When a device's process first connected, which put its subscriptions in force. */
  connectedAtMs?: number;
  /** When it last did. */
  welcomedAtMs?: number;
  /** Undefined while it runs. For a device that closes, when it began to. */
  diedAtMs?: number;
  /** The mediators that have welcomed a device's process, in order. */
  readonly domains: string[];
  /** The ids of the tuples that a mediator's process found in its store. */
  readonly stored: Set<string>;
  /** What it was told of event copies that it had missed. */
  readonly drops: { readonly atMs: number; readonly reason: string; readonly count: number }[];
  /** The events that it has published or received, and all that came before those. */
  readonly past: Set<Made>;
}

export type Outcome = { readonly atMs: number } & (
  | { readonly ok: true; readonly value: number | undefined }
  | { readonly ok: false; readonly code: string; readonly mayHaveRun: boolean }
);

export interface Start {
  /** Its place among all starts, and what the handler answers. */
  readonly serial: number;
  readonly life: Life;
  /** Which of the process's handlers: `peer`, `listener` or the label of a subscription. */
  readonly handler: string;
  /** Behind an agent: which process of the program. */
  readonly run: number;
  /** Behind an agent: when that sent the call. */
  readonly atMs: number;
  readonly id: string;
  readonly redelivered: boolean;
  readonly late: boolean;
  endedAtMs?: number;
  hasThrown?: boolean;
  /** The runs that follow in the same process count as this start. */
  timesGivenBack?: number;
  /** Set while it is given back. `nextSerial` is that of the first start since. */
  wait?: { readonly untilMs: number; readonly nextSerial: number } | undefined;
}

/** Something that a host saw of a call's tuple, or of its reply. */
export interface Step {
  readonly what: 'arrived' | 'heard refused' | 'heard started';
  readonly host: string;
  readonly peer: string | undefined;
  readonly isReply: boolean;
  readonly atMs: number;
}

/** A disk was emptied, or put back as it had been at some time. */
export interface Wipe {
  readonly host: string;
  readonly atMs: number;
  /** -Infinity if it was emptied. */
  readonly backToMs: number;
  /** The ids of the tuples that a mediator's store lost by it. */
  readonly stored: ReadonlySet<string>;
}

/** A call that was made, and all that came of it. */
export interface Made extends CallPlan {
  /** Its place among all calls made. */
  readonly serial: number;
  readonly life: Life;
  /** The events that happened before it. */
  readonly past: ReadonlySet<Made>;
  /** Made once the fleet had recovered. */
  readonly isEpilogue: boolean;
  /** Of its tuple. Empty if none was written. */
  id: string;
  readonly trail: Step[];
  /** How many tuples and calls its device had on its hands when it was made, and the mediator that had last welcomed it. */
  readonly outboxLoad: number;
  readonly domain: string | undefined;
  isCancelled: boolean;
  /** Its sender was told, after it had resolved, that it was refused. */
  isRefused: boolean;
  outcome?: Outcome;
  /** What later processes heard when they used its key. */
  readonly laterOutcomes: Outcome[];
  /** What `device.cancel` found, each as the failure that it stands for. */
  readonly recalls: Outcome[];
  /** Later processes that did not find its key. */
  readonly forgottenBy: Life[];
  readonly starts: Start[];
  /** Of a roll call. */
  readonly answers: { readonly from: string; readonly value: number | undefined }[];
  isComplete?: boolean;
  /** Of its dead letters, at the last look. */
  causesOfDeath: DeadCause[];
  /** The processes that said that it had killed too many before them. */
  readonly setAsideBy: Life[];
  /** The ids under which a retry of it has started. */
  readonly retries: string[];
}

export type Rule =
  | 'repeated'
  | 'unmarked rerun'
  | 'rerun after answer'
  | 'lost'
  | 'out of order'
  | 'late for no reason'
  | 'started after lease'
  | 'started after purge'
  | 'past deadline'
  | 'wrong mayHaveRun'
  | 'wrong result'
  | 'two takers'
  | 'wrong letter'
  | 'stalled locally'
  | 'stalled on a path'
  | 'over limit'
  | 'no recovery'
  | 'exception';

export interface Breach {
  readonly rule: Rule;
  readonly detail: string;
}

/** What the applications saw, and what was done to their hosts. */
export class History {
  readonly schedule: Schedule;
  readonly lives: Life[] = [];
  readonly calls = new Map<number, Made>();
  readonly byId = new Map<string, Made>();
  readonly wipes: Wipe[] = [];
  /** When every domain had confirmed the schedule's purge. */
  purgedAtMs = Infinity;
  /** Moments at which every device was connected, and every mediator reached every other. */
  readonly wellAtMs: number[] = [];
  /** Those that can be seen the moment that they happen. */
  readonly breaches: Breach[] = [];
  readonly story: string[] = [];
  readonly now: () => number;
  /** Those that have begun, ambushes included. */
  readonly faults: Fault[] = [];
  /** Those of them that a call's handler brought about. */
  readonly killings = new Set<Fault>();
  /** From then on every handler behaves. */
  isMended = false;
  starts = 0;
  /** Told of the moments of each call. */
  onMoment: ((made: Made, moment: Ambush['on']) => void) | undefined;

  constructor(schedule: Schedule, now: () => number) {
    this.schedule = schedule;
    this.now = now;
  }

  tell(who: string, what: string): void {
    this.story.push(`${this.now().toFixed(1).padStart(10)}  ${who.padEnd(12)} ${what}`);
  }

  breach(rule: Rule, detail: string): void {
    this.breaches.push({ rule, detail });
    this.tell('', `BREACH: ${detail}`);
  }

  born(host: string): Life {
    const name = `${host}#${this.livesOf(host).length + 1}`;
    const life: Life = { host, name, bornAtMs: this.now(), domains: [], stored: new Set(), drops: [], past: new Set() };
    this.lives.push(life);
    this.tell(name, 'starts up');
    return life;
  }

  livesOf(host: string): Life[] {
    return this.lives.filter((life) => life.host === host);
  }

  faultsOf(host: string, ...kinds: Fault['kind'][]): Fault[] {
    return this.schedule.faults.filter((fault) => fault.host === host && kinds.includes(fault.kind));
  }

  subscriptionsOf(id: string): readonly SubscriptionPlan[] {
    return this.schedule.devices.find((device) => device.id === id)?.subscriptions ?? [];
  }

  limitsOf(id: string): DevicePlan['limits'] {
    return this.schedule.devices.find((device) => device.id === id)?.limits ?? {};
  }

  /** Whether the handler is the same subscription in every process of its device. */
  outlivesProcess(id: string, handler: string): boolean {
    const subscription = this.subscriptionsOf(id).find(({ label }) => label === handler);
    return subscription?.isNamed ?? this.hasState(id);
  }

  hasProgram(id: string): boolean {
    return this.schedule.devices.some((device) => device.id === id && device.program !== undefined);
  }

  hasState(id: string): boolean {
    return this.schedule.devices.some((device) => device.id === id && device.hasState);
  }
}

const spellInfinity = (_: string, value: unknown): unknown => (value === Infinity ? 'Infinity' : value);

/** Shows the fields that are set. */
export function show(fields: object): string {
  return Object.entries(fields)
    .filter(([, value]) => value !== undefined && value !== '' && value !== false)
    .map(
      ([name, value]) =>
        `${name}=${typeof value === 'object' ? JSON.stringify(value, spellInfinity).replaceAll('"', '') : value}`,
    )
    .join(' ');
}

export function nameOf({ n, style, life, to }: Made): string {
  return `call ${n} (${style} from ${life.name}${to === '' ? '' : ` to ${to}`})`;
}
