import { GrpcCarrier } from '../../../mediator/links/grpc-carrier.js';
import type { LinkCarrier } from '../../../mediator/links/links.js';
import { EvaluatorThreads } from '../../../mediator/host/evaluator-threads.js';
import { Mediator } from '../../../mediator/host/mediator.js';
import { openSqliteStore } from '../../../mediator/store/sqlite-store.js';
import type { Store } from '../../../mediator/store/store.js';
import type { Carrier } from '../../../shared/transport/carrier.js';
import { bindUdp } from '../../../shared/node/network.js';
import { silentLogger } from '../../../shared/base/log.js';
import { systemClock, systemRandom } from '../../../shared/node/platform.js';
import { obey, type Routes } from './messages.js';

// The parts are those of `startMediator`, except that a domain's name serves as its address. Each pair of mediators
// then has a relay of its own, which a partition can cut.

let parts: { store: Store; carrier: Carrier; grpc: GrpcCarrier } | undefined;

function routed(grpc: GrpcCarrier, domain: string, routes: Routes): LinkCarrier {
  return {
    address: domain,
    get accept() {
      return grpc.accept;
    },
    set accept(accept) {
      grpc.accept = accept;
    },
    dial: (other) => grpc.dial(routes.get(other) ?? grpc.address),
  };
}

obey(async (order) => {
  if (order.kind === 'listen') {
    const store = await openSqliteStore(order.data);
    parts = { store, carrier: await bindUdp(order.ports.devices), grpc: await GrpcCarrier.listen(order.ports.links) };
    return { devices: parts.carrier.local, links: parts.grpc.local };
  }
  if (order.kind === 'mediate' && parts !== undefined) {
    const { domain, ties, routes } = order;
    const { store, carrier, grpc } = parts;
    const linkCarrier = routed(grpc, domain, routes);
    const [clock, random, log] = [systemClock, systemRandom, silentLogger];
    await Mediator.open({
      domain,
      join: ties.join,
      mesh: ties.mesh,
      keepaliveMs: ties.keepaliveMs,
      clock,
      random,
      log,
      store,
      evaluator: new EvaluatorThreads(clock, log),
      carrier,
      linkCarrier,
    });
  }
  return undefined;
});
