import { bindPort } from '../ncsocks/port.js';
import { Alarm } from '../platform/alarm.js';
import { formatEndpoint } from '../platform/endpoint.js';
import { systemRandom } from '../platform/random.js';
import { systemClock } from '../platform/system-clock.js';
import { serveAdmin } from './admin/admin-server.js';
import { AdminSubject } from './admin/subject.js';
import { GrpcCarrier } from './federation/grpc-carrier.js';
import type { GrpcServices } from './federation/grpc-services.js';
import { Mediator } from './mediator.js';
import { RealmFiles } from './realm-files.js';
import { deviceAddressOf, isWildcard } from './sockets.js';
import { settle, type MediatorOptions } from './start-options.js';
import { openSqliteStore } from './store/sqlite-store.js';

/** How soon gRPC's health follows the store's. */
const READINESS_INTERVAL_MS = 1_000;

export interface RunningMediator {
  /** The `HOST:PORT` to which devices connect. */
  readonly address: string;
  /** The `HOST:PORT` that other mediators join. */
  readonly federation: string;
  /** The `HOST:PORT` of the admin HTTP server. */
  readonly admin: string;
  /** Reads the policy and revocations files now. A bad one is logged, and changes nothing. */
  reload(): void;
  /** Finishes accepted writes, tells devices and other mediators, and frees the ports and the data folder. */
  close(): Promise<void>;
}

interface Part {
  close(): Promise<void> | void;
}

/** Runs a domain's mediator in this process. Resolves once it serves devices; it joins others in the background. */
export async function startMediator(options: MediatorOptions): Promise<RunningMediator> {
  const settings = await settle(options);
  const { domain, join, credentials, advertise, anyAddress, limits, log, ...places } = settings;
  const files = new RealmFiles(settings);
  const parts: Part[] = [];
  const keep = <Kept extends Part>(part: Kept): Kept => {
    parts.push(part);
    return part;
  };
  try {
    // The admin port comes first, to tell probes of a long start. The core comes last, so that a mediator that cannot
    // start has not yet made itself known to any other.
    const subject = new AdminSubject(settings);
    const admin = keep(await serveAdmin(places.admin, places.adminAccess, subject));
    const store = keep(await openSqliteStore(places.data));
    const carrier = keep(await bindPort(places.listen));
    const linkCarrier = keep(await GrpcCarrier.listen(places.federation, { advertise, anyAddress, credentials }));
    const world = { clock: systemClock, random: systemRandom, log, store, carrier, linkCarrier };
    const opened = await Mediator.open({
      domain,
      join,
      mesh: settings.mesh,
      deviceAddress: deviceAddressOf(carrier.local, advertise),
      limits,
      credentials,
      policy: files.policy,
      revocations: files.revocations,
      // A realm keeps values from whoever merely has an account on this machine.
      showsValues: credentials === undefined || places.adminAccess.token !== undefined,
      ...world,
    });
    keep(opened);
    subject.opened({ mediator: opened, store });
    keep(mirrorReadiness(subject, linkCarrier.services));
    // The admin port outlives the core, and must not accept a revocation that can no longer be stored.
    keep({ close: () => subject.stopping() });
    keep(files).follow(opened);
    const addresses = {
      address: formatEndpoint(carrier.local),
      federation: formatEndpoint(linkCarrier.local),
      admin: formatEndpoint(admin.local),
    };
    log.info({ ...addresses, data: places.data }, 'The mediator is ready.');
    if (anyAddress && credentials === undefined)
      log.warn({}, 'Insecure: anyone who can reach this mediator can act as any device or mediator.');
    if (settings.mesh && isWildcard(places.federation.host) && advertise === undefined) {
      log.warn(
        { federation: addresses.federation },
        'Mediators that learn of this one from others cannot dial it. In a federation, set --advertise HOST.',
      );
    }
    let closing: Promise<void> | undefined;
    return { ...addresses, reload: () => files.reload(), close: () => (closing ??= closeAll(parts)) };
  } catch (error) {
    // Why it could not start matters more than anything that goes wrong in tidying up.
    await closeAll(parts).catch(() => {});
    throw error;
  }
}

function mirrorReadiness(subject: AdminSubject, services: GrpcServices): Part {
  const look = (): void => {
    services.setServing(subject.readiness === 'ready');
    alarm.ringBy(systemClock.now() + READINESS_INTERVAL_MS);
  };
  const alarm = new Alarm(systemClock, look);
  look();
  return {
    close: () => {
      alarm.cancel();
      services.setServing(false);
    },
  };
}

/** Closes the newest first, and all of them even if one fails. */
async function closeAll(parts: Part[]): Promise<void> {
  try {
    await parts.pop()?.close();
  } finally {
    if (parts.length > 0) await closeAll(parts);
  }
}
