import { type Endpoint, isWildcard } from '../../shared/base/endpoint.js';
import { systemClock, systemRandom } from '../../shared/node/platform.js';
import type { Carrier } from '../../shared/transport/carrier.js';
import type { SnapshotSource, Store } from '../store/store.js';
import type { LinkCarrier } from '../links/links.js';
import { deviceAddressOf } from '../links/sockets.js';
import type { Entrance } from '../sessions/entrances.js';
import { EvaluatorThreads } from './evaluator-threads.js';
import { Mediator } from './mediator.js';
import type { RealmFiles } from './realm-files.js';
import type { ServingState } from './serving-state.js';
import type { Settings } from './start-options.js';

/** What lasts as long as the process. */
export interface ProcessParts {
  readonly settings: Settings;
  readonly files: RealmFiles;
  readonly serving: ServingState;
  readonly consoleUrl: string | undefined;
}

/** What a core is lent. */
export interface CoreResources {
  readonly store: Store & SnapshotSource;
  readonly carrier: Carrier;
  readonly linkCarrier: LinkCarrier;
  /** Only where other processes can take over. */
  readonly activeTerm?: { readonly holds: boolean; readonly token: { readonly term: number } };
}

export interface Core extends Part {
  readonly mediator: Mediator;
}

export function entranceOf({ local }: Carrier, { advertise, web }: Settings): Entrance {
  return { address: deviceAddressOf(local, advertise) ?? '', url: web.url ?? '' };
}

/** Serves the domain: once on a data folder, and on PostgreSQL each time that this process becomes the active one. */
export async function openCore(parts: ProcessParts, resources: CoreResources): Promise<Core> {
  const { settings, files, serving, consoleUrl } = parts;
  const { domain, join, limits, credentials, log } = settings;
  const { store, carrier, linkCarrier, activeTerm } = resources;
  const { keep, close } = gatherParts();
  const { policy, revocations } = files;
  const mediator = await Mediator.open({
    domain,
    join,
    mesh: settings.mesh,
    keepaliveMs: settings.keepaliveMs,
    entrance: entranceOf(carrier, settings),
    consoleUrl,
    origins: settings.web.origins,
    links: settings.links,
    usage: settings.usage,
    limits,
    credentials,
    policy,
    revocations,
    clock: systemClock,
    random: systemRandom,
    log,
    store,
    evaluator: new EvaluatorThreads(systemClock, log),
    carrier,
    linkCarrier,
    term: activeTerm?.token.term,
  });
  keep(mediator);
  serving.enter({ mediator, store, holds: () => activeTerm?.holds ?? true });
  // The admin port outlives the core, and must not accept a revocation that can no longer be stored.
  keep({ close: () => serving.enter(activeTerm === undefined ? 'stopping' : 'standby') });
  files.follow(mediator);
  keep({ close: () => files.follow(undefined) });
  if (files.policy !== policy || files.revocations !== revocations) files.reload();
  if (settings.mdns) keep(await announce(settings, resources.carrier.local, () => serving.readiness === 'ready'));
  return { mediator, close };
}

/** Only a mediator that announces itself loads the library. */
async function announce(settings: Settings, { host, port }: Endpoint, isReady: () => boolean): Promise<Part> {
  const { Announcer } = await import('../../shared/node/mdns/announcer.js');
  const { domain, log, credentials } = settings;
  return new Announcer({
    clock: systemClock,
    random: systemRandom,
    log,
    domain,
    listen: isWildcard(host) ? { port } : { host, port },
    membership: credentials?.(),
    isReady,
  });
}

export interface Part {
  close(): Promise<void> | void;
}

export interface Parts {
  readonly keep: <Kept extends Part>(part: Kept) => Kept;
  /** Closes the newest first, and all of them even if one fails. */
  readonly close: () => Promise<void>;
}

export function gatherParts(): Parts {
  const parts: Part[] = [];
  let closing: Promise<void> | undefined;
  return {
    keep: (part) => {
      parts.push(part);
      return part;
    },
    close: () => (closing ??= closeAll(parts)),
  };
}

async function closeAll(parts: Part[]): Promise<void> {
  try {
    await parts.pop()?.close();
  } finally {
    if (parts.length > 0) await closeAll(parts);
  }
}
