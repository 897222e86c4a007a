import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import type { Carrier } from '../../shared/transport/carrier.js';
import { Listener } from '../../shared/transport/listener.js';
import type { Clock } from '../../shared/base/clock.js';
import { EsperantoError } from '../../shared/base/errors.js';
import type { Credentials, Identity } from '../../shared/base/identity.js';
import { MESSAGE_SLACK_BYTES, withLimits } from '../../shared/base/limits.js';
import type { Logger } from '../../shared/base/log.js';
import type { Random } from '../../shared/base/random.js';
import { FederationRecordSchema } from '../../shared/protocol/gen/records_pb.js';
import type { Tap } from '../../shared/protocol/hop.js';
import { Gatekeeper } from '../sessions/access/gatekeeper.js';
import type { Policy } from '../sessions/access/policy.js';
import { Bridge } from '../sessions/bridge.js';
import type { Context } from '../context.js';
import { Dispatcher } from '../routing/dispatcher.js';
import { NeighbourSession } from '../sessions/neighbour-session.js';
import type { Neighbours } from '../routing/neighbours.js';
import { Drain } from '../features/maintenance/drain.js';
import type { LinkCarrier, Links } from '../links/links.js';
import { type Member, Mesh } from '../links/mesh.js';
import { History } from '../features/inspect/history.js';
import { Inspector } from '../features/inspect/inspector.js';
import { Counts, DEFAULT_LIMITS, LEAST_LIMITS, type MediatorLimits } from '../contracts.js';
import { checkLinksOf, type LinkTable, tableOf } from '../features/link-filters/settings.js';
import { Retirements } from '../routing/retirements.js';
import { Retiring } from '../features/maintenance/retiring.js';
import { Journal } from '../store/journal.js';
import { FEDERATION_TABLE, type Store } from '../store/store.js';
import type { UsageQuery, UsageRow } from '../features/usage/export.js';
import type { UsageTerms } from '../features/usage/terms.js';
import { Usage } from '../features/usage/usage.js';

/** Devices are let in once the known mediators are linked, so that a first subscription reaches them, or after this. */
const LINKING_WAIT_MS = 1_500;

/** The mediator's settings, and the world that it runs in: the real one, or the simulator's. */
export interface MediatorSetup {
  readonly domain: string;
  readonly join: readonly string[];
  readonly mesh?: boolean | undefined;
  /** See `MeshOptions`. */
  readonly term?: number | undefined;
  /** The `HOST:PORT` under which devices can dial this mediator, for other mediators to tell theirs. */
  readonly deviceAddress?: string | undefined;
  readonly links?: LinkTable | undefined;
  /** Without them there is no accounting. */
  readonly usage?: UsageTerms | undefined;
  readonly limits?: Partial<MediatorLimits>;
  readonly credentials?: Credentials | undefined;
  readonly policy?: Policy | undefined;
  /** In force before any link or connection is made. */
  readonly revocations?: readonly Uint8Array[];
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Logger;
  readonly store: Store;
  readonly carrier: Carrier;
  readonly linkCarrier: LinkCarrier;
  readonly tap?: Tap | undefined;
}

/** One domain's mediator. It owns no socket, timer or database. */
export class Mediator {
  readonly inspector: Inspector;
  readonly retiring: Retiring;
  readonly drain: Drain;
  readonly #context: Context;
  readonly #links: Links;
  readonly #dispatcher: Dispatcher;
  readonly #gatekeeper: Gatekeeper;
  readonly #listener: Listener;

  static async open(setup: MediatorSetup): Promise<Mediator> {
    const { domain, clock, log, store } = setup;
    const limits = withLimits(DEFAULT_LIMITS, setup.limits, LEAST_LIMITS);
    checkLinksOf(setup.links ?? {}, domain);
    const members = await readMembers(store, domain);
    await store.limitTo(limits.storeBytes);
    const journal = await Journal.open(store, clock, log);
    const history = new History(clock);
    const retirements = new Retirements({ domain, journal, log });
    const usage = setup.usage && new Usage({ domain, clock, log, limits, journal }, setup.usage, () => neighbours);
    const context: Context = {
      domain,
      clock,
      log,
      limits,
      journal,
      history,
      retirements,
      usage,
      counts: new Counts(),
      observer: {
        finished: (departure) => history.note(departure, dispatcher.routes),
        unanswered: (progress, mailbox, streamKey, seq) => history.noteUnanswered(progress, mailbox, streamKey, seq),
        stored: (owner, role, tuples, bytes) => usage?.held(owner, role, tuples, bytes),
        moved: (device, from, to, backlog) => history.noteHandover({ device, from, to, backlog }),
      },
      tap: setup.tap,
    };
    let remembered = members;
    const remember = (known: readonly Member[]): void => {
      // The retired stay on record, so that after a restart an address in `join` is still known to be theirs.
      const isRetired = (member: Member): boolean => retirements.has(member.domain);
      remembered = [...known.filter((member) => !isRetired(member)), ...remembered.filter(isRetired)];
      const record = create(FederationRecordSchema, {
        domain,
        members: remembered.map((member) => ({ ...member, alternates: [...(member.alternates ?? [])] })),
      });
      journal.record(FEDERATION_TABLE, 'self', () => toBinary(FederationRecordSchema, record));
    };
    remember(members);
    const gatekeeper = new Gatekeeper(context, setup.credentials, setup.policy);
    const vet = (identity: Identity): EsperantoError | undefined => gatekeeper.vet(identity);
    const links = new Mesh({
      ...setup,
      carrier: setup.linkCarrier,
      members,
      remember,
      vet,
      refuses: (other) => retirements.refusalOf(other),
      turnedAway: (cause) => retirements.refusedWith(cause),
      table: tableOf(setup.links ?? {}, domain, journal.time.toStoreTime(clock.now())),
    });
    const dispatcher = new Dispatcher(context, links, {
      devices: setup.deviceAddress,
      links: setup.linkCarrier.address,
    });
    const neighbours: Neighbours = dispatcher.neighbours;
    try {
      await gatekeeper.restore(setup.revocations ?? []);
      await retirements.restore();
      await neighbours.holdings.restore();
      await neighbours.borders.tables.restore();
      await usage?.restore();
      await dispatcher.restore();
    } catch (error) {
      gatekeeper.close();
      dispatcher.close();
      usage?.close();
      await journal.close();
      throw error;
    }
    await link(context, links, dispatcher, gatekeeper);
    const mediator = new Mediator(setup, context, links, dispatcher, gatekeeper);
    const { dismissal } = retirements;
    if (dismissal === undefined) return mediator;
    await mediator.close();
    throw dismissal;
  }

  private constructor(
    { clock, random, carrier, credentials, links: filters = {} }: MediatorSetup,
    context: Context,
    links: Links,
    dispatcher: Dispatcher,
    gatekeeper: Gatekeeper,
  ) {
    this.#gatekeeper = gatekeeper;
    this.#context = context;
    this.#links = links;
    this.#dispatcher = dispatcher;
    this.inspector = new Inspector(context, {
      dispatcher,
      links,
      filters,
      counters: () => this.counters(),
    });
    this.drain = new Drain(context, dispatcher);
    dispatcher.isDrained = () => this.drain.isActive && this.drain.report().state === 'drained';
    this.#listener = new Listener({
      clock,
      random,
      carrier,
      maxConnections: context.limits.connections,
      handshakesPerSecond: context.limits.handshakesPerSecond,
      maxMessageBytes: context.limits.tupleBytes + MESSAGE_SLACK_BYTES,
      maxDatagramBytes: context.limits.datagramBytes,
      credentials,
      vet: (identity) => gatekeeper.vet(identity),
      rejected: (cause, remote) => gatekeeper.noteRejection(cause, remote),
      accept: (connection) => new Bridge(context, dispatcher, gatekeeper, connection),
    });
    this.retiring = new Retiring(context, dispatcher);
    context.retirements.onDismissal = (cause) => {
      context.log.error({ cause: cause.message }, 'This domain is retired, so its mediator serves nobody.');
      this.#listener.close(cause);
      links.close();
    };
  }

  /** Totals since the start, then what is held now. */
  counters(): Record<string, number> {
    const { devices, neighbours, space, events, tuples } = this.#dispatcher;
    return {
      ...this.#listener.counters,
      handshakesRefused: this.#listener.counters.refused,
      ...this.#context.counts,
      storeFailures: this.#context.journal.failures,
      devices: devices.attachedCount,
      links: neighbours.reachable.length,
      linksRelayed: neighbours.reachable.filter((domain) => neighbours.via(domain).length > 0).length,
      linksDown: neighbours.unreachable.length,
      subscriptions: events.subscribers.size,
      retained: events.retained.size,
      backlog: tuples.storedCount,
      spaceTuples: space.size,
    };
  }

  /** The rows of one period after another, with all that has been counted so far. */
  async usage(query: UsageQuery): Promise<AsyncIterable<UsageRow[]>> {
    const { domain, usage } = this.#context;
    if (usage !== undefined) return usage.read(query);
    throw new EsperantoError(
      'failed_precondition',
      `Accounting is off at ${domain}. Start its mediator with usage on.`,
    );
  }

  get isRetired(): boolean {
    return this.#context.retirements.dismissal !== undefined;
  }

  get storeHealth(): Pick<Journal, 'isFailing' | 'commitTimes'> {
    return this.#context.journal;
  }

  /** Resolves once the changes that were waiting for a commit have had it, or the store has failed. */
  flush(): Promise<void> {
    this.#context.usage?.save();
    return new Promise((resolve) => this.#context.journal.afterAttempt(resolve));
  }

  /** Where devices would find the processes that may take over this domain. Devices and other mediators are told. */
  setStandbys(deviceAddresses: readonly string[]): void {
    this.#dispatcher.desk.setStandbys(deviceAddresses);
  }

  /** Where other mediators would find those processes. */
  setAlternates(federationAddresses: readonly string[]): void {
    this.#links.setAlternates(federationAddresses);
  }

  /** Applies to the devices that are connected too. */
  setPolicy(policy: Policy | undefined): void {
    this.#gatekeeper.setPolicy(policy);
  }

  /** Stores the revocations, passes them on and ends their holders' connections. Returns how many were new. */
  revoke(signed: readonly Uint8Array[]): number {
    return this.#gatekeeper.revoke(signed);
  }

  /** Leaves the store and the carriers open. */
  async close(): Promise<void> {
    const { domain, journal } = this.#context;
    this.drain.close();
    this.#dispatcher.neighbours.close();
    this.#listener.close(new EsperantoError('unavailable', `The mediator of ${domain} is stopping.`));
    this.#links.close();
    this.#gatekeeper.close();
    this.#context.retirements.close();
    this.#dispatcher.close();
    this.#context.usage?.close();
    await journal.close();
  }
}

async function readMembers(store: Store, domain: string): Promise<readonly Member[]> {
  const [stored] = await store.records(FEDERATION_TABLE);
  if (stored === undefined) return [];
  const record = fromBinary(FederationRecordSchema, stored.value);
  if (record.domain === domain) return record.members;
  throw new EsperantoError(
    'failed_precondition',
    `The data belongs to domain ${record.domain}, not ${domain}. Start it as ${record.domain}, or give each domain a folder of its own.`,
  );
}

function link(context: Context, links: Links, dispatcher: Dispatcher, gatekeeper: Gatekeeper): Promise<void> {
  const { neighbours } = dispatcher;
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
      linked: (domain, pipe, passage) => {
        new NeighbourSession(context, dispatcher, gatekeeper, domain, pipe, passage);
        context.clock.soon(finishIfWhole);
      },
    });
    finishIfWhole();
  });
}
