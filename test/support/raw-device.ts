import { onTestFinished } from 'vitest';
import { ConnectionManager } from '../../shared/transport/connection-manager.js';
import { udpNetwork } from '../../shared/node/network.js';
import { parseEndpoint } from '../../shared/base/endpoint.js';
import type { EsperantoError } from '../../shared/base/errors.js';
import { systemClock as clock, systemRandom } from '../../shared/node/platform.js';
import { WIRE_VERSION } from '../../shared/base/pipe.js';
import { type Arrival, type ControlPdu, Hop, type Remark } from '../../shared/protocol/hop.js';
import { Outcome, Takeover } from '../../shared/protocol/gen/pdu_pb.js';
import {
  encodeTuple,
  NO_BYTES,
  replyFields,
  Route,
  type RouteFields,
  type TupleFields,
} from '../../shared/protocol/tuple.js';

type Receipt = { outcome: string; remark?: Remark };

/** A connection on which a test writes the PDUs itself, in an order or with contents that the library never would. */
export async function connectRaw(mediator: string, dialling = {}) {
  const [controls, arrivals] = [[] as ControlPdu[], [] as Arrival[]];
  let onClosed: (cause: EsperantoError | undefined) => void;
  const closed = new Promise<EsperantoError | undefined>((resolve) => (onClosed = resolve));
  const hop = await new Promise<Hop<(receipt: Receipt) => void>>((resolve) => {
    const manager: ConnectionManager = new ConnectionManager({
      clock,
      random: systemRandom,
      network: udpNetwork,
      mediators: [parseEndpoint(mediator, 'mediator')],
      ...dialling,
      disconnected: () => manager.close(),
      connected: (connection) =>
        resolve(
          new Hop(connection, clock, {
            arrived: (arrival) => arrivals.push(arrival),
            receipt: (settle, outcome, remark) => settle({ outcome: Outcome[outcome], remark }),
            control: (pdu) => controls.push(pdu),
            closed: (cause) => onClosed(cause),
          }),
        ),
    });
    onTestFinished(() => manager.close());
  });
  return {
    hop,
    controls,
    arrivals,
    closed,
    greet(device: string, fields = {}) {
      const epoch = { generation: 1, attachment: 1, takeover: Takeover.REPLACE };
      hop.control({ case: 'greeting', value: { version: WIRE_VERSION, device, process: 'raw', ...epoch, ...fields } });
    },
    send(
      addressing: RouteFields,
      seq: number,
      { restart = false, ...fields }: Partial<TupleFields> & { restart?: boolean } = {},
    ) {
      const route = new Route(addressing);
      const tuple = encodeTuple({ ...replyFields(route, seq, 60_000, NO_BYTES), ...fields });
      const cargo = {
        route,
        tuple,
        expiresAtMs: clock.now() + 60_000,
        restart,
        mailbox: '',
        note: NO_BYTES,
        channel: 0,
      };
      return new Promise<Receipt>((resolve) => hop.send(resolve, cargo));
    },
  };
}
