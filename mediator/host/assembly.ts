import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import type { Clock } from '../../shared/base/clock.js';
import { EsperantoError } from '../../shared/base/errors.js';
import type { Credentials } from '../../shared/base/identity.js';
import { withLimits } from '../../shared/base/limits.js';
import type { Logger } from '../../shared/base/log.js';
import type { Random } from '../../shared/base/random.js';
import { isDeviceId } from '../../shared/protocol/address.js';
import { FederationRecordSchema } from '../../shared/protocol/gen/records_pb.js';
import type { Tap } from '../../shared/protocol/hop.js';
import { KeptBodies } from '../../shared/protocol/kept-bodies.js';
import type { Auditor } from '../../shared/protocol/scheduler.js';
import type { Carrier } from '../../shared/transport/carrier.js';
import {
  type Basics,
  type ControlSink,
  Counts,
  DEFAULT_LIMITS,
  LEAST_LIMITS,
  type MediatorLimits,
  type Observer,
} from '../contracts.js';
import { Journal, type WithJournal } from '../store/journal.js';
import { FEDERATION_TABLE, type Store } from '../store/store.js';
import type { LinkCarrier, Links } from '../links/links.js';
import { type Member, Mesh } from '../links/mesh.js';
import { DeadLetters, type Witnesses } from '../queues/dead-letters.js';
import { TupleManager } from '../queues/tuple-manager.js';
import { Announcer } from '../routing/announcer.js';
import { DeviceManager } from '../routing/device-manager.js';
import { Directory } from '../routing/directory.js';
import { Handover } from '../routing/handover.js';
import { Neighbours } from '../routing/neighbours.js';
import { RetirementCleanup } from '../routing/retirement-cleanup.js';
import { Retirements } from '../routing/retirements.js';
import { Routes } from '../routing/routes.js';
import { Watchers } from '../routing/watchers.js';
import type { Causality } from '../services/events/causality.js';
import { EventService } from '../services/events/event-service.js';
import type { RetainedEvents } from '../services/events/retained.js';
import type { Evaluator } from '../services/matching/evaluator.js';
import { Roster } from '../services/replicas/roster.js';
import { Services } from '../services/replicas/services.js';
import { SharedSpace } from '../services/space/shared-space.js';
import { AccessControl } from '../sessions/access-control.js';
import { ArrivalQueue } from '../sessions/arrival-queue.js';
import { DeviceAdmission } from '../sessions/device-admission.js';
import type { Entrance } from '../sessions/entrances.js';
import type { HoldingRoom } from '../sessions/held-events.js';
import type { LinkDepartures } from '../sessions/link-departures.js';
import type { AnnouncementReader } from '../sessions/neighbour-session.js';
import type { Policy } from '../sessions/permit.js';
import { DeadLetterDesk } from '../features/dead-letters/dead-letter-desk.js';
import { readConsoleUrl } from '../features/inspect/console-url.js';
import { History } from '../features/inspect/history.js';
import { LostEvents } from '../features/inspect/lost-events.js';
import { NeighbourSearch } from '../features/inspect/neighbour-search.js';
import { previewOf } from '../features/inspect/tuple-views.js';
import { FiltersByDomain } from '../features/link-filters/filters-by-domain.js';
import { checkLinksOf, type LinkTable, tableOf } from '../features/link-filters/settings.js';
import { WithheldTexts } from '../features/link-filters/withheld-texts.js';
import { Drain } from '../features/maintenance/drain.js';
import { NeighbourReports } from '../features/maintenance/neighbour-reports.js';
import { PeerSearch } from '../features/peers/peer-search.js';
import { QosService } from '../features/qos/qos-service.js';
import { RecallInquiry } from '../features/recall/recall-inquiry.js';
import { NOTHING_COUNTED } from '../features/usage/claims.js';
import type { UsageTerms } from '../features/usage/formats.js';
import { Usage } from '../features/usage/usage.js';

/** The mediator's settings, and the world that it runs in: the real one, or the simulator's. */
export interface MediatorSetup {
  readonly domain: string;
  readonly join: readonly string[];
  readonly mesh?: boolean | undefined;
  readonly keepaliveMs?: number | undefined;
  /** See `MeshOptions`. */
  readonly term?: number | undefined;
  /** Where devices can dial this mediator, for other mediators to tell theirs. */
  readonly entrance?: Entrance | undefined;
  /** Those whose pages its carrier admits. */
  readonly origins?: readonly string[] | undefined;
  /** Where operators open its console, for other consoles to link to. */
  readonly consoleUrl?: string | undefined;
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
  /** It is closed with the mediator. */
  readonly evaluator: Evaluator;
  readonly carrier: Carrier;
  readonly linkCarrier: LinkCarrier;
  readonly tap?: Tap | undefined;
  readonly auditor?: Auditor | undefined;
}

/** All the parts of one mediator but its listener, joined to one another. Each takes the few that it names. */
export class Assembly {
  readonly context: Basics & WithJournal;
  readonly deadLetters: DeadLetters;
  readonly arrivals: ArrivalQueue;
  /** By the domain that each link leads to. */
  readonly departures = new Map<string, LinkDepartures>();
  readonly bodies: KeptBodies;
  readonly evaluator: Evaluator;
  readonly holdingRoom: HoldingRoom;
  readonly tap: Tap | undefined;
  readonly retirements: Retirements;
  readonly access: AccessControl;
  readonly links: Links;
  readonly neighbours: Neighbours;
  readonly directory: Directory;
  readonly announcer: Announcer;
  readonly routes: Routes;
  readonly tuples: TupleManager;
  readonly roster: Roster;
  readonly events: EventService;
  readonly handover: Handover;
  readonly devices: DeviceManager;
  readonly watchers: Watchers;
  readonly space: SharedSpace;
  readonly services: Services;
  readonly admission: DeviceAdmission;
  readonly history: History;
  readonly lostEvents: LostEvents;
  readonly neighbourSearch: NeighbourSearch;
  readonly linkFilters: FiltersByDomain;
  readonly reports: NeighbourReports;
  readonly desk: DeadLetterDesk;
  readonly drain: Drain;
  readonly qos: QosService;
  readonly recalls: RecallInquiry;
  readonly peers: PeerSearch;
  /** Undefined when accounting is off. */
  readonly usage: Usage | undefined;
  readonly #cleanup: RetirementCleanup;

  /** Restores them from the store. No link is started. */
  static async open(setup: MediatorSetup): Promise<Assembly> {
    const { domain, clock, log, store } = setup;
    const limits = withLimits(DEFAULT_LIMITS, setup.limits, LEAST_LIMITS);
    checkLinksOf(setup.links ?? {}, domain);
    const members = await readMembers(store, domain);
    await store.limitTo(limits.storeBytes);
    const assembly = new Assembly(setup, limits, await Journal.open(store, clock, log), members);
    try {
      await assembly.#restore(setup.revocations ?? []);
    } catch (error) {
      await assembly.close();
      throw error;
    }
    return assembly;
  }

  /** A part may use only those made before it, and parts hear of the directory's changes in this order. */
  private constructor(setup: MediatorSetup, limits: MediatorLimits, journal: Journal, members: readonly Member[]) {
    const { domain, clock, log } = setup;
    const basics = { domain, clock, log, limits, journal, counts: new Counts() };
    this.deadLetters = new DeadLetters(basics, this.#witnesses());
    const context = { ...basics, observer: this.#observer(), deadLetters: this.deadLetters };
    this.context = context;
    this.tap = setup.tap;
    this.arrivals = new ArrivalQueue(context);
    this.bodies = new KeptBodies(clock, limits.tupleBytes);
    this.evaluator = setup.evaluator;
    this.holdingRoom = { clock, evaluator: this.evaluator, mostBytes: limits.memoryBytes, bytes: 0, holders: 0 };
    this.history = new History(context);
    this.lostEvents = new LostEvents(context);
    this.retirements = new Retirements(context);
    this.access = new AccessControl(context, setup.credentials, setup.policy);
    this.links = this.#mesh(setup, members);
    this.linkFilters = new FiltersByDomain(context, this.links.table, this.evaluator);
    this.neighbours = new Neighbours(context, this.links, this.linkFilters);
    this.directory = new Directory(context);
    this.announcer = new Announcer(context, this);
    this.routes = this.#routes();
    this.tuples = new TupleManager({ ...context, auditor: setup.auditor }, this.routes);
    this.roster = new Roster(context, { ...this, isOnline: (location) => this.devices.isOnline(location) });
    this.events = new EventService(context, this);
    this.handover = new Handover(context, this);
    this.devices = new DeviceManager(context, this);
    this.watchers = new Watchers(
      clock,
      this.directory,
      (location) => this.devices.isOnline(location),
      (serial) => this.access.isRevoked(serial),
    );
    this.access.onRevoked = (names) => this.watchers.retell(names);
    this.space = new SharedSpace(context, this);
    this.services = new Services({ ...context, random: setup.random }, this);
    this.admission = new DeviceAdmission(context, this, {
      devices: setup.entrance ?? { address: '', url: '' },
      origins: setup.origins ?? [],
      links: setup.linkCarrier.address,
    });
    this.#cleanup = new RetirementCleanup(context, this);
    this.reports = new NeighbourReports(journal);
    this.desk = new DeadLetterDesk(context, {
      ...this,
      ...this.#witnesses(),
      consoleUrl: setup.consoleUrl,
      readConsoleUrl,
      previewOf,
      domainOfService: (name) => this.services.domainFor(name),
    });
    this.drain = new Drain(context, { ...this, retained: this.retained, handingOn: this.desk.handingOn });
    this.qos = new QosService(context, this);
    this.recalls = new RecallInquiry(context, this);
    this.peers = new PeerSearch(context, this);
    this.neighbourSearch = new NeighbourSearch(context, this, setup.consoleUrl);
    this.usage = setup.usage && new Usage(context, setup.usage, this.neighbours);
    this.neighbours.handlers.push(
      this.linkFilters,
      this.reports,
      this.drain,
      this.qos,
      this.recalls,
      this.peers,
      this.neighbourSearch,
      this.desk,
      this.usage?.claims ?? NOTHING_COUNTED,
    );
  }

  get causality(): Causality {
    return this.events.causality;
  }

  get retained(): RetainedEvents {
    return this.events.retained;
  }

  announcementsFrom(domain: string, hop: ControlSink): AnnouncementReader {
    return new WithheldTexts(this.context.domain, { domain, hop }, this.directory, this.devices);
  }

  /** After the connections and links have been closed. */
  async close(): Promise<void> {
    this.access.close();
    this.retirements.close();
    this.directory.close();
    this.announcer.close();
    this.neighbours.close();
    this.admission.close();
    this.handover.close();
    this.watchers.close();
    this.qos.close();
    this.recalls.close();
    this.peers.close();
    this.events.close();
    this.devices.close();
    this.space.close();
    this.services.close();
    this.tuples.close();
    this.arrivals.close();
    this.bodies.close();
    this.usage?.close();
    this.neighbourSearch.close();
    this.desk.close();
    this.history.close();
    this.lostEvents.close();
    this.deadLetters.close();
    await Promise.all([this.evaluator.close(), this.context.journal.close()]);
  }

  async #restore(revocations: readonly Uint8Array[]): Promise<void> {
    await this.context.journal.restore();
    await this.access.restore(revocations);
    await this.history.restore();
    await this.lostEvents.restore();
    await this.deadLetters.restore();
    await this.retirements.restore();
    await this.reports.restore();
    await this.linkFilters.tables.restore();
    await this.usage?.restore();
    await this.directory.restore();
    await this.peers.served.restore();
    await this.space.restore();
    await this.services.restore();
    await this.tuples.restore();
    await this.events.restore();
    this.#cleanup.start();
    this.devices.start();
    this.services.start();
    await this.desk.start();
    this.directory.forgetIdleDevices();
    this.context.journal.keepAnchored(() => this.tuples.storedCount + this.space.size + this.retained.size > 0);
  }

  #witnesses(): Witnesses {
    return {
      standingOf: (sender) => {
        const { roles = [], serial = '' } = this.directory.find(sender) ?? {};
        return serial === '' ? undefined : { roles, serial };
      },
      progressOf: (known, mailbox, streamKey, seq) => this.history.progressOf(known, mailbox, streamKey, seq),
      mayHaveConnectedSince: (mailbox, atMs) => {
        const { generation = 0, online = false, seenAtMs = -Infinity } = this.directory.find(mailbox) ?? {};
        return !isDeviceId(mailbox) || (generation > 0 && (online || seenAtMs >= atMs));
      },
    };
  }

  #observer(): Observer {
    return {
      finished: (departure) => {
        // A dead letter says all that a record of its loss would.
        if (this.deadLetters.find(departure.streamKey, departure.seq) === undefined)
          this.history.note(departure, this.routes);
        this.lostEvents.note(departure);
      },
      unanswered: (progress, mailbox, streamKey, seq) => this.history.noteUnanswered(progress, mailbox, streamKey, seq),
      stored: (owner, role, tuples, bytes) => this.usage?.held(owner, role, tuples, bytes),
      moved: (move) => this.history.noteHandover(move),
      meterFor: (device) => this.usage?.meterFor(device),
    };
  }

  #routes(): Routes {
    const { directory, neighbours, retirements } = this;
    return new Routes(this.context, {
      directory,
      neighbours,
      retirements,
      isRevoked: (serial) => this.access.isRevoked(serial),
      mayNameOthers: () => this.access.policy === undefined,
      spaceSink: () => this.space.sink,
      services: () => this.services,
      connectionOf: (device) => this.devices.connectionOf(device),
      isPaced: (route, host) => this.departures.get(host)?.paces.has(route) === true,
      isHoldingEvents: (device, level) => this.handover.isHolding(device, level),
      readinessOf: (device, event, resume) => {
        const readiness = this.events.causality.judge(event, resume);
        return readiness === 'ready' && this.handover.isIncomplete(device, event.route.level) ? 'ahead' : readiness;
      },
      handOver: (location, level) => this.handover.handOver(location, [level]),
      keepBack: (event, device, domain) => this.events.keepBack(event, device, domain),
    });
  }

  #mesh(setup: MediatorSetup, members: readonly Member[]): Mesh {
    const { access, retirements } = this;
    const { clock, domain, journal } = this.context;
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
    return new Mesh({
      ...setup,
      carrier: setup.linkCarrier,
      members,
      remember,
      vet: (identity) => access.vet(identity),
      refuses: (other) => retirements.refusalOf(other),
      turnedAway: (cause) => retirements.refusedWith(cause),
      table: tableOf(setup.links ?? {}, domain, journal.time.toStoreTime(clock.now())),
    });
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
