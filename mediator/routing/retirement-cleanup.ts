import { create } from '@bufbuild/protobuf';
import { LEVELS } from '../../shared/base/pipe.js';
import { HIGHEST_COUNT } from '../../shared/protocol/event-header.js';
import { type Progress, ProgressSchema, type Retirement } from '../../shared/protocol/gen/pdu_pb.js';
import type { ControlInit } from '../../shared/protocol/hop.js';
import type { Needs } from '../store/journal.js';
import type { TupleManager } from '../queues/tuple-manager.js';
import type { DeviceManager } from './device-manager.js';
import { compareEpochs, type Directory, type Location, UNCHANGED } from './directory.js';
import type { Handover } from './handover.js';
import type { Neighbours } from './neighbours.js';
import type { Retirements } from './retirements.js';

type Context = Needs<'domain' | 'clock'>;

/** A retired mediator has sent all the events that it ever will. */
const FINAL_PROGRESS = create(ProgressSchema, { through: HIGHEST_COUNT - 1, settled: true, levels: [...LEVELS] });

interface CleanupParts {
  readonly retirements: Retirements;
  readonly directory: Directory;
  readonly neighbours: Neighbours;
  readonly devices: DeviceManager;
  readonly handover: Handover;
  readonly tuples: TupleManager;
  readonly causality: { progress(domain: string, progress: Progress): void };
}

/** Passes retirements on, and ends every wait for a retired domain. */
export class RetirementCleanup {
  readonly #context: Context;
  readonly #parts: CleanupParts;

  constructor(context: Context, parts: CleanupParts) {
    this.#context = context;
    this.#parts = parts;
    parts.directory.listen({ located: (_device, now, before) => now && this.#located(now, before) });
  }

  /** Once all parts have been restored. */
  start(): void {
    const { retirements } = this.#parts;
    retirements.onNews = (news) => this.#spread(news);
    if (retirements.size > 0) this.#endWaits(retirements.all);
  }

  #located(now: Location, before: Location | undefined): void {
    const { clock, domain } = this.#context;
    const { retirements } = this.#parts;
    if (!now.online || retirements.size === 0) return;
    // A mediator that was away may still say that the device is connected there. The directory is in mid-change now.
    if (retirements.has(now.host)) clock.soon(() => this.#markOffline(now.device));
    else if (now.host === domain && (before?.online !== true || compareEpochs(now, before) !== 0))
      this.#parts.devices.connectionOf(now.device)?.control(forDevices(retirements.all));
  }

  #spread(news: Retirement[]): void {
    const { devices, directory, neighbours } = this.#parts;
    neighbours.broadcast({ case: 'retirements', value: { retirements: news } });
    if (this.#parts.retirements.has(this.#context.domain)) return;
    const pdu = forDevices(news);
    for (const { device } of directory.all()) devices.connectionOf(device)?.control(pdu);
    // Closing a link drops what is queued on it, so one that can be reached first gets time to hear of its own end.
    if (news.every(({ domain }) => neighbours.hopTo(domain) === undefined)) this.#endWaits(news);
    else neighbours.ask({ impatient: true }, () => this.#endWaits(news));
  }

  #endWaits(retired: readonly Retirement[]): void {
    const { causality, directory, handover, neighbours, tuples } = this.#parts;
    for (const { domain } of retired) {
      neighbours.forget(domain);
      causality.progress(domain, FINAL_PROGRESS);
      handover.stopAwaiting(domain);
    }
    for (const { device } of [...directory.all()]) this.#markOffline(device);
    for (const mailbox of tuples.all()) mailbox.reroute();
  }

  /** Every mediator does this for itself. The leases of named subscriptions run, and in time the device is forgotten. */
  #markOffline(device: string): void {
    const { clock } = this.#context;
    const { devices, directory, retirements } = this.#parts;
    const location = directory.find(device);
    if (location === undefined || !retirements.has(location.host)) return;
    if (!location.online) return devices.reviewNamed(location);
    directory.update({ ...location, online: false, seenAtMs: clock.now() }, UNCHANGED);
  }
}

function forDevices(retirements: readonly Retirement[]): ControlInit {
  return { case: 'retirements', value: { retirements: retirements.map(({ domain }) => ({ domain })) } };
}
