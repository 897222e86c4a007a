import { MalformedError } from '../../shared/base/bytes.js';
import type { Pace as PacePdu } from '../../shared/protocol/gen/pdu_pb.js';
import { type Route, streamKeyOf } from '../../shared/protocol/tuple.js';
import type { DeviceManager } from '../routing/device-manager.js';
import { LEAST_PACE_TUPLES, type Pace, UNPACED } from './pacing.js';

/** The pace of one queue of one device. */
export type FarPace = Pace & Pick<PacePdu, 'sender' | 'mailbox' | 'stream'>;
/** Where calls for another domain are held up. */
type Bottleneck = 'link' | 'mediator';

/** Tells the devices here how fast they may call the peers of one other domain. The slower of its link and its mediator decides. */
export class FarPaces {
  readonly #devices: Pick<DeviceManager, 'connectionOf'>;
  /** By stream key. */
  readonly #inForce = new Map<string, Record<Bottleneck, FarPace>>();

  constructor(devices: Pick<DeviceManager, 'connectionOf'>) {
    this.#devices = devices;
  }

  has({ streamKey }: Route): boolean {
    return this.#inForce.has(streamKey);
  }

  /** From the other mediator. */
  heard(pace: FarPace): void {
    const { mailbox, tuples, tupleMs } = pace;
    if (mailbox === '' || tuples < LEAST_PACE_TUPLES || !(tupleMs >= 0 && tupleMs < Infinity))
      throw new MalformedError('a pace is out of range');
    this.set('mediator', pace);
  }

  set(bottleneck: Bottleneck, pace: FarPace): void {
    const [key, none] = [streamKeyOf(pace.sender, pace.stream), { ...pace, ...UNPACED }];
    const paces = { link: none, mediator: none, ...this.#inForce.get(key), [bottleneck]: pace };
    const value = paces.link.tupleMs > paces.mediator.tupleMs ? paces.link : paces.mediator;
    const connection = this.#devices.connectionOf(pace.sender);
    if (connection === undefined || value.tupleMs === 0) this.#inForce.delete(key);
    else this.#inForce.set(key, paces);
    connection?.control({ case: 'pace', value });
  }

  /** The link has closed. Calls now wait in the store, which takes them at full speed. */
  liftAll(): void {
    for (const { link } of this.#inForce.values())
      this.#devices.connectionOf(link.sender)?.control({ case: 'pace', value: { ...link, ...UNPACED } });
  }
}
