import { type Closable, closable } from '../../shared/base/closable.js';
import { Alarm } from '../../shared/base/clock.js';
import { type Endpoint, formatEndpoint, isWildcard } from '../../shared/base/endpoint.js';
import { bindPort } from '../../shared/node/network.js';
import { platform, systemClock } from '../../shared/node/platform.js';
import type { StreamRules } from '../../shared/node/stream-gate.js';
import type { DeadLetterAdmin } from '../api-views.js';
import { openSqliteStore } from '../store/sqlite-store.js';
import { GrpcCarrier } from '../links/grpc-carrier.js';
import type { GrpcServices } from '../links/grpc-services.js';
import { LogQuota } from '../sessions/permit.js';
import { serveAdmin } from '../features/admin/admin-server.js';
import type { DrainOptions, DrainReport } from '../features/maintenance/drain.js';
import type { RetirementResult, RetireOptions } from '../features/maintenance/retiring.js';
import { RealmFiles } from './realm-files.js';
import { ServingState } from './serving-state.js';
import type { MediatorOptions } from './settings.js';
import { gatherParts, openCore, type Part } from './start-core.js';
import { type Settings, settle } from './start-options.js';

/** How soon gRPC's health follows the store's. */
const READINESS_INTERVAL_MS = 1_000;

export interface RunningMediator extends Closable {
  /** The `HOST:PORT` to which devices connect. */
  readonly address: string;
  /** The `HOST:PORT` that other mediators join. */
  readonly federation: string;
  /** The `HOST:PORT` of the admin HTTP server. */
  readonly admin: string;
  /** The file that holds the admin token, if the mediator made its own: in a realm, with no `adminToken`. */
  readonly adminTokenFile: string | undefined;
  /** Whether it serves the domain now. False for a standby, and after `close`. */
  readonly active: boolean;
  /** Reads the policy and revocations files now. A bad one is logged, and changes nothing. */
  reload(): void;
  /** Hands devices and their tuples to other mediators. Resolves when that is done or blocked, or the time is up. */
  drain(options?: DrainOptions): Promise<DrainReport>;
  /** Takes devices again. Those that have left stay where they are. */
  cancelDrain(): void;
  /** Retires a dead or drained domain for good, as `esperanto retire` would through this mediator. */
  retire(domain: string, options?: RetireOptions): Promise<RetirementResult>;
  /** Those of the whole federation, as for `esperanto dead`. */
  readonly deadLetters: DeadLetterAdmin;
  /** Finishes accepted writes, tells devices and other mediators, and frees the ports and the data folder. */
  close(): Promise<void>;
}

/**
 * Runs a domain's mediator in this process. Resolves once it serves devices, or stands by for the one that does. It
 * joins others in the background.
 */
export async function startMediator(options: MediatorOptions): Promise<RunningMediator> {
  const settings = await settle(options);
  const { storage, credentials, advertise, anyAddress, log, ...places } = settings;
  const files = await RealmFiles.open(settings);
  const { keep, close } = gatherParts();
  try {
    // The admin port comes first, to tell probes of a long start. The core comes last, so that a mediator that cannot
    // start has not yet made itself known to any other.
    const serving = new ServingState(settings);
    const admin = keep(await serveAdmin(places.admin, places.adminAccess, serving, places.tokenPlace));
    const store = 'folder' in storage ? keep(await openSqliteStore(storage.folder)) : storage;
    if (admin.tokenFile !== undefined) keep(admin.tokenFile).write(log);
    const carrier = keep(await bindPort(places.listen, streamRulesOf(settings, serving)));
    const linkCarrier = keep(await GrpcCarrier.listen(places.federation, { advertise, anyAddress, credentials }));
    keep(mirrorReadiness(serving, linkCarrier.services));
    keep(files).watch();
    const processParts = { settings, files, serving, consoleUrl: consoleUrlOf(settings, admin.local) };
    if ('target' in store) {
      const { Candidacy } = await import('./failover/candidacy.js');
      keep(await Candidacy.begin(processParts, store, { carrier, linkCarrier }));
    } else keep(await openCore(processParts, { store, carrier, linkCarrier }));
    const addresses = {
      address: formatEndpoint(carrier.local),
      federation: formatEndpoint(linkCarrier.local),
      admin: formatEndpoint(admin.local),
    };
    const where = 'folder' in storage ? { data: storage.folder } : { store: storage.target.label };
    log.info({ ...addresses, ...where }, serving.isOpen ? 'The mediator is ready.' : 'The mediator is a standby.');
    if (platform.crypto.implementation === 'javascript')
      log.warn(
        {},
        'The addon sodium-native does not load here, so encryption is slower. It needs glibc 2.33 and 64 bits.',
      );
    if (anyAddress && credentials === undefined)
      log.warn({}, 'Insecure: anyone who can reach this mediator can act as any device or mediator.');
    if (settings.mesh && isWildcard(places.federation.host) && advertise === undefined) {
      log.warn(
        { federation: addresses.federation },
        'Mediators that learn of this one from others cannot dial it. In a federation, set --advertise HOST.',
      );
    }
    return {
      ...addresses,
      adminTokenFile: admin.tokenFile?.path,
      get active() {
        return serving.isOpen;
      },
      reload: () => files.reload(),
      drain: async (drainOptions) => serving.mediator().drain.run(drainOptions),
      cancelDrain: () => serving.mediator().drain.cancel(),
      retire: async (domain, retireOptions) => serving.mediator().retiring.retire(domain, retireOptions),
      deadLetters: {
        list: async (query) => serving.mediator().deadLetters.list(query),
        retry: async (order) => serving.mediator().deadLetters.retry(order),
        purge: async (order) => serving.mediator().deadLetters.purge(order),
        purgeAddress: async (address) => serving.mediator().deadLetters.purgeAddress(address),
      },
      ...closable(close),
    };
  } catch (error) {
    // Why it could not start matters more than anything that goes wrong in tidying up.
    await close().catch(() => {});
    throw error;
  }
}

function streamRulesOf({ web, anyAddress, log }: Settings, serving: ServingState): StreamRules {
  const quota = new LogQuota(systemClock);
  return {
    ...web,
    admitsProxied: anyAddress,
    isServing: () => serving.isOpen,
    complain(cause, from) {
      if (quota.take()) log.warn({ from, cause }, 'A WebSocket was turned away.');
    },
  };
}

function mirrorReadiness(serving: ServingState, services: GrpcServices): Part {
  const look = (): void => {
    services.setServing(serving.readiness === 'ready');
    alarm.ringBy(systemClock.now() + READINESS_INTERVAL_MS);
  };
  const alarm = new Alarm(systemClock, look);
  serving.onChange = look;
  look();
  return {
    close: () => {
      serving.onChange = undefined;
      alarm.cancel();
      services.setServing(false);
    },
  };
}

/** An admin port on loopback, in a federation that is not, would lead an operator to the wrong machine. */
function consoleUrlOf({ web, federation }: Settings, admin: Endpoint): string | undefined {
  const isBesideLinks = admin.host === federation.host && !isWildcard(admin.host);
  return web.consoleUrl ?? (isBesideLinks ? `http://${formatEndpoint(admin)}/` : undefined);
}
