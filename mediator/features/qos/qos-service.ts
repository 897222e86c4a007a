import { MalformedError } from '../../../shared/base/bytes.js';
import { Alarm } from '../../../shared/base/clock.js';
import { homeOf, isDeviceId, isName } from '../../../shared/protocol/address.js';
import type { QosWatch } from '../../../shared/protocol/gen/pdu_pb.js';
import type { ControlPdu } from '../../../shared/protocol/hop.js';
import { checkBounds, type HopQuality, MOST_QOS_WATCHES, type Quality } from '../../../shared/protocol/qos.js';
import type { ControlHandler, ControlSink, PathWatcher, PathWatches } from '../../contracts.js';
import type { DeviceManager } from '../../routing/device-manager.js';
import type { Directory } from '../../routing/directory.js';
import type { Neighbours } from '../../routing/neighbours.js';
import type { Needs } from '../../store/journal.js';
import { HopGauges } from './hop-gauges.js';
import { isNews } from './news.js';

type Context = Needs<'domain' | 'clock'>;

const REVIEW_MS = 500;
/** Of our hops, for one other mediator. Further ones stay unmeasured. */
const MOST_HOP_WATCHES = 100_000;

interface QosParts {
  readonly devices: Pick<DeviceManager, 'connectionOf' | 'isOnline'>;
  readonly directory: Pick<Directory, 'find'>;
  readonly neighbours: Pick<Neighbours, 'hopTo' | 'via'>;
}

/** A device's watch on its path to another, or another mediator's on one of our hops. */
interface Watch {
  readonly peer: string;
  readonly bounds: Quality;
  told: readonly HopQuality[];
  /** The hops of the path that begin elsewhere, by their two ends. */
  remote: Map<string, RemoteHop>;
}

/** A hop that we have asked the mediator at its start to watch. */
interface RemoteHop {
  readonly id: number;
  /** The link on which we asked. A new one knows nothing of it. */
  readonly link: ControlSink;
  quality: HopQuality;
}

/**
 * Tells devices how the hops from here to another device are doing. Each hop is measured by the mediator at its start,
 * and only what has changed is passed on. The watching device measures its own link, and gives the verdict.
 */
export class QosService implements ControlHandler, PathWatches {
  readonly #context: Context;
  readonly #parts: QosParts;
  readonly #gauges: HopGauges;
  readonly #alarm: Alarm;
  readonly #ofDevices = new Map<PathWatcher, Map<number, Watch>>();
  readonly #ofNeighbours = new Map<string, Map<number, Watch>>();
  readonly #remote = new Map<number, RemoteHop>();
  #lastId = 0;

  constructor(context: Context, parts: QosParts) {
    this.#context = context;
    this.#parts = parts;
    this.#gauges = new HopGauges(context.domain, context.clock, parts);
    this.#alarm = new Alarm(context.clock, () => this.#review());
  }

  watch(watcher: PathWatcher, pdu: QosWatch): void {
    const { id, peer } = pdu;
    if (peer !== '' && !isDeviceId(peer)) throw new MalformedError('a watch names no device');
    const watches = this.#ofDevices.get(watcher) ?? new Map<number, Watch>();
    this.#ofDevices.set(watcher, watches);
    this.#end(watches, id);
    if (peer === '') return;
    if (watches.size >= MOST_QOS_WATCHES) throw new MalformedError('a device has too many watches');
    this.#begin(watches, pdu);
    this.policyChanged(watcher);
  }

  policyChanged(watcher: PathWatcher): void {
    const watches = this.#ofDevices.get(watcher);
    const denial = watches !== undefined && watches.size > 0 ? watcher.denialToWatch() : undefined;
    if (denial === undefined) return;
    const failure = { code: denial.code, message: denial.message };
    for (const id of watches?.keys() ?? []) watcher.control({ case: 'qosReport', value: { id, failure } });
    this.leave(watcher);
  }

  leave(watcher: PathWatcher): void {
    const watches = this.#ofDevices.get(watcher);
    this.#ofDevices.delete(watcher);
    if (watches !== undefined) for (const id of watches.keys()) this.#end(watches, id);
  }

  control(pdu: ControlPdu, domain: string): void {
    if (pdu.case === 'qosReport') {
      const [hop, [quality]] = [this.#remote.get(pdu.value.id), pdu.value.hops];
      if (hop?.quality.from !== domain || quality === undefined) return;
      hop.quality = { ...quality, from: domain, to: hop.quality.to };
    } else if (pdu.case === 'qosWatch') {
      const { id, peer } = pdu.value;
      if (peer !== '' && !isDeviceId(peer) && !isName(peer)) throw new MalformedError('a watch names no hop');
      const watches = this.#ofNeighbours.get(domain) ?? new Map<number, Watch>();
      this.#ofNeighbours.set(domain, watches);
      watches.delete(id);
      if (peer !== '' && watches.size < MOST_HOP_WATCHES) this.#begin(watches, pdu.value);
    }
  }

  linked(domain: string): void {
    this.unlinked(domain);
  }

  unlinked(domain: string): void {
    this.#ofNeighbours.delete(domain);
  }

  close(): void {
    this.#alarm.cancel();
    this.#gauges.settle();
  }

  #begin(watches: Map<number, Watch>, pdu: QosWatch): void {
    watches.set(pdu.id, { peer: pdu.peer, bounds: checkBounds(pdu), told: [], remote: new Map() });
    this.#alarm.ringBy(this.#context.clock.now() + REVIEW_MS / 10);
  }

  #end(watches: Map<number, Watch>, id: number): void {
    for (const hop of watches.get(id)?.remote.values() ?? []) this.#release(hop);
    watches.delete(id);
  }

  #release({ id, link }: RemoteHop): void {
    this.#remote.delete(id);
    link.control({ case: 'qosWatch', value: { id } });
  }

  #review(): void {
    let count = 0;
    for (const [watcher, watches] of this.#ofDevices) {
      count += watches.size;
      for (const [id, watch] of watches) tell(watcher, id, watch, this.#follow(watch));
    }
    for (const [domain, watches] of this.#ofNeighbours) {
      count += watches.size;
      const link = this.#parts.neighbours.hopTo(domain);
      if (link === undefined) continue;
      for (const [id, watch] of watches) tell(link, id, watch, [this.#gauges.read(watch.peer, watch.bounds)]);
    }
    this.#gauges.settle();
    if (count > 0) this.#alarm.ringBy(this.#context.clock.now() + REVIEW_MS);
  }

  /** The hops from here to wherever the device is now. Of a path that is broken, only the break. */
  #follow(watch: Watch): HopQuality[] {
    const { devices, directory, neighbours } = this.#parts;
    const { domain } = this.#context;
    const { peer } = watch;
    const before = watch.remote;
    watch.remote = new Map();
    const location = directory.find(peer);
    const host = location?.host || homeOf(peer);
    let hops: HopQuality[];
    if (host !== domain && neighbours.hopTo(host) === undefined) hops = [{ from: domain, to: host, down: true }];
    else if (location === undefined || !devices.isOnline(location)) hops = [{ from: host, to: peer, down: true }];
    else {
      const stops = host === domain ? [peer] : [...neighbours.via(host), host, peer];
      hops = stops.map((to, index) => {
        const from = stops[index - 1];
        return from === undefined ? this.#gauges.read(to, watch.bounds) : this.#remoteHop(watch, from, to, before);
      });
    }
    for (const hop of before.values()) this.#release(hop);
    return hops;
  }

  /** Takes the hop out of `before`, if it is being watched already. */
  #remoteHop({ remote, bounds }: Watch, from: string, to: string, before: Watch['remote']): HopQuality {
    const key = `${from} ${to}`;
    const link = this.#parts.neighbours.hopTo(from);
    let hop = before.get(key);
    const quality = hop?.quality ?? { from, to, down: false };
    if (link === undefined) return quality;
    if (hop?.link === link) before.delete(key);
    else {
      hop = { id: ++this.#lastId, link, quality };
      this.#remote.set(hop.id, hop);
      link.control({ case: 'qosWatch', value: { id: hop.id, peer: to, ...bounds } });
    }
    remote.set(key, hop);
    return quality;
  }
}

function tell(sink: ControlSink, id: number, watch: Watch, hops: HopQuality[]): void {
  const { told, bounds } = watch;
  if (hops.length === told.length && !hops.some((hop, index) => isNews(hop, told[index], bounds))) return;
  watch.told = hops;
  sink.control({ case: 'qosReport', value: { id, hops } });
}
