import { messageOf, systemCodeOf } from '../../../shared/base/errors.js';
import { systemClock } from '../../../shared/node/platform.js';
import type { Carrier } from '../../../shared/transport/carrier.js';
import { type Candidate, LeaseClient } from '../../store/postgres/lease-client.js';
import { PostgresStore } from '../../store/postgres/postgres-store.js';
import type { LinkCarrier } from '../../links/links.js';
import type { Mediator } from '../mediator.js';
import { entranceOf, gatherParts, openCore, type Part, type ProcessParts } from '../start-core.js';
import type { Database } from '../start-options.js';
import { type ActiveTerm, Election, Pause } from './election.js';
import { GatedCarrier, GatedLinkCarrier, turnAway } from './gates.js';

const LOOK_EVERY_MS = 200;
const REGISTER_EVERY_MS = 10_000;
/** After a term that could not begin, the other candidates get their turn. */
const REST_MS = 2_000;
const COMPLAINT_INTERVAL_MS = 60_000;

export interface Ports {
  readonly carrier: Carrier;
  readonly linkCarrier: LinkCarrier;
}

interface Term extends Part {
  readonly activeTerm: ActiveTerm;
  readonly mediator: Mediator;
}

/** A process on PostgreSQL: a standby, and the domain's active mediator whenever it is elected. */
export class Candidacy {
  readonly #parts: ProcessParts;
  readonly #ports: Ports;
  /** Undefined if this process knows no address under which others reach it. */
  readonly #self: Candidate | undefined;
  readonly #leaseClient: LeaseClient;
  readonly #election: Election;
  readonly #pause = new Pause();
  #term: Term | undefined;
  #running: Promise<void> | undefined;
  #stop: (() => void) | undefined;
  #rivals: readonly Candidate[] = [];
  #registeredAtMs = -Infinity;
  #complaint: { readonly cause: string; readonly atMs: number } | undefined;

  /** Resolves as the active one or as a standby. Only now is a failure thrown: later ones are logged, and outlasted. */
  static async begin(parts: ProcessParts, { target, failoverAfterMs }: Database, ports: Ports): Promise<Candidacy> {
    const { domain } = parts.settings;
    ports.carrier.receive = (datagram, from) => turnAway(ports.carrier, datagram, from);
    const candidacy = new Candidacy(parts, ports, await LeaseClient.open(target, domain, failoverAfterMs));
    try {
      await candidacy.#stand();
    } catch (error) {
      await candidacy.close();
      throw error;
    }
    candidacy.#running = candidacy.#run();
    return candidacy;
  }

  private constructor(parts: ProcessParts, ports: Ports, leaseClient: LeaseClient) {
    this.#parts = parts;
    this.#ports = ports;
    const { address, url } = entranceOf(ports.carrier, parts.settings);
    this.#self = address === '' && url === '' ? undefined : { address, url, federation: ports.linkCarrier.address };
    if (this.#self === undefined) {
      parts.settings.log.warn({}, 'Devices cannot be told where this mediator is. For failover, set --advertise HOST.');
    }
    this.#leaseClient = leaseClient;
    this.#election = new Election(leaseClient);
  }

  async close(): Promise<void> {
    this.#parts.serving.enter('stopping');
    this.#pause.end();
    this.#stop?.();
    try {
      await this.#running;
      await this.#term?.close();
    } finally {
      await this.#leaseClient.close();
    }
  }

  async #run(): Promise<void> {
    for (let waitMs = LOOK_EVERY_MS; await this.#pause.wait(waitMs);) {
      try {
        waitMs = LOOK_EVERY_MS;
        if (this.#term === undefined) await this.#stand();
        else await this.#serve(this.#term);
        this.#complaint = undefined;
      } catch (error) {
        if (this.#parts.serving.readiness === 'starting') waitMs = REST_MS;
        this.#parts.serving.activeAddress = undefined;
        this.#parts.serving.enter('standby');
        this.#complain(error);
      }
    }
  }

  async #stand(): Promise<void> {
    const { settings, serving } = this.#parts;
    await this.#register();
    this.#rivals = await this.#readRivals();
    const activeTerm = await this.#election.stand(() => this.#keepInTouch());
    serving.activeAddress = activeTerm === undefined ? await this.#leaseClient.activeAddress() : undefined;
    if (activeTerm === undefined) return serving.enter('standby');
    serving.enter('starting');
    const { keep, close } = gatherParts();
    try {
      keep(activeTerm);
      const { mediator } = keep(
        await openCore(this.#parts, {
          store: keep(new PostgresStore(this.#leaseClient, activeTerm)),
          carrier: keep(new GatedCarrier(this.#ports.carrier, activeTerm)),
          linkCarrier: new GatedLinkCarrier(this.#ports.linkCarrier, activeTerm),
          activeTerm,
        }),
      );
      this.#term = { activeTerm, mediator, close };
    } catch (error) {
      await close().catch(() => {});
      throw error;
    }
    this.#tellOfRivals();
    settings.log.info({ term: activeTerm.token.term }, 'This mediator is now the active one.');
  }

  /** Until the term ends, or the process stops. */
  async #serve(term: Term): Promise<void> {
    await Promise.race([term.activeTerm.ended, new Promise<void>((resolve) => (this.#stop = resolve))]);
    const { cause, token } = term.activeTerm;
    if (cause === undefined) return;
    const fields = { term: token.term, code: cause.code, cause: cause.message };
    this.#parts.settings.log[cause.code === 'data_loss' ? 'error' : 'warn'](fields, 'This mediator is now a standby.');
    this.#term = undefined;
    await term.close();
  }

  async #keepInTouch(): Promise<void> {
    await this.#register();
    const rivals = await this.#readRivals();
    if (JSON.stringify(rivals) === JSON.stringify(this.#rivals)) return;
    this.#rivals = rivals;
    this.#tellOfRivals();
  }

  async #register(): Promise<void> {
    const candidate = this.#self;
    if (candidate === undefined || systemClock.now() - this.#registeredAtMs < REGISTER_EVERY_MS) return;
    await this.#leaseClient.register(candidate);
    this.#registeredAtMs = systemClock.now();
  }

  async #readRivals(): Promise<Candidate[]> {
    const isSelf = ({ address, url }: Candidate): boolean => address === this.#self?.address && url === this.#self.url;
    return (await this.#leaseClient.candidates()).filter((candidate) => !isSelf(candidate));
  }

  #tellOfRivals(): void {
    this.#term?.mediator.setStandbys(this.#rivals);
    this.#term?.mediator.setAlternates(this.#rivals.map(({ federation }) => federation));
  }

  #complain(error: unknown): void {
    const [cause, atMs] = [messageOf(error), systemClock.now()];
    if (this.#complaint?.cause === cause && atMs - this.#complaint.atMs < COMPLAINT_INTERVAL_MS) return;
    this.#complaint = { cause, atMs };
    const code = systemCodeOf(error);
    const message =
      code === 'data_loss' ? 'The database has lost data.' : 'This standby cannot take over. Still trying.';
    this.#parts.settings.log.error({ code, cause }, message);
  }
}
