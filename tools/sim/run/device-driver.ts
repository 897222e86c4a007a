import { createHash } from 'node:crypto';
import { crc32 } from 'node:zlib';
import type { CallOptions, WriteOptions } from '../../../device/api/call-options.js';
import type { Device } from '../../../device/api/device.js';
import { defineInterface } from '../../../shared/protocol/interface.js';
import { wire } from '../../../shared/protocol/values/wire.js';
import { runApp, type DeviceHost } from '../apps/run-app.js';
import type { AppSighting } from '../apps/translator.js';
import { endingOf, WatchedCalls } from '../apps/watched-calls.js';
import { watchDevice } from '../apps/watched-device.js';
import type { CallId, Ending, Sighting } from '../check/trace.js';
import { type Flow, isPublished, type DeviceWork, SERVED_PEER } from '../plan.js';

interface ProbeArguments {
  readonly flow: number;
  readonly n: number;
  readonly order: number;
  readonly workMs: number;
  readonly payload: Uint8Array;
}

interface ProbeAnswer {
  readonly answer: number;
}

/** The part of a handler's second argument that a probe reads. */
interface ProbeCall {
  readonly from: string;
  readonly late?: boolean;
}

type Handler<Result> = (args: ProbeArguments, call: ProbeCall) => Result | Promise<Result>;
type Answers = AsyncIterable<{ from: string; ok: true; value: ProbeAnswer } | { from: string; ok: false }>;

export interface ProbeStubC {
  ask(args: ProbeArguments, options: CallOptions): Promise<ProbeAnswer>;
  tell(args: ProbeArguments, options: WriteOptions): Promise<void>;
}

interface ProbeStubS {
  announce(args: ProbeArguments, options: WriteOptions): Promise<void>;
  poll(args: ProbeArguments, options: CallOptions): Answers & { readonly summary?: { complete: boolean } };
}

const parameters = { flow: wire.long, n: wire.long, order: wire.long, workMs: wire.double, payload: wire.octets };
const out = { answer: wire.long };

/** The interface that a scenario's workload calls: one method in each style. */
const Probe = defineInterface<
  ProbeStubC,
  { ask: Handler<ProbeAnswer>; tell: Handler<unknown> },
  ProbeStubS,
  { announce: Handler<unknown>; poll: Handler<ProbeAnswer> }
>('esperanto.sim.Probe', {
  ask: { kind: 'reqres', in: parameters, out },
  tell: { kind: 'oneway', in: parameters },
  announce: { kind: 'notify', in: parameters },
  poll: { kind: 'solres', in: parameters, out },
});

type Caller = (args: ProbeArguments) => Promise<Ending>;

/** Moves one device of a scenario, makes its workload's calls, starts its app, and reports what they see. */
export class DeviceDriver {
  readonly #work: DeviceWork;
  readonly #deviceHost: DeviceHost;
  readonly #callers = new Map<number, Caller>();
  readonly #appCalls = new WatchedCalls((sighting) => this.#report(sighting));
  #device: Device | undefined;
  #trafficAtStart = { sent: 0, received: 0 };
  #callsMade = 0;
  #handlersStarted = 0;

  constructor(work: DeviceWork, deviceHost: DeviceHost) {
    this.#work = work;
    this.#deviceHost = deviceHost;
  }

  /** Connects and registers, if the device is there from the beginning. */
  async prepare(): Promise<void> {
    if (this.#work.stays[0]?.fromMs === 0) await this.#switchOn(true);
  }

  begin(): void {
    if (this.#device !== undefined) {
      this.#trafficAtStart = { ...this.#device.traffic };
      return this.#act(this.#device);
    }
    this.#at(this.#work.stays[0]?.fromMs ?? 0, () => {
      this.#switchOn(false).then(
        (device) => this.#act(device),
        (cause) => this.#deviceHost.fail(cause),
      );
    });
  }

  /** Call once, when the run is over. */
  reportTraffic(): void {
    const start = this.#trafficAtStart;
    const { sent, received } = this.#device?.traffic ?? start;
    this.#report({ kind: 'traffic', sent: sent - start.sent, received: received - start.received });
  }

  async #switchOn(wait: boolean): Promise<Device> {
    const { id, groups, stays, feeds, sends, app, keepaliveMs } = this.#work;
    const mediators = stays.slice(0, 1).map(({ domain }) => this.#deviceHost.addressOf(domain));
    const device = await this.#deviceHost.connect(
      { id, mediators, wait, keepalive: keepaliveMs },
      app && ((tuple) => this.#appCalls.written(tuple)),
    );
    const reportStatus = ({ state, domain }: Device['status']): void => this.#report({ kind: 'status', state, domain });
    reportStatus(device.status);
    device.on('status', reportStatus);

    const handle = this.#handle.bind(this);
    const skeleton = { ask: handle, tell: handle };
    const ownFeeds = new Set(
      [...sends.values()].filter(({ style }) => isPublished(style)).map(({ address }) => address),
    );
    const audiences = new Map<string, ProbeStubS>();
    await Promise.all([
      device.serve(Probe, SERVED_PEER, skeleton, { groups: [...groups] }),
      ...[...feeds].map((feed) => device.listen(Probe, feed, { announce: handle, poll: handle })),
      ...[...ownFeeds].map(async (feed) => {
        audiences.set(feed, (await device.serve(Probe, feed.slice(`${id}/`.length), skeleton)).clients);
      }),
    ]);
    for (const [index, flow] of sends) {
      const audience = audiences.get(flow.address);
      this.#callers.set(index, audience === undefined ? this.#caller(device, flow) : this.#publisher(audience, flow));
    }
    this.#report({ kind: 'ready' });
    return (this.#device = device);
  }

  #act(device: Device): void {
    this.#leave(device, 0);
    for (const [index, flow] of this.#work.sends) this.#send(index, flow, 0);
    const { app } = this.#work;
    const report = this.#report.bind(this);
    if (app !== undefined)
      void runApp(app, this.#work, watchDevice(device, this.#appCalls, report), this.#deviceHost, report);
  }

  /** Follows the itinerary from the end of one stay on. */
  #leave(device: Device, stay: number): void {
    const [here, next] = [this.#work.stays[stay], this.#work.stays[stay + 1]];
    if (here === undefined || next === undefined) return;
    // A move that an outage or the next move overtakes may fail. What counts is whether the calls get through.
    const ignore = (): void => {};
    if (next.fromMs > here.toMs) this.#at(here.toMs, () => void device.moveOut().catch(ignore));
    this.#at(next.fromMs, () => {
      device.moveIn(this.#deviceHost.addressOf(next.domain)).catch(ignore);
      this.#leave(device, stay + 1);
    });
  }

  /** Makes a flow's calls from number `first` on, each at its time, without waiting for any. */
  #send(index: number, flow: Flow, first: number): void {
    const dueAtMs = (n: number): number => flow.firstAtMs + n * flow.everyMs;
    this.#at(dueAtMs(first), () => {
      const nowMs = this.#deviceHost.now();
      let n = first;
      for (; n < flow.count && dueAtMs(n) <= nowMs; n++) void this.#call({ flow: index, n }, flow);
      if (n < flow.count) this.#send(index, flow, n);
    });
  }

  async #call(id: CallId, { payloadBytes, workMs }: Flow): Promise<void> {
    const order = this.#callsMade++;
    const payload = payloadOf(id, payloadBytes);
    this.#report({ kind: 'sent', ...id, order, checksum: checksumOf(payload) });
    const ending = await this.#callers
      .get(id.flow)?.({ ...id, order, workMs, payload })
      .catch(endingOf);
    if (ending !== undefined) this.#report({ kind: 'ended', ...id, ending });
  }

  #caller(device: Device, { style, address, leaseMs, priority, replace, receivers: [from = ''] }: Flow): Caller {
    const stub = device.stub(Probe, address);
    return async (args) => {
      if (style === 'oneway') await stub.tell(args, { lease: leaseMs, priority, replace });
      else this.#heard(args, from, await stub.ask(args, { timeout: leaseMs, priority }));
      return { ok: true };
    };
  }

  #publisher(audience: ProbeStubS, { style, leaseMs, priority, replace }: Flow): Caller {
    if (style === 'notify')
      return async (args) => audience.announce(args, { lease: leaseMs, priority, replace }).then(() => ({ ok: true }));
    return async (args) => {
      const rollCall = audience.poll(args, { timeout: leaseMs, priority });
      let allWell = true;
      for await (const answer of rollCall) {
        if (answer.ok) this.#heard(args, answer.from, answer.value);
        else allWell = false;
      }
      return { ok: true, complete: allWell && rollCall.summary?.complete === true };
    };
  }

  #heard({ flow, n }: CallId, from: string, { answer }: ProbeAnswer): void {
    this.#report({ kind: 'answered', flow, n, from, answer });
  }

  #handle({ flow, n, order, workMs, payload }: ProbeArguments, call: ProbeCall): ProbeAnswer | Promise<ProbeAnswer> {
    // Differs between any two starts here, and almost surely between devices, so a crossed answer shows.
    const answer = checksumOf(Buffer.from(this.#work.id)) ^ ++this.#handlersStarted;
    const [checksum, late] = [checksumOf(payload), call.late === true];
    this.#report({ kind: 'started', flow, n, from: call.from, order, checksum, late, answer });
    return workMs === 0
      ? { answer }
      : new Promise((resolve) => this.#deviceHost.after(workMs, () => resolve({ answer })));
  }

  #at(atMs: number, callback: () => void): void {
    this.#deviceHost.after(atMs - this.#deviceHost.now(), callback);
  }

  #report(sighting: Sighting | AppSighting): void {
    this.#deviceHost.observe({ atMs: this.#deviceHost.now(), device: this.#work.id, ...sighting });
  }
}

/** Noise, since a payload that could be compressed would not weigh on a link as its size says. */
function payloadOf({ flow, n }: CallId, bytes: number): Uint8Array {
  return createHash('shake128', { outputLength: bytes }).update(`${flow}.${n}`).digest();
}

function checksumOf(bytes: Uint8Array): number {
  return crc32(bytes) | 0;
}
