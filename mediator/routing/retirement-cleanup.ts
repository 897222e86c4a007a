import { create } from '@bufbuild/protobuf';
import type { ControlInit } from '../../shared/protocol/hop.js';
import { HIGHEST_COUNT } from '../../shared/protocol/event-header.js';
import { ProgressSchema, type Retirement } from '../../shared/protocol/gen/pdu_pb.js';
import type { Context } from '../context.js';
import { compareEpochs, type Location, UNCHANGED } from './directory.js';
import type { Dispatcher } from './dispatcher.js';

/** A retired mediator has sent all the events that it ever will. */
const FINAL_PROGRESS = create(ProgressSchema, { through: HIGHEST_COUNT - 1, settled: true });

/** Passes retirements on, and ends every wait for a retired domain. */
export class RetirementCleanup {
  readonly #context: Context;
  readonly #dispatcher: Dispatcher;
  readonly #reviewNamed: (location: Location) => void;

  constructor(context: Context, dispatcher: Dispatcher, reviewNamed: (location: Location) => void) {
    this.#context = context;
    this.#dispatcher = dispatcher;
    this.#reviewNamed = reviewNamed;
  }

  /** Once the dispatcher has been restored. */
  start(): void {
    const { retirements } = this.#context;
    retirements.onNews = (news) => this.#spread(news);
    if (retirements.size > 0) this.#shed(retirements.all);
  }

  located(now: Location, before: Location | undefined): void {
    const { clock, domain, retirements } = this.#context;
    if (!now.online || retirements.size === 0) return;
    // A mediator that was away may still say that the device is connected there. The directory is in mid-change now.
    if (retirements.has(now.host)) clock.soon(() => this.#orphan(now.device));
    else if (now.host === domain && (before?.online !== true || compareEpochs(now, before) !== 0))
      this.#dispatcher.devices.visitorOf(now.device)?.control(forDevices(retirements.all));
  }

  #spread(news: Retirement[]): void {
    const { devices, directory, neighbours } = this.#dispatcher;
    neighbours.broadcast({ case: 'retirements', value: { retirements: news } });
    if (this.#context.retirements.has(this.#context.domain)) return;
    const pdu = forDevices(news);
    for (const { device } of directory.all()) devices.visitorOf(device)?.control(pdu);
    // Closing a link drops what is queued on it, so one that can be reached first gets time to hear of its own end.
    if (news.every(({ domain }) => neighbours.hopTo(domain) === undefined)) this.#shed(news);
    else neighbours.ask({ impatient: true }, () => this.#shed(news));
  }

  #shed(retired: readonly Retirement[]): void {
    const { directory, events, handover, neighbours, tuples } = this.#dispatcher;
    for (const { domain } of retired) {
      neighbours.forget(domain);
      events.causality.progress(domain, FINAL_PROGRESS);
      handover.excuse(domain);
    }
    for (const { device } of [...directory.all()]) this.#orphan(device);
    for (const mailbox of tuples.all()) mailbox.reroute();
  }

  /** Every mediator does this for itself. The leases of named subscriptions run, and in time the device is forgotten. */
  #orphan(device: string): void {
    const { clock, retirements } = this.#context;
    const { directory } = this.#dispatcher;
    const location = directory.find(device);
    if (location === undefined || !retirements.has(location.host)) return;
    if (!location.online) return this.#reviewNamed(location);
    directory.update({ ...location, online: false, seenAtMs: clock.now() }, UNCHANGED);
  }
}

function forDevices(retirements: readonly Retirement[]): ControlInit {
  return { case: 'retirements', value: { retirements: retirements.map(({ domain }) => ({ domain })) } };
}
