import { formatDuration } from '../../shared/base/duration.js';
import { EsperantoError, invalid, quote } from '../../shared/base/errors.js';
import { MOST_PEERS_FOUND } from '../../shared/base/limits.js';
import { checkOptionNames } from '../../shared/base/spelling.js';
import type { PeerAnswer } from '../../shared/protocol/gen/pdu_pb.js';
import type { InterfaceDescriptor } from '../../shared/protocol/interface.js';
import { checkSignal, checkTime, DEFAULT_TIMEOUT_MS } from './call-options.js';
import { checkDescriptor, isClientsCall } from './calls.js';
import type { DeviceParts } from './parts.js';

export interface FindPeersOptions {
  /** At most this many, from 1 to 1,000. That is also the default. */
  limit?: number;
  /** The `next` of the page before. */
  after?: string | undefined;
  /** How long to wait for a mediator and its answer. 30 s unless given. */
  timeout?: number | undefined;
  signal?: AbortSignal;
}

export interface FoundPeer {
  /** What `stub` takes, such as `hub@north/dispatch`. */
  readonly address: string;
  readonly device: string;
  readonly peer: string;
  /** What it serves: the interface that was asked for, or one that inherits it. */
  readonly interface: string;
  /** Where the device is, or last was. */
  readonly domain: string;
  readonly online: boolean;
  /** The service that it is a member of. */
  readonly service: string | undefined;
}

export interface FoundPeers {
  /** In order of address. */
  readonly peers: FoundPeer[];
  /** Domains that could not be asked, or did not answer in time. Their peers are missing. */
  readonly unreachableDomains: string[];
  /** Set if there are more. Give it as `after` to get them. */
  readonly next: string | undefined;
}

export async function findPeers(
  { context, operations, registrations }: DeviceParts,
  descriptor: InterfaceDescriptor,
  options: FindPeersOptions,
): Promise<FoundPeers> {
  checkDescriptor(descriptor, 'findPeers');
  checkOptionNames(options, ['limit', 'after', 'timeout', 'signal'], 'findPeers');
  const { limit = MOST_PEERS_FOUND, after = '', timeout = DEFAULT_TIMEOUT_MS } = options;
  const [timeoutMs, signal] = [checkTime(timeout, 'timeout', Infinity), checkSignal(options.signal)];
  if (!Number.isInteger(limit) || limit < 1 || limit > MOST_PEERS_FOUND)
    throw invalid(`limit is ${quote(limit)}. Give 1 to ${MOST_PEERS_FOUND}, and get further pages with "after".`);
  if (typeof after !== 'string') throw invalid(`after is ${quote(after)}. Give the "next" of the page before.`);
  operations.checkOpen();

  const methods = [...descriptor.methods.values()]
    .filter(isClientsCall)
    .map(({ interfaceName, name }) => `${interfaceName}.${name}`);
  const question = registrations.findPeers({ interface: descriptor.name, methods, after, limit });
  const cancel = (): void =>
    question.fail(new EsperantoError('cancelled', 'findPeers was cancelled.', { cause: signal?.reason }));
  const timer = context.clock.after(timeoutMs, () => {
    const cause = operations.offlineReason() ?? 'no answer came';
    question.fail(
      new EsperantoError('deadline_exceeded', `findPeers timed out after ${formatDuration(timeoutMs)}: ${cause}.`),
    );
  });
  if (signal?.aborted === true) cancel();
  signal?.addEventListener('abort', cancel);
  try {
    return foundIn(await question.answer);
  } finally {
    timer.cancel();
    signal?.removeEventListener('abort', cancel);
  }
}

function foundIn({ peers: listed, unreachableDomains, more, failure }: PeerAnswer): FoundPeers {
  if (failure !== undefined) throw new EsperantoError(failure.code, failure.message);
  const peers = listed.map(({ address, interface: served, domain, online, service }) => {
    const [device = '', peer = ''] = address.split('/');
    return { address, device, peer, interface: served, domain, online, service: service || undefined };
  });
  return { peers, unreachableDomains, next: more ? peers.at(-1)?.address : undefined };
}
