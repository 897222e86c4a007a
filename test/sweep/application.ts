import type { CallOptions, WriteOptions } from '../../device/api/call-options.js';
import type { Device } from '../../device/api/device.js';
import type { RollCall } from '../../device/api/roll-call.js';
import type { Call } from '../../device/core/handlers.js';
import { EsperantoError } from '../../shared/base/errors.js';
import { offeringTo } from '../../tools/agent/offers.js';
import type { VirtualProcess } from '../../tools/sim/virtual/process.js';
import { defineInterface } from '../../shared/protocol/interface.js';
import { wire } from '../../shared/protocol/values/wire.js';
import { noise } from '../support/noise.js';
import { mayBeRefused } from './allowed-losses.js';
import { Dice } from './dice.js';
import type { FileStories } from './files.js';
import { givesBack, resumedStart } from './giving-back.js';
import { nameOf, show, type History, type Life, type Made, type Outcome } from './history.js';
import { type Thread, VirtualProgram } from './program.js';
import { isEvent, levelOf, wants, type CallPlan, type DevicePlan, type SubscriptionPlan } from './schedule.js';
import { UNINDEXED } from './slow-matching.js';
import type { Trails } from './trail.js';

interface Question {
  readonly n: number;
  readonly payload: Uint8Array;
}

type Handler = (question: Question, call: Call, setting?: Thread & { sentAtMs: number }) => Answer | Promise<Answer>;
type Answer = { readonly answer: number };
type Ask = (question: Question, options: CallOptions) => Promise<Answer>;
type Tell = (question: Question, options: WriteOptions) => Promise<void>;

interface Surroundings {
  readonly history: History;
  readonly trails: Trails;
  readonly files: FileStories;
  killFromWithin(host: string, isProgram: boolean): void;
}

interface Clients {
  readonly announce: Tell;
  poll(question: Question, options: CallOptions): RollCall<Answer>;
}

const PROGRESS_EVERY_MS = 60;
const ON_PURPOSE = new Error('This handler always throws.');
const NEVER = new Promise<never>(() => {});

const [asked, out] = [{ n: wire.long, payload: wire.octets }, { answer: wire.long }];
const Subject = defineInterface<
  Record<'ask' | 'askRestricted', Ask> & Record<'tell' | 'tellRestricted', Tell>,
  Record<'ask' | 'askRestricted' | 'tell' | 'tellRestricted', Handler>,
  Clients,
  { announce: Handler; poll: Handler }
>('sweep.Subject', {
  ask: { kind: 'reqres', in: asked, out },
  tell: { kind: 'oneway', in: asked },
  askRestricted: { kind: 'reqres', in: asked, out },
  tellRestricted: { kind: 'oneway', in: asked },
  announce: { kind: 'notify', in: asked },
  poll: { kind: 'solres', in: asked, out },
});

/** The largest must stay large when they are compressed. */
const payloadOf = ({ n, bytes = 4 }: CallPlan): Uint8Array =>
  bytes < 10_000 ? new Uint8Array(bytes).fill(n) : noise(bytes, n);

function addressOf({ style, to }: CallPlan): string {
  if (style === 'put' || style === 'take') return `space:${to}`;
  return style === 'group' ? 'group:all' : to === '' ? '' : `${to}/peer`;
}

/** The program that every device runs: it serves, listens and calls, and writes down all that it sees. */
export class Application {
  readonly device: Device;
  readonly life: Life;
  readonly programs: VirtualProgram[] = [];
  readonly #process: VirtualProcess;
  readonly #surroundings: Surroundings;
  readonly #history: History;
  readonly #trails: Trails;
  readonly #files: FileStories;
  readonly #plan: DevicePlan;
  #clients: Clients | undefined;

  constructor(surroundings: Surroundings, plan: DevicePlan, life: Life, process: VirtualProcess, device: Device) {
    const { history, trails, files } = (this.#surroundings = surroundings);
    this.#trails = trails;
    this.#files = files;
    this.#history = history;
    this.#plan = plan;
    this.life = life;
    this.#process = process;
    this.device = device;
  }

  get isReady(): boolean {
    return this.#clients !== undefined && this.device.status.state === 'connected';
  }

  async start(): Promise<void> {
    const [history, { device, life }, { concurrency, maxAttempts }] = [this.#history, this, this.#plan];
    device.on('status', ({ state, domain, reason }) => {
      history.tell(life.name, `is ${state} ${show({ domain, reason })}`);
      if (state === 'connected') life.connectedAtMs ??= history.now();
      if (state === 'connected') life.welcomedAtMs = history.now();
      if (domain !== undefined) life.domains.push(domain);
      if (state === 'closed' && life.diedAtMs === undefined)
        history.breach('no recovery', `${life.name} was closed: ${reason}`);
    });
    device.on('dropped', ({ reason, count }) => {
      history.tell(life.name, `is told of dropped events ${show({ reason, count })}`);
      life.drops.push({ atMs: history.now(), reason, count: count ?? Infinity });
    });
    device.on('expired', ({ id, error }) => {
      history.tell(life.name, `is told that ${id} expired: ${error.message}`);
      const made = history.byId.get(id);
      if (made === undefined || error.code === 'deadline_exceeded' || error.code === 'cancelled') return;
      // The letters are judged by themselves.
      if (error.code === 'aborted') return;
      made.isRefused = true;
      if (!mayBeRefused(history, made, error.code, history.now()))
        history.breach('wrong result', `${nameOf(made)} was given up with ${error.code} for no reason`);
    });
    device.on('handlerError', ({ id, method, error }) => {
      const isCalledOff =
        this.programs.length > 0 && error instanceof EsperantoError && /cancelled|deadline_exceeded/.test(error.code);
      const isSetAside = error instanceof EsperantoError && error.code === 'aborted';
      if (isSetAside) history.byId.get(id)?.setAsideBy.push(life);
      if (error !== ON_PURPOSE && !isSetAside && !isCalledOff && !this.#files.explains(method))
        history.breach('exception', `${life.name} reports ${String(error)}`);
    });
    this.#attachToKeys();
    for (const made of history.calls.values()) {
      if (made.from === life.host && made.cancelAfterMs !== undefined && made.outcome?.ok === true)
        this.#process.after(made.cancelAfterMs, () => this.#recall(made));
    }
    const [[served, serving], [heard, hearing]] = [this.#role('peer'), this.#role('listener')];
    const [server] = await Promise.all([
      device.serve(
        Subject,
        'peer',
        { ask: served, tell: served, askRestricted: served, tellRestricted: served },
        { ...serving, groups: ['all'], concurrency, maxAttempts },
      ),
      device.listen(Subject, '*', { announce: heard, poll: heard }, { ...hearing, concurrency }),
      ...this.#plan.subscriptions.map((subscription) => this.#subscribe(subscription)),
    ]);
    this.#clients = server.clients;
  }

  /** Like all that a program does, this waits while its process is suspended. */
  act(action: () => void): void {
    this.#process.input(() => this.life.diedAtMs === undefined && action());
  }

  call(plan: CallPlan, isEpilogue: boolean): void {
    const [history, { life }] = [this.#history, this];
    if (this.#clients === undefined && (plan.style === 'notify' || plan.style === 'solres')) return;
    // A roll-out with a key goes on in the next process, whatever the one before was told as it closed.
    const pendingKeys = new Set(this.device.calls().flatMap(({ key, state }) => (state === 'pending' ? key : [])));
    const openCalls = [...history.calls.values()].filter(
      (other) =>
        other.from === life.host &&
        (other.outcome === undefined ||
          (isEvent(other) && other.until === 'consumed' && pendingKeys.has(`key ${other.n}`))),
    );
    const made: Made = {
      ...plan,
      atMs: history.now(),
      serial: history.calls.size,
      life,
      past: new Set([...life.past].filter((event) => levelOf(event) === levelOf(plan))),
      isEpilogue,
      id: '',
      trail: [],
      outboxLoad: Math.max(openCalls.length, this.#trails.outboxSizeOf(life.host)),
      domain: life.domains.at(-1),
      isCancelled: false,
      isRefused: false,
      laterOutcomes: [],
      recalls: [],
      forgottenBy: [],
      starts: [],
      answers: [],
      causesOfDeath: [],
      setAsideBy: [],
      retries: [],
    };
    history.calls.set(plan.n, made);
    if (isEvent(made)) life.past.add(made);
    history.tell(
      life.name,
      `makes call ${plan.n}: ${plan.style} ${show({ ...plan, n: '', atMs: '', from: '', style: '', ambush: '' })}`,
    );
    const controller = plan.cancelAfterMs === undefined ? undefined : new AbortController();
    if (plan.cancelAfterMs !== undefined) {
      this.#process.after(plan.cancelAfterMs, () => {
        if (made.outcome !== undefined) return this.#recall(made);
        history.tell(life.name, `cancels call ${plan.n}`);
        made.isCancelled = true;
        controller?.abort();
      });
    }
    this.#trails.follow(made, () =>
      this.#await(made, controller?.signal, (outcome) => {
        made.outcome = outcome;
        history.onMoment?.(made, 'outcome');
      }),
    );
  }

  /** Takes back a write that has resolved, if this process or an earlier one has not yet seen it finish. */
  #recall(made: Made): void {
    const [history, { life, device }] = [this.#history, this];
    if (life.diedAtMs !== undefined || (made.style !== 'oneway' && made.style !== 'put')) return;
    if (!device.outbox().some(({ id }) => id === made.id)) return;
    history.tell(life.name, `recalls call ${made.n}`);
    made.isCancelled = true;
    void device.cancel(made.id).then(({ mayHaveRun }) => {
      history.tell(life.name, `has recalled call ${made.n}, mayHaveRun=${mayHaveRun}`);
      made.recalls.push({ atMs: history.now(), ok: false, code: 'cancelled', mayHaveRun });
    });
  }

  /** A handler, and the options that it runs under. */
  #role(name: string): [Handler, object] {
    const [history, { life }, handler] = [this.#history, this, this.#handler(name)];
    if (this.#plan.program === undefined) return [handler, {}];
    const dice = new Dice(history.schedule.seed, `${life.name} ${name}`);
    const program = new VirtualProgram(this.#plan, this.#process, dice, (count) =>
      history.breach('over limit', `the program of ${life.name} has ${count} calls at once`),
    );
    this.programs.push(program);
    const forward: Handler = (question, call) => {
      const sentAtMs = history.now();
      return program.handle(call, (thread) => handler(question, call, { ...thread, sentAtMs }));
    };
    return [forward, offeringTo(program)];
  }

  async #subscribe(plan: SubscriptionPlan): Promise<void> {
    const { label, colours, leastSize, isNamed } = plan;
    const filter = `(${colours.map((colour) => `colour == "${colour}"`).join(' || ')}) && size >= ${leastSize}`;
    const handler = this.#handler(label, (made) => wants(plan, made));
    await this.device.subscribe(
      this.#history.schedule.matching === undefined ? filter : `${filter} && ${UNINDEXED}`,
      ({ attributes: { n, payload } }, call) =>
        handler({ n: Number(n), payload: payload instanceof Uint8Array ? payload : new Uint8Array() }, call),
      { name: isNamed ? label : undefined, concurrency: this.#plan.concurrency },
    );
  }

  #receive(event: Made): void {
    const [history, { life }] = [this.#history, this];
    for (const earlier of [...event.past, event]) life.past.add(earlier);
    for (const plan of history.schedule.calls) {
      if (plan.reactsTo === event.n && plan.from === life.host && !history.calls.has(plan.n)) this.call(plan, false);
    }
  }

  #attachToKeys(): void {
    if (!this.#plan.hasState) return;
    const keys = new Set(this.device.calls().map(({ key }) => key));
    for (const made of this.#history.calls.values()) {
      if (made.hasKey !== true || made.from !== this.life.host) continue;
      if (!keys.has(`key ${made.n}`)) made.forgottenBy.push(this.life);
      else if (made.style !== 'notify') this.#await(made, undefined, (outcome) => made.laterOutcomes.push(outcome));
    }
  }

  #await(made: Made, signal: AbortSignal | undefined, record: (outcome: Outcome) => void): void {
    const [history, { name }] = [this.#history, this.life];
    this.#perform(made, signal).then(
      (value) => {
        history.tell(name, `call ${made.n} resolves ${show({ value })}`);
        record({ atMs: history.now(), ok: true, value });
      },
      (error: unknown) => {
        if (!(error instanceof EsperantoError))
          return history.breach('exception', `call ${made.n} threw ${String(error)}`);
        const { code, mayHaveRun, message } = error;
        history.tell(name, `call ${made.n} fails with ${code}, mayHaveRun=${mayHaveRun}: ${message}`);
        record({ atMs: history.now(), ok: false, code, mayHaveRun });
      },
    );
  }

  async #perform(made: Made, signal: AbortSignal | undefined): Promise<number | undefined> {
    const { n, style, leaseMs: lease, timeoutMs: timeout, until, priority, replace } = made;
    const [to, question] = [addressOf(made), { n, payload: payloadOf(made) }];
    const options = { lease, timeout, signal, priority, key: made.hasKey === true ? `key ${n}` : undefined };
    switch (style) {
      case 'reqres': {
        const ask = this.device.stub(Subject, to)[made.isRestricted ? 'askRestricted' : 'ask'];
        return (await ask(question, { ...options, onProgress: this.#watcherOf(made) })).answer;
      }
      case 'oneway':
      case 'group': {
        const stub = this.device.stub(Subject, to);
        return void (await stub[made.isRestricted ? 'tellRestricted' : 'tell'](question, {
          ...options,
          until,
          replace,
        }));
      }
      case 'notify':
        return void (await this.#clients?.announce(question, { ...options, until, replace }));
      case 'publish':
        return void (await this.device.publish({ ...question, ...made.content }, { ...options, until, replace }));
      case 'put':
        return void (await this.device.space.write({ to, params: question }, { ...options, until, replace }));
      case 'take': {
        const tuple = await this.device.space.take({ to }, { timeout, signal });
        return tuple && Number(tuple.params.n);
      }
      case 'solres': {
        const rollCall = this.#clients?.poll(question, { lease, timeout, signal, priority });
        for await (const answer of rollCall ?? []) {
          made.answers.push({ from: answer.from, value: answer.ok ? answer.value.answer : undefined });
        }
        made.isComplete = rollCall?.summary.complete;
        return undefined;
      }
    }
  }

  /** Every second request hears of its progress. */
  #watcherOf(made: Made): CallOptions['onProgress'] {
    const [history, { life }] = [this.#history, this];
    const latestMs = new Map<unknown, number>();
    if (made.n % 2 === 1) return undefined;
    return (value) => {
      const { n, start, afterMs = 0 }: Partial<Record<'n' | 'start' | 'afterMs', number>> = { ...Object(value) };
      history.tell(life.name, `hears of call ${made.n}: ${show({ start, afterMs })}`);
      if (n !== made.n || (made.life === life && made.outcome !== undefined))
        history.breach('wrong result', `call ${made.n} hears of progress that is another's, or after its outcome`);
      if (afterMs <= (latestMs.get(start) ?? -1))
        history.breach('out of order', `call ${made.n} hears of progress that is not new`);
      latestMs.set(start, afterMs);
    };
  }

  #handler(handler: string, isWanted = (made: Made): boolean => made.style !== 'publish'): Handler {
    const [history, { life }] = [this.#history, this];
    const running = { urgent: 0, others: 0 };
    return ({ n, payload }, call, setting) => {
      const { id, from, priority, redelivered, late, progress, retryOf } = call;
      const { run, after } = setting ?? { run: 0, after: this.#process.after.bind(this.#process) };
      // A virtual process runs on to the end of the turn in which it was killed.
      if (!this.#process.alive) return NEVER;
      const made = history.calls.get(n);
      if (made?.from !== from || Buffer.compare(payload, payloadOf(made)) !== 0) {
        history.breach('wrong result', `${life.name} started a call ${n} that ${from} did not make`);
        return { answer: -1 };
      }
      if (retryOf !== undefined) {
        history.tell(life.name, `STARTS a retry of call ${n} ${show({ id })}`);
        if (retryOf !== made.id) history.breach('wrong result', `the retry of call ${n} names ${retryOf}`);
        if (made.retries.push(id) > 1) history.breach('repeated', `${life.name} started a second retry of call ${n}`);
        return { answer: -1 };
      }
      if (!isWanted(made))
        history.breach('wrong result', `${life.name} got call ${n}, which ${handler} does not match`);
      if (priority !== (made.priority ?? 'normal'))
        history.breach('wrong result', `${life.name} got call ${n} with the priority ${priority}`);
      const places = priority === 'urgent' ? 'urgent' : 'others';
      if (++running[places] > this.#plan.concurrency && setting === undefined)
        history.breach('over limit', `${life.name} runs ${running[places]} handlers at once`);
      const fresh: Made['starts'][number] = {
        serial: history.starts++,
        life,
        handler,
        run,
        atMs: setting?.sentAtMs ?? history.now(),
        id,
        redelivered,
        late,
      };
      const start = resumedStart(history, made, fresh, this.#plan.concurrency) ?? fresh;
      if (start === fresh) made.starts.push(start);
      history.onMoment?.(made, 'start');
      history.tell(life.name, `STARTS call ${n} ${show({ handler, id, redelivered, late })}`);
      if (isEvent(made)) this.#receive(made);
      const { killsAfterMs } = made;
      if (killsAfterMs !== undefined && !history.isMended) {
        const kill = (): void => this.#surroundings.killFromWithin(life.host, setting !== undefined);
        if (killsAfterMs === 0) kill();
        else after(killsAfterMs, kill);
        return NEVER;
      }
      const throws = made.throws === true && !history.isMended;
      const end = (): Answer => {
        running[places]--;
        if (givesBack(history, made, start, call)) return { answer: -1 };
        start.endedAtMs = history.now();
        start.hasThrown = throws;
        history.onMoment?.(made, 'end');
        if (made.workMs !== undefined) history.tell(life.name, `ends call ${n}`);
        if (throws) throw ON_PURPOSE;
        return { answer: start.serial };
      };
      const { workMs } = made;
      for (let afterMs = 0; made.style === 'reqres' && afterMs <= (workMs ?? -1); afterMs += PROGRESS_EVERY_MS)
        after(afterMs, () => progress({ n, start: start.serial, afterMs }));
      if (workMs === undefined) return end();
      // The promise's executor runs at once, so the handler ends in the timer's own turn.
      return new Promise((resolve) => after(workMs, () => resolve(new Promise((ended) => ended(end())))));
    };
  }
}
