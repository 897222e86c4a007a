import { EsperantoError } from '../../shared/base/errors.js';
import { MESSAGE_SLACK_BYTES } from '../../shared/base/limits.js';
import { packageVersion } from '../../shared/node/files.js';
import { Listener } from '../../shared/transport/listener.js';
import type { DeadLetterAdmin } from '../api-views.js';
import type { Journal } from '../store/journal.js';
import type { DeadLetters } from '../queues/dead-letters.js';
import { DeviceSession } from '../sessions/device-session.js';
import type { Entrance } from '../sessions/entrances.js';
import { NeighbourSession } from '../sessions/neighbour-session.js';
import type { Policy } from '../sessions/permit.js';
import { Inspector } from '../features/inspect/inspector.js';
import type { Drain } from '../features/maintenance/drain.js';
import { Retiring } from '../features/maintenance/retiring.js';
import { parseUsageQuery, type UsageQuery, type UsageRow, usageText } from '../features/usage/formats.js';
import { Assembly, type MediatorSetup } from './assembly.js';

/** Devices are let in once the known mediators are linked, so that a first subscription reaches them, or after this. */
const LINKING_WAIT_MS = 1_500;

/** One domain's mediator. It owns no socket, timer or database. */
export class Mediator {
  readonly inspector: Inspector;
  readonly retiring: Retiring;
  readonly drain: Drain;
  /** Those of the whole federation. */
  readonly deadLetters: DeadLetterAdmin;
  /** Those that this mediator holds itself. */
  readonly heldLetters: DeadLetters;
  readonly #parts: Assembly;
  readonly #listener: Listener;

  static async open(setup: MediatorSetup): Promise<Mediator> {
    const parts = await Assembly.open(setup);
    await link(parts);
    const mediator = new Mediator(setup, parts);
    const { ownRetirement } = parts.retirements;
    if (ownRetirement === undefined) return mediator;
    await mediator.close();
    throw ownRetirement;
  }

  private constructor({ clock, random, carrier, credentials, links: filters = {} }: MediatorSetup, parts: Assembly) {
    const { access, context, links, retirements } = parts;
    this.#parts = parts;
    this.drain = parts.drain;
    this.deadLetters = parts.desk;
    this.heldLetters = parts.deadLetters;
    this.retiring = new Retiring(context, parts);
    this.inspector = new Inspector(context, {
      ...parts,
      filters,
      filtersWith: (domain) => parts.linkFilters.describe(domain),
      counters: () => this.counters(),
      version: packageVersion,
    });
    this.#listener = new Listener({
      clock,
      random,
      carrier,
      maxConnections: context.limits.connections,
      handshakesPerSecond: context.limits.handshakesPerSecond,
      maxMessageBytes: context.limits.tupleBytes + MESSAGE_SLACK_BYTES,
      maxDatagramBytes: context.limits.datagramBytes,
      credentials,
      vet: (identity) => access.vet(identity),
      rejected: (cause, remote) => access.noteRejection(cause, remote),
      accept: (connection) => new DeviceSession(context, parts, connection),
    });
    retirements.onOwnRetirement = (cause) => {
      context.log.error({ cause: cause.message }, 'This domain is retired, so its mediator serves nobody.');
      this.#listener.close(cause);
      links.close();
    };
  }

  /** Totals since the start, then what is held now. */
  counters(): Record<string, number> {
    const { arrivals, departures, devices, neighbours, space, events, tuples } = this.#parts;
    return {
      ...this.#listener.counters,
      handshakesRefused: this.#listener.counters.refused,
      ...this.#parts.context.counts,
      storeFailures: this.#parts.context.journal.failures,
      devices: devices.attachedCount,
      arrivalsWaiting: arrivals.size,
      sendersPaced: [arrivals, ...departures.values()].reduce((sum, { pacer }) => sum + pacer.pacedCount, 0),
      links: neighbours.reachable.length,
      linksRelayed: neighbours.reachable.filter((domain) => neighbours.via(domain).length > 0).length,
      linksDown: neighbours.unreachable.length,
      subscriptions: events.subscribers.size,
      retained: events.retained.size,
      backlog: tuples.storedCount,
      spaceTuples: space.size,
      deadLetters: this.heldLetters.size - this.heldLetters.settledCount,
      deadLetterBytes: this.heldLetters.bytes,
    };
  }

  /** The rows of one period after another, with all that has been counted so far. */
  async usage(query: UsageQuery): Promise<AsyncIterable<UsageRow[]>> {
    const { context, usage } = this.#parts;
    if (usage !== undefined) return usage.read(query);
    throw new EsperantoError(
      'failed_precondition',
      `Accounting is off at ${context.domain}. Start its mediator with usage on.`,
    );
  }

  async exportUsage(
    format: 'json' | 'csv',
    from: string | undefined,
    to: string | undefined,
    devices: string[],
  ): Promise<AsyncIterable<string>> {
    return usageText(await this.usage(parseUsageQuery(from, to, devices)), format);
  }

  get isRetired(): boolean {
    return this.#parts.retirements.ownRetirement !== undefined;
  }

  get storeHealth(): Pick<Journal, 'isFailing' | 'commitTimes'> {
    return this.#parts.context.journal;
  }

  /** Resolves once the changes that were waiting for a commit have had it, or the store has failed. */
  flush(): Promise<void> {
    this.#parts.usage?.save();
    return new Promise((resolve) => this.#parts.context.journal.afterAttempt(resolve));
  }

  /** Where devices would find the processes that may take over this domain. Devices and other mediators are told. */
  setStandbys(entrances: readonly Entrance[]): void {
    this.#parts.admission.setStandbys(entrances);
  }

  /** Where other mediators would find those processes. */
  setAlternates(federationAddresses: readonly string[]): void {
    this.#parts.links.setAlternates(federationAddresses);
  }

  /** Applies to the devices that are connected too. */
  setPolicy(policy: Policy | undefined): void {
    this.#parts.access.setPolicy(policy);
  }

  /** Stores the revocations, passes them on and ends their holders' connections. Returns how many were new. */
  revoke(signed: readonly Uint8Array[]): number {
    return this.#parts.access.revoke(signed);
  }

  /** Leaves the store and the carriers open. */
  async close(): Promise<void> {
    const { context, links, neighbours } = this.#parts;
    this.drain.close();
    neighbours.close();
    this.#listener.close(new EsperantoError('unavailable', `The mediator of ${context.domain} is stopping.`));
    links.close();
    await this.#parts.close();
  }
}

function link(parts: Assembly): Promise<void> {
  const { context, links, neighbours } = parts;
  return new Promise((resolve) => {
    let isLinking = true;
    const finish = (): void => {
      isLinking = false;
      timer.cancel();
      resolve();
    };
    const timer = context.clock.after(LINKING_WAIT_MS, finish);
    // Their answers come behind their directories, and behind their news of further members.
    const finishIfWhole = (): void => {
      if (isLinking && neighbours.isWhole) neighbours.ask({ impatient: true }, () => neighbours.isWhole && finish());
    };
    links.start({
      linked: (domain, pipe, passage, incarnation) => {
        new NeighbourSession(context, parts, domain, { pipe, passage, incarnation });
        context.clock.soon(finishIfWhole);
      },
    });
    finishIfWhole();
  });
}
