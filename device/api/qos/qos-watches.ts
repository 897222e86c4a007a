import { Alarm } from '../../../shared/base/clock.js';
import { EsperantoError, invalid, quote } from '../../../shared/base/errors.js';
import { checkOptionNames } from '../../../shared/base/spelling.js';
import { homeOf, isDeviceId } from '../../../shared/protocol/address.js';
import type { QosReport } from '../../../shared/protocol/gen/pdu_pb.js';
import {
  type HopQuality,
  type Measurable,
  MOST_BYTES_PER_SECOND,
  MOST_QOS_WATCHES,
  type Quality,
} from '../../../shared/protocol/qos.js';
import { Gauge } from '../../../shared/transport/gauge.js';
import type { Context } from '../../core/context.js';
import { AsyncQueue } from '../async-queue.js';
import { checkSignal } from '../call-options.js';
import { QosJudge, type QosVerdict } from './verdict.js';

/** With no bound at all, a watch tells only whether there is a path. */
export interface QosOptions {
  /** The most milliseconds that the way to the device may take. */
  latency?: number;
  /** The greatest share of packets that may be lost on the way, from 0 to 1. */
  loss?: number;
  /** The fewest bytes a second that the way must carry. */
  bandwidth?: number;
  signal?: AbortSignal;
}

const REVIEW_MS = 500;
/** A reader this far behind skips to the latest verdict. */
const QUEUED_VERDICTS = 1_000;

interface Watch {
  readonly peer: string;
  readonly bounds: Quality;
  readonly judge: QosJudge;
  readonly reader: AsyncQueue<QosVerdict>;
  /** From the mediator on, as the present one has told them. */
  beyond: readonly HopQuality[] | undefined;
  end(error?: Error): void;
}

/** The device's side of `watchQos`: it measures its own link, and hears of the rest from its mediator. */
export class QosWatches {
  readonly #context: Context;
  readonly #watches = new Map<number, Watch>();
  readonly #alarm: Alarm;
  #link: { readonly hop: Measurable; readonly gauge: Gauge } | undefined;
  /** Where the device is, or last was. */
  #domain: string;
  #lastId = 0;

  constructor(context: Context) {
    this.#context = context;
    this.#domain = homeOf(context.id);
    this.#alarm = new Alarm(context.clock, () => this.#review());
  }

  watch(address: unknown, options: QosOptions = {}): AsyncIterableIterator<QosVerdict> {
    const { peer, bounds } = checkQosRequest(address, options);
    const signal = checkSignal(options.signal);
    if (this.#watches.size >= MOST_QOS_WATCHES) {
      const message = `A device can watch ${MOST_QOS_WATCHES} paths at once. Leave some of those loops, or abort their signals.`;
      throw new EsperantoError('resource_exhausted', message);
    }
    const id = ++this.#lastId;
    const stop = (): void => end();
    const end = (error?: Error): void => {
      signal?.removeEventListener('abort', stop);
      reader.end(error);
      if (!this.#watches.delete(id)) return;
      this.#link?.hop.control({ case: 'qosWatch', value: { id } });
      this.#adjust();
    };
    const reader = new AsyncQueue<QosVerdict>(stop);
    if (signal?.aborted === true) reader.end();
    else {
      signal?.addEventListener('abort', stop);
      this.#watches.set(id, { peer, bounds, judge: new QosJudge(bounds), reader, beyond: undefined, end });
      this.#link?.hop.control({ case: 'qosWatch', value: { id, peer, ...bounds } });
      this.#adjust();
    }
    return reader;
  }

  connected(hop: Measurable, domain: string): void {
    if (this.#link?.hop === hop) return;
    this.disconnected();
    this.#link = { hop, gauge: new Gauge(this.#context.clock, hop, true) };
    this.#domain = domain;
    for (const [id, { peer, bounds }] of this.#watches)
      hop.control({ case: 'qosWatch', value: { id, peer, ...bounds } });
    this.#adjust();
  }

  disconnected(): void {
    this.#link?.gauge.serve([]);
    this.#link = undefined;
    for (const watch of this.#watches.values()) watch.beyond = undefined;
  }

  reported({ id, hops, failure }: QosReport): void {
    const watch = this.#watches.get(id);
    if (failure !== undefined) watch?.end(new EsperantoError(failure.code, failure.message));
    else if (watch !== undefined) watch.beyond = hops;
  }

  close(): void {
    for (const watch of this.#watches.values()) watch.end();
  }

  #adjust(): void {
    this.#link?.gauge.serve(Array.from(this.#watches.values(), ({ bounds }) => bounds));
    if (this.#watches.size === 0) this.#alarm.cancel();
    else this.#alarm.ringBy(this.#context.clock.now() + REVIEW_MS);
  }

  #review(): void {
    const { id: from, clock } = this.#context;
    for (const { bounds, judge, reader, beyond } of this.#watches.values()) {
      const own = { from, to: this.#domain, down: this.#link === undefined, ...this.#link?.gauge.read(bounds) };
      const verdict = judge.judge([own, ...(beyond ?? [])], beyond !== undefined, clock.now());
      if (verdict === undefined) continue;
      if (reader.length >= QUEUED_VERDICTS) reader.filter(() => false);
      reader.push(verdict);
    }
    this.#alarm.ringBy(clock.now() + REVIEW_MS);
  }
}

export function checkQosRequest(address: unknown, options: QosOptions): Pick<Watch, 'peer' | 'bounds'> {
  checkOptionNames(options, ['latency', 'loss', 'bandwidth', 'signal'], 'watchQos');
  return { peer: deviceAt(address), bounds: boundsOf(options) };
}

function deviceAt(address: unknown): string {
  const [device = ''] = typeof address === 'string' ? address.split('/') : [];
  if (isDeviceId(device)) return device;
  throw invalid(`The address to watch is ${quote(address)}. Give a device like hub@north, or one of its peers.`);
}

function boundsOf({ latency, loss, bandwidth }: QosOptions): Quality {
  const check = (value: unknown, name: string, most: number, wanted: string): number | undefined => {
    if (value === undefined || (typeof value === 'number' && value >= 0 && value <= most)) return value;
    throw invalid(`${name} is ${quote(value)}. Give ${wanted}.`);
  };
  return {
    latencyMs: check(latency, 'latency', Infinity, 'a number of milliseconds, 0 or more'),
    loss: check(loss, 'loss', 1, 'a share from 0 to 1, like 0.05'),
    // Any path has a bandwidth of 0, which needs no trial.
    bytesPerSecond:
      check(bandwidth, 'bandwidth', MOST_BYTES_PER_SECOND, `bytes a second, from 0 to ${MOST_BYTES_PER_SECOND}`) ||
      undefined,
  };
}
